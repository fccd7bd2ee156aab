//go:build linux

package ibsim_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/transport/ibsim"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/transport/transporttest"
	"github.com/ibwire/ibwire/umad"
)

// internal/lab/interop runs the suite on the real ibsim.
func TestConformanceThroughTheServer(t *testing.T) {
	t.Parallel()
	for _, features := range []umad.Features{{}, {Retry: true, RMPP: true}} {
		t.Run(fmt.Sprintf("%+v", features), func(t *testing.T) {
			t.Parallel()
			transporttest.Run(t, &transporttest.Config{
				Limits: transporttest.Limits{NoEvents: true},
				Open:   func(t *testing.T) transporttest.Pair { return servedPair(t, features) },
			})
		})
	}
}

func servedPair(t *testing.T, features umad.Features) transporttest.Pair {
	f, socket := must(sim.New(must(fabric.FatTree(4, nil)), nil)), privateSocket()
	server := must(ibsim.NewServer(func(_ context.Context, node string) (umad.Transport, error) {
		return f.Open(must(f.Port(node, 0)).GUID(), &sim.PortConfig{Features: features})
	}, &ibsim.ServerConfig{Socket: socket}))
	t.Cleanup(func() {
		server.Close()
		f.Close()
	})
	open := func(node string) umad.Transport {
		return must(ibsim.Open(t.Context(), &ibsim.Config{Socket: socket, Node: node}))
	}
	return transporttest.Pair{Client: open("host3"), Server: open("host7"), ServerAddr: umad.Addr{LID: must(f.Port("host7", 0)).LID()}}
}
