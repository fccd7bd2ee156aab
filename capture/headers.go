package capture

import (
	"cmp"
	"strings"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// DecodeClassHeader returns ClassHeader as a [*mad.SMHeader], [*mad.DirectedHeader], [*mad.SAHeader] or
// [*mad.VendorHeader]. It returns nil in other classes, and for a header that is cut short.
func (m *Message) DecodeClassHeader() mad.Attribute {
	var header mad.Attribute
	switch class := m.Header.Class; {
	case class == mad.ClassSM:
		header = new(mad.SMHeader)
	case class == mad.ClassSMDirected:
		header = new(mad.DirectedHeader)
	case class == mad.ClassSA:
		header = new(mad.SAHeader)
	case class.HasOUI():
		header = new(mad.VendorHeader)
	}
	if header == nil || header.UnmarshalBinary(m.ClassHeader) != nil {
		return nil
	}
	return header
}

// Route returns the route of a directed-route SMP. At most one result is set, and neither for another
// message or a malformed one.
//
// Some routes cannot be an [smp.Route], and come as text. In "?:0,3" the directed part starts at a LID that
// the capture does not show. In "0,3:7" the packet goes on from there to LID 7.
func (m *Message) Route() (whole *smp.Route, partial string) {
	var paths mad.DirectedPaths
	header, isDirected := m.DecodeClassHeader().(*mad.DirectedHeader)
	hops := int(uint8(m.Header.ClassSpecific))
	if !isDirected || hops > smp.MaxHops || paths.UnmarshalBinary(m.Data[min(len(m.Data), mad.SMDataSize):]) != nil {
		return nil, ""
	}
	ports := paths.InitialPath[1 : 1+hops]
	route := smp.Direct(ports...)
	// A route that starts by LID has its sender in DrSLID. The switch at which it
	// turns directed is named only by the LRH, and only on the way there and back.
	if header.DrSLID.IsUnicast() {
		turn := m.Destination.LID
		if m.Header.Status&mad.StatusDirection != 0 {
			turn = m.Source.LID
		}
		if turn.IsUnicast() && turn != header.DrDLID {
			route = smp.ByLID(turn).Append(ports...)
		} else {
			partial = "?:" + strings.TrimPrefix(route.String(), "dr:")
		}
	}
	if header.DrDLID.IsUnicast() {
		partial = cmp.Or(partial, route.String()) + ":" + header.DrDLID.String()
	}
	if partial != "" {
		return nil, partial
	}
	return &route, ""
}
