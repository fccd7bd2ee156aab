package umad_test

import (
	"context"
	"testing"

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

// warmRoundTrip returns one round trip between two Agents whose buffers all exist.
func warmRoundTrip(tb testing.TB) func() {
	up, down := make(chan [mad.Size]byte, 16), make(chan [mad.Size]byte, 16)
	server, _ := umad.NewAgent(tb.Context(), pipeEnd{newPort(), up, down}, serving(mad.MethodGet), &umad.Config{Handler: echo})
	client, _ := umad.NewAgent(tb.Context(), pipeEnd{newPort(), down, up}, vendor, nil)
	tb.Cleanup(func() { client.Close(); server.Close() })
	req, resp := get(1, 2, 3), new(umad.Message)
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
