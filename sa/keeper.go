package sa

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

const (
	firstRenewalDelay = 100 * time.Millisecond
	maxRenewalDelay   = 5 * time.Second
	// maxRefusals in a row end the Subscriptions. A new SM refuses a port that
	// its sweep has not reached, so this allows it about half a minute.
	maxRefusals = 12
)

// A keeper subscribes again whenever the SA may have forgotten.
type keeper struct {
	owner   *subscriber
	renewal chan struct{}
	cancel  context.CancelFunc
	running sync.WaitGroup
	sm      umad.Addr // where the subscriptions were last made
}

// startKeeper sees every port event from its call on.
func startKeeper(s *subscriber, reports *umad.Agent) *keeper {
	k := &keeper{owner: s, renewal: make(chan struct{}, 1)}
	var ctx context.Context
	ctx, k.cancel = context.WithCancel(s.life)
	k.sm, _ = s.client.sm.find(ctx, 0)
	events := s.client.transport.Events(ctx)
	k.running.Go(func() {
		for ev, err := range events {
			if err == nil && needsRenewal(ev) {
				k.requestRenewal()
			}
		}
	})
	k.running.Go(func() {
		select {
		case <-reports.Done():
			s.drop(cmp.Or(reports.Err(), umad.ErrClosed), every)
			k.cancel()
		case <-ctx.Done():
		}
	})
	k.running.Go(func() { k.run(ctx) })
	return k
}

func needsRenewal(ev umad.Event) bool {
	switch ev.Kind {
	case umad.EventSMChange, umad.EventClientReregister, umad.EventPortActive, umad.EventLIDChange:
		return true
	}
	return ev.Missed > 0
}

func (k *keeper) requestRenewal() {
	select {
	case k.renewal <- struct{}{}:
	default:
	}
}

func (k *keeper) stop() {
	k.cancel()
	k.running.Wait()
}

func (k *keeper) run(ctx context.Context) {
	var checks <-chan time.Time
	if interval := k.owner.client.config.CheckInterval; interval > 0 {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		checks = ticker.C
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-k.renewal:
			k.renew(ctx)
		case <-checks:
			if k.smMoved(ctx) || !k.stillHeld(ctx) {
				k.renew(ctx)
			}
		}
	}
}

// inTurn runs f in the subscriber's turn, which a Close can cut short.
func (k *keeper) inTurn(ctx context.Context, f func(context.Context) error) error {
	s := k.owner
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s.mu.Lock()
	s.interrupt = cancel
	s.mu.Unlock()
	if err := s.takeTurn(ctx); err != nil {
		return err
	}
	defer s.endTurn()
	return f(ctx)
}

// renew subscribes until that works, and only then flags the gap: a query made
// earlier could itself go stale unnoticed.
func (k *keeper) renew(ctx context.Context) {
	s := k.owner
	refusals := 0
	for delay := firstRenewalDelay; ctx.Err() == nil; delay = min(2*delay, maxRenewalDelay) {
		k.sm, _ = s.client.sm.find(ctx, 0)
		err := k.inTurn(ctx, func(ctx context.Context) error {
			err := s.register(ctx, true)
			if isRefusal(err) {
				if refusals++; refusals == maxRefusals {
					s.drop(fmt.Errorf("renew the subscription: %w", err), every)
				}
			} else {
				refusals = 0
			}
			if err != nil {
				return err
			}
			_ = s.unregister(ctx, s.wanted()) // what an earlier prune had to keep
			for _, sub := range s.current() {
				sub.renewed()
			}
			return nil
		})
		if err == nil || refusals == maxRefusals {
			return
		}
		if log := s.client.config.Agent.Logger; log != nil && ctx.Err() == nil {
			log.WarnContext(ctx, "cannot renew the SA subscription yet", "error", err)
		}
		select {
		case <-ctx.Done():
		case <-k.renewal:
		case <-time.After(delay):
		}
	}
}

func (k *keeper) smMoved(ctx context.Context) bool {
	now, _ := k.owner.client.sm.find(ctx, 0)
	return now != k.sm
}

// stillHeld reports whether nothing suggests that the SA lost a subscription.
func (k *keeper) stillHeld(ctx context.Context) bool {
	s := k.owner
	held := true
	_ = k.inTurn(ctx, func(ctx context.Context) error {
		var records []InformInfoRecord
		gid, err := s.client.localGID(ctx)
		if err == nil {
			records, err = GetTable(ctx, s.client, InformInfoQuery{SubscriberGID: &gid})
		}
		if errors.Is(err, umad.ErrTimeout) || errors.Is(err, ErrNoSM) || errors.Is(err, mad.StatusError{Status: mad.StatusBusy}) {
			// A silent SA may be restarting, and would then take them as new.
			held = ctx.Err() != nil
			return nil
		}
		if err != nil {
			// The record is optional. An SA that takes the subscriptions again
			// has at least been there.
			held = s.register(ctx, true) == nil || ctx.Err() != nil
			return nil
		}
		for _, t := range s.wanted() {
			held = held && slices.ContainsFunc(records, func(r InformInfoRecord) bool {
				return (r.InformInfo.IsGeneric == 0) == t.vendor && r.InformInfo.TrapNumber == t.trap
			})
		}
		return nil
	})
	return held
}
