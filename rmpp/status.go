package rmpp

import "fmt"

// Status says why a transfer was stopped or aborted.
type Status uint8

// The status codes. StatusNoResources travels in a STOP and the others in an
// ABORT. Codes from 128 belong to classes and vendors.
const (
	StatusOK             Status = 0
	StatusNoResources    Status = 1
	StatusTooSlow        Status = 118
	StatusBadLength      Status = 119
	StatusBadSegment     Status = 120
	StatusBadType        Status = 121
	StatusWindowTooSmall Status = 122
	StatusSegmentTooBig  Status = 123
	StatusBadStatus      Status = 124
	StatusBadVersion     Status = 125
	StatusTooManyRetries Status = 126
	StatusUnspecified    Status = 127
)

var statusText = map[Status]string{
	StatusOK:             "no error",
	StatusNoResources:    "resources exhausted",
	StatusTooSlow:        "total time too long",
	StatusBadLength:      "Last flag and PayloadLength disagree",
	StatusBadSegment:     "First flag and segment number disagree",
	StatusBadType:        "unknown packet type",
	StatusWindowTooSmall: "NewWindowLast is below the segment number",
	StatusSegmentTooBig:  "ACK of a segment that was not sent",
	StatusBadStatus:      "illegal status",
	StatusBadVersion:     "unsupported version",
	StatusTooManyRetries: "too many retries",
	StatusUnspecified:    "unspecified error",
}

// String returns the status in words, with its number.
func (s Status) String() string {
	if text, ok := statusText[s]; ok {
		return fmt.Sprintf("%s (RMPP status %d)", text, uint8(s))
	}
	return fmt.Sprintf("RMPP status %d", uint8(s))
}

// AbortError is a transfer that ended in a STOP or an ABORT.
type AbortError struct {
	Status Status
	Remote bool // the peer ended it
	detail string
}

func (e *AbortError) Error() string {
	text := "transfer aborted: "
	if e.Remote {
		text = "peer aborted the transfer: "
	}
	text += e.Status.String()
	if e.detail != "" {
		text += ": " + e.detail
	}
	return text
}

// Timeout reports whether this end gave up waiting for the peer.
func (e *AbortError) Timeout() bool {
	return !e.Remote && (e.Status == StatusTooSlow || e.Status == StatusTooManyRetries)
}
