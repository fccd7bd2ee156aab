package umad_test

import (
	"context"
	"testing"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

// pipeEnd passes MADs by value, so that any allocation is the Agent's.
type pipeEnd struct {
	*port
	in, out chan [mad.Size]byte
}

func (p pipeEnd) Bind(context.Context, umad.Binding) (umad.Conn, error) { return p, nil }

func (p pipeEnd) Send(_ context.Context, packet *umad.Packet) error {
	p.out <- [mad.Size]byte(packet.Data)
	return nil
}

func (p pipeEnd) Recv(_ context.Context, packet *umad.Packet) error {
	select {
	case data := <-p.in:
		*packet = umad.Packet{Addr: umad.Addr{LID: serverLID, QP: 1}, Data: append(packet.Data[:0], data[:]...)}
		return nil
	case <-p.closed:
		return umad.ErrClosed
	}
}

// pipedClient returns an Agent whose peer is another that echoes.
func pipedClient(tb testing.TB) *umad.Agent {
	up, down := make(chan [mad.Size]byte, 16), make(chan [mad.Size]byte, 16)
	server, _ := umad.NewAgent(tb.Context(), pipeEnd{newPort(), up, down}, serving(mad.MethodGet), &umad.Config{Handler: echo})
	client, _ := umad.NewAgent(tb.Context(), pipeEnd{newPort(), down, up}, vendor, nil)
	tb.Cleanup(func() { client.Close(); server.Close() })
	return client
}

// warmRoundTrip returns one round trip between two Agents whose buffers all exist.
func warmRoundTrip(tb testing.TB) func() {
	client, req, resp := pipedClient(tb), get(1, 2, 3), new(umad.Message)
	roundTrip := func() {
		if err := client.Do(tb.Context(), req, resp); err != nil || resp.Data[2] != 3 {
			tb.Fatal(err)
		}
	}
	for range 100 {
		roundTrip()
	}
	return roundTrip
}

func TestRoundTripAllocatesNothing(t *testing.T) {
	if n := testing.AllocsPerRun(200, warmRoundTrip(t)); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkRoundTrip(b *testing.B) {
	roundTrip := warmRoundTrip(b)
	b.ReportAllocs()
	for b.Loop() {
		roundTrip()
	}
}

// warmPipeline returns one round trip of a Pipeline that has inFlight under way.
func warmPipeline(tb testing.TB, client *umad.Agent, req *umad.Message, inFlight int) func() {
	p, resp := umad.NewPipeline[int](tb.Context()), new(umad.Message)
	for range inFlight {
		p.Start(client, req, 0)
	}
	roundTrip := func() {
		p.Wait(time.Minute)
		if _, err := p.Next(resp); err != nil {
			tb.Fatal(err)
		}
		p.Start(client, req, 0)
	}
	for range 1000 {
		roundTrip()
	}
	return roundTrip
}

func TestPipelineAllocatesNothing(t *testing.T) {
	for _, inFlight := range []int{8, 40} { // within the window, and beyond it
		if n := testing.AllocsPerRun(500, warmPipeline(t, pipedClient(t), get(1), inFlight)); n != 0 {
			t.Errorf("%d in flight: %v allocations", inFlight, n)
		}
	}
}

func BenchmarkPipelineOnTheSimulator(b *testing.B) {
	f := newSubnet(b, 4, 2, nil)
	client := owned(b, must(umad.NewAgent(b.Context(), f.open("host0", bare), umad.Binding{Class: mad.ClassSM}, &umad.Config{Window: 32})))
	const nodeInfo = 0x11
	roundTrip := warmPipeline(b, client, &umad.Message{Addr: f.addr("leaf0"), Header: mad.Header{Method: mad.MethodGet, AttributeID: nodeInfo}}, 32)
	b.ReportAllocs()
	for b.Loop() {
		roundTrip()
	}
}
