package transporttest

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

// mutant is a simulated port with one fault. A nil field changes nothing.
type mutant struct {
	umad.Transport
	bind     func(error) error
	info     func(*umad.LocalPort)
	event    func(*umad.Event, *error)
	send     func(ctx context.Context, c umad.Conn, p *umad.Packet) error
	recv     func(ctx context.Context, c umad.Conn, p *umad.Packet) error
	features func(*umad.Features)
}

type mutantConn struct {
	umad.Conn
	m *mutant
}

func (m *mutant) Bind(ctx context.Context, b umad.Binding) (umad.Conn, error) {
	c, err := m.Transport.Bind(ctx, b)
	if m.bind != nil {
		err = m.bind(err)
	}
	return mutantConn{c, m}, err
}

func (m *mutant) Info(ctx context.Context) (umad.LocalPort, error) {
	info, err := m.Transport.Info(ctx)
	if m.info != nil {
		m.info(&info)
	}
	return info, err
}

func (m *mutant) Events(ctx context.Context) iter.Seq2[umad.Event, error] {
	seq := m.Transport.Events(ctx)
	return func(yield func(umad.Event, error) bool) {
		for ev, err := range seq {
			if m.event != nil {
				m.event(&ev, &err)
			}
			if !yield(ev, err) {
				return
			}
		}
	}
}

func (c mutantConn) Send(ctx context.Context, p *umad.Packet) error {
	if c.m.send != nil {
		return c.m.send(ctx, c.Conn, p)
	}
	return c.Conn.Send(ctx, p)
}

func (c mutantConn) Recv(ctx context.Context, p *umad.Packet) error {
	if c.m.recv != nil {
		return c.m.recv(ctx, c.Conn, p)
	}
	return c.Conn.Recv(ctx, p)
}

func (c mutantConn) Features() umad.Features {
	features := c.Conn.Features()
	if c.m.features != nil {
		c.m.features(&features)
	}
	return features
}

// verdict takes a test's failures, so that they do not fail this one.
type verdict struct {
	testing.TB
	failed atomic.Bool
}

func (v *verdict) Error(...any)          { v.failed.Store(true) }
func (v *verdict) Errorf(string, ...any) { v.Error() }
func (v *verdict) Fatal(...any)          { v.Error(); runtime.Goexit() }
func (v *verdict) Fatalf(string, ...any) { v.Fatal() }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func fails(t *testing.T, run func(*fixture), m mutant) (failed bool) {
	synctest.Test(t, func(t *testing.T) {
		subnet := must(sim.New(must(fabric.FatTree(2, nil)), nil))
		t.Cleanup(func() { subnet.Close() })
		near, far := must(subnet.Port("host0", 0)), must(subnet.Port("host1", 0))
		open := func(p sim.Port) umad.Transport {
			port := m
			port.Transport = must(subnet.Open(p.GUID(), &sim.PortConfig{Features: umad.Features{Retry: true, RMPP: true}}))
			return &port
		}
		f := newFixture(t, &Config{Races: 200, Open: func(*testing.T) Pair {
			return Pair{open(near), open(far), umad.Addr{LID: far.LID(), SL: 3}, func(ev umad.Event) { _ = near.Raise(ev) }}
		}})
		v := &verdict{TB: t}
		f.TB = v
		done := make(chan struct{})
		go func() {
			defer close(done)
			run(f)
		}()
		<-done
		failed = v.failed.Load()
	})
	return failed
}

// beforeSend changes a copy of each packet on its way out.
func beforeSend(change func(*umad.Packet)) mutant {
	return mutant{send: func(ctx context.Context, c umad.Conn, p *umad.Packet) error {
		q := *p
		q.Data = bytes.Clone(p.Data)
		change(&q)
		return c.Send(ctx, &q)
	}}
}

func afterRecv(change func(ctx context.Context, p *umad.Packet, err error) error) mutant {
	return mutant{recv: func(ctx context.Context, c umad.Conn, p *umad.Packet) error { return change(ctx, p, c.Recv(ctx, p)) }}
}

func replaceRecvError(matches func(error) bool, with error) mutant {
	return afterRecv(func(_ context.Context, _ *umad.Packet, err error) error {
		if matches(err) {
			return with
		}
		return err
	})
}

func is(target error) func(error) bool { return func(err error) bool { return errors.Is(err, target) } }

func isFatal(err error) bool {
	_, ok := errors.AsType[*umad.FatalError](err)
	return ok
}

func TestFaultsAreCaught(t *testing.T) {
	for _, c := range []struct {
		fault  string
		test   func(*fixture)
		mutant mutant
	}{
		{"Info has the node's GUID", testInfo, mutant{info: func(p *umad.LocalPort) { p.GUID = p.NodeGUID }}},
		{"Send changes its packet", testRoundTrip, mutant{send: func(ctx context.Context, c umad.Conn, p *umad.Packet) error {
			p.Data[tidOffset]++
			return c.Send(ctx, p)
		}}},
		{"padding is not zero", testPadding, beforeSend(func(p *umad.Packet) {
			p.Data = append(p.Data, bytes.Repeat([]byte{1}, 256-len(p.Data))...)
		})},
		{"the SL is lost", testAddress, beforeSend(func(p *umad.Packet) { p.Addr.SL = 0 })},
		{"an unknown P_Key becomes the default", testBadPackets, beforeSend(func(p *umad.Packet) { p.Addr.PKey = 0 })},
		{"a long MAD is cut", testBadPackets, beforeSend(func(p *umad.Packet) { p.Data = p.Data[:min(len(p.Data), 256)] })},
		{"a taken method gives another error", testInUse, mutant{bind: func(err error) error {
			if err != nil {
				return errors.New("invalid argument")
			}
			return nil
		}}},
		{"Retry is claimed but not done", testRetries, beforeSend(func(p *umad.Packet) { p.Retries = 0 })},
		{"Retry is done but not claimed", testRetries, mutant{features: func(f *umad.Features) { f.Retry = false }}},
		{"a deadline looks like a silent peer", testBlockedRecv, replaceRecvError(is(context.DeadlineExceeded), umad.ErrTimeout)},
		{"Send ignores its context", testEndedContext, mutant{send: func(ctx context.Context, c umad.Conn, p *umad.Packet) error {
			return c.Send(context.WithoutCancel(ctx), p)
		}}},
		{"a cancelled Recv loses a packet", testRacingCancellations, mutant{recv: func(ctx context.Context, c umad.Conn, p *umad.Packet) error {
			limited, cancel := context.WithTimeout(context.Background(), patience)
			defer cancel()
			return errors.Join(c.Recv(limited, p), ctx.Err())
		}}},
		{"Close looks like a cancellation", testClose, replaceRecvError(is(umad.ErrClosed), context.Canceled)},
		{"a transfer is cut short", testTransfers, afterRecv(func(_ context.Context, p *umad.Packet, err error) error {
			p.Data = p.Data[:min(len(p.Data), 256)]
			return err
		})},
		{"events end without their cause", testEventsEnd, mutant{event: func(_ *umad.Event, err *error) { *err = umad.ErrClosed }}},
		{"an event loses its QP", testEventDelivery, mutant{event: func(ev *umad.Event, _ *error) { ev.QP = 0 }}},
		{"losses are not counted", testSlowListener, mutant{event: func(ev *umad.Event, _ *error) { ev.Missed = 0 }}},
		{"a dead QP looks like Close", testFatalQP, replaceRecvError(isFatal, umad.ErrClosed)},
		{"a dead device looks like Close", testDeviceFatal, replaceRecvError(isFatal, umad.ErrClosed)},
	} {
		t.Run(c.fault, func(t *testing.T) {
			if fails(t, c.test, mutant{}) {
				t.Error("the test fails without the fault")
			}
			if !fails(t, c.test, c.mutant) {
				t.Error("the test passes with the fault")
			}
		})
	}
}
