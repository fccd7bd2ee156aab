// Gettable lists the switches of a subnet. It runs on a simulated fat tree, or
// with -real on the host's first active port.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/ibumad"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

var useHardware = flag.Bool("real", false, "use an InfiniBand port instead of the simulator")

func main() {
	flag.Parse()
	ctx := context.Background()

	var port umad.Transport
	if *useHardware {
		port = must(ibumad.Open(ctx, nil))
	} else {
		subnet := must(sim.New(must(fabric.FatTree(4, nil)), nil))
		defer subnet.Close()
		port = must(subnet.Open(0, nil)) // the first adapter
	}
	defer port.Close()

	client := must(sa.NewClient(ctx, port, nil))
	defer client.Close()
	for _, r := range must(sa.GetTable(ctx, client, sa.NodeQuery{NodeType: new(smp.Switch)})) {
		fmt.Printf("LID %-2v %v %q\n", r.LID, r.NodeInfo.NodeGUID, r.NodeDescription)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
