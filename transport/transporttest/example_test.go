package transporttest_test

import (
	"testing"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/transport/transporttest"
	"github.com/ibwire/ibwire/umad"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// openPair connects two ports. Put your own transport in the simulator's place.
func openPair(t *testing.T) transporttest.Pair {
	f := must(sim.New(must(fabric.FatTree(2, nil)), nil))
	t.Cleanup(func() { f.Close() })
	near, far := must(f.Port("host0", 0)), must(f.Port("host1", 0))
	return transporttest.Pair{
		Client:     must(f.Open(near.GUID(), nil)),
		Server:     must(f.Open(far.GUID(), nil)),
		ServerAddr: umad.Addr{LID: far.LID(), SL: 3},
		Raise: func(ev umad.Event) {
			if err := near.Raise(ev); err != nil {
				t.Error(err)
			}
		},
	}
}

func TestConformance(t *testing.T) {
	transporttest.Run(t, &transporttest.Config{Open: openPair, Synctest: true})
}

// A transport that cannot produce events says so.
func ExampleRun() {
	test := func(t *testing.T) {
		transporttest.Run(t, &transporttest.Config{Open: openPair, Limits: transporttest.Limits{NoEvents: true}})
	}
	_ = test // in your package, this is TestConformance
}
