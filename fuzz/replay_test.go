package fuzz_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/fuzz"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

// A mishap does something to a fabric at one port. Some cannot happen there, and return an error.
type mishap func(f *sim.Fabric, at, other sim.Port) error

var mishaps = map[string]mishap{
	"unplug":  func(_ *sim.Fabric, at, _ sim.Port) error { return at.Unplug() },
	"flap":    func(_ *sim.Fabric, at, _ sim.Port) error { return errors.Join(at.Unplug(), at.Plug()) },
	"narrow":  func(_ *sim.Fabric, at, _ sim.Port) error { return at.Degrade(mad.Width1x, 0) },
	"slow":    func(_ *sim.Fabric, at, _ sim.Port) error { return at.Degrade(0, mad.SpeedSDR) },
	"silent":  func(_ *sim.Fabric, at, _ sim.Port) error { return at.SetSilent(true) },
	"errors":  func(_ *sim.Fabric, at, _ sim.Port) error { return at.SetCounter(pma.SymbolErrorCounter, 7) },
	"stuck":   func(_ *sim.Fabric, at, _ sim.Port) error { return at.SetCounter(pma.PortRcvErrors, math.MaxUint64) },
	"dead SM": func(f *sim.Fabric, _, _ sim.Port) error { return f.StopSM() },
	"move SM": func(f *sim.Fabric, at, _ sim.Port) error { return f.MoveSM(at) },
	"narrow counter only": func(_ *sim.Fabric, at, _ sim.Port) error {
		return at.SetAttribute(0, 0, &pma.PortCounters{PortSelect: at.Num(), SymbolErrorCounter: math.MaxUint16})
	},
	"black hole": func(_ *sim.Fabric, at, other sim.Port) error { return at.SetLinearRoutes(other.LID(), smp.NoPort) },
	"misroute":   func(_ *sim.Fabric, at, other sim.Port) error { return at.SetLinearRoutes(other.LID(), at.Num()) },
	"silent SA": func(f *sim.Fabric, _, _ sim.Port) error {
		_, err := f.AddRule(sim.Rule{Class: mad.ClassSA, Drop: true})
		return err
	},
	"silent PMA": func(f *sim.Fabric, at, _ sim.Port) error {
		return failAt[mad.ClassPortInfo](f, mad.ClassPerf, at, umad.ErrNoReply)
	},
	"refused counters": func(f *sim.Fabric, at, _ sim.Port) error {
		return failAt[pma.PortCounters](f, 0, at, mad.StatusError{Status: mad.StatusInvalidValue})
	},
	"hangs after NodeInfo": func(f *sim.Fabric, at, _ sim.Port) error {
		return failAt[smp.NodeDescription](f, 0, at, umad.ErrNoReply)
	},
	"second master": func(f *sim.Fabric, at, _ sim.Port) error {
		return errors.Join(
			changePortInfo(f, at, func(info *smp.PortInfo) { info.CapabilityMask |= smp.CapSM }),
			at.SetAttribute(0, 0, &smp.SMInfo{GUID: at.GUID(), SMState: smp.SMMaster}))
	},
	"stolen LID": func(f *sim.Fabric, at, other sim.Port) error {
		return changePortInfo(f, at, func(info *smp.PortInfo) { info.LID, info.LMC = other.LID(), 0 })
	},
}

func failAt[A any, P mad.Ptr[A]](f *sim.Fabric, class mad.Class, at sim.Port, failure error) error {
	_, err := sim.Handle[A, P](f, class, func(req sim.Request, _ *A) error {
		if req.Port.GUID() == at.GUID() {
			return failure
		}
		return errors.ErrUnsupported
	})
	return err
}

func changePortInfo(f *sim.Fabric, at sim.Port, change func(*smp.PortInfo)) error {
	port, err := f.Open(at.GUID(), nil)
	if err != nil {
		return err
	}
	defer port.Close()
	client, err := smp.NewClient(context.Background(), port, nil)
	if err != nil {
		return err
	}
	defer client.Close()
	info, err := smp.Get[smp.PortInfo](context.Background(), client, smp.Direct(), 0)
	if err != nil {
		return err
	}
	change(&info)
	end, err := f.Port(at.GUID().String(), 0)
	if err != nil {
		return err
	}
	return end.SetAttribute(0, 0, &info)
}

// verdict is what check says, without what the check's own packets change: the counts of traffic and of
// the packets that switches dropped, and the wording, which holds counts too.
func verdict(t *rapid.T, c *fabric.Client, routes bool) (lines []string) {
	dropped := []pma.Counter{pma.PortRcvSwitchRelayErrors, pma.PortXmitDiscards, pma.PortXmitConstraintErrors, pma.PortRcvConstraintErrors}
	cfg := &fabric.CheckConfig{Routes: routes, Tolerate: map[pma.Counter]uint64{}}
	for _, counter := range dropped {
		cfg.Tolerate[counter] = math.MaxUint64
	}
	findings, err := c.Check(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range findings {
		line := fmt.Sprintf("%s %+v %+v %v %v %v %v", f.Fault, f.At, f.Peer, f.Width, f.Speed, f.BestWidth, f.BestSpeed)
		for _, counters := range []*pma.Counters{f.Counters, f.PeerCounters} {
			if line += ";"; counters == nil {
				continue
			}
			for counter, value := range counters.All() {
				if value > 0 && counter.IsError() && !slices.Contains(dropped, counter) {
					line += fmt.Sprint(" ", counter, "=", value)
				}
			}
		}
		lines = append(lines, line)
	}
	return lines
}

func showsLID(s *fabric.Snapshot, port mad.GUID) bool {
	return slices.ContainsFunc(s.Topology.Nodes, func(n fabric.Node) bool {
		return slices.ContainsFunc(n.Ports, func(p fabric.Port) bool { return p.GUID == port && p.LID != 0 })
	})
}

func TestCheckOnAReplayEqualsCheckOnTheOriginal(t *testing.T) {
	seen := map[string]bool{}
	rapid.Check(t, func(t *rapid.T) {
		topology := fuzz.Topologies(rapid.SampledFrom([]fuzz.Validity{fuzz.Valid, fuzz.NearlyValid}).Draw(t, "validity")).Draw(t, "topology")
		cfg := rapid.SampledFrom([]sim.Config{{}, {}, {}, {SweepDelay: time.Hour}, {NoSM: true}}).Draw(t, "config")
		names := rapid.SliceOfN(rapid.SampledFrom(slices.Sorted(maps.Keys(mishaps))), 0, 5).Draw(t, "mishaps")
		routes := rapid.Bool().Draw(t, "routes")
		var ends []fabric.End
		for l := range topology.Links() {
			ends = append(ends, l.A, l.B)
		}
		places := rapid.SliceOfN(rapid.SampledFrom(ends), 2*len(names), 2*len(names)).Draw(t, "places")

		rapid.SyncTest(t, func(t *rapid.T) {
			original := must(sim.New(topology.Topology, &cfg))(t)
			defer original.Close()
			port := func(e fabric.End) sim.Port {
				p, _ := original.Port(topology.Nodes[e.Node].GUID.String(), e.Port)
				return p
			}
			live := must(fabric.NewClient(t.Context(), must(original.Open(0, nil))(t), nil))(t)
			defer live.Close()
			for i, name := range names {
				_ = mishaps[name](original, port(places[2*i]), port(places[2*i+1]))
			}
			s, err := live.Snapshot(t.Context(), &fabric.SnapshotConfig{Routes: routes})
			if s == nil {
				if found, _ := live.Discover(t.Context()); found != nil {
					t.Fatalf("the fabric can be discovered, and yet: %v", err)
				}
				t.Skip("the local port sees nothing")
			}
			for i, name := range names {
				if name == "stolen LID" && !showsLID(s, port(places[2*i+1]).GUID()) {
					t.Skip("a port that the snapshot lacks may answer in place of one that it has")
				}
			}
			var file bytes.Buffer
			must(0, s.WriteJSON(&file))(t)
			s, err = fabric.ReadSnapshot(&file)
			if s == nil {
				t.Fatal(err)
			}
			replay := must(sim.FromSnapshot(s, nil))(t)
			defer replay.Close()
			replayed := must(fabric.NewClient(t.Context(), must(replay.Open(0, nil))(t), nil))(t)
			defer replayed.Close()

			want := verdict(t, live, routes)
			if diff := cmp.Diff(want, verdict(t, replayed, routes)); diff != "" {
				t.Fatalf("findings differ (-original +replay):\n%s", diff)
			}
			for _, line := range want {
				seen[strings.Fields(line)[0]] = true
			}
		})
	})
	for _, fault := range []fabric.Fault{fabric.Silent, fabric.Inactive, fabric.ErrorCounters, fabric.NoMasterSM, fabric.BlackHole} {
		if !seen[string(fault)] && !t.Failed() {
			t.Errorf("no generated fabric had the fault %s", fault)
		}
	}
}
