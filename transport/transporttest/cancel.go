package transporttest

import (
	"context"
	"errors"
	"runtime"
	"sync"

	"github.com/ibwire/ibwire/umad"
)

func testBlockedRecv(f *fixture) {
	client, server := f.conns()
	wantOnly := func(what string, err, want error) {
		f.Helper()
		for _, cause := range []error{context.DeadlineExceeded, context.Canceled, umad.ErrClosed, umad.ErrTimeout} {
			if errors.Is(err, cause) != errors.Is(want, cause) {
				f.Fatalf("Recv ended by %s: got error %v, want %v and no other cause", what, err, want)
			}
		}
	}

	ctx, cancel := context.WithTimeout(f.Context(), 2*moment)
	defer cancel()
	wantOnly("a deadline", f.startRecv(ctx, server)(), context.DeadlineExceeded)
	f.roundTrip(client, server, 1)

	ctx, cancel = context.WithCancel(f.Context())
	wait := f.startRecv(ctx, server)
	cancel()
	wantOnly("a cancellation", wait(), context.Canceled)
	f.roundTrip(client, server, 2)

	// The context of a Recv that has returned means nothing to the next.
	ctx, cancel = context.WithCancel(f.Context())
	f.send(client, f.request(3))
	f.must("Recv", server.Recv(ctx, new(umad.Packet)))
	wait = f.startRecv(context.WithoutCancel(f.Context()), server)
	cancel()
	f.send(client, f.request(4))
	f.must("Recv after an earlier call's context ended", wait())

	wait = f.startRecv(f.Context(), server)
	f.must("Close", server.Close())
	wantOnly("Close", wait(), umad.ErrClosed)
}

func testEndedContext(f *fixture) {
	client, server := f.conns()
	f.wantError("Send", client.Send(f.ended(), f.request(1)), context.Canceled)
	f.send(client, f.request(2))
	f.send(client, f.request(3))
	f.expect(server, f.request(2))
	f.wantError("Recv", server.Recv(f.ended(), new(umad.Packet)), context.Canceled)
	f.expect(server, f.request(3))
}

func testRacingCancellations(f *fixture) {
	client, server := f.conns()
	var got umad.Packet
	cancelled := 0
	for id := range uint32(f.cfg.Races) {
		request := f.request(id)
		request.Timeout = 0
		ctx, cancel := context.WithCancel(f.Context())
		var racers sync.WaitGroup
		var recvErr, sendErr error
		steps := []func(){
			func() { recvErr = server.Recv(ctx, &got) },
			func() { sendErr = client.Send(f.Context(), request) },
			cancel,
		}
		// The digits of id choose how long each step holds back.
		for i, step := range steps {
			racers.Go(func() {
				for range id >> (2 * i) & 3 {
					runtime.Gosched()
				}
				step()
			})
		}
		racers.Wait()
		f.must("Send", sendErr)
		if recvErr != nil {
			f.wantError("Recv", recvErr, context.Canceled)
			cancelled++
			ctx, cancel := context.WithTimeout(f.Context(), patience)
			recvErr = server.Recv(ctx, &got)
			cancel()
			f.must("Recv of the packet that raced with a cancellation", recvErr)
		}
		f.same(&got, request)
	}
	f.roundTrip(client, server, uint32(f.cfg.Races))
	f.Logf("the cancellation won %d of %d races", cancelled, f.cfg.Races)
}

func testClose(f *fixture) {
	client, server := f.conns()
	other := f.bind(f.Client)
	f.must("Conn.Close", other.Close())
	f.must("a second Conn.Close", other.Close())
	f.wantEnded("a closed Conn", other, umad.ErrClosed)
	f.roundTrip(client, server, 1)

	features := client.Features()
	wait := f.startRecv(f.Context(), client)
	f.must("Transport.Close", f.Client.Close())
	f.wantError("Recv during Transport.Close", wait(), umad.ErrClosed)
	f.wantEnded("a closed Transport", client, umad.ErrClosed)
	if client.Features() != features {
		f.Errorf("Features changed from %+v to %+v", features, client.Features())
	}
	_, err := f.Client.Bind(f.soon(), f.binding())
	f.wantError("Bind on a closed Transport", err, umad.ErrClosed)
	_, err = f.Client.Info(f.soon())
	f.wantError("Info on a closed Transport", err, umad.ErrClosed)
	f.must("a second Transport.Close", f.Client.Close())
}

func (f *fixture) wantEnded(what string, c umad.Conn, want error) {
	f.Helper()
	f.wantError("Send on "+what, c.Send(f.soon(), f.request(99)), want)
	f.wantError("Recv on "+what, c.Recv(f.soon(), new(umad.Packet)), want)
}
