package fabric

import (
	"slices"

	"github.com/ibwire/ibwire/mad"
)

// portsWhere lists the ports that wanted picks.
func (t *Topology) portsWhere(wanted func(End) bool) (ports []End) {
	for e := range t.ports() {
		if wanted(e) {
			ports = append(ports, e)
		}
	}
	return ports
}

// endPortsWhere is portsWhere for the ports that have an address. It lists the planes of one port once.
func (t *Topology) endPortsWhere(wanted func(End) bool) []End {
	return slices.CompactFunc(t.portsWhere(func(e End) bool { return e == t.addressed(e) && wanted(e) }), t.arePlanes)
}

// servedBy lists the ports that have the address of e: all those of a switch for its port 0, and otherwise e itself.
func (t *Topology) servedBy(e End) (ports []End) {
	for num := range t.Nodes[e.Node].Ports {
		if at := (End{e.Node, mad.PortNum(num)}); t.addressed(at) == e {
			ports = append(ports, at)
		}
	}
	return ports
}

// nodesWhere lists the nodes that wanted picks.
func (t *Topology) nodesWhere(wanted func(NodeID) bool) (nodes []NodeID) {
	for id := range NodeID(len(t.Nodes)) {
		if wanted(id) {
			nodes = append(nodes, id)
		}
	}
	return nodes
}

// inUse reports whether a port is cabled or up.
func (t *Topology) inUse(e End) bool {
	return e.Port != 0 && (t.Port(e).Linked() || t.Port(e).State > mad.PortDown)
}

// hasActiveLink reports whether a request by LID can enter an addressed port.
func (t *Topology) hasActiveLink(e End) bool {
	ports := t.Nodes[e.Node].Ports
	if e.Port != 0 {
		ports = ports[e.Port : e.Port+1]
	}
	return slices.ContainsFunc(ports, func(p Port) bool {
		return p.Linked() && p.State == mad.PortActive && t.Port(p.Peer).State == mad.PortActive
	})
}

// arePlanes reports whether two ports are planes of one port, which share its GUID and LID.
func (t *Topology) arePlanes(a, b End) bool {
	p, q := t.Port(a), t.Port(b)
	return a.Node == b.Node && p.GUID != 0 && p.GUID == q.GUID && p.LID == q.LID
}

// lidOwners returns the port that answers to each LID, among the addressed ports that wanted picks. Of several
// with one LID, the first counts. shared maps each port that has a LID in common with another to one such port.
func (t *Topology) lidOwners(wanted func(End) bool) (owners map[mad.LID]End, shared map[End]End) {
	owners, shared = make(map[mad.LID]End, len(t.Nodes)), map[End]End{}
	for e, p := range t.ports() {
		if e != t.addressed(e) || !wanted(e) {
			continue
		}
		for lid := p.LID; lid.IsUnicast() && p.answersTo(lid); lid++ {
			if owner, taken := owners[lid]; !taken {
				owners[lid] = e
			} else if !t.arePlanes(e, owner) {
				shared[e] = owner
				if _, known := shared[owner]; !known {
					shared[owner] = e
				}
			}
		}
	}
	return owners, shared
}

func anyPort(End) bool { return true }
