package sim

import (
	"container/heap"
	"time"
)

// A timer is embedded in the thing it wakes, so that setting one allocates nothing.
type timer struct {
	at    time.Duration // since the clock's epoch
	order uint64        // breaks ties, so that equal delays keep packets in order
	slot  int           // 1 + index in the heap; 0 when not set
	owner expirer
}

// An expirer is called with the fabric locked.
type expirer interface{ expire() }

type expireFunc func()

func (fn expireFunc) expire() { fn() }

// A clock runs all of a fabric's timers off one runtime timer.
type clock struct {
	epoch   time.Time
	timers  timerHeap
	orders  uint64
	alarm   *time.Timer
	alarmAt time.Duration
	ringing bool // alarm is set
}

func newClock() clock {
	alarm := time.NewTimer(time.Hour)
	alarm.Stop()
	return clock{epoch: time.Now(), alarm: alarm}
}

func (c *clock) now() time.Duration { return time.Since(c.epoch) }

// longestDelay stands for any longer one, which keeps sums of delays from overflowing.
const longestDelay = 50 * 365 * 24 * time.Hour

func (c *clock) after(t *timer, d time.Duration) { c.set(t, c.now()+min(d, longestDelay)) }

func (c *clock) setTime(t *timer, at time.Time) { c.set(t, at.Sub(c.epoch)) }

func (c *clock) set(t *timer, at time.Duration) {
	c.orders++
	t.at, t.order = at, c.orders
	if t.slot == 0 {
		heap.Push(&c.timers, t)
	} else {
		heap.Fix(&c.timers, t.slot-1)
	}
	c.arm()
}

// stop leaves the alarm as it is: a needless wake-up is cheaper than a reset for every response.
func (c *clock) stop(t *timer) {
	if t.slot != 0 {
		heap.Remove(&c.timers, t.slot-1)
	}
}

func (c *clock) arm() {
	if len(c.timers) == 0 || c.ringing && c.alarmAt <= c.timers[0].at {
		return
	}
	c.ringing, c.alarmAt = true, c.timers[0].at
	c.alarm.Reset(c.alarmAt - c.now())
}

// due removes and returns the earliest timer that has run out by now, or nil.
func (c *clock) due(now time.Duration) *timer {
	if len(c.timers) == 0 || c.timers[0].at > now {
		return nil
	}
	return heap.Pop(&c.timers).(*timer)
}

// runTimers fires timers until the fabric closes.
func (f *Fabric) runTimers() {
	for {
		select {
		case <-f.life.Done():
			return
		case <-f.clock.alarm.C:
		}
		f.mu.Lock()
		f.clock.ringing, f.clock.alarmAt = true, 0 // no resets until the batch is through
		now := f.clock.now()
		for t := f.clock.due(now); t != nil && !f.closed; t = f.clock.due(now) {
			t.owner.expire()
			f.flush()
		}
		f.clock.ringing = false
		f.clock.arm()
		f.mu.Unlock()
	}
}

type timerHeap []*timer

func (h timerHeap) Len() int { return len(h) }

func (h timerHeap) Less(i, j int) bool {
	if h[i].at != h[j].at {
		return h[i].at < h[j].at
	}
	return h[i].order < h[j].order
}

func (h timerHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].slot, h[j].slot = i+1, j+1
}

func (h *timerHeap) Push(x any) {
	t := x.(*timer)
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
