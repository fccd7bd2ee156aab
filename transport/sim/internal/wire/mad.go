package wire

import (
	"github.com/ibwire/ibwire/internal/rawmad"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/rmpp"
)

// A MAD is a MAD as it crosses the fabric. It is edited in place, as hardware does it.
type MAD [mad.Size]byte

// View gives all of the MAD's fields. The methods below are short for the ones that are read most.
func (m *MAD) View() rawmad.MAD { return m[:] }

func (m *MAD) Class() mad.Class   { return m.View().Class() }
func (m *MAD) Method() mad.Method { return m.View().Method() }
func (m *MAD) TID() mad.TID       { return m.View().TID() }
func (m *MAD) IsResponse() bool   { return m.View().IsResponse() }
func (m *MAD) IsRMPP() bool       { return m.View().IsRMPP() }

// RMPPType is for a MAD that IsRMPP.
func (m *MAD) RMPPType() rmpp.Type { return rmpp.Type(m.View().RMPPType()) }

// Segment returns the number of an RMPP DATA segment, and 0 for any other MAD.
func (m *MAD) Segment() uint32 {
	if !m.IsRMPP() || m.RMPPType() != rmpp.TypeData {
		return 0
	}
	return m.View().RMPPSegment()
}

// IsReturning reports whether a directed-route SMP is on its way back.
func (m *MAD) IsReturning() bool {
	return m.View().Status()&mad.StatusDirection != 0
}

// DirectedEnds returns the LIDs between which a directed-route SMP is now travelling. A permissive
// one means that the route has no LID-routed part at that end.
func (m *MAD) DirectedEnds() (head, tail mad.LID) {
	if m.IsReturning() {
		return m.View().DrDLID(), m.View().DrSLID()
	}
	return m.View().DrSLID(), m.View().DrDLID()
}

func (m *MAD) IsGetOrSet() bool {
	return m.Method() == mad.MethodGet || m.Method() == mad.MethodSet
}

// AtStartOfPath reports whether the hop count is legal and the hop pointer is where a sender leaves it.
func (m *MAD) AtStartOfPath() bool {
	hops, pointer := int(m.View().HopCount()), int(m.View().HopPointer())
	if m.IsReturning() {
		return hops <= MaxDirectedHops && pointer == hops+1
	}
	return hops <= MaxDirectedHops && pointer == 0
}

// Exit returns the port by which a directed-route SMP leaves the node of at after the given number of
// hops, or nil. Only switches forward: other nodes send from the port that the SMP starts on, or
// another of its planes.
func (m *MAD) Exit(at *Port, hopsDone int) *Port {
	num := m.View().InitialPath()[hopsDone+1]
	if m.IsReturning() {
		num = m.View().ReturnPath()[int(m.View().HopCount())-hopsDone]
	}
	out := at.Node.Port(mad.PortNum(num))
	if num == 0 || at.Node.Switch == nil && (hopsDone > 0 || out == nil || out.Lead() != at.Lead()) {
		return nil
	}
	return out
}
