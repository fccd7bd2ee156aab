package main

import (
	"encoding/json"
	"fmt"
	"os"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/internal/lab"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/transport/sim"
)

// childFlag makes the command measure one fat tree. Peak memory belongs to a
// whole process, so each measurement needs a new one.
const childFlag = "measure-fat-tree"

// cost is what one simulated fat tree takes.
type cost struct {
	Nodes, Ports    float64
	TableSeconds    float64 // from nothing to the whole NodeRecord table
	IdleMiB         float64 // resident before that
	PeakMiB         float64 // the most resident during it
	DiscoverSeconds float64
}

func mib(bytes int64) float64 { return float64(bytes) / (1 << 20) }

func measureFatTree(r *run, radix int) {
	c := cost{IdleMiB: mib(lab.PeakMemory(r, os.Getpid()))}
	var topology, found *fabric.Topology
	var port *sim.Transport
	var nodes []sa.NodeRecord
	c.TableSeconds = seconds(func() {
		topology = must(fabric.FatTree(radix, &fabric.FatTreeConfig{Levels: 3}))
		port = must(closing(r, must(sim.New(topology, nil))).Open(0, nil))
		nodes = must(sa.GetTable[sa.NodeRecord](r.ctx, closing(r, must(sa.NewClient(r.ctx, port, nil))), nil))
	})
	c.PeakMiB = mib(lab.PeakMemory(r, os.Getpid()))
	if len(nodes) != len(topology.Nodes) {
		r.Fatalf("the table has %d of %d nodes", len(nodes), len(topology.Nodes))
	}
	c.DiscoverSeconds = seconds(func() { found = must(closing(r, must(fabric.NewClient(r.ctx, port, nil))).Discover(r.ctx)) })
	if changes := fabric.Diff(topology, found); len(changes) > 0 {
		r.Fatalf("discovery found another fabric: %v", changes[0])
	}
	for _, n := range topology.Nodes {
		c.Nodes, c.Ports = c.Nodes+1, c.Ports+float64(n.NumPorts())
	}
	r.check(json.NewEncoder(r.out).Encode(c))
}

// inStep is how much more a port may cost in a fabric eight times the size.
// Quadratic growth would make it 8.
const inStep = 2

func scale(r *run) {
	radix := size(r, 56, 16)
	measure := func(radix int) (c cost) {
		r.check(json.Unmarshal([]byte(lab.Output(r, lab.Command(r, must(os.Executable()), "-"+childFlag, fmt.Sprint(radix)))), &c))
		return c
	}
	var large, small []cost
	for range rounds {
		large, small = append(large, measure(radix)), append(small, measure(radix/2))
	}
	medianOf := func(costs []cost, of func(cost) float64) float64 {
		var samples []float64
		for _, c := range costs {
			samples = append(samples, of(c))
		}
		return median(samples)
	}
	perPort := func(what, unit string, of func(cost) float64) {
		r.ratio(fmt.Sprintf("%s per port, %.0f ports against %.0f", what, large[0].Ports, small[0].Ports),
			medianOf(large, of)/large[0].Ports, medianOf(small, of)/small[0].Ports, unit, atMost(inStep))
	}
	perPort("time to the table", " ns", func(c cost) float64 { return c.TableSeconds * 1e9 })
	perPort("memory", " B", func(c cost) float64 { return (c.PeakMiB - c.IdleMiB) * (1 << 20) })
	perPort("time to discover", " ns", func(c cost) float64 { return c.DiscoverSeconds * 1e9 })

	peak := medianOf(large, func(c cost) float64 { return c.PeakMiB })
	r.figure(fmt.Sprintf("peak MiB for the NodeRecords of %.0f nodes", large[0].Nodes), peak, under(300))
	r.ratio("that peak, against ibsim loading the fabric", peak, mib(lab.Start(r, lab.FatTree(r, radix, 3)).Simulator.PeakMemory()), " MiB", under(1))
}
