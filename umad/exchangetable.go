package umad

import (
	"slices"
	"time"
)

const (
	// maxLingered bounds the finished transfers that are kept to repeat a last ACK.
	maxLingered = 4096
	// stalledAfter is when a host's own silent transfer gives way to its new one.
	stalledAfter = time.Second
)

// An exchangeTable holds the exchanges, and counts what peers make them hold.
type exchangeTable struct {
	byKey    map[exchangeKey]*exchange
	open     []*exchange // with a transfer under way, oldest first
	lingered []lingering // oldest first
	total    load
	byHost   map[host]*load // our own requests count as the zero host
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

func (t *exchangeTable) find(key exchangeKey, now time.Time) *exchange {
	t.expire(now)
	return t.byKey[key]
}

// add returns the exchange for key, which is new unless one is open or lingers.
func (t *exchangeTable) add(key exchangeKey, addr Addr) *exchange {
	if t.byKey == nil {
		t.byKey, t.byHost = map[exchangeKey]*exchange{}, map[host]*load{}
	}
	x := t.byKey[key]
	if x == nil {
		x = &exchange{key: key}
		t.byKey[key] = x
	}
	x.addr = addr
	return x
}

// account brings the totals up to date with what x holds.
func (t *exchangeTable) account(x *exchange) {
	var now load
	if x.isSending() {
		now = load{transfers: 1, memory: x.sendMemory}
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

// retire closes an exchange whose transfers have ended.
func (t *exchangeTable) retire(x *exchange, now time.Time) {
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

func (t *exchangeTable) expire(now time.Time) {
	for len(t.lingered) > maxLingered || len(t.lingered) > 0 && now.After(t.lingered[0].until) {
		oldest := t.lingered[0]
		t.lingered[0], t.lingered = lingering{}, t.lingered[1:]
		if !oldest.isOpen && oldest.keptUntil.Equal(oldest.until) && t.byKey[oldest.key] == oldest.exchange {
			delete(t.byKey, oldest.key)
		}
	}
}

// victim picks the longest-silent transfer of the hosts that hold the most. If
// grown's host is among those, grown gives way unless that one has stalled.
func (t *exchangeTable) victim(grown *exchange, measure func(*load) int, now time.Time) *exchange {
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
