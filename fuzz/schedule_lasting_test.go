package fuzz_test

import (
	"context"
	"fmt"
	"go/parser"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/fuzz"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
	"pgregory.net/rapid"
)

// Its text is what GoString gives.
var pasted = fuzz.Schedule{
	Faults: sim.Faults{Seed: 7, Loss: 0.05, Delay: 100 * time.Microsecond},
	Rules: []sim.Rule{
		{Segment: 3, Count: 1, Drop: true},
	},
	Incidents: []fuzz.Incident{
		{Kind: fuzz.CablePulled, For: 1100 * time.Millisecond, Node: "leaf0", Port: 2},
		{Kind: fuzz.HostLeaves, At: 3 * time.Millisecond, Node: "host1"},
		{Kind: fuzz.HostArrives, Node: "leaf1", Port: 1},
		{Kind: fuzz.CableMoves, At: 1 * time.Second, Node: "leaf2", Port: 1, ToNode: "leaf3", ToPort: 2},
		{Kind: fuzz.LIDChanges, At: 3600 * time.Second, Node: "host5", Port: 1, LID: 256},
	},
}

func TestScheduleIsPrintedAsGoAndReplayed(t *testing.T) {
	if source := must(os.ReadFile("schedule_lasting_test.go"))(t); !strings.Contains(string(source), "var pasted = "+pasted.GoString()+"\n") {
		t.Errorf("printed as %#v", pasted)
	}
	synctest.Test(t, func(t *testing.T) {
		s := newSubnet(t, nil)
		stop := must(pasted.Start(s.Fabric))(t)
		time.Sleep(2 * time.Second)
		stop()
		var hosts []string
		truth := s.Topology()
		for _, n := range truth.Nodes {
			if p := n.Ports[1]; n.Type == smp.CA {
				hosts = append(hosts, fmt.Sprintf("%s %s/%d", n.Description, truth.Nodes[p.Peer.Node].Description, p.Peer.Port))
			}
		}
		want := []string{"host0 leaf0/1", "host3 leaf1/2", "host4 leaf3/2", "host5 leaf2/2", "host6 leaf3/1", "host7 leaf2/1", "newcomer2 leaf1/1"}
		if diff := cmp.Diff(want, hosts); diff != "" || s.host(t, 5).LID() != 256 {
			t.Errorf("host5 has LID %v\n%s", s.host(t, 5).LID(), diff)
		}
	})
}

// describeLinks lists each end of each link, in an order that does not depend on that of the nodes.
func describeLinks(t *fabric.Topology) (ends []string) {
	for l := range t.Links() {
		for _, e := range []fabric.End{l.A, l.B} {
			n, p := &t.Nodes[e.Node], t.Port(e)
			ends = append(ends, fmt.Sprint(n.GUID, n.Type, n.Description, e.Port, t.EndPort(e).GUID, t.EndPort(e).LID, p.State, p.Width, p.Speed, t.Nodes[p.Peer.Node].GUID, p.Peer.Port))
		}
	}
	slices.Sort(ends)
	return ends
}

// A discovery finds only what can be reached, so it also shows that the fabric is in one piece.
func TestTheTruthAfterALastingScheduleIsWhatDiscoveryFinds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		topology := smallTree(t)
		if rapid.Bool().Draw(t, "irregular") {
			topology = fuzz.Topologies(fuzz.Valid).Draw(t, "topology").Topology
		}
		stays := topology.Nodes[len(topology.Nodes)-1].GUID
		schedule := fuzz.LastingSchedules(topology, stays).Draw(t, "schedule")
		must(parser.ParseExpr(schedule.GoString()))(t)
		rapid.SyncTest(t, func(t *rapid.T) {
			f := owned(sim.New(topology, nil))(t)
			stop := must(schedule.Start(f))(t)
			time.Sleep(moments.Draw(t, "time until stop"))
			stop()
			truth := f.Topology()
			must(0, truth.Validate())(t)
			found := must(owned(fabric.NewClient(t.Context(), must(f.Open(0, nil))(t), nil))(t).Discover(t.Context()))(t)
			if diff := cmp.Diff(describeLinks(truth), describeLinks(found)); diff != "" {
				t.Fatal(diff)
			}
			for l := range truth.Links() {
				if truth.Port(l.A).State != mad.PortActive {
					t.Fatalf("the SM does not reach %v", truth.Endpoint(l.A))
				}
			}
			if !slices.ContainsFunc(truth.Nodes, func(n fabric.Node) bool { return n.GUID == stays }) {
				t.Fatalf("%v has left", stays)
			}
		})
	})
}

// A follower keeps the list of a subnet's ports, with one planted fault or none.
type follower struct{ neverRefreshes, ignoresGaps, remembersTheSM bool }

func (c follower) run(ctx context.Context, port umad.Transport, belief *atomic.Value) error {
	var cfg sa.Config
	if local, err := port.Info(ctx); err != nil {
		return err
	} else if c.remembersTheSM {
		cfg.Addr = local.SM
	}
	client, err := sa.NewClient(ctx, port, &cfg)
	if err != nil {
		return err
	}
	defer client.Close()
	sub, err := client.Subscribe(ctx, sa.Interest{Traps: []mad.Trap{smp.TrapGIDInService, smp.TrapGIDOutOfService}})
	if err != nil {
		return err
	}
	refresh := func() {
		for ctx.Err() == nil {
			if nodes, err := sa.GetTable[sa.NodeRecord](ctx, client, nil); err == nil {
				var names []string
				for _, n := range nodes {
					names = append(names, n.NodeDescription.String())
				}
				belief.Store(fmt.Sprint(slices.Sorted(slices.Values(names))))
				return
			}
			time.Sleep(time.Second)
		}
	}
	refresh()
	for event, err := range sub.Events(ctx) {
		if err != nil {
			return err
		}
		if !c.neverRefreshes && (!event.Gap || !c.ignoresGaps) {
			refresh()
		}
	}
	return nil
}

func (c follower) endsWithTheTruth(t *testing.T, schedule fuzz.Schedule) (ok bool) {
	synctest.Test(t, func(t *testing.T) {
		s := newSubnet(t, nil)
		var belief atomic.Value
		ctx, cancel := context.WithCancel(t.Context())
		ended := make(chan error)
		go func() { ended <- c.run(ctx, s.open(t, 0, umad.Features{}), &belief) }()
		time.Sleep(time.Second)
		stop := must(schedule.Start(s.Fabric))(t)
		time.Sleep(10 * time.Second)
		stop()
		time.Sleep(90 * time.Second)
		var names []string
		for _, n := range s.Topology().Nodes {
			names = append(names, n.Description)
		}
		ok = belief.Load() == fmt.Sprint(slices.Sorted(slices.Values(names)))
		cancel()
		if err := <-ended; err != nil {
			t.Log("the follower ended:", err)
		}
	})
	return ok
}

// mayHideANotice reports whether every try of a Report may be lost. No Gap tells of that, so it would
// fail a follower without a planted fault.
func mayHideANotice(s fuzz.Schedule) bool {
	return s.Faults.Loss > 0.01 || slices.ContainsFunc(s.Rules, func(r sim.Rule) bool { return r.Drop }) ||
		slices.ContainsFunc(s.Incidents, func(in fuzz.Incident) bool { return in.Kind == fuzz.NodeSilent })
}

// A caughtFailure takes rapid's report of a failure, in place of the test.
type caughtFailure struct {
	*testing.T
	text string
}

func (v *caughtFailure) Errorf(format string, args ...any) { v.text = fmt.Sprintf(format, args...) }
func (v *caughtFailure) Logf(string, ...any)               {}
func (v *caughtFailure) Failed() bool                      { return v.text != "" }
func (v *caughtFailure) FailNow()                          { runtime.Goexit() }

func TestLastingSchedulesFindPlantedFaults(t *testing.T) {
	schedules := fuzz.LastingSchedules(smallTree(t))
	for client, mostIncidents := range map[follower]int{{}: 0, {neverRefreshes: true}: 1, {ignoresGaps: true}: 2, {remembersTheSM: true}: 2} {
		var shrunk fuzz.Schedule
		passed := map[string]bool{} // shrinking draws the same schedule many times
		v, done := &caughtFailure{T: t}, make(chan struct{})
		go func() {
			defer close(done)
			rapid.Check(v, func(rt *rapid.T) {
				schedule := schedules.Draw(rt, "schedule")
				text := schedule.GoString()
				if _, seen := passed[text]; !seen {
					passed[text] = mayHideANotice(schedule) || client.endsWithTheTruth(t, schedule)
				}
				if !passed[text] {
					shrunk = schedule
					rt.Fatal("the client's belief is wrong")
				}
			})
		}()
		<-done
		t.Logf("%+v: %.40s\n%#v", client, v.text, shrunk)
		if v.Failed() != (client != follower{}) || len(shrunk.Incidents) > mostIncidents {
			t.Errorf("%+v: %s", client, v.text)
		}
	}
}

func TestLastingSchedulesRefuseAnUnknownNode(t *testing.T) {
	topology := must(fabric.FatTree(4, nil))(t)
	fuzz.LastingSchedules(topology, 0, topology.Nodes[0].GUID)
	defer func() {
		if said := fmt.Sprint(recover()); !strings.Contains(said, "0x0000000000000077") {
			t.Errorf("the panic is %q", said)
		}
	}()
	fuzz.LastingSchedules(topology, 0x77)
}
