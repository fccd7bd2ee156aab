package main

import (
	_ "embed"
	"encoding/hex"
	"fmt"
	"slices"
	"testing"

	"github.com/ibwire/ibwire/internal/catalog"
	"github.com/ibwire/ibwire/internal/lab"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

//go:embed testdata/portinfo.c
var portInfoSource string

// activePort is the PortInfo of an active 4x EDR port, as ibsim gave it.
const activePort = "0000000000000000fe80000000000000000e00010050c04800000ff901031f02" +
	"74520047404000080804e040000000000000201f000000000000000000302703"

func portInfo(r *run) {
	program, wire := lab.CompileC(r, portInfoSource, "-libmad"), must(hex.DecodeString(activePort))
	loops := size(r, 2_000_000, 100_000)
	var p smp.PortInfo
	decode := func() { r.check(p.UnmarshalBinary(wire)) }
	var fields int
	ns := medians(func() float64 {
		const more = 20 // so that both run for about as long
		return 1e9 / float64(more*loops) * seconds(func() {
			for range more * loops {
				if err := p.UnmarshalBinary(wire); err != nil {
					r.check(err)
				}
			}
		})
	}, func() (ns float64) {
		var lid mad.LID
		must(fmt.Sscan(lab.Output(r, lab.Command(r, program, activePort, fmt.Sprint(loops))), &ns, &fields, &lid))
		if lid != p.LID {
			r.Fatalf("libibmad read LID %v, and we read %v", lid, p.LID)
		}
		return ns
	})
	r.speedup(fmt.Sprintf("decode, against mad_decode_field on %d fields", fields), ns[0], ns[1], " ns", atLeast(15))
	r.figure("allocations in a decode", testing.AllocsPerRun(100, decode), atMost(0))
}

func allocations(r *run) {
	schemas := catalog.Builtin().Schemas()
	total := 0.0
	for _, s := range schemas {
		a, wire := s.New(), slices.Repeat([]byte{0xa5}, s.Size) // unknown bits too
		n := testing.AllocsPerRun(100, func() {
			r.check(a.UnmarshalBinary(wire))
			wire = must(a.AppendBinary(wire[:0]))
		})
		if total += n; n > 0 {
			r.figure("decode and encode "+s.Name, n, atMost(0))
		}
	}
	r.figure(fmt.Sprintf("decode and encode each of %d attributes", len(schemas)), total, atMost(0))
	r.figure("a round trip between two Agents", goBenchmarks(r, "umad", "RoundTrip").median("RoundTrip allocs/op"), atMost(0))
}

func rmppCopy(r *run) {
	m := goBenchmarks(r, "rmpp", "Transfer|PlainCopy")
	r.ratio("1 MiB from Sender to Receiver, against a plain copy", m.median("Transfer ns/op")/1e3, m.median("PlainCopy ns/op")/1e3, " us", atMost(10))
	r.figure("allocations in it, of which each end may have one", m.median("Transfer allocs/op"), atMost(2))
}

// loss needs fake time, which only a test can have.
func loss(r *run) {
	m := parseMetrics(lab.Output(r, lab.Command(r, "go", "test", "-count=1", "-v", "-run", "^TestLossyTransfer$", module+"/internal/lab/bench", "-report")))
	for _, percent := range lossPercents {
		var t target
		if percent == 5 {
			t = under(5)
		}
		r.figure(fmt.Sprintf("1 MiB at %d%% loss: simulated seconds, worst seed", percent), m.median(fmt.Sprintf("Loss/%d s", percent)), t)
		r.figure(fmt.Sprintf("1 MiB at %d%% loss: DATA packets per segment", percent), m.median(fmt.Sprintf("Loss/%d data", percent)), target{})
		r.figure(fmt.Sprintf("1 MiB at %d%% loss: all packets per segment", percent), m.median(fmt.Sprintf("Loss/%d packets", percent)), target{})
	}
}

var lossPercents = []int{1, 5, 20}

func iterator(r *run) {
	m := goBenchmarks(r, "sa", "Records")
	counts := []int{4_800, 48_000, 480_000}
	metric := func(count int, unit string) float64 { return m.median(fmt.Sprintf("Records/%d %s", count, unit)) }
	for _, count := range counts {
		r.figure(fmt.Sprintf("%d records: bytes allocated per byte of table", count), metric(count, "B/wireB"), atMost(2.5))
	}
	for _, count := range counts[1:] {
		r.ratio(fmt.Sprintf("time for %d records, against %d", count, count/10), metric(count, "ns/op")/1e6, metric(count/10, "ns/op")/1e6, " ms", atMost(12))
	}
}
