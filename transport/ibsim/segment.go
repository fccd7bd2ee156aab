package ibsim

import (
	"encoding/binary"
	"errors"

	"github.com/ibwire/ibwire/mad"
)

// ErrTruncated ends a request whose answer, usually an SA table, fills the 256
// bytes that ibsim carries. The rest is lost without a mark, so none of it is
// returned. Narrow the query, or use this package's [Server] in ibsim's place.
var ErrTruncated = errors.New("the answer may have been cut: it fills the 256 bytes that ibsim carries, and ibsim has no RMPP")

// ibsim has no RMPP, so a transfer crosses it as one segment or not at all.
// These are the few parts of the RMPP header that this takes.
const (
	rmppVersion       = mad.HeaderSize
	rmppType          = mad.HeaderSize + 1
	rmppFlags         = mad.HeaderSize + 2
	rmppStatus        = mad.HeaderSize + 3
	rmppSegment       = mad.HeaderSize + 4
	rmppPayloadLength = mad.HeaderSize + 8
	rmppEnd           = mad.HeaderSize + 12

	typeData, typeAck, typeStop     = 1, 2, 3
	flagActive, flagFirst, flagLast = 1, 2, 4
	stopResourcesExhausted          = 1
)

func isTransfer(b []byte) bool {
	return len(b) >= rmppEnd && mad.Class(b[1]).HasRMPP() && b[rmppFlags]&flagActive != 0
}

// onlySegment returns the transfer b without its padding, if its header says
// that it is the only segment.
func onlySegment(b []byte) ([]byte, bool) {
	const firstAndLast = flagFirst | flagLast
	length := binary.BigEndian.Uint32(b[rmppPayloadLength:])
	if b[rmppVersion] != 1 || b[rmppType] != typeData || b[rmppFlags]&firstAndLast != firstAndLast || length > uint32(len(b)-rmppEnd) {
		return b, false
	}
	return b[:rmppEnd+length], true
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
func markOnlySegment(b []byte) {
	setRMPP(b, typeData, flagActive|flagFirst|flagLast, 0, 1, uint32(len(b)-rmppEnd))
}

func setRMPP(b []byte, kind, flags, status byte, segment, length uint32) {
	b[rmppVersion], b[rmppType], b[rmppFlags], b[rmppStatus] = 1, kind, flags, status
	binary.BigEndian.PutUint32(b[rmppSegment:], segment)
	binary.BigEndian.PutUint32(b[rmppPayloadLength:], length)
}

// pad returns b filled to a whole MAD with zeros.
func pad(b []byte) []byte { return append(b, make([]byte, max(0, mad.Size-len(b)))...) }

// ouiOf returns the OUI in the MAD b, or 0 if its class has none.
func ouiOf(b []byte) mad.OUI {
	if !mad.Class(b[1]).HasOUI() || len(b) < rmppEnd+4 {
		return 0
	}
	return mad.OUI(binary.BigEndian.Uint32(b[rmppEnd:]) & (1<<24 - 1))
}
