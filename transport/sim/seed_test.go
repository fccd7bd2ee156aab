package sim_test

import (
	"fmt"
	"math/rand/v2"
	"sync"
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

// crowd has every host use the SA, SMPs and a PMA at once, each from a goroutine and clients of its own.
// It returns what each saw, and when. The hosts start in a different order every time.
func crowd(t *testing.T, features umad.Features, seed uint64) (logs [8]string) {
	faults := sim.Faults{Seed: seed, Loss: 0.1, Duplicate: 0.05, Reorder: 0.1, Delay: time.Millisecond}
	synctest.Test(t, func(t *testing.T) {
		s := start(t, smallTree(), &sim.Config{Faults: faults})
		var hosts sync.WaitGroup
		began := time.Now()
		for _, i := range rand.Perm(len(logs)) {
			port := s.openWith(fmt.Sprint("host", i), features)
			tables, smps := closing(s, must(sa.NewClient(s.ctx, port, nil))), closing(s, must(smp.NewClient(s.ctx, port, nil)))
			perf := closing(s, must(pma.NewClient(s.ctx, port, nil)))
			note := func(result any, err error) { logs[i] += fmt.Sprintln(time.Since(began), result, err) }
			hosts.Go(func() {
				for range 3 {
					nodes, err := sa.GetTable[sa.NodeRecord](s.ctx, tables, nil)
					note(len(nodes), err)
					info, err := smp.Get[smp.NodeInfo](s.ctx, smps, s.route("spine0"), 0)
					note(info.LocalPortNum, err)
					counters := pma.PortCounters{PortSelect: 3}
					err = perf.Do(s.ctx, mad.MethodGet, s.addr("leaf1"), 0, &counters)
					note(counters.PortSelect, err)
				}
			})
		}
		hosts.Wait()
	})
	return logs
}

func TestOneSeedGivesOneRunForManyClients(t *testing.T) {
	for _, features := range []umad.Features{{}, likeLinux} {
		first := crowd(t, features, 1)
		for range 10 {
			equal(t, fmt.Sprintf("another run with %+v", features), crowd(t, features, 1), first)
		}
		if crowd(t, features, 2) == first {
			t.Errorf("another seed gave the same run with %+v", features)
		}
	}
}

func TestPacketsOfOneInstantArriveInOneOrder(t *testing.T) {
	onSmallTree(t, &sim.Config{Faults: sim.Faults{Delay: time.Millisecond}}, func(t *testing.T, s subnet) {
		server := s.bind(s.open("host7"), vendorBinding(mad.MethodSend))
		for _, host := range []string{"host2", "host0", "host1"} {
			c := s.bind(s.open(host), vendorBinding())
			for _, tid := range []mad.TID{9, 8} {
				check(c.Send(s.ctx, vendorPacket(s.addr("host7"), mad.MethodSend, tid, nil)))
			}
		}
		var arrivals []string
		for p, ok := s.recv(server); ok; p, ok = s.recv(server) {
			arrivals = append(arrivals, fmt.Sprintf("%d:%x", p.Addr.LID, uint64(headerOf(p).TID)))
		}
		equal(t, "by sender, and then as sent", arrivals, []string{"1:100000009", "1:100000008", "2:100000009", "2:100000008", "3:100000009", "3:100000008"})
	})
}
