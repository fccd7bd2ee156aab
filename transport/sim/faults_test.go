package sim_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

func TestParseFaults(t *testing.T) {
	all := sim.Faults{Loss: 0.05, Duplicate: 0.02, Reorder: 1, Delay: time.Millisecond, Seed: 7}
	equal(t, "all terms", must(sim.ParseFaults("loss=0.05, dup=0.02,Reorder=1,delay=1ms,seed=7")), all)
	equal(t, "no terms", must(sim.ParseFaults("")), sim.Faults{})
	for text, want := range map[string]string{
		"loss":             "from 0 to 1",
		"loss=1.5":         "from 0 to 1",
		"dup=NaN":          "from 0 to 1",
		"reorder=-0.1":     "from 0 to 1",
		"delay=5":          "a duration",
		"delay=-1s":        "a duration",
		"seed=-1":          "a whole number",
		"lose=0.1":         "one of loss, dup, reorder, delay and seed",
		"loss=0.1,":        "one of loss",
		"loss=0.1,loss=.2": "given twice",
	} {
		if _, err := sim.ParseFaults(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseFaults(%q): %v, want %q", text, err, want)
		}
	}
}

func FuzzParseFaults(f *testing.F) {
	f.Add("loss=0.05,dup=0.02,reorder=0.05,delay=1ms,seed=7")
	f.Add("delay=2562047h,loss=1e-320")
	f.Fuzz(func(t *testing.T, text string) {
		if faults, err := sim.ParseFaults(text); err == nil {
			equal(t, "parsed again", must(sim.ParseFaults(faults.String())), faults)
		}
	})
}

// sendNumbered sends MADs that differ in their modifiers, and returns those in the order of arrival.
func (s subnet) sendNumbered(count int) (arrived []uint32) {
	client, server := s.bind(s.open("host0"), vendorBinding()), s.bind(s.open("host7"), vendorBinding(mad.MethodSend))
	defer server.Close()
	p := vendorPacket(s.addr("host7"), mad.MethodSend, 0, nil)
	p.Timeout = 0
	for i := range count {
		h := mad.Header{BaseVersion: 1, Class: vendorClass, ClassVersion: 1, Method: mad.MethodSend, TID: mad.TID(rand.Uint32()), Modifier: uint32(i)}
		must(h.AppendBinary(p.Data[:0]))
		check(client.Send(s.ctx, p))
	}
	for p, ok := s.recv(server); ok; p, ok = s.recv(server) {
		arrived = append(arrived, headerOf(p).Modifier)
	}
	return arrived
}

func TestFaultsHappenAtTheirRates(t *testing.T) {
	const sent = 4000
	near := func(what string, got, want int) {
		if got < want-100 || got > want+100 { // four standard deviations
			t.Errorf("%s: %d of %d, want about %d", what, got, sent, want)
		}
	}
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		check(s.SetFaults(sim.Faults{Loss: 0.2}))
		near("lost", sent-len(s.sendNumbered(sent)), 800)
		check(s.SetFaults(sim.Faults{Duplicate: 0.2}))
		near("duplicated", len(s.sendNumbered(sent))-sent, 800)
		check(s.SetFaults(sim.Faults{Reorder: 0.2}))
		order := s.sendNumbered(sent)
		near("held back", sent-slices.Index(order, slices.Max(order[:sent*7/8-400]))-1, 800)
		check(s.SetFaults(sim.Faults{Delay: time.Second}))
		if order := s.sendNumbered(sent); len(order) != sent || !slices.IsSorted(order) {
			t.Error("a delay alone lost or reordered packets")
		}
	})
}

func TestDelayIsTakenEachWay(t *testing.T) {
	onSmallTree(t, &sim.Config{Faults: sim.Faults{Delay: 30 * time.Millisecond}}, func(t *testing.T, s subnet) {
		began := time.Now()
		must(smp.Get[smp.NodeInfo](s.ctx, s.smp("host0"), s.route("host7"), 0))
		equal(t, "round trip", time.Since(began), 60*time.Millisecond)
	})
}

func TestSeedDecidesFaultsWhateverTheOrder(t *testing.T) {
	// Each request's time tells how many of its tries, answers and segments were lost.
	run := func(seed uint64, shuffle uint64) map[string]time.Duration {
		took := map[string]time.Duration{}
		onSmallTree(t, &sim.Config{Faults: sim.Faults{Seed: seed, Loss: 0.2}}, func(t *testing.T, s subnet) {
			agent := umad.Config{Window: 256, Retries: 30}
			smps := closing(s, must(smp.NewClient(s.ctx, s.open("host0"), &smp.Config{Agent: agent})))
			admin := closing(s, must(sa.NewClient(s.ctx, s.open("host0"), &sa.Config{Agent: agent})))
			var mu sync.Mutex
			var wg sync.WaitGroup
			for _, i := range rand.New(rand.NewPCG(shuffle, 0)).Perm(28) {
				wg.Go(func() {
					lid, began := mad.LID(i/2+1), time.Now()
					if i%2 == 0 {
						must(smp.Get[smp.NodeInfo](s.ctx, smps, smp.ByLID(lid), 0))
					} else {
						must(sa.Get(s.ctx, admin, sa.NodeQuery{LID: &lid}))
					}
					mu.Lock()
					defer mu.Unlock()
					took[fmt.Sprint(i)] = time.Since(began)
				})
				time.Sleep(time.Duration(shuffle))
			}
			wg.Wait()
		})
		return took
	}
	first := run(1, 0)
	for shuffle := range uint64(4) {
		equal(t, "the same seed", run(1, shuffle), first)
	}
	if fmt.Sprint(run(2, 0)) == fmt.Sprint(first) {
		t.Error("another seed gave the same faults")
	}
}

func TestRulesPickTheirPackets(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		corrupt := func(b []byte) { b[23] += 10 }
		for _, c := range []struct {
			rule sim.Rule
			want []uint32
		}{
			{sim.Rule{Skip: 1, Count: 2, Drop: true}, []uint32{0, 3}},
			{sim.Rule{Count: 1, Duplicate: true}, []uint32{0, 0, 1, 2, 3}},
			{sim.Rule{Count: 1, Delay: time.Second}, []uint32{1, 2, 3, 0}},
			{sim.Rule{Match: func(b []byte) bool { return b[23] == 2 }, Corrupt: corrupt}, []uint32{0, 1, 12, 3}},
			{sim.Rule{Link: s.port("host7", 1), Drop: true}, nil},
			{sim.Rule{Link: s.port("leaf3", 2), Drop: true}, nil},
			{sim.Rule{Link: s.port("host6", 1), Drop: true}, []uint32{0, 1, 2, 3}},
			{sim.Rule{Class: vendorClass, Method: mad.MethodSend, Drop: true}, nil},
			{sim.Rule{Class: mad.ClassSA, Drop: true}, []uint32{0, 1, 2, 3}},
			{sim.Rule{Method: mad.MethodGet, Drop: true}, []uint32{0, 1, 2, 3}},
			{sim.Rule{AttributeID: 9, Drop: true}, []uint32{0, 1, 2, 3}},
			{sim.Rule{Segment: 1, Drop: true}, []uint32{0, 1, 2, 3}},
		} {
			remove := must(s.AddRule(c.rule))
			equal(t, fmt.Sprintf("%+v", c.rule), s.sendNumbered(4), c.want)
			remove()
		}
		must(s.AddRule(sim.Rule{Probability: 0.5, Drop: true}))
		if n := len(s.sendNumbered(400)); n < 160 || n > 240 {
			t.Errorf("%d of 400 passed a rule with probability 0.5", n)
		}
	})
}

func TestTableSurvivesTheLossOfItsThirdSegment(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		sent := 0
		must(s.AddRule(sim.Rule{Class: mad.ClassSA, Segment: 3, Match: func([]byte) bool { sent++; return true }, Skip: 2, Drop: true}))
		must(s.AddRule(sim.Rule{Class: mad.ClassSA, Segment: 3, Count: 1, Drop: true}))
		c := s.sa("host0")
		equal(t, "nodes", len(must(sa.GetTable[sa.NodeRecord](s.ctx, c, nil))), 14)
		equal(t, "copies of segment 3", sent, 2)
		if nodes, err := sa.GetTable[sa.NodeRecord](s.ctx, c, nil); err == nil || nodes != nil {
			t.Errorf("with segment 3 lost for good: %d nodes, %v", len(nodes), err)
		}
	})
}

func TestBadRulesAndFaultsAreRefused(t *testing.T) {
	s, other := start(t, smallTree(), nil), start(t, smallTree(), nil)
	for want, rule := range map[string]sim.Rule{
		"another fabric": {Link: other.port("host0", 1), Drop: true},
		"takes no cable": {Link: s.port("leaf0", 0), Drop: true},
		"negative":       {Count: -1, Drop: true},
		"from 0 to 1":    {Probability: 2, Drop: true},
		"does nothing":   {Class: mad.ClassSA},
	} {
		if _, err := s.AddRule(rule); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("AddRule: %v, want %q", err, want)
		}
	}
	if s.SetFaults(sim.Faults{Loss: 5}) == nil || s.SetFaults(sim.Faults{Delay: -1}) == nil {
		t.Error("SetFaults took a value out of range")
	}
}

func TestRulesCannotStartAnEndlessStorm(t *testing.T) {
	for _, delay := range []time.Duration{0, time.Millisecond} {
		onSmallTree(t, &sim.Config{Faults: sim.Faults{Delay: delay}}, func(t *testing.T, s subnet) {
			must(s.AddRule(sim.Rule{Duplicate: true, Corrupt: func(b []byte) { b[3] = byte(mad.MethodGet) }}))
			equal(t, "with every answer made a request", s.describe(s.smp("host0"), s.route("host7")), "nothing")
		})
	}
}
