package wire

import (
	"container/heap"
	"time"
)

// A Timer is embedded in the thing it wakes, so that setting one allocates nothing.
type Timer struct {
	at    time.Duration // since the clock's epoch
	Rank  Rank
	order uint64 // breaks the remaining ties, so that equal delays keep packets in order
	slot  int    // 1 + index in the heap; 0 when not set
	Owner Expirer
}

// A Rank names the Conn that a timer or a packet stems from, or is 0. Timers that are due at the same
// instant fire in order of rank, so it does not matter whose goroutine set its timer first.
type Rank uint64

// RankOf returns the rank of a port's nth Conn.
func RankOf(p *Port, n uint32) Rank { return Rank(p.Index)<<32 | Rank(n) }

// IsSet reports whether the timer is running.
func (t *Timer) IsSet() bool { return t.slot != 0 }

// An Expirer is called with the fabric locked.
type Expirer interface{ Expire() }

type ExpireFunc func()

func (fn ExpireFunc) Expire() { fn() }

// A Clock runs all of a fabric's timers off one runtime timer.
type Clock struct {
	epoch   time.Time
	timers  timerHeap
	orders  uint64
	alarm   *time.Timer
	alarmAt time.Duration
	ringing bool // alarm is set
}

func newClock() Clock {
	alarm := time.NewTimer(time.Hour)
	alarm.Stop()
	return Clock{epoch: time.Now(), alarm: alarm}
}

func (c *Clock) Now() time.Duration { return time.Since(c.epoch) }

// longestDelay stands for any longer one, which keeps sums of delays from overflowing.
const longestDelay = 50 * 365 * 24 * time.Hour

func (c *Clock) After(t *Timer, d time.Duration) { c.set(t, c.Now()+min(d, longestDelay)) }

func (c *Clock) SetTime(t *Timer, at time.Time) { c.set(t, at.Sub(c.epoch)) }

func (c *Clock) set(t *Timer, at time.Duration) {
	c.orders++
	t.at, t.order = at, c.orders
	if t.slot == 0 {
		heap.Push(&c.timers, t)
	} else {
		heap.Fix(&c.timers, t.slot-1)
	}
	c.arm()
}

// Stop leaves the alarm as it is: a needless wake-up is cheaper than a reset for every response.
func (c *Clock) Stop(t *Timer) {
	if t.slot != 0 {
		heap.Remove(&c.timers, t.slot-1)
	}
}

func (c *Clock) arm() {
	if len(c.timers) == 0 || c.ringing && c.alarmAt <= c.timers[0].at {
		return
	}
	c.ringing, c.alarmAt = true, c.timers[0].at
	c.alarm.Reset(c.alarmAt - c.Now())
}

// due removes and returns the earliest timer that has run out by now, or nil.
func (c *Clock) due(now time.Duration) *Timer {
	if len(c.timers) == 0 || c.timers[0].at > now {
		return nil
	}
	return heap.Pop(&c.timers).(*Timer)
}

// runTimers fires timers until the fabric closes.
func (f *Fabric) runTimers() {
	for {
		select {
		case <-f.stopTimers:
			return
		case <-f.Clock.alarm.C:
		}
		f.Lock()
		f.Clock.ringing, f.Clock.alarmAt = true, 0 // no resets until the batch is through
		now := f.Clock.Now()
		for t := f.Clock.due(now); t != nil && !f.Closed; t = f.Clock.due(now) {
			t.Owner.Expire()
			f.Flush()
		}
		f.Clock.ringing = false
		f.Clock.arm()
		f.Unlock()
	}
}

type timerHeap []*Timer

func (h timerHeap) Len() int { return len(h) }

func (h timerHeap) Less(i, j int) bool {
	if h[i].at != h[j].at {
		return h[i].at < h[j].at
	}
	if h[i].Rank != h[j].Rank {
		return h[i].Rank < h[j].Rank
	}
	return h[i].order < h[j].order
}

func (h timerHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].slot, h[j].slot = i+1, j+1
}

func (h *timerHeap) Push(x any) {
	t := x.(*Timer)
	*h = append(*h, t)
	t.slot = len(*h)
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	t.slot = 0
	return t
}
