package sim_test

import (
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

func threeLevelTree(radix int) *fabric.Topology {
	return must(fabric.FatTree(radix, &fabric.FatTreeConfig{Levels: 3}))
}

func BenchmarkRoundTrip(b *testing.B) {
	s := start(b, threeLevelTree(20), nil)
	for _, c := range []struct {
		name  string
		route smp.Route
	}{{"one hop", smp.Direct(1)}, {"six links by LID", s.route("host1999")}} {
		b.Run(c.name, func(b *testing.B) {
			client := s.smp("host0")
			var info smp.NodeInfo
			b.ReportAllocs()
			for b.Loop() {
				check(client.Do(s.ctx, mad.MethodGet, c.route, 0, &info))
			}
		})
	}
	b.Run("one hop, 32 in flight", func(b *testing.B) {
		client := closing(s, must(smp.NewClient(s.ctx, s.open("host0"), &smp.Config{Agent: umad.Config{Window: 32}})))
		b.SetParallelism(max(32/runtime.GOMAXPROCS(0), 1))
		b.RunParallel(func(pb *testing.PB) {
			var info smp.NodeInfo
			for route := smp.Direct(1); pb.Next(); {
				check(client.Do(s.ctx, mad.MethodGet, route, 0, &info))
			}
		})
	})
	b.Run("one hop without an Agent", func(b *testing.B) {
		c := s.bind(s.open("host0"), umad.Binding{Class: mad.ClassSMDirected, Version: 1})
		request, response := directed(1, 1), umad.Packet{}
		b.ReportAllocs()
		for b.Loop() {
			check(c.Send(s.ctx, &request))
			check(c.Recv(s.ctx, &response))
		}
	})
}

// The cost for each port shows whether time and memory grow in step with the fabric.
func BenchmarkStartAndListNodes(b *testing.B) {
	for _, radix := range []int{20, 36, 56} {
		b.Run(fmt.Sprintf("fattree:%dx3", radix), func(b *testing.B) {
			topology, ports := threeLevelTree(radix), 0
			for _, n := range topology.Nodes {
				ports += n.NumPorts()
			}
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			for b.Loop() {
				f := must(sim.New(topology, nil))
				c := must(sa.NewClient(b.Context(), must(f.Open(0, nil)), nil))
				equal(b, "nodes", len(must(sa.GetTable[sa.NodeRecord](b.Context(), c, nil))), len(topology.Nodes))
				c.Close()
				f.Close()
			}
			runtime.ReadMemStats(&after)
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/float64(ports), "ns/port")
			b.ReportMetric(float64(after.TotalAlloc-before.TotalAlloc)/float64(b.N)/float64(ports), "B/port")
		})
	}
}

const mebibyte = 1 << 20

// fetchMebibyte has host0 get 1 MiB from host7 with 100 µs of delay each way. It returns the time that
// took, and the packets that both ends sent for each segment.
func fetchMebibyte(t testing.TB, loss float64, seed uint64) (time.Duration, float64) {
	s := subnet{must(sim.New(smallTree(), &sim.Config{Faults: sim.Faults{Seed: seed, Loss: loss, Delay: 100 * time.Microsecond}})), t, t.Context()}
	defer s.Close()
	packets := 0
	remove := must(s.AddRule(sim.Rule{Match: func([]byte) bool { packets++; return false }}))
	server := s.serveBytes(s.open("host7"))
	defer server.Close()
	client := must(umad.NewAgent(s.ctx, s.open("host0"), vendorBinding(), &umad.Config{Timeout: 10 * time.Millisecond, Retries: 20}))
	defer client.Close()

	began := time.Now()
	check(s.fetch(client, "host7", mebibyte))
	took := time.Since(began)
	remove()
	return took, float64(packets) / float64(mebibyte/segmentSize+1)
}

// The figures are in simulated time, so they are the same on every machine. Fake time needs a test, not
// a benchmark: run it with -v to see them.
func TestMebibyteUnderLoss(t *testing.T) {
	for _, loss := range []float64{0, 0.01, 0.05, 0.20} {
		synctest.Test(t, func(t *testing.T) {
			took, perSegment := fetchMebibyte(t, loss, 1)
			t.Logf("%2.0f%% loss: %v simulated, %.2f packets for each segment", 100*loss, took.Round(time.Millisecond), perSegment)
			if loss <= 0.05 && took > 5*time.Second {
				t.Errorf("1 MiB at %v loss took %v of simulated time, want under 5s", loss, took)
			}
		})
	}
}

func BenchmarkMebibyteUnderLoss(b *testing.B) {
	for _, loss := range []float64{0.01, 0.05, 0.20} {
		b.Run(fmt.Sprintf("%v%%", 100*loss), func(b *testing.B) {
			var seed uint64
			var sum float64
			for b.Loop() {
				seed++
				_, perSegment := fetchMebibyte(b, loss, seed)
				sum += perSegment
			}
			b.ReportMetric(sum/float64(seed), "packets/segment")
		})
	}
}
