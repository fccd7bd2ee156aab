package umad_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

// These tests put Agents on a simulated subnet.

var (
	bare          = umad.Features{}
	likeLinux     = umad.Features{Retry: true, RMPP: true}
	everyFeatures = []umad.Features{bare, {Retry: true}, {RMPP: true}, likeLinux}
)

type cleaner interface{ Cleanup(func()) }

func owned[T io.Closer](t cleaner, v T) T {
	t.Cleanup(func() { v.Close() })
	return v
}

type subnet struct{ *sim.Fabric }

func newSubnet(t cleaner, radix, levels int, cfg *sim.Config) subnet {
	return subnet{owned(t, must(sim.New(must(fabric.FatTree(radix, &fabric.FatTreeConfig{Levels: levels})), cfg)))}
}

func (s subnet) port(node string) sim.Port { return must(s.Port(node, 0)) }

func (s subnet) addr(node string) umad.Addr { return umad.Addr{LID: s.port(node).LID()} }

func (s subnet) open(node string, features umad.Features) umad.Transport {
	return must(s.Open(s.port(node).GUID(), &sim.PortConfig{Features: features}))
}

func (s subnet) saClient(t *testing.T, node string, features umad.Features) *sa.Client {
	return owned(t, must(sa.NewClient(t.Context(), s.open(node, features), nil)))
}

// restartSM has the SA forget its transfers, and stay where it is.
func (s subnet) restartSM() { must(0, s.MoveSM(s.port("leaf0"))) }

func eachFeatures(t *testing.T, test func(*testing.T, umad.Features)) {
	for _, features := range everyFeatures {
		t.Run(fmt.Sprintf("%+v", features), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, features) })
		})
	}
}

func TestSlowHandlerRunsOnceForATransfer(t *testing.T) {
	for _, takes := range seconds(1.2, 3.9) {
		for _, size := range []int{1, 300} {
			eachFeatures(t, func(t *testing.T, features umad.Features) {
				f := newSubnet(t, 4, 2, nil)
				var runs atomic.Int32
				owned(t, must(umad.NewAgent(t.Context(), f.open("host1", bare), serving(mad.MethodSet), &umad.Config{
					Handler: umad.HandlerFunc(func(context.Context, *umad.Message, *umad.Message) error {
						runs.Add(1)
						time.Sleep(takes)
						return nil
					}),
				})))
				m := umad.Message{Addr: f.addr("host1"), Header: mad.Header{Method: mad.MethodSet}, Data: make([]byte, size)}
				err := owned(t, must(umad.NewAgent(t.Context(), f.open("host0", features), vendor, nil))).Do(t.Context(), &m, &m)
				if err != nil || runs.Load() != 1 {
					t.Errorf("%d bytes, taking %v: %d runs, %v", size, takes, runs.Load(), err)
				}
			})
		}
	}
}

func TestSARestartsInMidTable(t *testing.T) {
	for _, after := range seconds(0.0025, 0.0045, 0.0065) {
		eachFeatures(t, func(t *testing.T, features umad.Features) {
			f := newSubnet(t, 16, 2, &sim.Config{Faults: sim.Faults{Delay: time.Millisecond}})
			c, start := f.saClient(t, "host0", features), time.Now()
			time.AfterFunc(after, f.restartSM)
			_, err := sa.GetTable[sa.PortInfoRecord](t.Context(), c, nil)
			if err != nil || time.Since(start) > 10*time.Second || c.Stats().Retries == 0 {
				t.Errorf("restart at %v: %d retries in %v: %v", after, c.Stats().Retries, time.Since(start), err)
			}
		})
	}
}

// A job starts, and every host asks for a path at the same moment. The fabric loses nothing.
func TestJobLaunch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const hosts = 10_000
		f := newSubnet(t, 36, 3, &sim.Config{Faults: sim.Faults{Delay: 10 * time.Microsecond}})
		var all sync.WaitGroup
		var failed, retries atomic.Uint64
		gate := make(chan struct{})
		for i := range hosts {
			c := f.saClient(t, fmt.Sprint("host", i), everyFeatures[i%len(everyFeatures)])
			all.Go(func() {
				<-gate
				if _, err := sa.Get(t.Context(), c, sa.PathQuery{SLID: new(mad.LID(i + 1)), DLID: new(mad.LID(1))}); err != nil {
					failed.Add(1)
				}
				retries.Add(c.Stats().Retries)
			})
		}
		synctest.Wait()
		close(gate)
		if all.Wait(); failed.Load() > 0 || retries.Load() > 0 {
			t.Errorf("%d of %d failed, with %d retries", failed.Load(), hosts, retries.Load())
		}
	})
}

func TestRetriesOfManyHostsAreSpreadAndRepeat(t *testing.T) {
	const hosts, slot = 128, 50 * time.Millisecond
	run := func(seed uint64) map[time.Duration]int {
		sends := map[time.Duration]int{} // by time
		synctest.Test(t, func(t *testing.T) {
			f, start := newSubnet(t, 16, 2, &sim.Config{Faults: sim.Faults{Seed: seed}}), time.Now()
			must(f.AddRule(sim.Rule{Class: vendor.Class, Drop: true, Match: func([]byte) bool { sends[time.Since(start)]++; return true }}))
			var all sync.WaitGroup
			for i := range hosts {
				a := owned(t, must(umad.NewAgent(t.Context(), f.open(fmt.Sprint("host", i), everyFeatures[i%2]), vendor, nil)))
				all.Go(func() { _ = a.Do(t.Context(), get(), new(umad.Message)) })
			}
			all.Wait()
		})
		return sends
	}
	sends, slots := run(1), map[time.Duration]int{}
	for at, n := range sends {
		slots[at.Truncate(slot)] += n
	}
	for at, n := range slots {
		if at > 0 && n > hosts/4 || slots[0] != hosts || len(slots) < 25 {
			t.Fatalf("sends in each %v: %v", slot, slots)
		}
	}
	if !maps.Equal(sends, run(1)) || maps.Equal(sends, run(2)) {
		t.Error("the times do not follow from the seed")
	}
}

func TestDefaultsSurviveLossWhereLinuxSends(t *testing.T) {
	for name, c := range map[string]struct {
		sent, asked, times int
		loss               float64
		rule               sim.Rule
	}{
		"a segment of the request": {sent: 1000, times: 1, rule: sim.Rule{Segment: 3, Count: 1, Drop: true}},
		"a segment of the answer":  {asked: 1000, times: 1, rule: sim.Rule{Segment: 3, Count: 1, Drop: true}},
		"every copy in one try":    {sent: 1000, times: 1, rule: sim.Rule{Segment: 3, Count: 4, Drop: true}},
		"2% of everything":         {sent: 20_000, asked: 20_000, times: 20, loss: 0.02, rule: sim.Rule{Match: isPlain}},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newSubnet(t, 4, 2, &sim.Config{Faults: sim.Faults{Seed: 1, Loss: c.loss}})
			must(f.AddRule(c.rule))
			owned(t, must(umad.NewAgent(t.Context(), f.open("host1", likeLinux), serving(mad.MethodGet), &umad.Config{
				Handler: umad.HandlerFunc(func(_ context.Context, _, resp *umad.Message) error {
					resp.Data, resp.RMPP = pattern(c.asked), true
					return nil
				}),
			})))
			a, start := owned(t, must(umad.NewAgent(t.Context(), f.open("host0", likeLinux), vendor, nil))), time.Now()
			for range c.times {
				m := get(pattern(c.sent)...)
				m.Addr = f.addr("host1")
				if err := a.Do(t.Context(), m, m); err != nil || !bytes.Equal(m.Data, pattern(c.asked)) {
					t.Errorf("%s: %d bytes, %v", name, len(m.Data), err)
				}
			}
			if time.Since(start) < 2*time.Second {
				t.Errorf("%s: nothing was lost", name)
			}
		})
	}
}
