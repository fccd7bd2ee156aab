package pma_test

import (
	"context"
	"fmt"
	"log"
	"math"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

// check ends the example on an error.
func check[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func Example() {
	ctx := context.Background()
	f := check(sim.New(check(fabric.FatTree(4, nil)), nil))
	defer f.Close()
	port := check(f.Port("host1", 1))
	for counter, value := range map[pma.Counter]uint64{pma.SymbolErrorCounter: math.MaxUint64, pma.LinkDownedCounter: 3} {
		if err := port.SetCounter(counter, value); err != nil {
			log.Fatal(err)
		}
	}

	c := check(pma.NewClient(ctx, check(f.Open(0, nil)), nil))
	defer c.Close()
	counters := check(c.Counters(ctx, umad.Addr{LID: port.LID()}, 1))
	for counter, value := range counters.All() {
		if counters.Saturated(counter) {
			fmt.Println(counter, "is stuck at its maximum")
		} else if counter.IsError() && value > 0 {
			fmt.Println(counter, value)
		}
	}
	// Output:
	// SymbolErrorCounter is stuck at its maximum
	// LinkDownedCounter 3
}
