package umad_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

// A server and a client of a vendor class, on two hosts of a simulated subnet.
func ExampleAgent() {
	ctx := context.Background()
	subnet := must(sim.New(must(fabric.FatTree(4, nil)), nil))
	defer subnet.Close()
	there := must(subnet.Port("host5", 1))

	class := umad.Binding{Class: 0x33, OUI: 0x001405}
	served := class
	served.Methods = []mad.Method{mad.MethodSet}
	server := must(umad.NewAgent(ctx, must(subnet.Open(there.GUID(), nil)), served, &umad.Config{
		Handler: umad.HandlerFunc(func(_ context.Context, req, resp *umad.Message) error {
			resp.Data = bytes.ToUpper(req.Data)
			return nil
		}),
	}))
	defer server.Close()

	client := must(umad.NewAgent(ctx, must(subnet.Open(0, nil)), class, nil))
	defer client.Close()
	req := umad.Message{
		Addr:   umad.Addr{LID: there.LID()},
		Header: mad.Header{Method: mad.MethodSet, AttributeID: 0x10},
		Data:   bytes.Repeat([]byte("mad "), 1000), // too long for one MAD, so RMPP carries it
	}
	var resp umad.Message
	if err := client.Do(ctx, &req, &resp); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%d bytes: %s...\n", len(resp.Data), resp.Data[:7])
	// Output: 4000 bytes: MAD MAD...
}

// One goroutine asks every host for its name, with many requests in flight.
func ExamplePipeline() {
	ctx := context.Background()
	subnet := must(sim.New(must(fabric.FatTree(4, nil)), nil))
	defer subnet.Close()
	agent := must(umad.NewAgent(ctx, must(subnet.Open(0, nil)), umad.Binding{Class: mad.ClassSM}, nil))
	defer agent.Close()

	const nodeDescription = 0x10
	p := umad.NewPipeline[mad.LID](ctx)
	defer p.Close()
	m := umad.Message{Header: mad.Header{Method: mad.MethodGet, AttributeID: nodeDescription}}
	for m.Addr.LID = 1; m.Addr.LID <= 3; m.Addr.LID++ {
		p.Start(agent, &m, m.Addr.LID)
	}
	for p.Len() > 0 { // the loop may Start more
		lid, err := p.Next(&m)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%v %s\n", lid, bytes.TrimRight(m.Data[:64], "\x00"))
	}
	// Unordered output:
	// 1 host0
	// 2 host1
	// 3 host2
}

func ExampleOpError() {
	ctx := context.Background()
	subnet := must(sim.New(must(fabric.FatTree(4, nil)), nil))
	defer subnet.Close()
	cfg := &umad.Config{Timeout: time.Millisecond, Retries: 1}
	client := must(umad.NewAgent(ctx, must(subnet.Open(0, nil)), umad.Binding{Class: mad.ClassPerf}, cfg))
	defer client.Close()

	req := umad.Message{Addr: umad.Addr{LID: 999}, Header: mad.Header{Method: mad.MethodGet, AttributeID: 1}}
	err := client.Do(ctx, &req, &req)
	fmt.Println(err)
	fmt.Println(errors.Is(err, umad.ErrTimeout))
	// Output:
	// Perf Get attribute 0x0001 at LID 999: timed out: no answer to 2 tries in 2ms
	// true
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
