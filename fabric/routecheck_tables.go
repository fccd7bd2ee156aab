package fabric

import (
	"slices"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// A forwarding is the switches' tables, laid out for following the routes to one LID after another.
type forwarding struct {
	switches []forwarder
	// The first switches, as many as withHosts, are where traffic from a host or router enters.
	withHosts int

	block      []exit // see exitsFor
	blockStart int
}

// An exit is where a switch's port leads: an index into forwarding.switches, or one of the following.
type exit int32

const (
	exitEndPort exit = -1 - iota // an adapter, a router, or the switch's own port 0
	exitDead                     // a link that is not Active
	exitUnknown                  // a node or table that could not be read, which is a finding of its own
	exitNone                     // the table has no entry, or one for a port that the switch lacks
)

// A forwarder is a switch whose table is known.
type forwarder struct {
	table []mad.PortNum
	exits []exit // by port number
	node  NodeID
	holes int // LIDs that it lacks
}

func (sw *forwarder) exitFor(lid int) exit {
	if lid >= len(sw.table) || int(sw.table[lid]) >= len(sw.exits) {
		return exitNone
	}
	return sw.exits[sw.table[lid]]
}

func newForwarding(t *Topology, tables map[NodeID][]mad.PortNum, isDead func(*Port) bool) forwarding {
	letsTrafficIn := func(p Port) bool { return p.Linked() && t.Nodes[p.Peer.Node].hasTraffic() && !isDead(t.Port(p.Peer)) }
	var withHosts, others []NodeID
	for i, n := range t.Nodes {
		switch id := NodeID(i); {
		case n.Type != smp.Switch || tables[id] == nil:
		case slices.ContainsFunc(n.Ports, letsTrafficIn):
			withHosts = append(withHosts, id)
		default:
			others = append(others, id)
		}
	}
	order, index := append(withHosts, others...), slices.Repeat([]exit{exitUnknown}, len(t.Nodes))
	for i, id := range order {
		index[id] = exit(i)
	}
	f := forwarding{withHosts: len(withHosts), block: make([]exit, lidsPerBlock*len(order)), blockStart: -1}
	for _, id := range order {
		exits := slices.Repeat([]exit{exitEndPort}, len(t.Nodes[id].Ports))
		for num := 1; num < len(exits); num++ {
			switch p := &t.Nodes[id].Ports[num]; {
			case isDead(p):
				exits[num] = exitDead
			case p.Linked() && t.Nodes[p.Peer.Node].Type == smp.Switch:
				exits[num] = index[p.Peer.Node]
			case !p.Linked() || t.Port(p.Peer).State == 0: // no LID was read beyond it
				exits[num] = exitUnknown
			}
		}
		f.switches = append(f.switches, forwarder{table: tables[id], exits: exits, node: id})
	}
	return f
}

// hasTraffic reports whether a node may exchange data with any other. An aggregation node counts as part of its switch.
func (n *Node) hasTraffic() bool { return n.IsHost() || n.Type == smp.Router }

const lidsPerBlock = 128

// exitsFor returns where each switch sends lid. It gathers a block of LIDs at a time, as one entry from
// each of thousands of tables would cost a cache miss each.
func (f *forwarding) exitsFor(lid mad.LID) []exit {
	count, row := len(f.switches), int(lid)%lidsPerBlock
	if start := int(lid) - row; start != f.blockStart {
		f.blockStart = start
		for i := range f.switches {
			sw := &f.switches[i]
			for j := range lidsPerBlock {
				f.block[j*count+i] = sw.exitFor(start + j)
			}
		}
	}
	return f.block[row*count:][:count]
}
