// Minism is a minimal subnet manager. It brings an unconfigured simulated fabric to Active with nothing
// but SMPs, then shows that every port answers at its LID.
//
//	go run ./examples/minism [TOPOLOGY]
//
// Without a file from ibnetdiscover it uses a small fat tree. It sweeps once, and its shortest-path
// routes are not free of credit loops: it is a start for an SM of your own, and not for production.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) > 2 {
		log.Fatal("usage: minism [TOPOLOGY]")
	}
	topology, err := fabric.FatTree(4, nil)
	if len(os.Args) == 2 {
		topology, err = fabric.ReadFile(os.Args[1])
	}
	if err == nil {
		err = run(context.Background(), topology)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, topology *fabric.Topology) error {
	f, err := sim.New(topology, &sim.Config{NoSM: true})
	if err != nil {
		return err
	}
	defer f.Close()
	t, err := f.Open(0, nil)
	if err != nil {
		return err
	}
	c, err := smp.NewClient(ctx, t, &smp.Config{IsSM: true})
	if err != nil {
		return err
	}
	defer c.Close()

	ports, err := bringUp(ctx, c)
	if err != nil {
		return err
	}
	for _, p := range ports {
		name, err := smp.Get[smp.NodeDescription](ctx, c, smp.ByLID(p.lid), 0)
		if err != nil {
			return err
		}
		info, err := smp.Get[smp.PortInfo](ctx, c, smp.ByLID(p.lid), 0)
		if err != nil {
			return err
		}
		fmt.Printf("LID %-5v %v %q\n", p.lid, info.PortState, name.NodeDescription)
	}
	return nil
}
