package main

import (
	"strings"
	"testing"
	"time"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim"
)

// A file travels without the exit status of the command that wrote it.
func TestWhatIsWrittenOfAPartialFileIsPartial(t *testing.T) {
	partial := writeFile(t, "partial.topo", setup{scenario: silence("host7")}.run(t, small+"discover").stdout)
	for _, command := range []string{"discover", "discover --json", "snapshot"} {
		copied := writeFile(t, "copy", ibwire(t, command, "--sim", partial).exits(3).stdout)
		ibwire(t, "check --sim", copied).exits(3).says("copy, which is partial")
	}
	ibwire(t, "discover --slurm --sim", partial).exits(3).prints("# PARTIAL")
}

// No time passes in a replay, so the time of the command says nothing of how fast its counters grew.
func TestAReplayIsNotWatched(t *testing.T) {
	savedAt := func(minute string, s setup) string {
		return writeFile(t, "saved", strings.ReplaceAll(s.run(t, small+"snapshot").stdout, `"2000-01-01T00:00`, `"1999-01-01T00:`+minute))
	}
	before := savedAt("00", setup{})
	after := savedAt("01", setup{scenario: func(f *sim.Fabric) { must(0, must(f.Port("host3", 1)).SetCounter(pma.SymbolErrorCounter, 120)) }})
	ibwire(t, "top --sim", after).exits(2).says("add --totals")
	ibwire(t, "perf 4 --interval 1s --sim", after).exits(2).lines(0).says("stand still")
	ibwire(t, "perf 4 --json --sim", after).exits(0).prints(`"SymbolErrorCounter":120,`)
	ibwire(t, "top --totals --by SymbolErrorCounter --sim", after).exits(0).prints("host3")
	ibwire(t, "check --sim", after).exits(0).says("1 warning in 14 nodes and 16 links\n", "a replay's counters stand still")
	ibwire(t, "check --sim", after, "--since", before).exits(3).prints("SymbolErrorCounter +120 (2/s)")
	ibwire(t, "check --sim", after, "--since", after).exits(0).says("no findings in 14 nodes and 16 links\n")
}

// Two adapters with one description may be in one host, or in two that were cloned from one image.
func TestAdaptersWithOneDescription(t *testing.T) {
	s := setup{edit: func(t *fabric.Topology) {
		t.Nodes[2].Description, t.Nodes[4].Description = "gpu07 mlx5_0", "gpu07 mlx5_0"
	}}
	s.run(t, small+"perf gpu07 --json").exits(0).lines(2)
	s.run(t, small+"perf gpu07 --reset").exits(1).lines(0).says("nothing was cleared")
	s.run(t, small+"port gpu07 1 reset --force").exits(1).says("ambiguous")

	// A name for one of them says nothing of where the other is.
	const first, second = "0x0002c90300000030 \"gpu07 a\"\n", "0x0002c90300000050 \"gpu07 b\"\n"
	for names, status := range map[string]int{first: 1, second: 1, first + second: 0} {
		s.run(t, small+"perf gpu07 --reset --node-name-map", writeFile(t, "names", names)).exits(status)
	}
}

func TestAHostsOtherPortsAreReadIfOneIsNot(t *testing.T) {
	s := setup{edit: multiRail, scenario: func(f *sim.Fabric) {
		must(0, f.StopSM())
		port := must(f.Port("gpu07 mlx5_1", 1))
		must(0, port.Disconnect())
		added := must(f.AddNode(smp.CA, "gpu07 mlx5_2", 1))
		must(0, added.Connect(must(f.Port("leaf2", 1))))
	}}
	s.run(t, small+"perf gpu07 --json").exits(3).lines(1).says("no LID")
	s.run(t, small+"perf gpu07 --json --reset").exits(1).lines(0)
}

func TestPerfOfANodeThatCountsNoPorts(t *testing.T) {
	const numPorts = 64 + 3 // in an SMP of NodeInfo
	s := setup{scenario: func(f *sim.Fabric) {
		must(f.AddRule(sim.Rule{Method: mad.MethodGetResp, AttributeID: new(smp.NodeInfo).Schema().ID, Corrupt: func(b []byte) { b[numPorts] = 0 }}))
	}}
	s.run(t, small+"perf 9").exits(1).lines(0).says("give a PORT")
	s.run(t, small+"perf 9 1").exits(0)
}

func TestWatchWithoutASubscriptionIsPartial(t *testing.T) {
	// It is stopped while it still waits for a dead SA.
	setup{interrupt: time.Second, scenario: silence("leaf0")}.run(t, small+"watch").exits(3).says("may have been missed")

	// The port learns of a subnet manager, and a host fails, between two tries to subscribe.
	s := setup{interrupt: time.Minute, scenario: func(f *sim.Fabric) {
		added, free := must(f.AddNode(smp.CA, "added", 1)), must(f.Port("leaf3", 2))
		must(0, free.Disconnect())
		time.AfterFunc(time.Second, func() { must(0, added.Connect(free)) })
		time.AfterFunc(3*time.Second, func() { must(0, must(f.Port("host5", 1)).Unplug()) })
	}}
	s.run(t, small+"watch --from added").exits(3).says("no subnet manager", "watching port events and traps", "may have been missed")
}
