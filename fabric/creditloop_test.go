package fabric_test

import (
	"slices"
	"testing"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/internal/lab/torus"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// clockwiseRing has switches 0 to 2 with LIDs 1 to 3, and their hosts with the LIDs from 4, 6 and 8 on.
// Port 1 leads clockwise, and all routes take it.
func clockwiseRing() (*fabric.Topology, map[fabric.NodeID][]mad.PortNum) {
	ring, tables := torus.New(3), map[fabric.NodeID][]mad.PortNum{}
	for id := range fabric.NodeID(3) {
		host := &ring.Nodes[3+id].Ports[1]
		ring.Nodes[id].Ports[0].LID, host.LID, host.LMC = mad.LID(1+id), mad.LID(4+2*id), 1
		tables[id] = slices.Repeat([]mad.PortNum{1}, 10)
		tables[id][1+id], tables[id][host.LID], tables[id][host.LID+1] = 0, 3, 3
	}
	return ring, tables
}

func TestCreditLoop(t *testing.T) {
	type tables = map[fabric.NodeID][]mad.PortNum
	for _, tc := range []struct {
		name   string
		change func(*fabric.Topology, tables)
		loops  bool
	}{
		{"all routes go clockwise", func(*fabric.Topology, tables) {}, true},
		{"one of a host's LIDs takes the short way", func(_ *fabric.Topology, r tables) { r[0][8] = 2 }, true},
		// The routes to the switches still go round, but carry no data.
		{"both take the short way", func(_ *fabric.Topology, r tables) { r[0][8], r[0][9] = 2, 2 }, false},
		{"a switch has no host", func(t *fabric.Topology, _ tables) { t.Nodes[0].Ports[3].Peer = fabric.End{} }, false},
		{"a switch has only its aggregation node", func(t *fabric.Topology, _ tables) { t.Nodes[3].DeviceID = 0xcf09 }, false},
		{"a router stands in for a host", func(t *fabric.Topology, _ tables) { t.Nodes[3].Type = smp.Router }, true},
		{"a route is missing", func(_ *fabric.Topology, r tables) { r[1][8], r[1][9] = smp.NoPort, 0 }, false},
		{"two switches point at each other", func(_ *fabric.Topology, r tables) { r[1][8], r[1][9] = 2, 2 }, false},
		{"a table is short", func(_ *fabric.Topology, r tables) { r[1] = r[1][:8] }, false},
		{"a table is missing", func(_ *fabric.Topology, r tables) { delete(r, 1) }, false},
		{"a route never ends", func(_ *fabric.Topology, r tables) { r[0][8], r[0][9], r[0][4] = 2, 2, 1 }, true},
	} {
		ring, routes := clockwiseRing()
		tc.change(ring, routes)
		var want []fabric.End
		if tc.loops {
			want = []fabric.End{{Node: 0, Port: 1}, {Node: 1, Port: 1}, {Node: 2, Port: 1}}
		}
		if got := ring.CreditLoop(routes); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", tc.name, got, want)
		}
	}
}
