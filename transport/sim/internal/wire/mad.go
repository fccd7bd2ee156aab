package wire

import (
	"encoding/binary"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/rmpp"
)

// Offsets in a MAD. Frames are edited in place, as hardware does it.
const (
	OffsetMethod      = 3
	OffsetStatus      = 4
	OffsetHopPointer  = 6
	OffsetHopCount    = 7
	OffsetTID         = 8
	OffsetMKey        = 24
	OffsetDrSLID      = 32
	offsetDrDLID      = 34
	offsetOUI         = 36
	OffsetAttribute   = 64 // in the SM and performance classes
	offsetInitialPath = 128
	OffsetReturnPath  = 192

	offsetRMPPType    = 25
	offsetRMPPFlags   = 26
	offsetRMPPSegment = 28
)

var be = binary.BigEndian

// A MAD is a MAD as it crosses the fabric.
type MAD [mad.Size]byte

func (m *MAD) Class() mad.Class { return mad.Class(m[1]) }

func (m *MAD) Version() uint8 { return m[2] }

func (m *MAD) Method() mad.Method { return mad.Method(m[OffsetMethod]) }

func (m *MAD) TID() mad.TID { return mad.TID(be.Uint64(m[OffsetTID:])) }

func (m *MAD) Attribute() mad.AttributeID { return mad.AttributeID(be.Uint16(m[16:])) }

func (m *MAD) Modifier() uint32 { return be.Uint32(m[20:]) }

func (m *MAD) OUI() mad.OUI { return mad.OUI(be.Uint32(m[offsetOUI:]) & 0xffffff) }

func (m *MAD) MKey() mad.Key { return mad.Key(be.Uint64(m[OffsetMKey:])) }

func (m *MAD) LID(offset int) mad.LID { return mad.LID(be.Uint16(m[offset:])) }

func (m *MAD) IsResponse() bool {
	h := mad.Header{Class: m.Class(), Method: m.Method(), Modifier: m.Modifier()}
	return h.IsResponse()
}

// IsRMPP reports whether m is part of an RMPP transfer.
func (m *MAD) IsRMPP() bool { return m.Class().HasRMPP() && m[offsetRMPPFlags]&1 != 0 }

func (m *MAD) RMPPType() rmpp.Type { return rmpp.Type(m[offsetRMPPType]) }

// Segment returns the number of an RMPP DATA segment, and 0 for any other MAD.
func (m *MAD) Segment() uint32 {
	if !m.IsRMPP() || m.RMPPType() != rmpp.TypeData {
		return 0
	}
	return be.Uint32(m[offsetRMPPSegment:])
}

// IsReturning reports whether a directed-route SMP is on its way back.
func (m *MAD) IsReturning() bool {
	return mad.Status(be.Uint16(m[OffsetStatus:]))&mad.StatusDirection != 0
}

// DirectedEnds returns the LIDs between which a directed-route SMP is now travelling. A permissive
// one means that the route has no LID-routed part at that end.
func (m *MAD) DirectedEnds() (head, tail mad.LID) {
	if m.IsReturning() {
		return m.LID(offsetDrDLID), m.LID(OffsetDrSLID)
	}
	return m.LID(OffsetDrSLID), m.LID(offsetDrDLID)
}

func (m *MAD) IsGetOrSet() bool {
	return m.Method() == mad.MethodGet || m.Method() == mad.MethodSet
}

// AtStartOfPath reports whether the hop count is legal and the hop pointer is where a sender leaves it.
func (m *MAD) AtStartOfPath() bool {
	hops, pointer := int(m[OffsetHopCount]), int(m[OffsetHopPointer])
	if m.IsReturning() {
		return hops <= MaxDirectedHops && pointer == hops+1
	}
	return hops <= MaxDirectedHops && pointer == 0
}

// Exit returns the port by which a directed-route SMP leaves the node of at after the given number of
// hops, or nil. Only switches forward: other nodes send from the port that the SMP starts on, or
// another of its planes.
func (m *MAD) Exit(at *Port, hopsDone int) *Port {
	num := m[offsetInitialPath+hopsDone+1]
	if m.IsReturning() {
		num = m[OffsetReturnPath+int(m[OffsetHopCount])-hopsDone]
	}
	out := at.Node.Port(mad.PortNum(num))
	if num == 0 || at.Node.Switch == nil && (hopsDone > 0 || out == nil || out.Lead() != at.Lead()) {
		return nil
	}
	return out
}
