package linkflap

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/transport/sim"
)

func TestRosterSurvivesLinkFlaps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ok := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		topology, err := fabric.FatTree(4, &fabric.FatTreeConfig{Hosts: 4})
		ok(err)
		f, err := sim.New(topology, &sim.Config{
			Faults:     sim.Faults{Seed: 1, Loss: 0.05, Delay: time.Millisecond},
			SweepDelay: 2 * time.Second, // until then, packets run into the dead link
		})
		ok(err)
		defer f.Close()
		port := func(node string) sim.Port {
			p, err := f.Port(node, 0)
			ok(err)
			return p
		}

		transport, err := f.Open(port("host3").GUID(), nil)
		ok(err)
		client, err := sa.NewClient(t.Context(), transport, nil)
		ok(err)
		defer client.Close()

		var roster atomic.Value
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		stopped := make(chan error, 1)
		go func() {
			stopped <- Roster(ctx, client, func(hosts []string) { roster.Store(strings.Join(hosts, " ")) })
		}()

		step := func(what string, err error, want string) {
			t.Helper()
			ok(err)
			time.Sleep(time.Minute) // takes no real time
			t.Logf("%-24s %v", what, roster.Load())
			if roster.Load() != want {
				t.Fatalf("want %s", want)
			}
		}
		const all = "host0 host1 host2 host3"
		step("at the start", nil, all)
		step("host1 is unplugged", port("host1").Unplug(), "host0 host2 host3")
		step("host1 is back", port("host1").Plug(), all)

		// While its own link is down the roster misses a trap, and must catch up.
		ok(port("host3").Unplug())
		step("host2 leaves unseen", port("host2").Unplug(), all)
		step("our own link is back", port("host3").Plug(), "host0 host1 host3")

		ok(f.MoveSM(port("spine1")))
		step("host2 meets a new SM", port("host2").Plug(), all)

		stop()
		if err := <-stopped; !errors.Is(err, context.Canceled) {
			t.Errorf("Roster ended with %v", err)
		}
	})
}
