//go:build linux

package ibsim_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/ibsim"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

// This needs a running simulator, which it finds through IBSIM_SOCKNAME.
func ExampleOpen() {
	ctx := context.Background()
	t, err := ibsim.Open(ctx, &ibsim.Config{Node: "host3"})
	if err != nil {
		log.Fatal(err)
	}
	defer t.Close()
	c, err := smp.NewClient(ctx, t, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	neighbour, err := smp.Get[smp.NodeDescription](ctx, c, smp.Direct(1), 0)
	fmt.Println(neighbour.NodeDescription, err)
}

// While the server runs, C programs can attach too, as in
// "IBSIM_SOCKNAME=example-PID ibsim-run ibnetdiscover", and f can be changed under them.
func ExampleNewServer() {
	topology, err := fabric.FatTree(4, nil)
	if err != nil {
		log.Fatal(err)
	}
	f, err := sim.New(topology, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer f.Close()

	socket := fmt.Sprint("example-", os.Getpid())
	server, err := ibsim.NewServer(func(_ context.Context, node string) (umad.Transport, error) {
		port, err := f.Port(node, 0)
		if err != nil {
			return nil, err
		}
		return f.Open(port.GUID(), nil)
	}, &ibsim.ServerConfig{Socket: socket})
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()

	ctx := context.Background()
	t, err := ibsim.Open(ctx, &ibsim.Config{Socket: socket, Node: "host3"})
	if err != nil {
		log.Fatal(err)
	}
	defer t.Close()
	c, err := sa.NewClient(ctx, t, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	nodes, err := sa.GetTable[sa.NodeRecord](ctx, c, nil)
	fmt.Println(len(nodes), err)
	// Output: 14 <nil>
}
