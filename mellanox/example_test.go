package mellanox_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mellanox"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

func Example() {
	ctx := context.Background()
	subnet := must(sim.New(must(fabric.FatTree(4, nil)), nil))
	defer subnet.Close()
	port := must(subnet.Open(0, nil)) // or ibumad.Open
	to := umad.Addr{LID: must(subnet.Port("leaf0", 0)).LID()}

	client, err := mellanox.NewClient(ctx, port, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	info, err := client.GeneralInfo(ctx, to)
	if err != nil {
		log.Fatal(err)
	}
	chip := mellanox.MTMP{Sensor: 0}
	if err := client.ReadRegister(ctx, to, &chip); err != nil {
		log.Fatal(err)
	}
	fmt.Println(info.PSID, info.Firmware(), chip.Temperature.Celsius())
	// Output: IBWIRE_SIM 1.0.1000 45
}
