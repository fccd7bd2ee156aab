// Command simcost prints the seconds and the bytes that it takes to simulate a topology file. The
// subnet benchmark also builds it against the first release, so it uses only that release's API.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"runtime"
	"time"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/transport/sim"
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

func liveBytes() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

func main() {
	ctx, topology := context.Background(), must(fabric.ReadFile(os.Args[1]))
	before, began := liveBytes(), time.Now()

	f := must(sim.New(topology, nil))
	// The last node's query needs routes, so work that is put off until then counts too.
	c := must(sa.NewClient(ctx, must(f.Open(topology.Nodes[len(topology.Nodes)-1].GUID, nil)), nil))
	must(sa.Get(ctx, c, sa.NodeQuery{LID: new(mad.LID(1))}))

	fmt.Println(time.Since(began).Seconds(), liveBytes()-before)
	runtime.KeepAlive(topology)
	runtime.KeepAlive(f)
}
