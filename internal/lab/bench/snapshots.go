package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strconv"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/internal/lab"
	"github.com/ibwire/ibwire/transport/sim"
)

func secondsAfterGC(work func()) float64 {
	runtime.GC()
	return seconds(work)
}

// A stepCost is the seconds that a step takes without routes, and the seconds that routes add.
type stepCost struct{ plain, added float64 }

// measureStep times a step without routes and then with them, and gives the medians of some such pairs.
// Routes add a fifth to a small fabric's time, which a change in the machine's load would hide otherwise.
func measureStep(pairs int, step func(routes bool)) stepCost {
	var plain, added []float64
	for i := range pairs {
		plain = append(plain, secondsAfterGC(func() { step(false) }))
		added = append(added, secondsAfterGC(func() { step(true) })-plain[i])
	}
	return stepCost{median(plain), median(added)}
}

// snapshotCost is what the snapshots of a simulated fat tree take.
type snapshotCost struct {
	ports, entries float64
	bytes          int64 // without routes
	// Taking includes writing the file, and loading includes starting the simulator.
	take, load  stepCost
	checkRoutes float64
}

// measureSnapshots loads three times as often as it takes, as loading is quicker and varies more.
func measureSnapshots(r *run, radix, rounds int) (c snapshotCost) {
	defer r.cleanUp()
	topology, dir := must(fabric.FatTree(radix, &fabric.FatTreeConfig{Levels: 3})), r.TempDir()
	path := func(routes bool) string { return filepath.Join(dir, strconv.FormatBool(routes)) }
	original := closing(r, must(sim.New(topology, nil)))
	client := closing(r, must(fabric.NewClient(r.ctx, must(original.Open(0, nil)), nil)))
	c.take = measureStep(rounds, func(routes bool) {
		file := must(os.Create(path(routes)))
		r.check(must(client.Snapshot(r.ctx, &fabric.SnapshotConfig{Routes: routes})).WriteJSON(file))
		r.check(file.Close())
	})
	c.load = measureStep(3*rounds, func(routes bool) {
		r.check(must(sim.FromSnapshot(must(fabric.ReadSnapshotFile(path(routes))), nil)).Close())
	})
	c.bytes = must(os.Stat(path(false))).Size()

	s := must(fabric.ReadSnapshotFile(path(true)))
	if changes := fabric.Diff(topology, s.Topology); len(changes) > 0 {
		r.Fatalf("the snapshot holds another fabric: %v", changes[0])
	}
	for _, n := range s.Nodes {
		c.ports, c.entries = c.ports+float64(n.NodeInfo.NumPorts), c.entries+float64(len(n.LinearRoutes))
	}
	var checks []float64
	for range rounds {
		checks = append(checks, secondsAfterGC(func() {
			if findings := must(s.CheckRoutes(r.ctx)); len(findings) > 0 {
				r.Fatalf("the routes are at fault: %v", findings[0])
			}
		}))
	}
	c.checkRoutes = median(checks)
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

// snapshots gives the larger fabric only one round, as that takes minutes.
func snapshots(r *run) {
	radix := size(r, 56, 16)
	small, large := measureSnapshots(r, radix/2, rounds), measureSnapshots(r, radix, 1)
	perPort := func(what string, ofLarge, ofSmall float64) {
		r.ratio(fmt.Sprintf("time to %s per port, %.0f ports against %.0f", what, large.ports, small.ports),
			ofLarge*1e6/large.ports, ofSmall*1e6/small.ports, " µs", atMost(inStep))
	}
	perPort("take", large.take.plain, small.take.plain)
	perPort("load", large.load.plain, small.load.plain)
	r.figure(fmt.Sprintf("peak MiB of the command, simulator included, %.0f ports", large.ports), mib(snapshotPeak(r, radix, large.bytes)), under(500))

	// Tables grow faster than ports do, so the time that they add is set against their entries.
	perEntry := func(what string, ofLarge, ofSmall float64) {
		if min(ofLarge, ofSmall) <= 0 && !r.small {
			r.Fatalf("routes added no time to %s: the machine is too busy", what)
		}
		r.ratio(fmt.Sprintf("routes: time to %s per entry, %s million against %s", what, number(large.entries/1e6), number(small.entries/1e6)),
			ofLarge*1e9/large.entries, ofSmall*1e9/small.entries, " ns", atMost(inStep))
	}
	perEntry("take", large.take.added, small.take.added)
	perEntry("load", large.load.added, small.load.added)
	perEntry("check", large.checkRoutes, small.checkRoutes)
}
