package sim_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibwire/ibwire/fabric"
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

// jobs are the things that this module does on a fabric. Each returns all that it found.
var jobs = map[string]func(s subnet, port umad.Transport) string{
	"discover and counters": fabricJob(func(s subnet, c *fabric.Client) string {
		topology, err := c.Discover(s.ctx)
		if topology == nil {
			return err.Error()
		}
		readings, countersErr := c.Counters(s.ctx, topology)
		return fmt.Sprint(topology.Nodes, topology.Failures, err, readings, countersErr)
	}),
	"check": fabricJob(func(s subnet, c *fabric.Client) string {
		check(s.port("leaf1", 1).SetCounterRate(pma.SymbolErrorCounter, 1000))
		return fmt.Sprint(c.Check(s.ctx, &fabric.CheckConfig{Interval: time.Second}))
	}),
	"trace": fabricJob(func(s subnet, c *fabric.Client) string {
		return fmt.Sprint(c.Trace(s.ctx, fabric.Target{Name: "host3"}, fabric.Target{Name: "host6"}))
	}),
	"snapshot": fabricJob(func(s subnet, c *fabric.Client) string {
		snapshot, err := c.Snapshot(s.ctx, &fabric.SnapshotConfig{Routes: true})
		var file strings.Builder
		if snapshot != nil {
			check(snapshot.WriteJSON(&file))
		}
		return fmt.Sprint(&file, err)
	}),
	"tables": func(s subnet, port umad.Transport) (found string) {
		c := closing(s, must(sa.NewClient(s.ctx, port, nil)))
		found = fmt.Sprint(sa.GetTable[sa.PathRecord](s.ctx, c, nil))
		for range 20 { // each time that the SA serves this, it makes another group
			found += fmt.Sprint(c.JoinGroup(s.ctx, sa.MCMemberQuery{QKey: new(mad.QKey(1))}))
		}
		return found
	},
}

func fabricJob(job func(subnet, *fabric.Client) string) func(subnet, umad.Transport) string {
	return func(s subnet, port umad.Transport) string {
		return job(s, closing(s, must(fabric.NewClient(s.ctx, port, nil))))
	}
}

// The faults make ties. With no delay both ends' RMPP timers are due at one instant, 50 ms each way make an
// ACK due with the first of them, and a duplicate arrives with its original.
func TestOneSeedGivesOneResultForEveryJob(t *testing.T) {
	for name, job := range jobs {
		for faults, features := range map[string]umad.Features{
			"loss=0.15,dup=0.2,seed=3":               {},
			"loss=0.1,dup=0.2,delay=50ms,seed=6":     likeLinux,
			"loss=0.15,reorder=0.1,delay=1ms,seed=2": {},
		} {
			results := map[string]bool{}
			for range 4 {
				onSmallTree(t, &sim.Config{Faults: must(sim.ParseFaults(faults))}, func(_ *testing.T, s subnet) {
					found := job(s, s.openWith("host0", features))
					results[fmt.Sprint(found, time.Now())] = true
				})
			}
			if len(results) > 1 {
				t.Errorf("%s with %s: %d results", name, faults, len(results))
			}
		}
	}
}

func TestTheSAServesARequestOnceThoughItIsDuplicated(t *testing.T) {
	onSmallTree(t, &sim.Config{Faults: sim.Faults{Duplicate: 1}}, func(t *testing.T, s subnet) {
		c := s.sa("host0")
		for range 200 {
			must(c.JoinGroup(s.ctx, sa.MCMemberQuery{QKey: new(mad.QKey(1))}))
		}
		equal(t, "groups", len(must(sa.GetTable[sa.MCMemberRecord](s.ctx, c, nil))), 1+200)
	})
}

// A server may answer a duplicate or drop it. The client must fare the same either way.
func TestAnswersToOneTryShareTheirFate(t *testing.T) {
	answered := func(answers int) (tids []mad.TID) {
		onSmallTree(t, &sim.Config{Faults: sim.Faults{Seed: 1, Loss: 0.3}}, func(_ *testing.T, s subnet) {
			client, server := s.bind(s.open("host0"), vendorBinding()), s.bind(s.open("host7"), vendorBinding(mad.MethodGet))
			for tid := range mad.TID(40) {
				check(client.Send(s.ctx, vendorPacket(s.addr("host7"), mad.MethodGet, tid/2, nil)))
				if request, ok := s.recv(server); ok {
					for range answers {
						check(server.Send(s.ctx, vendorPacket(request.Addr, mad.MethodGetResp, headerOf(request).TID, nil)))
					}
				}
				if _, ok := s.recv(client); ok {
					tids = append(tids, tid)
				}
			}
		})
		return tids
	}
	once := answered(1)
	equal(t, "tries that were answered, with three answers to each", answered(3), once)
	if len(once) < 10 || len(once) > 30 {
		t.Errorf("%d of 40 tries were answered, want about half", len(once))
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
