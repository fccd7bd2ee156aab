package fabric

import (
	"fmt"
	"slices"

	"github.com/ibwire/ibwire/smp"
)

// confirmRoutes asks again who is at the end of each directed route by which a part of s was read. No
// answer but NodeInfo says whose it is, so after a cable has moved, those parts may be another node's.
// They then become omissions.
func (c *call) confirmRoutes(s *Snapshot) error {
	asked := s.Topology.portsWhere(func(e End) bool {
		p := s.Port(e)
		return p.PKeys != nil || p.SMInfo != nil || p.PortInfoExtended != nil || s.Nodes[e.Node].LinearRoutes != nil
	})
	for i, e := range asked {
		asked[i] = s.Topology.addressed(e)
	}
	return c.readEach(s, slices.Compact(asked), s.discard, func(at End, get getter) {
		var info smp.NodeInfo
		if get(0, &info) && (info.NodeGUID != s.Topology.Nodes[at.Node].GUID || at.Port != 0 && info.LocalPortNum != at.Port) {
			s.discard(at, errMoved)
		}
	})
}

// discard drops what was read by directed route of a switch, or of another node's port.
func (s *Snapshot) discard(addressed End, cause error) {
	cause = fmt.Errorf("what was read may be another node's: %w", cause)
	omitIf := func(wasRead bool, part Part, at End) {
		if wasRead {
			s.omit(part, at, cause)
		}
	}
	omitIf(s.Nodes[addressed.Node].LinearRoutes != nil, PartRoutes, addressed)
	s.Nodes[addressed.Node].LinearRoutes = nil
	for _, at := range s.Topology.servedBy(addressed) {
		p := s.Port(at)
		omitIf(p.PKeys != nil, PartPKeys, at)
		omitIf(p.SMInfo != nil, PartSM, at)
		omitIf(p.PortInfoExtended != nil, PartDetails, at)
		p.PKeys, p.SMInfo, p.PortInfoExtended = nil, nil, nil
	}
}
