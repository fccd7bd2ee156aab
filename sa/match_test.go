package sa_test

import (
	"testing"

	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/smp"
)

func TestCapabilityQueriesNeedEveryBit(t *testing.T) {
	for want := range 8 {
		for have := range 8 {
			port := sa.PortInfoRecord{PortInfo: smp.PortInfo{CapabilityMask: smp.Capability(have), CapabilityMask2: smp.Capability2(have)}}
			for _, q := range []sa.PortInfoQuery{{CapabilityMask: new(smp.Capability(want))}, {CapabilityMask2: new(smp.Capability2(want))}} {
				if got := q.Template().Matches(&port); got != (want&^have == 0) {
					t.Errorf("mask %#x: asked for %03b of a port with %03b: %v", q.Template().Mask, want, have, got)
				}
			}
		}
	}
}
