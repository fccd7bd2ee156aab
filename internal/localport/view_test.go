package localport

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

// A slowPort counts its readings, each of which takes a while.
type slowPort struct {
	umad.Transport
	Owner
	events       uint64
	brief, whole int
}

func newSlowPort() *slowPort {
	p := new(slowPort)
	p.Owner = Own(p, Source{Events: func() uint64 { return p.events }, Addresses: func(context.Context) (umad.LocalPort, error) {
		p.brief++
		time.Sleep(time.Millisecond)
		return umad.LocalPort{}, nil
	}})
	return p
}

func (p *slowPort) Info(context.Context) (umad.LocalPort, error) {
	p.whole++
	return umad.LocalPort{PKeys: []mad.PKey{0x8001}}, nil
}

func (p *slowPort) want(t *testing.T, when string, brief, whole int) {
	t.Helper()
	if p.brief != brief || p.whole != whole {
		t.Fatalf("%s: %d brief readings and %d whole ones, want %d and %d", when, p.brief, p.whole, brief, whole)
	}
}

func TestClientsShareTheReadings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, ctx := newSlowPort(), t.Context()
		together := func(client func()) {
			var clients sync.WaitGroup
			for range 10 {
				clients.Go(client)
			}
			clients.Wait()
		}
		together(func() { Of(p).Current(ctx) })
		p.want(t, "at first", 1, 0)
		failed := Of(p).Current(ctx)
		together(func() { Of(p).Since(ctx, failed) })
		p.want(t, "after failures", 2, 0)
		p.events++
		together(func() { Of(p).Current(ctx) })
		p.want(t, "after an event", 3, 0)
		time.Sleep(MaxAge)
		together(func() { Of(p).Current(ctx) })
		p.want(t, "after a pause", 4, 0)
		together(func() {
			if r := Of(p).Tables(ctx); len(r.PKeys) != 1 {
				t.Errorf("the P_Keys are %v", r.PKeys)
			}
		})
		p.want(t, "for the tables", 4, 1)
	})
}

func TestFailedReadingEndsEvenInSteadyUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, failure := new(slowPort), errors.New("the firmware did not answer")
		p.Owner = Own(p, Source{Addresses: func(context.Context) (umad.LocalPort, error) {
			p.brief++
			return umad.LocalPort{}, failure
		}})
		for range MaxAge / time.Second {
			Of(p).Current(t.Context())
			time.Sleep(time.Second)
		}
		p.want(t, "while the failure is fresh", 1, 0)
		failure = nil
		if r := Of(p).Current(t.Context()); r.Err != nil {
			t.Errorf("the port can be read again, and the View says: %v", r.Err)
		}
	})
}

func TestWrapperIsAskedItself(t *testing.T) {
	type wrapper struct {
		*slowPort
		notComparable []int
	}
	p := newSlowPort()
	Of(wrapper{p, nil}).Current(t.Context())
	p.want(t, "behind a wrapper", 0, 1)
}

// A failover looks at each of two ports.
type failover struct {
	umad.Transport
	events [2]uint64
}

func (f *failover) Info(ctx context.Context) (umad.LocalPort, error) {
	for i := range f.events {
		Announce(ctx, func() uint64 { return f.events[i] })
	}
	return umad.LocalPort{}, nil
}

func TestEventOfAnyPortBehindAWrapperCounts(t *testing.T) {
	f := new(failover)
	view := Of(f)
	for i := range f.events {
		before := view.Current(t.Context())
		if view.Current(t.Context()) != before {
			t.Fatal("read again with no event")
		}
		if f.events[i]++; view.Current(t.Context()) == before {
			t.Errorf("missed the event of port %d", i)
		}
	}
}
