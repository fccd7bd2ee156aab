package mad

import (
	"fmt"
	"strings"
)

// Status is the status field of the common header.
type Status uint16

// The status bits common to all classes.
const (
	StatusBusy     Status = 0x0001 // the request was discarded; ask again
	StatusRedirect Status = 0x0002 // the data is a ClassPortInfo that says where to ask

	// The values of [Status.InvalidField].
	StatusBadVersion           Status = 0x0004
	StatusUnsupportedMethod    Status = 0x0008
	StatusUnsupportedAttribute Status = 0x000c // not with this method
	StatusInvalidValue         Status = 0x001c // in the attribute or its modifier

	// StatusDirection marks a directed-route SMP on its way back. It is no error.
	StatusDirection Status = 0x8000

	invalidFieldMask Status = 0x001c
)

// Busy reports whether the busy bit is set.
func (s Status) Busy() bool { return s&StatusBusy != 0 }

// Redirect reports whether the redirect bit is set.
func (s Status) Redirect() bool { return s&StatusRedirect != 0 }

// InvalidField returns the invalid-field code alone, in place.
func (s Status) InvalidField() Status { return s & invalidFieldMask }

// ClassCode returns the class-specific high byte.
func (s Status) ClassCode() uint8 { return uint8(s >> 8) }

// String returns the status in hex. [StatusError] has words for it.
func (s Status) String() string { return fmt.Sprintf("0x%04x", uint16(s)) }

// StatusError is a response's non-zero status, without the direction bit.
type StatusError struct {
	Class  Class
	Status Status
}

var invalidFieldText = map[Status]string{
	StatusBadVersion:           "unsupported class or version",
	StatusUnsupportedMethod:    "unsupported method",
	StatusUnsupportedAttribute: "unsupported method and attribute combination",
	StatusInvalidValue:         "invalid value in the attribute or its modifier",
}

var saStatusText = map[uint8]string{
	1: "insufficient resources",
	2: "invalid request",
	3: "no records",
	4: "too many records",
	5: "invalid GID",
	6: "insufficient components",
	7: "request denied",
	8: "priority suggested",
}

func (e StatusError) Error() string {
	var words []string
	if e.Status.Busy() {
		words = append(words, "busy")
	}
	if e.Status.Redirect() {
		words = append(words, "redirect required")
	}
	if text, ok := invalidFieldText[e.Status.InvalidField()]; ok {
		words = append(words, text)
	}
	if text, ok := saStatusText[e.Status.ClassCode()]; ok && e.Class == ClassSA {
		words = append(words, text)
	}
	if len(words) == 0 {
		return "status " + e.Status.String()
	}
	return fmt.Sprintf("%s (status %v)", strings.Join(words, ", "), e.Status)
}

// Is lets a target with Class 0 match its status in any class, as in
// errors.Is(err, StatusError{Status: StatusBusy}).
func (e StatusError) Is(target error) bool {
	t, ok := target.(StatusError)
	return ok && t.Class == 0 && t.Status == e.Status
}
