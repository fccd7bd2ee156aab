package smp_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim"
)

// check ends an example on an error.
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
	c := check(smp.NewClient(ctx, check(f.Open(0, nil)), nil))
	defer c.Close()

	leaf := smp.Direct(1)
	name := check(smp.Get[smp.NodeDescription](ctx, c, leaf, 0))
	link := check(c.Link(ctx, leaf, 3))
	fmt.Println(name.NodeDescription, link.Width, link.Speed)

	// Disable port 3, and leave its other settings alone.
	check(smp.Update(ctx, c, leaf, 3, func(p *smp.PortInfo) { p.PhysState = smp.PhysDisabled }))
	port := check(smp.Get[smp.PortInfo](ctx, c, leaf, 3))
	fmt.Println(port.PortState, port.PhysState)
	// Output:
	// leaf0 4x EDR
	// Down Disabled
}

func ExampleDetails() {
	notice := mad.Notice{IsGeneric: true, TrapNumber: smp.TrapLinkIntegrity, DataDetails: [54]byte{3: 7, 4: 12}}
	if details, ok := smp.Details(&notice).(*smp.PortErrorDetails); ok {
		fmt.Println(smp.TrapName(notice.TrapNumber), "at LID", details.LID, "port", details.PortNum)
	}
	// Output: LinkIntegrity at LID 7 port 12
}
