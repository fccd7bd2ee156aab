package main

import (
	"context"
	"errors"
	"syscall"
	"testing"
	"time"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim"
)

// A refusingOutput fails every write.
type refusingOutput struct{ err error }

func (o refusingOutput) Write([]byte) (int, error) { return 0, o.err }

// countResets is a scenario that counts the Sets of performance management.
func countResets(sets *int) func(*sim.Fabric) {
	return func(f *sim.Fabric) {
		must(f.AddRule(sim.Rule{Class: mad.ClassPerf, Method: mad.MethodSet, Match: func([]byte) bool { *sets++; return false }}))
	}
}

// perf --reset clears no count that it could not show.
func TestChangeKeepsCountersThatWereNotPrinted(t *testing.T) {
	for _, line := range []string{"perf host3 --reset", "perf leaf0 --reset --json", "perf leaf0 --reset --fec"} {
		for _, cause := range []error{syscall.EPIPE, syscall.ENOSPC} {
			sets := 0
			if (setup{stdout: refusingOutput{cause}, scenario: countResets(&sets)}).run(t, small+line).exits(1); sets > 0 {
				t.Errorf("%s: %d resets after %v", line, sets, cause)
			}
		}
		sets := 0
		if (setup{scenario: countResets(&sets)}).run(t, small+line).exits(0); sets == 0 {
			t.Errorf("%s cleared nothing", line)
		}
	}
	ibwire(t, small+"perf leaf0 --reset").exits(0).prints("LID 9 port 4", "PortMulticastRcvPkts")
}

// Two hosts have one LID. Asked for each by name, perf gives that host's counters or fails.
func TestChangeReadsTheCountersOfTheNamedNode(t *testing.T) {
	s := setup{config: func(cfg *sim.Config) { cfg.SweepDelay = time.Hour }, scenario: func(f *sim.Fabric) {
		owner, other := must(f.Port("host2", 1)), must(f.Port("host5", 1))
		must(0, errors.Join(owner.SetCounter(pma.PortRcvErrors, 222), other.SetCounter(pma.PortRcvErrors, 555)))
		c := must(smp.NewClient(context.Background(), must(f.Open(other.GUID(), nil)), nil))
		defer c.Close()
		lid := owner.LID()
		must(smp.Update(context.Background(), c, smp.Direct(), 1, func(p *smp.PortInfo) { p.LID = lid }))
	}}
	s.run(t, small+"perf host2 --json").exits(0).prints(`"PortRcvErrors":222,`)
	for _, line := range []string{"perf host5", "perf host5 1 --reset", "perf host5 --fec", "get perf PortCounters host5", "ping host5"} {
		s.run(t, small+line).exits(1).lines(0).says(`leads to "host2"`)
	}
}

func TestResetSparesTheNamesakeOfASilentHost(t *testing.T) {
	sets := 0
	s := setup{edit: func(t *fabric.Topology) { t.Nodes[5].Description = "host2" }, scenario: func(f *sim.Fabric) {
		silence("0x0002c90300000060")(f)
		countResets(&sets)(f)
	}}
	if s.run(t, small+"perf host2 --reset").exits(1).says("may hide another", "0x0002c90300000030"); sets > 0 {
		t.Error("the other host's counters were cleared")
	}
	s.run(t, small+"perf host2").exits(0)
	s.run(t, small+"perf 0x0002c90300000030 --reset").exits(0)
}

// An output that closes after its first write, as head's does.
type closingOutput struct{ closed bool }

func (o *closingOutput) Write(b []byte) (int, error) {
	if o.closed {
		return 0, syscall.EPIPE
	}
	o.closed = true
	return len(b), nil
}

func TestResetSaysWhichPortOfAHostWasNotCleared(t *testing.T) {
	sets := 0
	s := setup{edit: multiRail, stdout: new(closingOutput), scenario: countResets(&sets)}
	if s.run(t, small+"perf gpu07 --reset").exits(1).says("no counter of LID 5 was cleared"); sets == 0 {
		t.Error("the port that was printed was not cleared")
	}
}
