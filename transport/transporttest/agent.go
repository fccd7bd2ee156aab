package transporttest

import (
	"bytes"
	"context"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/rmpp"
	"github.com/ibwire/ibwire/umad"
)

// testTransfers sends transfers in each direction alone and in both. The
// modifier holds the size of the response, or noTransfer.
func testTransfers(f *fixture) {
	const noTransfer = 1 << 31
	segment := mad.Size - class.DataOffset()
	cfg := umad.Config{Timeout: patience}
	sizes := []int{0, 1, segment - 1, segment, segment + 1, 2 * segment, 2*segment + 1, 150*segment + 7}
	if f.cfg.Limits.NoRMPP {
		cfg = umad.Config{Timeout: 100 * time.Millisecond, Retries: umad.NoRetries, RMPP: rmpp.Config{Timeout: 20 * time.Millisecond}}
		sizes = []int{2*segment + 1}
	}
	client := f.agent(f.Client, &cfg)

	received := make(chan []byte, 1)
	cfg.Handler = umad.HandlerFunc(func(_ context.Context, req, resp *umad.Message) error {
		select {
		case received <- bytes.Clone(req.Data):
		default:
		}
		resp.RMPP = req.Header.Modifier != noTransfer
		resp.Data = append(resp.Data, pattern(req.Header.Modifier, int(req.Header.Modifier&^noTransfer))...)
		return nil
	})
	f.agent(f.Server, &cfg, mad.MethodGet)

	for _, size := range sizes {
		for _, way := range []struct{ out, back bool }{{true, false}, {false, true}, {true, true}} {
			req, want := f.message(noTransfer, segment), make([]byte, segment)
			if way.out {
				req.RMPP, req.Data = true, pattern(1, size)
			}
			if way.back {
				req.Header.Modifier, want = uint32(size), pattern(uint32(size), size)
			}
			var resp umad.Message
			err := client.Do(f.soon(), req, &resp)
			if f.cfg.Limits.NoRMPP {
				if err == nil {
					f.Fatalf("%d bytes %+v: Do gave %d bytes and no error, though Limits.NoRMPP is set", size, way, len(resp.Data))
				}
				continue
			}
			if err != nil {
				f.Fatalf("%d bytes %+v: %v", size, way, err)
			}
			if !bytes.Equal(resp.Data, want) {
				f.Fatalf("%d bytes %+v: the response has %d bytes and differs from what was sent", size, way, len(resp.Data))
			}
			if got := <-received; !bytes.Equal(got, req.Data) {
				f.Fatalf("%d bytes %+v: the request has %d bytes and differs from what was sent", size, way, len(got))
			}
		}
	}
}

func testAgentTimeout(f *fixture) {
	server := f.bind(f.Server, mad.MethodGet)
	client := f.agent(f.Client, &umad.Config{Timeout: 20 * time.Millisecond, Retries: 1})
	f.wantError("Do with a silent server", client.Do(f.soon(), f.message(1, 0), new(umad.Message)), umad.ErrTimeout)
	if first, second := f.recv(server), f.recv(server); !bytes.Equal(first.Data, second.Data) {
		f.Errorf("the retry is\n%x\nbut the first try was\n%x", second.Data, first.Data)
	}
}

func testLateAnswer(f *fixture) {
	server := f.bind(f.Server, mad.MethodGet)
	client := f.agent(f.Client, &umad.Config{Timeout: patience})
	segment := mad.Size - class.DataOffset()

	ctx, cancel := context.WithCancel(f.Context())
	defer cancel()
	wait := f.start(func() error { return client.Do(ctx, f.message(1, 0), new(umad.Message)) })
	abandoned := f.recv(server)
	cancel()
	f.wantError("a cancelled Do", wait(), context.Canceled)

	var resp umad.Message
	next := f.message(1, segment)
	wait = f.start(func() error { return client.Do(f.Context(), next, &resp) })
	current := f.recv(server)
	f.send(server, responseTo(abandoned))
	f.send(server, responseTo(current))
	f.must("Do", wait())
	if !bytes.Equal(resp.Data, next.Data) {
		f.Error("a request got the answer to an earlier one")
	}
}
