package fuzz_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

var soakRequests = flag.Int("soak", 4096, "how many requests TestSoak makes")

const soakHosts = 8

// soakClients are the clients of one port, which many goroutines share.
type soakClients struct {
	sa    *sa.Client
	smp   *smp.Client
	pma   *pma.Client
	tally *umad.Agent
}

type soak struct {
	*testing.T
	subnet  subnet
	hosts   [soakHosts]sim.Port
	nodes   []sa.NodeRecord
	clients []soakClients

	names                      atomic.Uint32
	answered, canceled, failed atomic.Int64
}

func newSoak(t *testing.T) *soak {
	s := &soak{T: t, subnet: newSubnet(t, nil)}
	for i := range s.hosts {
		s.hosts[i] = s.subnet.host(t, i)
		must(0, s.hosts[i].SetCounter(pma.SymbolErrorCounter, uint64(100+i)))(t)
	}
	for i, features := range everyFeatures {
		port := s.subnet.open(t, i, features)
		s.clients = append(s.clients, soakClients{
			owned(sa.NewClient(t.Context(), port, nil))(t), owned(smp.NewClient(t.Context(), port, nil))(t),
			owned(pma.NewClient(t.Context(), port, nil))(t), owned(umad.NewAgent(t.Context(), port, tallyClient, nil))(t),
		})
		serveTally(t, s.subnet.open(t, 4+i, features), umad.Config{})
	}
	s.nodes = must(nodeTable(t.Context(), s.clients[0].sa))(t)
	must(0, s.subnet.SetFaults(sim.Faults{Seed: 1, Loss: 0.05, Duplicate: 0.01, Reorder: 0.01, Delay: 100 * time.Microsecond}))(t)
	return s
}

// ask makes one request, and reports whether its answer, if any, is right.
func (s *soak) ask(ctx context.Context, c soakClients, random *rand.Rand) (right bool, err error) {
	i := random.IntN(soakHosts)
	lid, guid := s.hosts[i].LID(), s.hosts[i].GUID()
	switch random.IntN(8) {
	case 0:
		info, err := smp.Get[smp.NodeInfo](ctx, c.smp, smp.ByLID(lid), 0)
		return info.PortGUID == guid, err
	case 1:
		spine := i % 2
		d, err := smp.Get[smp.NodeDescription](ctx, c.smp, smp.Direct(1, mad.PortNum(3+spine)), 0)
		return d.NodeDescription.String() == fmt.Sprint("spine", spine), err
	case 2:
		counters, err := pma.Get[pma.PortCounters](ctx, c.pma, umad.Addr{LID: lid}, 1)
		return int(counters.SymbolErrorCounter) == 100+i, err
	case 3:
		r, err := sa.Get(ctx, c.sa, sa.NodeQuery{PortGUID: &guid})
		return r.LID == lid, err
	case 4:
		kind := []smp.NodeType{smp.CA, smp.Switch}[i%2]
		table, err := sa.GetTable(ctx, c.sa, sa.NodeQuery{NodeType: &kind})
		return slices.Equal(table, slices.DeleteFunc(slices.Clone(s.nodes), func(r sa.NodeRecord) bool { return r.NodeInfo.NodeType != kind })), err
	}
	size := func() int { return random.IntN(1 + random.IntN(2)*4*tallySegment) }
	q := tally{Name: s.names.Add(1), Method: tallyServer.Methods[random.IntN(2)], Sent: size(), Asked: size()}
	var resp umad.Message
	err = c.tally.Do(ctx, q.request(umad.Addr{LID: s.hosts[4+i%4].LID()}), &resp)
	return q.isAnsweredBy(&resp), err
}

func (s *soak) one(random *rand.Rand) {
	limit := time.Hour
	if random.IntN(10) == 0 {
		limit = time.Duration(random.Int64N(int64(time.Microsecond) << random.IntN(22)))
	}
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	right, err := s.ask(ctx, s.clients[random.IntN(len(s.clients))], random)
	switch {
	case err == nil && right:
		s.answered.Add(1)
	case err == nil:
		s.Error("a wrong answer")
	case errors.Is(err, context.DeadlineExceeded) && limit < time.Hour:
		s.canceled.Add(1)
	case isFromFaults(err):
		s.failed.Add(1)
	default:
		s.Error(err)
	}
}

// round makes its requests from 256 goroutines, and returns the live heap as the last of them starts.
func (s *soak) round(number, requests int) (heap int64) {
	var left atomic.Int64
	left.Store(int64(requests))
	var running sync.WaitGroup
	for worker := range uint64(256) {
		running.Go(func() {
			random := rand.New(rand.NewPCG(uint64(number), worker))
			for n := left.Add(-1); n >= 0 && !s.Failed(); n = left.Add(-1) {
				if n == 0 {
					heap = liveHeap()
				}
				s.one(random)
			}
		})
	}
	running.Wait()
	return heap
}

// bubbleGoroutines leaves out those of the runtime and of earlier tests, which come and go.
func bubbleGoroutines() int {
	stacks := make([]byte, 4<<20)
	return bytes.Count(stacks[:runtime.Stack(stacks, true)], []byte("synctest bubble"))
}

// The bubble fails the test if a goroutine outlives the clients and the fabric.
func TestSoak(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSoak(t)
		synctest.Wait()
		goroutines := bubbleGoroutines()
		const rounds = 8
		var heaps []int64
		for i := range rounds {
			heaps = append(heaps, s.round(i, *soakRequests/rounds)>>10)
		}
		t.Logf("%d answered, %d canceled, %d failed; live heap in KiB: %v", s.answered.Load(), s.canceled.Load(), s.failed.Load(), heaps)
		if total := int64(*soakRequests); s.failed.Load() > total/100 || s.canceled.Load() < total/100 {
			t.Error("more than 1% failed, or under 1% were canceled")
		}
		// The simulator's memory of packets and the Agents' of transfers fill up within two long rounds.
		slack := int64(3 << 10)
		if *soakRequests < 500_000 {
			slack = 32 << 10
		}
		if last := heaps[rounds-1]; last > slices.Max(heaps[:3])+slack {
			t.Errorf("the heap grew to %d KiB", last)
		}

		time.Sleep(10 * time.Minute)
		synctest.Wait()
		for _, c := range s.clients {
			if n := c.sa.Stats().InFlight + c.tally.Stats().InFlight; n != 0 {
				t.Errorf("%d requests are still in flight", n)
			}
		}
		if now := bubbleGoroutines(); now > goroutines || now == 0 {
			t.Errorf("there were %d goroutines, and now there are %d", goroutines, now)
		}
	})
}
