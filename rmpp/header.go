package rmpp

import (
	"encoding/binary"
	"fmt"

	"github.com/ibwire/ibwire/internal/rawmad"
	"github.com/ibwire/ibwire/mad"
)

const (
	// HeaderSize is the length of the RMPP header, which follows the common header.
	HeaderSize = 12
	// Version is the only version of the protocol.
	Version = 1

	headerEnd = rawmad.RMPPEnd
	// payloadSize is what PayloadLength counts for a full segment: its class header and data.
	payloadSize = mad.Size - headerEnd
)

// Type is the kind of an RMPP packet.
type Type uint8

// The packet types.
const (
	TypeData  Type = 1
	TypeAck   Type = 2
	TypeStop  Type = 3
	TypeAbort Type = 4
)

// String returns the type's name, or its number in hex.
func (t Type) String() string {
	if t >= TypeData && t <= TypeAbort {
		return [...]string{"DATA", "ACK", "STOP", "ABORT"}[t-TypeData]
	}
	return fmt.Sprintf("0x%02x", uint8(t))
}

// Flags are the three flag bits of the header.
type Flags uint8

// The flags. A MAD without FlagActive is not part of a transfer.
const (
	FlagActive Flags = 1 << iota
	FlagFirst
	FlagLast

	allFlags = FlagActive | FlagFirst | FlagLast
)

// RespTime is how long a peer may take to answer, as 4.096 µs times a power of
// two. Both 31 and, since Linux always sends it, 0 are taken as no claim.
type RespTime uint8

const noRespTime RespTime = 31

// Header is the RMPP header.
type Header struct {
	Version  uint8
	Type     Type
	RespTime RespTime
	Flags    Flags
	Status   Status
	// SegmentNumber counts from 1. In an ACK it is the last one received in order.
	SegmentNumber uint32
	// Length is PayloadLength in DATA, and NewWindowLast in an ACK.
	// PayloadLength counts the class header once for each segment. It covers
	// the whole transfer in the first segment, where 0 means unknown, and its
	// own segment in the last.
	Length uint32
}

// AppendBinary appends the HeaderSize bytes of h to b.
func (h *Header) AppendBinary(b []byte) ([]byte, error) {
	if h.RespTime > noRespTime {
		return b, fmt.Errorf("rmpp: RespTime %d does not fit in 5 bits", h.RespTime)
	}
	if h.Flags > allFlags {
		return b, fmt.Errorf("rmpp: Flags %#x does not fit in 3 bits", uint8(h.Flags))
	}
	b = append(b, h.Version, byte(h.Type), byte(h.RespTime)<<3|byte(h.Flags), byte(h.Status))
	b = binary.BigEndian.AppendUint32(b, h.SegmentNumber)
	return binary.BigEndian.AppendUint32(b, h.Length), nil
}

// UnmarshalBinary decodes the header at the start of b, which is a MAD from
// [mad.HeaderSize] on.
func (h *Header) UnmarshalBinary(b []byte) error {
	if len(b) < HeaderSize {
		return fmt.Errorf("%w: %d bytes end inside the RMPP header, which has %d", mad.ErrMalformed, len(b), HeaderSize)
	}
	h.get(b)
	return nil
}

// firstWord returns the first four bytes of a header of this version.
func firstWord(kind Type, respTime RespTime, flags Flags, status Status) uint32 {
	return Version<<24 | uint32(kind)<<16 | uint32(respTime)<<11 | uint32(flags)<<8 | uint32(status)
}

func (h *Header) get(b []byte) {
	_ = b[HeaderSize-1]
	h.Version, h.Type, h.Status = b[0], Type(b[1]), Status(b[3])
	h.RespTime, h.Flags = RespTime(b[2]>>3), Flags(b[2])&allFlags
	h.SegmentNumber = binary.BigEndian.Uint32(b[4:])
	h.Length = binary.BigEndian.Uint32(b[8:])
}

// read decodes the header of packet and reports whether it can belong to a transfer.
func (h *Header) read(packet []byte) bool {
	if len(packet) < mad.Size || !classOf(packet).HasRMPP() {
		return false
	}
	h.get(packet[mad.HeaderSize:])
	return h.Flags&FlagActive != 0
}

// violation returns what is wrong with h whatever the state of its transfer.
func (h *Header) violation() Status {
	if h.Version != Version {
		return StatusBadVersion
	}
	switch h.Type {
	case TypeData:
		if h.Status != StatusOK {
			return StatusBadStatus
		}
		if h.SegmentNumber == 0 || (h.SegmentNumber == 1) != (h.Flags&FlagFirst != 0) {
			return StatusBadSegment
		}
	case TypeAck:
		if h.Status != StatusOK {
			return StatusBadStatus
		}
		if h.Length < h.SegmentNumber {
			return StatusWindowTooSmall
		}
	case TypeStop:
		if h.Status != StatusNoResources {
			return StatusBadStatus
		}
	case TypeAbort:
		if h.Status < StatusTooSlow {
			return StatusBadStatus
		}
	default:
		return StatusBadType
	}
	return StatusOK
}

func classOf(packet []byte) mad.Class { return rawmad.MAD(packet).Class() }

// CheckLength returns an error if a message that something else reassembled is
// not as long as its first segment announced. Linux does not check that, and
// so passes on a transfer that a wrong last segment cut short.
func CheckLength(message []byte) error {
	if len(message) < headerEnd {
		return fmt.Errorf("%w: %d bytes end before the RMPP header does", mad.ErrMalformed, len(message))
	}
	var h Header
	h.get(message[mad.HeaderSize:])
	if h.Type != TypeData || h.Flags&FlagFirst == 0 || h.Length == 0 {
		return nil
	}
	if _, want, _ := layoutOf(classOf(message)).announced(h.Length); want != int64(len(message)) {
		return fmt.Errorf("%w: transfer has %d bytes, but its first segment announced %d", mad.ErrMalformed, len(message), want)
	}
	return nil
}

// layout is how a class divides a segment.
type layout struct {
	dataOffset  int
	classHeader int
	segmentData int
}

func layoutOf(c mad.Class) layout {
	offset := c.DataOffset()
	return layout{dataOffset: offset, classHeader: offset - headerEnd, segmentData: mad.Size - offset}
}

// start returns where a segment's data lies in the message.
func (l layout) start(segment uint32) int64 {
	return int64(l.dataOffset) + int64(segment-1)*int64(l.segmentData)
}

// announced returns what a first segment's non-zero PayloadLength implies.
func (l layout) announced(payload uint32) (segments uint32, size int64, ok bool) {
	segments = (payload-1)/payloadSize + 1
	lastData := int64(payload) - int64(segments-1)*payloadSize - int64(l.classHeader)
	return segments, l.start(segments) + lastData, lastData >= 0
}
