package sim_test

import (
	"fmt"
	"testing"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/transport/transporttest"
	"github.com/ibwire/ibwire/umad"
)

func TestConformance(t *testing.T) {
	const pkey = 0x8123
	cfg := &sim.Config{LMC: 1, Partitions: []sim.Partition{{PKey: pkey, Full: []mad.GUID{hostGUID(0), hostGUID(7)}}}}
	for _, features := range allFeatures {
		open := func(t *testing.T) transporttest.Pair {
			s := start(t, smallTree(), cfg)
			return transporttest.Pair{
				Client: s.openWith("host0", features),
				Server: s.openWith("host7", features),
				ServerAddr: umad.Addr{
					LID: s.lid("host7"), SL: 5, PKey: pkey,
					GRH: umad.GRH{RemoteGID: s.gid("host7"), HopLimit: 9, TrafficClass: 0x20, FlowLabel: 0xabcde},
				},
				Raise: func(ev umad.Event) { check(s.port("host0", 0).Raise(ev)) },
			}
		}
		t.Run(fmt.Sprintf("%+v", features), func(t *testing.T) {
			transporttest.Run(t, &transporttest.Config{Open: open, Synctest: true})
		})
	}
}
