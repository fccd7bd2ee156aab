package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/internal/lab"
	"github.com/ibwire/ibwire/transport/sim"
)

// snapshotFlag is childFlag for the snapshot benchmark.
const snapshotFlag = "measure-snapshot"

// snapshotCost is what the snapshots of one simulated fat tree take.
type snapshotCost struct {
	Ports, Entries float64
	PeakMiB        float64 // of the simulator, one snapshot without routes, and its writing
	// Taking includes writing the file, and loading includes starting the simulator.
	TakeSeconds, LoadSeconds             float64
	TakeRoutesSeconds, LoadRoutesSeconds float64
	CheckRoutesSeconds                   float64
}

func measureSnapshot(r *run, radix int) {
	var c snapshotCost
	topology, path := must(fabric.FatTree(radix, &fabric.FatTreeConfig{Levels: 3})), filepath.Join(r.TempDir(), "snapshot")
	original := closing(r, must(sim.New(topology, nil)))
	client := closing(r, must(fabric.NewClient(r.ctx, must(original.Open(0, nil)), nil)))
	take := func(routes bool) float64 {
		return seconds(func() {
			file := must(os.Create(path))
			r.check(must(client.Snapshot(r.ctx, &fabric.SnapshotConfig{Routes: routes})).Write(file))
			r.check(file.Close())
		})
	}
	var s *fabric.Snapshot
	load := func() float64 {
		var replay io.Closer
		took := seconds(func() {
			s = must(fabric.ReadSnapshotFile(path))
			replay = must(sim.FromSnapshot(s, nil))
		})
		r.check(replay.Close())
		if changes := fabric.Diff(topology, s.Topology); len(changes) > 0 {
			r.Fatalf("the snapshot holds another fabric: %v", changes[0])
		}
		c.Ports, c.Entries = 0, 0
		for _, n := range s.Nodes {
			c.Ports, c.Entries = c.Ports+float64(n.NodeInfo.NumPorts), c.Entries+float64(len(n.LinearRoutes))
		}
		return took
	}
	c.TakeSeconds = take(false)
	c.PeakMiB = mib(lab.PeakMemory(r, os.Getpid()))
	c.LoadSeconds = load()
	c.TakeRoutesSeconds = take(true)
	c.LoadRoutesSeconds = load()
	c.CheckRoutesSeconds = seconds(func() {
		if findings := must(s.CheckRoutes(r.ctx)); len(findings) > 0 {
			r.Fatalf("the routes are at fault: %v", findings[0])
		}
	})
	r.check(json.NewEncoder(r.out).Encode(c))
}

// snapshots measures each size once, as the larger takes most of a minute.
func snapshots(r *run) {
	radix := size(r, 56, 16)
	measure := func(radix int) (c snapshotCost) {
		r.check(json.Unmarshal([]byte(lab.Output(r, lab.Command(r, must(os.Executable()), "-"+snapshotFlag, fmt.Sprint(radix)))), &c))
		return c
	}
	large, small := measure(radix), measure(radix/2)
	perPort := func(what string, large1, small1 float64) {
		r.ratio(fmt.Sprintf("%s per port, %.0f ports against %.0f", what, large.Ports, small.Ports),
			large1*1e6/large.Ports, small1*1e6/small.Ports, " µs", atMost(inStep))
	}
	perPort("time to take", large.TakeSeconds, small.TakeSeconds)
	perPort("time to load", large.LoadSeconds, small.LoadSeconds)

	// Tables grow faster than ports do, so the time that they add is set against their entries.
	perEntry := func(what string, large1, small1 float64) {
		r.ratio(fmt.Sprintf("%s per entry, %.0f million against %.0f", what, large.Entries/1e6, small.Entries/1e6),
			large1*1e9/large.Entries, small1*1e9/small.Entries, " ns", atMost(inStep))
	}
	perEntry("routes: time to take", large.TakeRoutesSeconds-large.TakeSeconds, small.TakeRoutesSeconds-small.TakeSeconds)
	perEntry("routes: time to load", large.LoadRoutesSeconds-large.LoadSeconds, small.LoadRoutesSeconds-small.LoadSeconds)
	perEntry("routes: time to check", large.CheckRoutesSeconds, small.CheckRoutesSeconds)
	r.figure(fmt.Sprintf("peak MiB to simulate and snapshot %.0f ports", large.Ports), large.PeakMiB, under(500))
}
