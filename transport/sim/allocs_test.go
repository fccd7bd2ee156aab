//go:build !race

// The race detector makes sync.Pool drop values, and so allocate.

package sim_test

import (
	"testing"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/smp"
)

func TestRoundTripAllocatesNothing(t *testing.T) {
	for _, features := range allFeatures {
		s := start(t, smallTree(), nil)
		transport := s.openWith("host0", features)
		smps, perf := closing(s, must(smp.NewClient(s.ctx, transport, nil))), closing(s, must(pma.NewClient(s.ctx, transport, nil)))
		far, addr := s.route("host7"), s.addr("host7")
		var node smp.NodeInfo
		var port smp.PortInfo
		counters := pma.PortCounters{PortSelect: 1}
		allocations := testing.AllocsPerRun(200, func() {
			check(smps.Do(s.ctx, mad.MethodGet, smp.Direct(1, 3, 4), 0, &node))
			check(smps.Do(s.ctx, mad.MethodGet, far, 1, &port))
			check(perf.Do(s.ctx, mad.MethodGet, addr, 0, &counters))
		})
		if allocations != 0 {
			t.Errorf("%+v: %v allocations", features, allocations)
		}
	}
}
