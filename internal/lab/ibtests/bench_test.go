//go:build softib

package ibtests

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/internal/lab"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/ibumad"
)

// These benchmarks print the JSON lines of ib-tests --bench.

// compare takes the two measurements in turn, five times, and prints their medians in seconds.
func compare(work string, target float64, ours, peer func() time.Duration) {
	const rounds = 5
	var ourTimes, peerTimes []time.Duration
	for range rounds {
		ourTimes, peerTimes = append(ourTimes, ours()), append(peerTimes, peer())
	}
	median := func(times []time.Duration) float64 { return slices.Sorted(slices.Values(times))[rounds/2].Seconds() }
	fmt.Printf(`{"Work":%q,"Ours":%.3f,"Peer":%.3f,"Ratio":%.2f,"Target":%v}`+"\n",
		work, median(ourTimes), median(peerTimes), median(peerTimes)/median(ourTimes), target)
}

// timed measures a command whose output goes to a file, and then has verify check it.
func timed(b *testing.B, command string, verify func(output string)) func() time.Duration {
	path := writeFile(b, "")
	return func() time.Duration {
		words := strings.Fields(command)
		cmd, file := lab.Command(b, words[0], words[1:]...), must(os.Create(path))(b)
		defer file.Close()
		cmd.Stdout, cmd.Stderr = file, file
		start := time.Now()
		err := cmd.Run()
		took, output := time.Since(start), string(must(os.ReadFile(path))(b))
		if err != nil {
			b.Fatalf("%s: %v\n%s", command, err, output[max(0, len(output)-2000):])
		}
		verify(output)
		return took
	}
}

func BenchmarkNodeRecords(b *testing.B) {
	for _, radix := range []int{12, 28} {
		startFabric(b, fmt.Sprintf("--sim fattree:%dx3 host0", radix))
		nodes := radix*radix*radix/4 + 5*radix*radix/4
		whole := func(output string) {
			if n := strings.Count(output, "NodeDescription"); n != nodes {
				b.Fatalf("%d of %d records", n, nodes)
			}
		}
		compare(fmt.Sprintf("sa NR --long, %d records, against saquery NR", nodes), 1,
			timed(b, "ibwire sa NR --long", whole), timed(b, "saquery -t 60000 NR", whole))
	}
}

func BenchmarkDiscover(b *testing.B) {
	startFabric(b, "--sim fattree:12x3 host0")
	want := must(fabric.FatTree(12, &fabric.FatTreeConfig{Levels: 3}))(b)
	whole := func(output string) {
		if changes := fabric.Diff(want, must(fabric.Read(strings.NewReader(output)))(b)); len(changes) > 0 {
			b.Fatalf("another fabric: %v", changes[0])
		}
	}
	for _, c := range []struct {
		delay, peer string
		target      float64
	}{{"0s", "ibnetdiscover -o 64", 1}, {"1ms", "ibnetdiscover -o 64", 1}, {"1ms", "ibnetdiscover", 3}} {
		run(b, "softib faults delay=%s", c.delay)
		compare(fmt.Sprintf("discover with %s of delay, against %s", c.delay, c.peer), c.target,
			timed(b, "ibwire discover", whole), timed(b, c.peer, whole))
	}
}

func BenchmarkPipeline(b *testing.B) {
	const count, window = 2048, 16
	startFabric(b, "--sim fattree:12x3 host0")
	client := closing(b, must(smp.NewClient(b.Context(), open(b, ibumad.Config{}), nil))(b))
	ours := func() time.Duration {
		pipeline := smp.NewPipeline[*smp.NodeInfo](b.Context())
		defer pipeline.Close()
		start, route := time.Now(), smp.Direct(1)
		for i := range count + window {
			var node *smp.NodeInfo
			var err error
			if i < window {
				node = new(smp.NodeInfo)
			} else if node, err = pipeline.Next(); err != nil || node.NodeType != smp.Switch {
				b.Fatalf("got %v: %v", node, err)
			}
			if i < count {
				pipeline.Start(client, mad.MethodGet, route, 0, node, node)
			}
		}
		return time.Since(start)
	}
	peer := func() time.Duration {
		rate := must(strconv.ParseFloat(strings.TrimSpace(run(b, "umadpeer smps %s %d %d", first, count, window)), 64))(b)
		return time.Duration(count / rate * float64(time.Second))
	}
	compare(fmt.Sprintf("%d round trips, %d in flight, against libibumad", count, window), 1, ours, peer)
}
