package sa

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

// unsubscribeTimeout keeps a dead SA from holding up Close.
const unsubscribeTimeout = 2 * time.Second

// A subscriber keeps what the SA holds in step with a Client's Subscriptions.
type subscriber struct {
	client *Client
	life   context.Context // ends when the Client closes
	end    context.CancelFunc

	// turn is a lock, held across requests, on the fields up to mu.
	turn       chan struct{}
	registered []topic     // those that the SA may hold
	reports    *umad.Agent // nil while there is no Subscription
	keeper     *keeper

	mu        sync.Mutex
	subs      []*Subscription    // replaced, never changed in place
	interrupt context.CancelFunc // makes the keeper give up its turn
}

func newSubscriber(c *Client) *subscriber {
	s := &subscriber{client: c, turn: make(chan struct{}, 1), interrupt: func() {}}
	s.life, s.end = context.WithCancel(context.Background())
	return s
}

func (s *subscriber) takeTurn(ctx context.Context) error {
	select {
	case s.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *subscriber) endTurn() { <-s.turn }

func (s *subscriber) current() []*Subscription {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.subs
}

// drop takes the Subscriptions that pick chooses off the list, and ends them.
func (s *subscriber) drop(cause error, pick func(*Subscription) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.subs = slices.DeleteFunc(slices.Clone(s.subs), func(sub *Subscription) bool {
		if pick(sub) {
			sub.end(cause)
		}
		return pick(sub)
	})
}

func every(*Subscription) bool { return true }

func (s *subscriber) add(ctx context.Context, sub *Subscription) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	err := s.takeTurn(ctx)
	if err == nil {
		defer s.endTurn()
		err = s.addInTurn(ctx, sub)
	}
	if err != nil && s.life.Err() != nil {
		err = umad.ErrClosed
	}
	if err != nil {
		return fmt.Errorf("subscribe: %w", err)
	}
	return nil
}

func (s *subscriber) addInTurn(ctx context.Context, sub *Subscription) error {
	if s.life.Err() != nil {
		return umad.ErrClosed
	}
	if len(s.current()) == 0 {
		_ = s.prune() // what Subscriptions that failed have left behind
		if err := s.listen(ctx); err != nil {
			return err
		}
	}
	// A Report can overtake the answer to the Set.
	s.mu.Lock()
	s.subs = append(slices.Clip(s.subs), sub)
	s.mu.Unlock()
	err := s.checkTrust(sub)
	if err == nil {
		err = s.register(ctx, false)
	}
	if err != nil {
		s.drop(err, func(other *Subscription) bool { return other == sub })
	}
	_ = s.prune() // a leftover costs only Reports that nobody reads
	return err
}

// checkTrust refuses a security trap that the SA will not be asked about, since
// a subscription to all traps stands in for it. The SA would just leave it out.
func (s *subscriber) checkTrust(sub *Subscription) error {
	wanted := s.wanted()
	for _, t := range sub.topics {
		if t.needsTrust() && s.client.config.SMKey == 0 && !slices.Contains(wanted, t) {
			return t.explain(ErrInvalidRequest, false)
		}
	}
	return nil
}

func (s *subscriber) remove(sub *Subscription) error {
	return s.removeAll(func(other *Subscription) bool { return other == sub })
}

func (s *subscriber) close() error {
	s.end()
	return s.removeAll(every)
}

func (s *subscriber) removeAll(pick func(*Subscription) bool) error {
	s.mu.Lock()
	s.interrupt()
	s.mu.Unlock()
	_ = s.takeTurn(context.Background())
	defer s.endTurn()
	s.drop(umad.ErrClosed, pick)
	return s.prune()
}

// listen starts to receive Reports.
func (s *subscriber) listen(ctx context.Context) error {
	cfg := s.client.config.Agent
	cfg.Workers, cfg.Backlog = 1, cmp.Or(cfg.Backlog, 4096) // one worker keeps the order
	var self atomic.Pointer[umad.Agent]
	var dropped uint64
	cfg.Handler = umad.HandlerFunc(func(_ context.Context, req, resp *umad.Message) error {
		// Reports that found the Agent's backlog full may not come again.
		if agent := self.Load(); agent != nil {
			if now := agent.Stats().Overflow; now != dropped {
				dropped = now
				for _, sub := range s.current() {
					sub.flagGap()
				}
			}
		}
		return s.serveReport(req, resp)
	})
	binding := umad.Binding{Class: mad.ClassSA, Version: classVersion, Methods: []mad.Method{mad.MethodReport}}
	agent, err := umad.NewAgent(ctx, s.client.transport, binding, &cfg)
	if errors.Is(err, umad.ErrInUse) {
		return fmt.Errorf("another client or process on this port receives the SA's Reports: %w", err)
	} else if err != nil {
		return err
	}
	self.Store(agent)
	s.reports, s.keeper = agent, startKeeper(s, agent)
	return nil
}

func (s *subscriber) serveReport(req, resp *umad.Message) error {
	ev := Event{From: req.Addr}
	schema := ev.Notice.Schema()
	if req.Header.AttributeID != schema.ID {
		return statusError(mad.StatusUnsupportedAttribute)
	}
	wire := req.Data[:min(len(req.Data), schema.Size)]
	if err := ev.Notice.UnmarshalBinary(wire); err != nil {
		return err
	}
	id := reportID{req.Addr.LID, req.Addr.GRH.RemoteGID, uint32(req.Header.TID), ev.Notice}
	taken := true
	for _, sub := range s.current() {
		taken = sub.offer(id, ev) && taken
	}
	if !taken {
		return umad.ErrNoReply
	}
	clear(resp.ClassHeader) // it may hold a key
	resp.Data = append(resp.Data[:0], wire...)
	return nil
}

// wanted returns topics that cover every Subscription and do not overlap, since
// the SA sends a notice once for each InformInfo that it matches.
func (s *subscriber) wanted() []topic {
	var topics []topic
	for _, sub := range s.current() {
		for _, t := range sub.topics {
			if !slices.Contains(topics, t) {
				topics = append(topics, t)
			}
		}
	}
	if slices.Contains(topics, topic{trap: mad.AnyTrap}) {
		topics = slices.DeleteFunc(topics, func(t topic) bool { return t.trap != mad.AnyTrap })
	}
	return topics
}

// register subscribes to the wanted topics that are new, or to all if again is set.
func (s *subscriber) register(ctx context.Context, again bool) error {
	for _, t := range s.wanted() {
		known := slices.Contains(s.registered, t)
		if known && !again {
			continue
		}
		got, err := Set(ctx, s.client, Masked[mad.InformInfo]{Record: t.informInfo(true)})
		if err == nil && got.Subscribe == 0 {
			err = ErrDenied
		}
		// A Set that went unanswered may have been applied.
		if !known && !isRefusal(err) && !errors.Is(err, ErrNoSM) {
			s.registered = append(s.registered, t)
		}
		if err != nil {
			return t.explain(err, s.client.config.SMKey != 0)
		}
	}
	return nil
}

func (t topic) explain(err error, trusted bool) error {
	switch {
	case t.trap == mad.AnyTrap:
		return err
	case t.needsTrust() && !trusted && isRefusal(err):
		return fmt.Errorf("trap %d needs the SM_Key: %w", uint16(t.trap), err)
	}
	return fmt.Errorf("trap %d: %w", uint16(t.trap), err)
}

// prune unsubscribes from the topics that are no longer wanted, and frees the
// port's Reports for others once none is.
func (s *subscriber) prune() error {
	if s.reports == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), unsubscribeTimeout)
	defer cancel()
	wanted := s.wanted()
	if len(wanted) == 0 {
		s.keeper.stop()
		err := errors.Join(s.unregister(ctx, nil), s.reports.Close())
		s.reports, s.keeper = nil, nil
		return err
	}
	// The topics that a wider one stood in for are needed again before it goes.
	if err := s.register(ctx, false); err != nil {
		s.keeper.requestRenewal()
		return fmt.Errorf("unsubscribe: %w", err)
	}
	return s.unregister(ctx, wanted)
}

// unregister unsubscribes from all but the topics to keep, and returns the first failure.
func (s *subscriber) unregister(ctx context.Context, keep []topic) (first error) {
	s.registered = slices.DeleteFunc(s.registered, func(t topic) bool {
		if slices.Contains(keep, t) {
			return false
		}
		_, err := Set(ctx, s.client, Masked[mad.InformInfo]{Record: t.informInfo(false)})
		// A refusal means that the SA does not hold it, which is the aim.
		if first == nil && err != nil && !isRefusal(err) {
			first = fmt.Errorf("unsubscribe: %w", err)
		}
		return true
	})
	return first
}
