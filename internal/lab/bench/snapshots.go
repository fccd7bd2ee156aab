package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/internal/lab"
	"github.com/ibwire/ibwire/transport/sim"
)

// snapshotCost is what one kind of snapshot of a simulated fat tree takes.
type snapshotCost struct {
	ports, entries float64
	bytes          int64
	// In seconds. Taking includes writing the file, and loading includes starting the simulator.
	take, load, checkRoutes float64
}

// measureSnapshot gives the median of some rounds.
func measureSnapshot(r *run, radix int, routes bool, rounds int) (c snapshotCost) {
	defer r.cleanUp()
	topology, path := must(fabric.FatTree(radix, &fabric.FatTreeConfig{Levels: 3})), filepath.Join(r.TempDir(), "snapshot")
	original := closing(r, must(sim.New(topology, nil)))
	client := closing(r, must(fabric.NewClient(r.ctx, must(original.Open(0, nil)), nil)))
	timed := func(work func()) float64 {
		var samples []float64
		for range rounds {
			runtime.GC()
			samples = append(samples, seconds(work))
		}
		return median(samples)
	}
	c.take = timed(func() {
		file := must(os.Create(path))
		r.check(must(client.Snapshot(r.ctx, &fabric.SnapshotConfig{Routes: routes})).WriteJSON(file))
		r.check(file.Close())
	})
	var s *fabric.Snapshot
	c.load = timed(func() {
		s = must(fabric.ReadSnapshotFile(path))
		r.check(must(sim.FromSnapshot(s, nil)).Close())
	})
	if changes := fabric.Diff(topology, s.Topology); len(changes) > 0 {
		r.Fatalf("the snapshot holds another fabric: %v", changes[0])
	}
	c.bytes = must(os.Stat(path)).Size()
	for _, n := range s.Nodes {
		c.ports, c.entries = c.ports+float64(n.NodeInfo.NumPorts), c.entries+float64(len(n.LinearRoutes))
	}
	if routes {
		c.checkRoutes = timed(func() {
			if findings := must(s.CheckRoutes(r.ctx)); len(findings) > 0 {
				r.Fatalf("the routes are at fault: %v", findings[0])
			}
		})
	}
	return c
}

// snapshotPeak returns the most memory that the command holds. It looks while the last mebibyte of the
// output is unread, as the figure goes with the process.
func snapshotPeak(r *run, radix int, size int64) int64 {
	cmd := lab.Command(r, lab.BuildCLI(r), "--sim", fmt.Sprintf("fattree:%dx3", radix), "snapshot")
	out := must(cmd.StdoutPipe())
	r.check(cmd.Start())
	must(io.CopyN(io.Discard, out, size-1<<20))
	peak := lab.PeakMemory(r, cmd.Process.Pid)
	must(io.Copy(io.Discard, out))
	r.check(cmd.Wait())
	return peak
}

// snapshots measures the larger fabric only once, as that takes a minute or more.
func snapshots(r *run) {
	radix := size(r, 56, 16)
	small, large := measureSnapshot(r, radix/2, false, rounds), measureSnapshot(r, radix, false, 1)
	perPort := func(what string, ofLarge, ofSmall float64) {
		r.ratio(fmt.Sprintf("time to %s per port, %.0f ports against %.0f", what, large.ports, small.ports),
			ofLarge*1e6/large.ports, ofSmall*1e6/small.ports, " µs", atMost(inStep))
	}
	perPort("take", large.take, small.take)
	perPort("load", large.load, small.load)
	r.figure(fmt.Sprintf("peak MiB of the command, simulator included, %.0f ports", large.ports), mib(snapshotPeak(r, radix, large.bytes)), under(500))

	// Tables grow faster than ports do, so the time that they add is set against their entries.
	smallRoutes, largeRoutes := measureSnapshot(r, radix/2, true, rounds), measureSnapshot(r, radix, true, 1)
	perEntry := func(what string, ofLarge, ofSmall float64) {
		if min(ofLarge, ofSmall) <= 0 && !r.small {
			r.Fatalf("routes added no time to %s: the machine is too busy", what)
		}
		r.ratio(fmt.Sprintf("routes: time to %s per entry, %s million against %s", what, number(largeRoutes.entries/1e6), number(smallRoutes.entries/1e6)),
			ofLarge*1e9/largeRoutes.entries, ofSmall*1e9/smallRoutes.entries, " ns", atMost(inStep))
	}
	perEntry("take", largeRoutes.take-large.take, smallRoutes.take-small.take)
	perEntry("load", largeRoutes.load-large.load, smallRoutes.load-small.load)
	perEntry("check", largeRoutes.checkRoutes, smallRoutes.checkRoutes)
}
