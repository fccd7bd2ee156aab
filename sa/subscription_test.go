package sa_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/umad"
)

// A trapSA holds subscriptions by OpenSM's rules.
type trapSA struct {
	*sa.Server
	mu     sync.Mutex
	held   map[mad.InformInfo]umad.Addr
	refuse bool
	asked  int // to subscribe
}

func (n *subnet) serveTraps(lid mad.LID, withRecords bool) *trapSA {
	s := &trapSA{held: map[mad.InformInfo]umad.Addr{}}
	handlers := []sa.Handler{sa.HandleSet(s.set)}
	if withRecords {
		handlers = append(handlers, sa.HandleGet(s.records))
	}
	s.Server = n.serve(lid, handlers...)
	return s
}

func (s *trapSA) set(_ context.Context, req *sa.Request[mad.InformInfo]) (mad.InformInfo, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	info := req.Query.Record
	key := info
	key.Subscribe = 1
	_, known := s.held[key]
	s.asked += int(info.Subscribe)
	switch {
	case s.refuse, info.Subscribe == 0 && !known, info.TrapNumber == 256 && !req.Trusted:
		return info, sa.ErrInvalidRequest
	case info.Subscribe == 0:
		delete(s.held, key)
	default:
		s.held[key] = req.From
	}
	return info, nil
}

func (s *trapSA) snapshot() map[mad.InformInfo]umad.Addr {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.held)
}

func (s *trapSA) records(_ context.Context, _ *sa.Request[sa.InformInfoRecord], yield func(*sa.InformInfoRecord) bool) error {
	for info, addr := range s.snapshot() {
		yield(&sa.InformInfoRecord{SubscriberGID: gidOf(addr.LID), InformInfo: info})
	}
	return nil
}

func (s *trapSA) restart(refuse bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.held)
	s.refuse = refuse
}

// raise reports a trap once for each subscription that it matches.
func (s *trapSA) raise(ctx context.Context, trap mad.Trap) (err error) {
	for info, addr := range s.snapshot() {
		if err == nil && info.IsGeneric == 1 && (info.TrapNumber == trap || info.TrapNumber == mad.AnyTrap) {
			err = s.Report(ctx, addr, &mad.Notice{IsGeneric: true, TrapNumber: trap})
		}
	}
	return err
}

func (s *trapSA) mustRaise(t *testing.T, traps ...mad.Trap) {
	t.Helper()
	for _, trap := range traps {
		check(t, s.raise(t.Context(), trap))
	}
}

func (s *trapSA) wantHeld(t *testing.T, want ...mad.Trap) {
	t.Helper()
	var got []mad.Trap
	for info := range s.snapshot() {
		got = append(got, info.TrapNumber)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("the SA holds %d, want %d", got, want)
	}
}

func subscribe(t *testing.T, c *sa.Client, traps ...mad.Trap) *sa.Subscription {
	t.Helper()
	sub, err := c.Subscribe(t.Context(), sa.Interest{Traps: traps})
	check(t, err)
	return sub
}

// wantEvents reads what comes within wait.
func wantEvents(t *testing.T, sub *sa.Subscription, wait time.Duration, want string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), wait)
	defer cancel()
	got := []string{}
	for ev, err := range sub.Events(ctx) {
		switch {
		case err != nil && ctx.Err() == nil:
			got = append(got, "error")
		case ev.Gap:
			got = append(got, "gap")
		case err == nil:
			got = append(got, fmt.Sprint(uint16(ev.Notice.TrapNumber)))
		}
	}
	if fmt.Sprint(got) != "["+want+"]" {
		t.Errorf("got events %v, want [%s]", got, want)
	}
}

func TestSubscriptions(t *testing.T) {
	inBubble(t, "overlapping", func(t *testing.T, n *subnet) {
		s, c := n.serveTraps(smLID, true), n.client(nil)
		a, b := subscribe(t, c, 64, 65, 65), subscribe(t, c, 65, 128)
		s.wantHeld(t, 64, 65, 128)
		all := subscribe(t, c)
		s.wantHeld(t, mad.AnyTrap)
		s.mustRaise(t, 64, 65, 65, 128, 144)
		wantEvents(t, a, time.Second, "64 65 65")
		wantEvents(t, b, time.Second, "65 65 128")
		check(t, all.Close())
		wantEvents(t, all, time.Second, "64 65 65 128 144 error")
		s.wantHeld(t, 64, 65, 128)
		check(t, a.Close())
		check(t, a.Close())
		s.wantHeld(t, 65, 128)
		wantEvents(t, b, time.Hour, "")
		check(t, c.Close())
		s.wantHeld(t)
		for _, err := range b.Events(t.Context()) {
			wantError(t, err, umad.ErrClosed)
		}
		_, err := c.Subscribe(t.Context(), sa.Interest{})
		wantError(t, err, umad.ErrClosed)
	})
	inBubble(t, "vendor notices", func(t *testing.T, n *subnet) {
		s, c := n.serveTraps(smLID, true), n.client(nil)
		generic := subscribe(t, c)
		vendor, err := c.Subscribe(t.Context(), sa.Interest{Traps: []mad.Trap{64}, Vendor: true})
		check(t, err)
		s.wantHeld(t, mad.AnyTrap, mad.AnyTrap)
		check(t, s.Report(t.Context(), umad.Addr{LID: clientLID}, &mad.Notice{TrapNumber: 7}))
		wantEvents(t, generic, time.Second, "")
		wantEvents(t, vendor, time.Hour, "7")
	})
	inBubble(t, "a repeated Report comes once", func(t *testing.T, n *subnet) {
		s := n.serveTraps(smLID, true)
		sub, lost := subscribe(t, n.client(nil)), 0
		n.setDrop(func(_, _ mad.LID, b []byte) bool {
			if b[3] == 0x86 {
				lost++
			}
			return b[3] == 0x86 && lost <= 2
		})
		s.mustRaise(t, 64, 64)
		wantEvents(t, sub, time.Second, "64 64")
	})
	inBubble(t, "full backlog", func(t *testing.T, n *subnet) {
		s, c := n.serveTraps(smLID, true), n.client(nil)
		roomy := subscribe(t, c)
		slow, err := c.Subscribe(t.Context(), sa.Interest{Backlog: 2})
		check(t, err)
		s.mustRaise(t, 64, 65)
		wantError(t, s.raise(t.Context(), 66), umad.ErrTimeout)
		go func() { _ = s.raise(t.Context(), 67) }()
		synctest.Wait()
		wantEvents(t, slow, 30*time.Second, "64 65 gap 67")
		wantEvents(t, roomy, time.Second, "64 65 66 67")
	})
	inBubble(t, "one receiver a port", func(t *testing.T, n *subnet) {
		s := n.serveTraps(smLID, true)
		first, other := subscribe(t, n.client(nil), 64), n.client(nil)
		_, err := other.Subscribe(t.Context(), sa.Interest{Traps: []mad.Trap{64}})
		wantError(t, err, umad.ErrInUse, "Reports")
		s.wantHeld(t, 64)
		check(t, first.Close())
		subscribe(t, other, 65)
		s.wantHeld(t, 65)
	})
	inBubble(t, "a refusal leaves nothing behind", func(t *testing.T, n *subnet) {
		s, c := n.serveTraps(smLID, true), n.client(nil)
		_, err := c.Subscribe(t.Context(), sa.Interest{Traps: []mad.Trap{64, 256}})
		wantError(t, err, sa.ErrInvalidRequest, "trap 256 needs the SM_Key")
		s.wantHeld(t)
		all := subscribe(t, c)
		_, err = c.Subscribe(t.Context(), sa.Interest{Traps: []mad.Trap{256}})
		wantError(t, err, sa.ErrInvalidRequest, "trap 256 needs the SM_Key")
		check(t, all.Close())
		subscribe(t, n.client(&sa.Config{SMKey: testKey}), 256)
	})
	inBubble(t, "nor does a lost answer", func(t *testing.T, n *subnet) {
		s := n.serveTraps(smLID, true)
		n.setDrop(func(from, _ mad.LID, _ []byte) bool { return from == smLID })
		_, err := n.client(nil).Subscribe(t.Context(), sa.Interest{})
		wantError(t, err, umad.ErrTimeout)
		s.wantHeld(t)
	})
	inBubble(t, "the transport closes", func(t *testing.T, n *subnet) {
		n.serveTraps(smLID, true)
		sub := subscribe(t, n.client(nil))
		check(t, n.port(clientLID).Close())
		wantEvents(t, sub, time.Second, "error")
	})
	inBubble(t, "Close does not wait for a dead SA", func(t *testing.T, n *subnet) {
		s, c := n.serveTraps(smLID, true), n.client(nil)
		sub := subscribe(t, c, 64, 65, 66)
		check(t, s.Close())
		n.port(clientLID).change(nil, umad.EventClientReregister)
		synctest.Wait()
		start := time.Now()
		wantError(t, sub.Close(), nil, "unsubscribe")
		if took := time.Since(start); took > 2*time.Second {
			t.Errorf("took %v", took)
		}
	})
}

func TestRenewal(t *testing.T) {
	for _, kind := range []umad.EventKind{umad.EventSMChange, umad.EventClientReregister, umad.EventPortActive, umad.EventLIDChange} {
		inBubble(t, kind.String(), func(t *testing.T, n *subnet) {
			old, next := n.serveTraps(smLID, true), n.serveTraps(7, true)
			sub := subscribe(t, n.client(nil), 64, 65)
			old.mustRaise(t, 64)
			n.port(clientLID).moveSM(7, kind)
			wantEvents(t, sub, time.Millisecond, "64 gap")
			next.mustRaise(t, 65)
			n.port(clientLID).change(nil, umad.EventPKeyChange)
			wantEvents(t, sub, time.Hour, "65")
			check(t, sub.Close())
			next.wantHeld(t)
		})
	}
	inBubble(t, "the gap comes once the new SM has the subscription", func(t *testing.T, n *subnet) {
		n.serveTraps(smLID, true)
		sub := subscribe(t, n.client(nil), 64)
		n.port(clientLID).moveSM(0, umad.EventSMChange)
		wantEvents(t, sub, 5*time.Minute, "")
		n.port(clientLID).moveSM(7)
		wantEvents(t, sub, 5*time.Minute, "")
		next := n.serveTraps(7, true)
		wantEvents(t, sub, 5*time.Minute, "gap")
		next.wantHeld(t, 64)
	})
	inBubble(t, "a restart with no event", func(t *testing.T, n *subnet) {
		s := n.serveTraps(smLID, true)
		sub := subscribe(t, n.client(nil), 64)
		s.restart(false)
		wantEvents(t, sub, 61*time.Second, "gap")
		s.wantHeld(t, 64)
	})
	inBubble(t, "a restart that spans the check", func(t *testing.T, n *subnet) {
		s := n.serveTraps(smLID, true)
		sub := subscribe(t, n.client(nil), 64)
		back := time.Now().Add(72 * time.Second)
		n.setDrop(func(_, _ mad.LID, _ []byte) bool { return time.Now().Before(back) })
		s.restart(false)
		wantEvents(t, sub, 10*time.Minute, "gap")
		s.wantHeld(t, 64)
	})
	inBubble(t, "an SA without InformInfoRecord", func(t *testing.T, n *subnet) {
		s := n.serveTraps(smLID, false)
		sub := subscribe(t, n.client(nil), 64)
		s.restart(false)
		wantEvents(t, sub, 10*time.Minute, "")
		s.wantHeld(t, 64)
		next := n.serveTraps(7, false)
		n.port(clientLID).moveSM(7)
		wantEvents(t, sub, 61*time.Second, "gap")
		next.wantHeld(t, 64)
	})
	inBubble(t, "an SA that keeps refusing", func(t *testing.T, n *subnet) {
		s := n.serveTraps(smLID, true)
		c := n.client(nil)
		sub := subscribe(t, c, 64)
		s.restart(true)
		n.port(clientLID).change(nil, umad.EventClientReregister)
		wantEvents(t, sub, time.Minute, "error")
		if synctest.Wait(); s.asked != 1+12 {
			t.Errorf("it ended after %d refusals", s.asked-1)
		}
		s.restart(false)
		subscribe(t, c, 65)
		s.wantHeld(t, 65)
	})
}
