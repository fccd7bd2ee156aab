package ibumad_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"

	"github.com/ibwire/ibwire/transport/ibumad"
)

func ExampleOpen() {
	ctx := context.Background()
	t, err := ibumad.Open(ctx, nil)
	if errors.Is(err, fs.ErrPermission) {
		log.Fatal("this program needs access to /dev/infiniband: ", err)
	} else if err != nil {
		log.Fatal(err)
	}
	defer t.Close()

	port, err := t.Info(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s port %d has LID %v; its SM is at %v\n", port.Device, port.Port, port.LID, port.SM)
}

func ExampleOpen_noPort() {
	_, err := ibumad.Open(context.Background(), &ibumad.Config{SysDir: "no such folder"})
	if errors.Is(err, ibumad.ErrNoPort) || errors.Is(err, errors.ErrUnsupported) {
		fmt.Println("no InfiniBand here")
	}
	// Output: no InfiniBand here
}

func ExampleDevices() {
	devices, err := ibumad.Devices(context.Background(), nil)
	if err != nil {
		log.Fatal(err)
	}
	for _, d := range devices {
		for _, p := range d.Ports {
			fmt.Println(p, p.LinkLayer, p.State, p.Width, p.Speed)
			if p.Err != nil {
				fmt.Println("  unusable:", p.Err)
			}
		}
	}
}

func ExampleTransport_Events() {
	ctx := context.Background()
	t, err := ibumad.Open(ctx, &ibumad.Config{Device: "mlx5_0", Port: 1})
	if err != nil {
		log.Fatal(err)
	}
	defer t.Close()

	for ev, err := range t.Events(ctx) {
		if err != nil {
			log.Fatal(err) // the device failed or was removed
		}
		fmt.Println(ev, ev.Kind.Severity(), "missed:", ev.Missed)
	}
}
