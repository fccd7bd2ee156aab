package umad

import (
	"slices"
	"time"
)

const (
	// A finished transfer is kept so that a lost last ACK can be repeated, for
	// as long as Linux keeps one.
	lingerTime  = 10 * time.Second
	maxLingered = 4096
	// stalledAfter is when a host's own silent transfer gives way to its new one.
	stalledAfter = time.Second
)

// transferTable holds the exchanges, and bounds what peers can make them hold.
type transferTable struct {
	byKey    map[exchangeKey]*exchange
	open     []*exchange // with a transfer under way, oldest first
	lingered []lingering // oldest first
	total    load
	byHost   map[host]*load // our own requests count as the zero host

	timer *time.Timer
	armed time.Time
}

type lingering struct {
	*exchange
	until time.Time
}

type load struct{ transfers, memory int }

// share is an exchange's entry in the table.
type share struct {
	isOpen     bool
	own        load
	hostLoad   *load
	lastActive time.Time
	keptUntil  time.Time
}

func (a *Agent) startTransfers() {
	a.transfers = transferTable{byKey: map[exchangeKey]*exchange{}, byHost: map[host]*load{}, timer: time.NewTimer(time.Hour)}
	a.transfers.timer.Stop()
	a.goroutines.Go(a.runTransferTimers)
}

func (a *Agent) runTransferTimers() {
	t := &a.transfers
	var due []*exchange
	var scratch Packet
	for {
		select {
		case <-t.timer.C:
		case <-a.Done():
			return
		}
		a.mu.Lock()
		now := time.Now()
		t.armed = time.Time{}
		for _, x := range t.open {
			if deadline := x.deadline(); deadline.After(now) {
				t.arm(deadline, now)
			} else {
				due = append(due, x)
			}
		}
		a.mu.Unlock()
		for _, x := range due {
			a.pump(x, &scratch)
		}
		clear(due)
		due = due[:0]
	}
}

// deadline is the zero Time if a transfer has ended and is yet to be settled.
func (x *exchange) deadline() time.Time {
	switch {
	case !x.receiving && !x.sending():
		return time.Time{}
	case !x.receiving, x.sending() && x.sender.Deadline().Before(x.receiver.Deadline()):
		return x.sender.Deadline()
	}
	return x.receiver.Deadline()
}

func (t *transferTable) arm(deadline, now time.Time) {
	if deadline.Before(now) {
		deadline = now
	}
	if t.armed.IsZero() || deadline.Before(t.armed) {
		t.armed = deadline
		t.timer.Reset(deadline.Sub(now))
	}
}

func (t *transferTable) isSending(key exchangeKey) bool {
	x := t.byKey[key]
	return x != nil && x.sending() && !x.sender.Done()
}

func (t *transferTable) find(key exchangeKey, now time.Time) *exchange {
	t.expire(now)
	return t.byKey[key]
}

// add returns the exchange for key, which is new unless one is open or lingers.
func (t *transferTable) add(key exchangeKey, addr Addr) *exchange {
	x := t.byKey[key]
	if x == nil {
		x = &exchange{key: key}
		t.byKey[key] = x
	}
	x.addr = addr
	return x
}

// account brings the totals up to date with what x holds.
func (t *transferTable) account(x *exchange) {
	var now load
	if x.sending() && !x.sender.Done() {
		now = load{transfers: 1, memory: x.sendSize}
	}
	if x.receiving && x.receiver.Err() == nil {
		now.memory += x.receiver.Memory()
		if !x.receiver.Done() {
			now.transfers = 1
		}
	}
	if x.key.ours {
		now.transfers = 0 // the window bounds these
	}
	if !x.isOpen && (x.sending() || x.receiving) {
		x.isOpen, t.open = true, append(t.open, x)
	}
	if now == x.own {
		return
	}
	if x.own == (load{}) {
		if x.hostLoad = t.byHost[x.key.host]; x.hostLoad == nil {
			x.hostLoad = new(load)
			t.byHost[x.key.host] = x.hostLoad
		}
	}
	for _, l := range [...]*load{&t.total, x.hostLoad} {
		l.transfers += now.transfers - x.own.transfers
		l.memory += now.memory - x.own.memory
	}
	x.own = now
	if *x.hostLoad == (load{}) {
		delete(t.byHost, x.key.host)
	}
}

// schedule arms the timer for an open exchange, and retires one that has ended.
func (t *transferTable) schedule(x *exchange, now time.Time) {
	if x.sending() || x.receiving {
		t.arm(x.deadline(), now)
		return
	}
	if !x.isOpen {
		return
	}
	i := slices.Index(t.open, x)
	x.isOpen, t.open = false, slices.Delete(t.open, i, i+1)
	if x.failed || x.receiver == nil {
		delete(t.byKey, x.key)
		return
	}
	x.keptUntil = now.Add(lingerTime)
	t.lingered = append(t.lingered, lingering{x, x.keptUntil})
	t.expire(now)
}

func (t *transferTable) expire(now time.Time) {
	for len(t.lingered) > maxLingered || len(t.lingered) > 0 && now.After(t.lingered[0].until) {
		oldest := t.lingered[0]
		t.lingered[0], t.lingered = lingering{}, t.lingered[1:]
		if !oldest.isOpen && oldest.keptUntil.Equal(oldest.until) && t.byKey[oldest.key] == oldest.exchange {
			delete(t.byKey, oldest.key)
		}
	}
}

// enforceLimits aborts transfers until the totals fit again after grown grew.
func (a *Agent) enforceLimits(grown *exchange, now time.Time) {
	t := &a.transfers
	for grown.own != (load{}) {
		var measure func(*load) int
		switch {
		case t.total.transfers > a.cfg.MaxTransfers:
			measure = func(l *load) int { return l.transfers }
		case t.total.memory > a.cfg.MaxMemory-a.server.memory:
			measure = func(l *load) int { return l.memory }
		default:
			return
		}
		victim := t.victim(grown, measure, now)
		victim.abort()
		t.account(victim)
		if victim != grown {
			t.arm(now, now) // to send its STOP or ABORT
		}
	}
}

// victim picks the longest-silent transfer of the hosts that hold the most. If
// grown's host is among those, grown gives way unless that one has stalled.
func (t *transferTable) victim(grown *exchange, measure func(*load) int, now time.Time) *exchange {
	victim := grown
	for _, x := range t.open {
		if measure(&x.own) == 0 {
			continue
		}
		held, most := measure(x.hostLoad), measure(victim.hostLoad)
		if held > most || held == most && x.lastActive.Before(victim.lastActive) {
			victim = x
		}
	}
	if measure(victim.hostLoad) == measure(grown.hostLoad) && now.Sub(victim.lastActive) < stalledAfter {
		return grown
	}
	return victim
}
