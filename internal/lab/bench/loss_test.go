package main

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/rmpp"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

var report = flag.Bool("report", false, "try more seeds, and print the figures of the loss benchmark")

func TestLossyTransfer(t *testing.T) {
	seeds := uint64(1)
	if *report {
		seeds = 10
	}
	for _, percent := range lossPercents {
		var worst time.Duration
		var data, packets atomic.Int64
		for seed := range seeds {
			synctest.Test(t, func(t *testing.T) {
				faults := sim.Faults{Seed: seed + 1, Loss: float64(percent) / 100, Delay: 100 * time.Microsecond}
				worst = max(worst, transfer(t, faults, func(packet []byte) bool {
					var h rmpp.Header
					if packets.Add(1); h.UnmarshalBinary(packet[mad.HeaderSize:]) == nil && h.Type == rmpp.TypeData {
						data.Add(1)
					}
					return false
				}))
			})
		}
		room := mad.Size - vendor.Class.DataOffset()
		segments := float64(seeds) * float64((transferSize+room-1)/room)
		dataEach, packetsEach := float64(data.Load())/segments, float64(packets.Load())/segments
		if *report {
			fmt.Printf("BenchmarkLoss/%d %d %f s %f data %f packets\n", percent, seeds, worst.Seconds(), dataEach, packetsEach)
		}
		// A segment needs 1/(1-loss) sends on average. Repeating whole windows would
		// cost many times the loss, and waiting out a timeout for each would take minutes.
		loss := float64(percent) / 100
		if dataEach < 1+loss/2 || dataEach > 1+3*loss || packetsEach > 1.2+7*loss || worst.Seconds() > 25*loss {
			t.Errorf("%d%% loss: %v, with %.3f DATA packets and %.3f in all for each segment", percent, worst, dataEach, packetsEach)
		}
	}
}

const transferSize = 1 << 20

var vendor = umad.Binding{Class: 0x30, Version: 1, OUI: 0x020000}

// transfer returns the time from a request to its whole answer, with default settings.
func transfer(t *testing.T, faults sim.Faults, watch func([]byte) bool) time.Duration {
	payload := make([]byte, transferSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(payload)
	f := must(sim.New(must(fabric.FatTree(4, nil)), &sim.Config{Faults: faults}))
	defer f.Close()
	must(f.AddRule(sim.Rule{Class: vendor.Class, Match: watch}))

	far, serving := must(f.Port("host7", 0)), vendor
	serving.Methods = []mad.Method{mad.MethodGet}
	server := must(umad.NewAgent(t.Context(), must(f.Open(far.GUID(), nil)), serving, &umad.Config{
		Handler: umad.HandlerFunc(func(_ context.Context, _, resp *umad.Message) error {
			resp.Data = append(resp.Data, payload...)
			return nil
		}),
	}))
	defer server.Close()
	client := must(umad.NewAgent(t.Context(), must(f.Open(0, nil)), vendor, nil))
	defer client.Close()

	var resp umad.Message
	start := time.Now()
	err := client.Do(t.Context(), &umad.Message{Addr: umad.Addr{LID: far.LID()}, Header: mad.Header{Method: mad.MethodGet, AttributeID: 0x10}}, &resp)
	if err != nil || !bytes.Equal(resp.Data, payload) {
		t.Fatalf("%v: got %d bytes, %v", faults, len(resp.Data), err)
	}
	return time.Since(start)
}
