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
	ports := t.portsWhere(func(e End) bool { return t.Nodes[e.Node].Type == smp.Switch })
	w := &waitGraph{t: t, switches: make([]routedSwitch, len(t.Nodes)), waitsFor: make(graph.Graph, len(ports))}
	var entries []NodeID // the switches at which traffic enters
	for v, e := range ports {
		if p := t.Port(e); e.Port == 0 {
			w.switches[e.Node] = routedSwitch{table: tables[e.Node], firstVertex: v}
		} else if p.Linked() && t.Nodes[p.Peer.Node].hasTraffic() {
			entries = append(entries, e.Node)
		}
	}
	entries = slices.Compact(entries)
	destinations, _ := t.lidOwners(func(e End) bool { return t.Nodes[e.Node].hasTraffic() })
	for _, lid := range slices.Sorted(maps.Keys(destinations)) {
		for _, from := range entries {
			w.addRoute(from, lid)
		}
	}
	var loop []End
	for _, v := range w.waitsFor.Cycle() {
		loop = append(loop, ports[v])
	}
	return loop
}

func (k *judge) checkCreditLoops() {
	tables := map[NodeID][]mad.PortNum{}
	for id, n := range k.s.Nodes {
		tables[NodeID(id)] = n.LinearRoutes
	}
	loop := k.t.CreditLoop(tables)
	if loop == nil {
		return
	}
	var exits []string
	for _, e := range loop {
		exits = append(exits, k.t.Endpoint(e).String())
	}
	k.add(CreditLoop, loop[0], "assuming one VL, the routes can deadlock in a cycle that leaves by %s", strings.Join(exits, ", then "))
}

// A waitGraph has a vertex for each port of a switch, and an edge wherever a route takes one after another.
type waitGraph struct {
	t        *Topology
	switches []routedSwitch // by NodeID
	waitsFor graph.Graph    // an edge has the number of the next switch's port
}

type routedSwitch struct {
	table       []mad.PortNum
	firstVertex int
	lastLID     mad.LID // whose route has been followed from here
}

// hop returns the port by which a node sends to lid and the other end of its cable, if it has a route.
func (w *waitGraph) hop(id NodeID, lid mad.LID) (exit mad.PortNum, peer End, ok bool) {
	table, ports := w.switches[id].table, w.t.Nodes[id].Ports
	if int(lid) >= len(table) || int(table[lid]) >= len(ports) {
		return 0, End{}, false
	}
	port := &ports[table[lid]]
	return table[lid], port.Peer, port.Linked()
}

// addRoute follows the route from a switch to lid, until it joins one that has been added.
func (w *waitGraph) addRoute(at NodeID, lid mad.LID) {
	for exit, peer, ok := w.hop(at, lid); ok && w.switches[at].lastLID != lid; {
		w.switches[at].lastLID = lid
		nextExit, nextPeer, goesOn := w.hop(peer.Node, lid)
		if !goesOn || nextExit == peer.Port { // a switch discards what it would send straight back
			return
		}
		edges := &w.waitsFor[w.switches[at].firstVertex+int(exit)]
		if *edges == nil {
			*edges = slices.Repeat([]int{graph.None}, len(w.t.Nodes[peer.Node].Ports))
		}
		(*edges)[nextExit] = w.switches[peer.Node].firstVertex + int(nextExit)
		at, exit, peer = peer.Node, nextExit, nextPeer
	}
}
