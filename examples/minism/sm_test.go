package main

import (
	"testing"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A performance request gets through only if the LIDs, the routes both ways and every state are right.
func TestEveryPortReachesEveryOther(t *testing.T) {
	ctx, topology := t.Context(), must(fabric.FatTree(4, &fabric.FatTreeConfig{Levels: 3}))
	f := must(sim.New(topology, &sim.Config{NoSM: true}))
	defer f.Close()
	c := must(smp.NewClient(ctx, must(f.Open(0, nil)), nil))
	defer c.Close()

	ports := must(bringUp(ctx, c))
	if len(ports) != len(topology.Nodes) {
		t.Fatalf("found %d ports, want %d", len(ports), len(topology.Nodes))
	}
	for _, n := range topology.Nodes {
		for num := range mad.PortNum(n.NumPorts()) {
			if p := must(f.Port(n.Description, num+1)); p.State() != mad.PortActive {
				t.Errorf("%v is %v", p, p.State())
			}
		}
		perf := must(pma.NewClient(ctx, must(f.Open(n.GUID, nil)), nil))
		for _, p := range ports {
			if _, err := pma.Get[pma.PortCounters](ctx, perf, umad.Addr{LID: p.lid}, 1); err != nil {
				t.Fatalf("from %s: %v", n.Description, err)
			}
		}
		perf.Close()
	}
}
