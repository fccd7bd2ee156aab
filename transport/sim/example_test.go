package sim_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim"
)

// A whole table arrives though one packet in twenty is lost.
func Example() {
	topology, err := fabric.FatTree(8, nil)
	if err != nil {
		log.Fatal(err)
	}
	f, err := sim.New(topology, &sim.Config{Faults: sim.Faults{Seed: 1, Loss: 0.05}})
	if err != nil {
		log.Fatal(err)
	}
	defer f.Close()

	ctx := context.Background()
	t, err := f.Open(0, nil)
	if err != nil {
		log.Fatal(err)
	}
	c, err := sa.NewClient(ctx, t, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	nodes, err := sa.GetTable[sa.NodeRecord](ctx, c, nil)
	fmt.Println(len(nodes), err)
	// Output: 44 <nil>
}

// A path is as fast as its slowest link.
func ExamplePort_Degrade() {
	ctx := context.Background()
	topology, _ := fabric.FatTree(4, nil)
	f, _ := sim.New(topology, nil)
	defer f.Close()
	t, _ := f.Open(0, nil)
	c, _ := sa.NewClient(ctx, t, nil)
	defer c.Close()

	host, _ := f.Port("host7", 1)
	for _, width := range []mad.Width{mad.Width4x, mad.Width1x} {
		if err := host.Degrade(width, 0); err != nil {
			log.Fatal(err)
		}
		path, err := c.ResolvePath(ctx, sa.PathQuery{DLID: new(host.LID())})
		fmt.Println(path.Rate, err)
	}
	// Output:
	// 100Gb/s <nil>
	// 25Gb/s <nil>
}

// A rule makes a node lie about itself.
func ExampleFabric_AddRule() {
	ctx := context.Background()
	topology, _ := fabric.FatTree(4, nil)
	f, _ := sim.New(topology, nil)
	defer f.Close()
	t, _ := f.Open(0, nil)
	c, _ := smp.NewClient(ctx, t, nil)
	defer c.Close()

	remove, err := f.AddRule(sim.Rule{
		Method: mad.MethodGetResp, Count: 1,
		Corrupt: func(b []byte) { copy(b[mad.ClassSM.DataOffset():], "LEAF") },
	})
	if err != nil {
		log.Fatal(err)
	}
	defer remove()
	for range 2 {
		d, err := smp.Get[smp.NodeDescription](ctx, c, smp.Direct(1), 0)
		fmt.Println(d.NodeDescription, err)
	}
	// Output:
	// LEAF0 <nil>
	// leaf0 <nil>
}

func ExampleParseFaults() {
	faults, err := sim.ParseFaults("loss=0.05,delay=1ms,seed=7")
	fmt.Println(faults.Loss, faults.Delay, faults.Seed, err)
	_, err = sim.ParseFaults("loss=5%")
	fmt.Println(err)
	// Output:
	// 0.05 1ms 7 <nil>
	// sim: invalid fault "loss=5%": want a probability from 0 to 1, as in loss=0.05
}
