// Package rawmad reads and edits an encoded MAD in place, and gives the rules of
// each class in the types of package mad.
package rawmad

import (
	"encoding/binary"

	"github.com/ibwire/ibwire/mad"
)

// Where things lie in a MAD, for code that needs more than the methods of [MAD].
const (
	MethodOffset = 3
	StatusOffset = 4
	TIDOffset    = 8

	RMPPOffset = mad.HeaderSize
	RMPPEnd    = RMPPOffset + 12

	InitialPathOffset = 128
	ReturnPathOffset  = 192
)

// The bits of [MAD.RMPPFlags].
const (
	RMPPActive = 1 << iota
	RMPPFirst
	RMPPLast
)

// A MAD is the bytes of one MAD or of a whole transfer. Converting to it costs
// nothing and its methods inline. They panic if it ends before their field, so
// check the length of what a peer sent first.
type MAD []byte

// BaseVersion is the first field of the common header.
func (m MAD) BaseVersion() uint8 { return m[0] }

// Class returns the management class.
func (m MAD) Class() mad.Class { return mad.Class(m[1]) }

// ClassVersion returns the version of the class.
func (m MAD) ClassVersion() uint8 { return m[2] }

// Method returns the method with its R bit.
func (m MAD) Method() mad.Method { return mad.Method(m[MethodOffset]) }

// SetMethod sets the method with its R bit.
func (m MAD) SetMethod(v mad.Method) { m[MethodOffset] = byte(v) }

// Status includes the direction bit of a directed-route SMP.
func (m MAD) Status() mad.Status { return mad.Status(binary.BigEndian.Uint16(m[StatusOffset:])) }

// SetStatus also overwrites the direction bit.
func (m MAD) SetStatus(v mad.Status) { binary.BigEndian.PutUint16(m[StatusOffset:], uint16(v)) }

// TID returns all 64 bits of the transaction ID.
func (m MAD) TID() mad.TID { return mad.TID(binary.BigEndian.Uint64(m[TIDOffset:])) }

// SetTID sets all 64 bits of the transaction ID.
func (m MAD) SetTID(v mad.TID) { binary.BigEndian.PutUint64(m[TIDOffset:], uint64(v)) }

// SetHighTID sets the half of the TID that belongs to the kernel.
func (m MAD) SetHighTID(v uint32) { binary.BigEndian.PutUint32(m[TIDOffset:], v) }

// AttributeID returns the attribute's ID.
func (m MAD) AttributeID() mad.AttributeID { return mad.AttributeID(binary.BigEndian.Uint16(m[16:])) }

// Modifier returns the AttributeModifier.
func (m MAD) Modifier() uint32 { return binary.BigEndian.Uint32(m[20:]) }

// IsResponse is [mad.Header.IsResponse].
func (m MAD) IsResponse() bool {
	h := mad.Header{Class: m.Class(), Method: m.Method(), Modifier: m.Modifier()}
	return h.IsResponse()
}

// IsRMPP reports whether m is a segment, a control packet or a whole transfer.
// Unlike the other methods it takes any length.
func (m MAD) IsRMPP() bool {
	return len(m) > RMPPOffset+2 && m.Class().HasRMPP() && m.RMPPFlags()&RMPPActive != 0
}

// RMPPVersion is the first field of the RMPP header.
func (m MAD) RMPPVersion() uint8 { return m[RMPPOffset] }

// RMPPType returns what package rmpp, which imports this one, calls a Type.
func (m MAD) RMPPType() uint8 { return m[RMPPOffset+1] }

// RMPPFlags returns the three flags without the RespTime beside them.
func (m MAD) RMPPFlags() uint8 { return m[RMPPOffset+2] & (RMPPActive | RMPPFirst | RMPPLast) }

// RMPPStatus returns the reason of a STOP or ABORT.
func (m MAD) RMPPStatus() uint8 { return m[RMPPOffset+3] }

// RMPPSegment returns the SegmentNumber.
func (m MAD) RMPPSegment() uint32 { return binary.BigEndian.Uint32(m[RMPPOffset+4:]) }

// RMPPLength returns the PayloadLength of DATA, or the NewWindowLast of an ACK.
func (m MAD) RMPPLength() uint32 { return binary.BigEndian.Uint32(m[RMPPOffset+8:]) }

// SetRMPP writes a whole RMPP header of version 1, with RespTime 0.
func (m MAD) SetRMPP(kind, flags, status uint8, segment, length uint32) {
	h := m[RMPPOffset:RMPPEnd]
	h[0], h[1], h[2], h[3] = 1, kind, flags, status
	binary.BigEndian.PutUint32(h[4:], segment)
	binary.BigEndian.PutUint32(h[8:], length)
}

// OUI returns the vendor, in a class that [mad.Class.HasOUI].
func (m MAD) OUI() mad.OUI { return mad.OUI(binary.BigEndian.Uint32(m[RMPPEnd:]) & (1<<24 - 1)) }

// SetOUI sets the vendor, and leaves the reserved byte before it.
func (m MAD) SetOUI(v mad.OUI) {
	m[RMPPEnd+1], m[RMPPEnd+2], m[RMPPEnd+3] = byte(v>>16), byte(v>>8), byte(v)
}

// RecordStride returns the bytes from one record of an SA table to the next.
func (m MAD) RecordStride() int { return 8 * int(binary.BigEndian.Uint16(m[44:])) }

// Data returns what follows the class's [mad.Class.DataOffset].
func (m MAD) Data() []byte { return m[m.Class().DataOffset():] }

// MKey returns the M_Key of an SMP of either class.
func (m MAD) MKey() mad.Key { return mad.Key(binary.BigEndian.Uint64(m[24:])) }

// HopPointer is the place of a directed-route SMP on its path.
func (m MAD) HopPointer() uint8 { return m[6] }

// SetHopPointer moves a directed-route SMP along its path.
func (m MAD) SetHopPointer(v uint8) { m[6] = v }

// HopCount is the length of a directed-route SMP's path.
func (m MAD) HopCount() uint8 { return m[7] }

// DrSLID is where a directed-route SMP came from by LID, or the permissive LID.
func (m MAD) DrSLID() mad.LID { return mad.LID(binary.BigEndian.Uint16(m[32:])) }

// DrDLID is where a directed-route SMP goes on to by LID, or the permissive LID.
func (m MAD) DrDLID() mad.LID { return mad.LID(binary.BigEndian.Uint16(m[34:])) }

// InitialPath returns the exit ports of a directed-route SMP. Hops count from 1.
func (m MAD) InitialPath() []byte { return m[InitialPathOffset:ReturnPathOffset] }

// ReturnPath returns the entry ports of a directed-route SMP. Hops count from 1.
func (m MAD) ReturnPath() []byte { return m[ReturnPathOffset:mad.Size] }
