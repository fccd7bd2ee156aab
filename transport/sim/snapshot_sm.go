package sim

import (
	"iter"
	"slices"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
)

// findSM prefers the port that the local one names as its SM, as that is where requests to the SA go.
func (r *replay) findSM() {
	s := r.s
	r.saSilent = slices.ContainsFunc(s.Omissions, func(o fabric.Omission) bool { return o.Part == fabric.PartSA })
	local := s.Port(s.Local).PortInfo
	isKnown := false // the LID that the local port names
	for i := range s.Nodes {
		for num := range s.Nodes[i].Ports {
			at, p := fabric.End{Node: fabric.NodeID(i), Port: mad.PortNum(num)}, &s.Nodes[i].Ports[num]
			isNamed := local != nil && p.PortInfo != nil && p.PortInfo.HasLID(local.MasterSMLID) && s.Topology.EndPort(at) == s.Topology.Port(at)
			isKnown = isKnown || isNamed
			switch isMaster := p.SMInfo != nil && p.SMInfo.SMState == smp.SMMaster; {
			case isNamed && (isMaster || !r.saSilent && p.PortInfo.CapabilityMask&smp.CapSM != 0):
				r.smAt = &at
				return
			case isMaster && r.smAt == nil:
				r.smAt = &at
			}
		}
	}
	r.smIsDead = r.smAt == nil && local != nil
	if local != nil && !isKnown && !r.saSilent && local.MasterSMLID.IsUnicast() {
		r.unseenSM = local.MasterSMLID
	}
}

// placeSMOnUnreadPort puts an SM whose LID no PortInfo showed on a known port that lacks its PortInfo.
// It changes only t's copy of that port.
func (r *replay) placeSMOnUnreadPort(t *fabric.Topology) {
	if r.unseenSM == 0 {
		return
	}
	for _, shown := range []mad.LID{r.unseenSM, 0} { // the topology may know better
		for at := range r.mayHaveLID(r.unseenSM) {
			if r.s.Port(at).PortInfo == nil && t.Port(at).LID == shown {
				t.Nodes[at.Node].Ports = slices.Clone(t.Nodes[at.Node].Ports)
				t.Port(at).LID = r.unseenSM
				r.smAt, r.smIsDead, r.unseenSM = &at, false, 0
				return
			}
		}
	}
}

// mayHaveLID yields the end ports that a packet for lid can have reached from the local port. Where a
// switch's table is unknown, that is by any of its active links.
func (r *replay) mayHaveLID(lid mad.LID) iter.Seq[fabric.End] {
	return func(yield func(fabric.End) bool) {
		t, seen := r.s.Topology, map[fabric.End]bool{r.s.Local: true}
		for queue := []fabric.End{r.s.Local}; len(queue) > 0 && yield(queue[0]); queue = queue[1:] {
			at, routes := queue[0], r.s.Nodes[queue[0].Node].LinearRoutes
			for num, p := range t.Nodes[at.Node].Ports {
				forwards := at.Port == 0 && (int(lid) >= len(routes) || int(routes[lid]) == num)
				if isOwn := at == r.s.Local && int(at.Port) == num; !isOwn && !forwards || !p.Linked() || p.State != mad.PortActive {
					continue
				}
				next := p.Peer
				if t.Nodes[next.Node].Type == smp.Switch {
					next.Port = 0
				}
				if !seen[next] {
					seen[next], queue = true, append(queue, next)
				}
			}
		}
	}
}

// reserveLIDs takes the LIDs of one port away from all other nodes of t, so that the built-in SM routes
// them to that port. It copies the ports that it changes.
func reserveLIDs(t *fabric.Topology, at fabric.End) {
	owner := t.EndPort(at)
	if owner == nil || owner.LID == 0 {
		return
	}
	for i := range t.Nodes {
		n := &t.Nodes[i]
		for num, p := range n.Ports {
			if lmc := max(p.LMC, owner.LMC); fabric.NodeID(i) != at.Node && p.LID != 0 && p.LID>>lmc == owner.LID>>lmc {
				n.Ports = slices.Clone(n.Ports)
				n.Ports[num].LID = 0
			}
		}
	}
}

func (r *replay) placeSM() error {
	switch {
	case r.cfg.NoSM:
		return nil
	case r.smIsDead:
		return r.StopSM()
	case r.smAt != nil && read(Port{r.Fabric, r.port(*r.smAt).EndPort()}, (*wire.Port).Managers) == 0: // another port has its GUID
		return r.sm.Move(r.port(*r.smAt).EndPort())
	}
	return nil
}
