package ibsim

import (
	"errors"

	"github.com/ibwire/ibwire/internal/rawmad"
	"github.com/ibwire/ibwire/mad"
)

// ErrTruncated ends a request whose answer, usually an SA table, fills the 256
// bytes that ibsim carries. The rest is lost without a mark, so none of it is
// returned. Narrow the query, or use this package's [Server] in ibsim's place.
var ErrTruncated = errors.New("the answer may have been cut: it fills the 256 bytes that ibsim carries, and ibsim has no RMPP")

// ibsim has no RMPP, so a transfer crosses it as one segment or not at all.
const (
	typeData, typeAck, typeStop = 1, 2, 3
	stopResourcesExhausted      = 1
	firstAndLast                = rawmad.RMPPFirst | rawmad.RMPPLast
)

func isTransfer(m rawmad.MAD) bool { return len(m) >= rawmad.RMPPEnd && m.IsRMPP() }

// onlySegment returns the transfer m without its padding, if its header says
// that it is the only segment.
func onlySegment(m rawmad.MAD) ([]byte, bool) {
	length := m.RMPPLength()
	if m.RMPPVersion() != 1 || m.RMPPType() != typeData || m.RMPPFlags()&firstAndLast != firstAndLast || length > uint32(len(m)-rawmad.RMPPEnd) {
		return m, false
	}
	return m[:rawmad.RMPPEnd+length], true
}

// wholeTransfer returns the transfer b as it came from an ibsim client, and
// whether it is known to be whole. The C library leaves the RMPP header blank.
func wholeTransfer(b []byte) ([]byte, bool) {
	if len(b) < mad.Size {
		return b, true
	}
	return onlySegment(b)
}

// markOnlySegment writes the header of a transfer that has one segment.
func markOnlySegment(m rawmad.MAD) {
	m.SetRMPP(typeData, rawmad.RMPPActive|firstAndLast, 0, 1, uint32(len(m)-rawmad.RMPPEnd))
}

// pad returns b filled to a whole MAD with zeros.
func pad(b []byte) []byte { return append(b, make([]byte, max(0, mad.Size-len(b)))...) }

// ouiOf returns the OUI in m, or 0 if its class has none.
func ouiOf(m rawmad.MAD) mad.OUI {
	if !m.Class().HasOUI() || len(m) < m.Class().DataOffset() {
		return 0
	}
	return m.OUI()
}
