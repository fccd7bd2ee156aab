package fabric

import (
	"maps"
	"slices"
	"strings"

	"github.com/ibwire/ibwire/internal/graph"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// CreditLoop looks for routes that can deadlock: a cycle of links in which packets on each wait for
// room on the next. It returns the port by which such a cycle leaves each switch, in order, or nil if
// there is none. Where there are several, it returns one.
//
// tables has each switch's exit port for each LID, as [smp.Client.LinearRoutes] reads them. The routes
// between all ports of hosts (see [Node.IsHost]) and routers count, by the LIDs that t gives them. A route
// ends at a switch that tables lacks, so a loop through that switch is not found.
//
// It assumes that all traffic shares one VL. Routing engines such as OpenSM's lash, dfsssp and
// torus-2QoS break their loops by using several, which the tables do not show.
func (t *Topology) CreditLoop(tables map[NodeID][]mad.PortNum) []End {
	// The graph has a vertex for each port of a switch, and an edge wherever a route takes one after another.
	ports, firstVertex := t.portsWhere(func(e End) bool { return t.Nodes[e.Node].Type == smp.Switch }), make([]int, len(t.Nodes))
	for v, e := range ports {
		firstVertex[e.Node] = v - int(e.Port)
	}
	waitsFor, f := make(graph.Graph, len(ports)), newForwarding(t, tables, func(*Port) bool { return false })
	lastLID := make([]mad.LID, len(f.switches)) // whose route has been followed from each
	destinations, _ := t.lidOwners(func(e End) bool { return t.Nodes[e.Node].hasTraffic() })
	for _, lid := range slices.Sorted(maps.Keys(destinations)) {
		exits := f.exitsFor(lid)
		for start := range exit(f.withHosts) {
			for at := start; lastLID[at] != lid && exits[at] >= 0 && exits[exits[at]] >= 0; at = exits[at] {
				lastLID[at] = lid
				sw, next := &f.switches[at], &f.switches[exits[at]]
				out, nextOut := sw.table[lid], next.table[lid]
				if nextOut == t.Port(End{sw.node, out}).Peer.Port { // a switch discards what it would send straight back
					break
				}
				edges := &waitsFor[firstVertex[sw.node]+int(out)]
				if *edges == nil {
					*edges = slices.Repeat([]int{graph.None}, len(next.exits))
				}
				(*edges)[nextOut] = firstVertex[next.node] + int(nextOut)
			}
		}
	}
	var loop []End
	for _, v := range waitsFor.Cycle() {
		loop = append(loop, ports[v])
	}
	return loop
}

func (k *judge) checkCreditLoops() {
	loop := k.t.CreditLoop(k.s.linearTables())
	if loop == nil {
		return
	}
	var exits []string
	for _, e := range loop {
		exits = append(exits, k.t.Endpoint(e).String())
	}
	k.add(CreditLoop, loop[0], "assuming one VL, the routes can deadlock in a cycle that leaves by %s", strings.Join(exits, ", then "))
}
