package fabric

import (
	"context"
	"errors"
	"maps"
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
		len(s.linearTables()) > 0 || len(s.omissions(PartRoutes)) > 0
}

// linearTables returns the tables that were read.
func (s *Snapshot) linearTables() map[NodeID][]mad.PortNum {
	tables := map[NodeID][]mad.PortNum{}
	for id, n := range s.Nodes {
		if n.LinearRoutes != nil {
			tables[NodeID(id)] = n.LinearRoutes
		}
	}
	return tables
}

func (k *judge) checkRoutes() {
	k.checkUnreadTables()
	// A port that no subnet manager has brought up is an Inactive link, and not also a black hole at every switch.
	active, _ := k.t.lidOwners(k.t.hasActiveLink)
	tables, top := k.s.linearTables(), mad.LID(0) // top is the highest LID that is in use or in a table
	maps.DeleteFunc(tables, func(id NodeID, _ []mad.PortNum) bool { return !k.t.hasActiveLink(End{Node: id}) })
	for lid := range active {
		top = max(top, lid)
	}
	for _, table := range tables {
		top = max(top, mad.LID(max(len(table)-1, 0)))
	}
	f := newForwarding(k.t, tables, k.t.isDead)
	r := &routeChecker{judge: k, forwarding: f, active: active, tallies: map[routePlace]*routeTally{}}
	r.lastWalk = make([]int, len(f.switches))
	// Whether a missing entry is the switch's fault or the LID's shows only once all are counted.
	broken, holes := make([]bool, top+1), make([]int, top+1)
	for lid := mad.LID(1); lid <= top && k.ctx.Err() == nil; lid++ {
		for _, b := range r.follow(lid) {
			if broken[lid] = true; b.isHole() {
				r.switches[b.at].holes++
				holes[lid]++
			}
		}
	}
	for lid := mad.LID(1); lid <= top && k.ctx.Err() == nil; lid++ {
		if broken[lid] {
			r.blame(lid, holes[lid])
		}
	}
	r.addFindings()
}

// A routeBreak is where and how the way to one LID ends badly.
type routeBreak struct {
	fault Fault
	at    exit
	port  mad.PortNum // 0 for a missing entry
	// fromHosts says that traffic from a host or router gets here.
	fromHosts bool
}

func (b routeBreak) isHole() bool { return b.fault == BlackHole && b.port == 0 }

type routeChecker struct {
	*judge
	forwarding
	active   map[mad.LID]End // the owners that are active
	walks    int
	lastWalk []int        // by switch: the number of the last walk that came by
	breaks   []routeBreak // follow's buffer
	tallies  map[routePlace]*routeTally
}

func (t *Topology) isDead(p *Port) bool {
	return isInactive(p) || p.Linked() && isInactive(t.Port(p.Peer))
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
