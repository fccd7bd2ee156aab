package fabric

import (
	"context"
	"errors"
	"slices"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// CheckRoutes follows the unicast forwarding tables in a snapshot, and returns what is wrong with them in
// a stable order. It sends nothing, and takes time in proportion to the tables.
//
// No findings means that every active port reaches every LID of a host (see [Node.IsHost]) or router, that
// every host and router reaches every other active port, that no entry leads into a loop, and that none
// sends a LID in use over a link that is not Active.
// A switch or its aggregation node need not reach another, as up/down and fat-tree routing leave those routes
// out. Not judged are multicast, adaptive routing, credit loops, and what lies beyond [Topology.Failures].
//
// One finding covers all LIDs that break at one port or switch. A LID that many switches lack is one
// finding, at its owner. A table that could not be read is a finding too, and it is an error if the
// snapshot was taken without them.
func (s *Snapshot) CheckRoutes(ctx context.Context) ([]Finding, error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	if !s.hasRoutes() {
		return nil, errNoRoutes
	}
	k := newJudge(ctx, s, new(CheckConfig), focus{})
	clear(k.failed) // no other finding tells of them
	v, err := k.apply(nil, rule{"routes", Error, always, (*judge).checkRoutes})
	if err != nil {
		return nil, err
	}
	return v.Findings, nil
}

var errNoRoutes = errors.New("fabric: the snapshot has no forwarding tables")

// hasRoutes reports whether the forwarding tables were asked for, if there are any.
func (s *Snapshot) hasRoutes() bool {
	return !slices.ContainsFunc(s.Topology.Nodes, func(n Node) bool { return n.Type == smp.Switch }) ||
		slices.ContainsFunc(s.Nodes, func(n NodeSnapshot) bool { return n.LinearRoutes != nil }) || len(s.omissions(PartRoutes)) > 0
}

func (k *judge) checkRoutes() {
	k.checkUnreadTables()
	r := newRouteChecker(k)
	// Whether a missing entry is the switch's fault or the LID's shows only once all are counted.
	broken, holes := make([]bool, r.top+1), make([]int, r.top+1)
	for lid := mad.LID(1); lid <= r.top && k.ctx.Err() == nil; lid++ {
		for _, b := range r.follow(lid) {
			if broken[lid] = true; b.isHole() {
				r.switches[b.at].holes++
				holes[lid]++
			}
		}
	}
	for lid := mad.LID(1); lid <= r.top && k.ctx.Err() == nil; lid++ {
		if broken[lid] {
			r.blame(lid, holes[lid])
		}
	}
	r.addFindings()
}

// An exit is where a switch's port leads: an index into routeChecker.switches, or one of the following.
type exit int32

const (
	exitEndPort exit = -1 - iota // an adapter, a router, or the switch's own port 0
	exitDead                     // a link that is not Active
	exitUnknown                  // a node or table that could not be read, which is a finding of its own
	exitNone                     // the table has no entry, or one for a port that the switch lacks
)

// A forwarder is a switch whose table is judged.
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

// A routeBreak is where and how the way to one LID ends badly.
type routeBreak struct {
	fault Fault
	at    exit
	port  mad.PortNum // 0 for a missing entry
	// fromHosts says that traffic from an adapter or router gets here.
	fromHosts bool
}

func (b routeBreak) isHole() bool { return b.fault == BlackHole && b.port == 0 }

type routeChecker struct {
	*judge
	active   map[mad.LID]End // the owners that are active
	top      mad.LID         // the highest that is in use or in a table
	switches []forwarder
	// The first switches, as many as withHosts, are where traffic from a host or router enters.
	withHosts int
	walks     int
	lastWalk  []int        // by switch: the number of the last walk that came by
	breaks    []routeBreak // follow's buffer
	tallies   map[routePlace]*routeTally

	block      []exit // see exitsFor
	blockStart int
}

func newRouteChecker(j *judge) *routeChecker {
	t, k := j.t, &routeChecker{judge: j, tallies: map[routePlace]*routeTally{}}
	// A port that no subnet manager has brought up is an Inactive link, and not also a black hole at every switch.
	k.active, _ = t.lidOwners(t.hasActiveLink)
	for lid := range k.active {
		k.top = max(k.top, lid)
	}
	letsTrafficIn := func(p Port) bool { return p.Linked() && t.Nodes[p.Peer.Node].hasTraffic() && !t.isDead(&p) }
	var others []forwarder
	for i, n := range j.s.Nodes {
		if n.LinearRoutes == nil || !t.hasActiveLink(End{Node: NodeID(i)}) {
			continue
		}
		k.top = max(k.top, mad.LID(max(len(n.LinearRoutes)-1, 0)))
		if sw := (forwarder{table: n.LinearRoutes, node: NodeID(i)}); slices.ContainsFunc(t.Nodes[i].Ports, letsTrafficIn) {
			k.switches = append(k.switches, sw)
		} else {
			others = append(others, sw)
		}
	}
	k.withHosts, k.switches = len(k.switches), append(k.switches, others...)
	k.lastWalk, k.block, k.blockStart = make([]int, len(k.switches)), make([]exit, lidsPerBlock*len(k.switches)), -1
	index := slices.Repeat([]exit{exitUnknown}, len(t.Nodes))
	for i, sw := range k.switches {
		index[sw.node] = exit(i)
	}
	for i, sw := range k.switches {
		exits := slices.Repeat([]exit{exitEndPort}, len(t.Nodes[sw.node].Ports))
		for num := 1; num < len(exits); num++ {
			switch p := &t.Nodes[sw.node].Ports[num]; {
			case t.isDead(p):
				exits[num] = exitDead
			case p.Linked() && t.Nodes[p.Peer.Node].Type == smp.Switch:
				exits[num] = index[p.Peer.Node]
			case !p.Linked() || t.Port(p.Peer).State == 0: // no LID was read beyond it
				exits[num] = exitUnknown
			}
		}
		k.switches[i].exits = exits
	}
	return k
}

func (t *Topology) isDead(p *Port) bool {
	return isInactive(p) || p.Linked() && isInactive(t.Port(p.Peer))
}

// hasTraffic reports whether a node may exchange data with any other. An aggregation node counts as part of its switch.
func (n *Node) hasTraffic() bool { return n.IsHost() || n.Type == smp.Router }

const lidsPerBlock = 128

// exitsFor returns where each switch sends lid. It gathers a block of LIDs at a time, as one entry from
// each of thousands of tables would cost a cache miss each.
func (k *routeChecker) exitsFor(lid mad.LID) []exit {
	count, row := len(k.switches), int(lid)%lidsPerBlock
	if start := int(lid) - row; start != k.blockStart {
		k.blockStart = start
		for i := range k.switches {
			sw := &k.switches[i]
			for j := range lidsPerBlock {
				k.block[j*count+i] = sw.exitFor(start + j)
			}
		}
	}
	return k.block[row*count:][:count]
}

// follow returns the breaks on the ways to one LID, which hold until the next call. A walk starts at each
// switch and ends where it joins an earlier one, so each entry is looked at once.
func (k *routeChecker) follow(lid mad.LID) []routeBreak {
	k.breaks = k.breaks[:0]
	owner, inUse := k.active[lid]
	_, isThere := k.owners[lid]
	toHost := inUse && k.t.Nodes[owner.Node].hasTraffic()
	exits, before := k.exitsFor(lid), k.walks
	for start := range exits {
		if k.lastWalk[start] > before {
			continue
		}
		k.walks++
		fromHosts := start < k.withHosts
		mustArrive := toHost || inUse && fromHosts
		for at := exit(start); at >= 0; at = exits[at] {
			if k.lastWalk[at] > before {
				if k.lastWalk[at] == k.walks {
					first := slices.Min(loopFrom(at, exits)) // the same wherever the loop is entered
					k.breaks = append(k.breaks, routeBreak{RoutingLoop, first, k.switches[first].table[lid], fromHosts})
				}
				break
			}
			k.lastWalk[at] = k.walks
			switch sw := &k.switches[at]; {
			case exits[at] == exitDead && isThere: // an SM may keep the entries of a host that is away
				k.breaks = append(k.breaks, routeBreak{DeadRoute, at, sw.table[lid], fromHosts})
			case exits[at] == exitNone && mustArrive:
				k.breaks = append(k.breaks, routeBreak{BlackHole, at, 0, fromHosts})
			case exits[at] == exitEndPort && mustArrive && !k.delivers(End{sw.node, sw.table[lid]}, lid):
				k.breaks = append(k.breaks, routeBreak{BlackHole, at, sw.table[lid], fromHosts})
			}
		}
	}
	return k.breaks
}

// delivers reports whether the end port beyond a switch's port answers to lid.
func (k *routeChecker) delivers(out End, lid mad.LID) bool {
	p := k.t.Port(out)
	if out.Port != 0 {
		p = k.t.Port(p.Peer)
	}
	return p.answersTo(lid)
}

// loopFrom returns the switches of a loop in order, beginning with one of them.
func loopFrom(first exit, exits []exit) []exit {
	loop := []exit{first}
	for at := exits[first]; at != first; at = exits[at] {
		loop = append(loop, at)
	}
	return loop
}
