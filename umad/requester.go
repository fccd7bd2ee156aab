package umad

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/ibwire/ibwire/internal/rawmad"
	"github.com/ibwire/ibwire/mad"
)

// The requester owns the window, TIDs, tries and redirects. A caller sends the
// first try itself if the window has room. Everything after that happens in the
// receive loop, in the timer's callback and in one sending goroutine, so a
// request needs no goroutine of its own and goes on while its caller is busy.
type requester struct {
	*link
	transfers  *transfers
	window     int
	mostPosted int // requests that the Conn sends at once
	seed       uint64
	epoch      time.Time // deadlines count from here, which is cheaper than the time of day
	spare      spareCalls

	mu        sync.Mutex // guards what follows, and every call that is under way
	closed    bool
	stats     Stats
	pending   tidTable // the calls that have a place in the window or have lapsed
	lapsed    int
	rebinder  errand
	queued    callList
	due       callList
	sender    errand
	outgoing  Packet // belongs to the sender
	deadlines deadlines
	timer     *time.Timer
	timerAt   time.Duration // 0 if it is not set
	redirects redirectTable
}

func (r *requester) init(l *link, t *transfers) {
	r.link, r.transfers, r.epoch = l, t, time.Now()
	r.mostPosted = mostPosted(l.binding.Class, l.features)
	r.window = min(l.cfg.Window, r.mostPosted)
	lastTID, seed := seedsOf(l.features)
	r.pending, r.seed = newTIDTable(lastTID), seed
	r.sender, r.rebinder = l.newErrand(r.sendDue), l.newErrand(r.rebind)
}

func (r *requester) now() time.Duration { return time.Since(r.epoch) }

// start begins a call, which is delivered exactly once, perhaps before start returns.
func (r *requester) start(ctx context.Context, c *call, m *Message, kind callKind, tries Tries) {
	c.ctx, c.kind = ctx, kind
	if o := r.cfg.Observer; o != nil && kind == askAndWait {
		c.observer = o.RequestDone
	}
	if c.err = c.prepare(r.link, m); c.err != nil {
		c.state = finished
		c.deliver()
		return
	}
	c.init(r.link, tries, rawmad.IsReadOnly(&c.header), c.isTransfer)
	c.spread = spreadOf(r.seed, &c.request)

	r.mu.Lock()
	if !r.enter(c) {
		r.mu.Unlock()
		return
	}
	// A Pipeline's request must not overtake those that the sender has yet to send.
	if r.segments(c) || c.inbox != nil && r.sender.running {
		r.post(c)
		r.mu.Unlock()
		return
	}
	r.stamp(c, &c.request)
	r.transmit(c, &c.request)
	r.mu.Unlock()
}

// enter reports whether c has got a place in the window at once.
func (r *requester) enter(c *call) bool {
	switch {
	case r.closed:
		r.finish(c, r.err())
	case !r.hasRoom():
		c.state = queued
		r.queued.push(c)
		r.admitQueued()
	default:
		r.admit(c)
		return true
	}
	return false
}

func (r *requester) hasRoom() bool {
	return r.stats.InFlight < r.window && r.stats.InFlight+r.lapsed < r.mostPosted
}

func (r *requester) admit(c *call) {
	c.hasPlace = true
	r.stats.InFlight++
	isNew := c.try == 0 // else it has given way to its probe
	if isNew && c.kind != probe {
		r.stats.Requests++
	}
	if isNew && c.kind == askAndWait {
		c.redirected = r.redirects.recall(&c.addr)
	}
	r.renumber(c)
}

// renumber gives c a new TID, so that nothing sent under the old one reaches it.
func (r *requester) renumber(c *call) {
	r.pending.remove(c.tid)
	c.tid, c.copies = r.pending.add(c), 0
}

func (r *requester) forgetEarlierTries(c *call) {
	for _, tid := range c.earlier {
		r.pending.remove(tid)
	}
	c.earlier = nil
}

// segments reports whether the Agent, not the Conn, sends c as a transfer.
func (r *requester) segments(c *call) bool { return c.isTransfer && !r.features.RMPP }

// post has the present try of c sent, without waiting for the Conn.
func (r *requester) post(c *call) {
	if !r.segments(c) {
		c.state = due
		r.due.push(c)
		r.sender.start()
		return
	}
	r.stamp(c, &c.request)
	tid := rawmad.MAD(c.request.Data).TID()
	c.state, c.key = transferring, ourKey(tid)
	if c.header.IsResponse() {
		c.key = theirKey(c.addr, tid)
	}
	c.repeats = &repeats{forbidden: c.sentOnce}
	if err := r.transfers.sendForCall(c.key, &c.request, c.tid, c.mayRestart(), c.repeats); err != nil {
		r.finish(c, err)
	}
}

// stamp makes p, which holds the data of c, into its present try.
func (r *requester) stamp(c *call, p *Packet) {
	c.state = posting
	c.copies++
	if c.sends++; c.sends == 1 && c.observer != nil {
		c.began = r.now()
	}
	if c.kind != sendWithTID {
		rawmad.MAD(p.Data).SetTID(mad.TID(c.tid))
	}
	p.Addr, p.Timeout, p.Retries = c.addr, 0, r.segmentRetries(p)
	if c.wantsAnswer() {
		p.Timeout = c.wait()
		if c.isTransfer {
			p.Retries = c.kernelRetries()
		}
	}
}

// transmit sends a stamped try. It lets go of the lock meanwhile, during which c
// may be answered, cancelled or even reused.
func (r *requester) transmit(c *call, p *Packet) {
	ctx, tid, copies := c.ctx, c.tid, c.copies
	r.mu.Unlock()
	err := r.send(ctx, p)
	r.mu.Lock()
	switch {
	case r.pending.find(tid) != c || c.tid != tid || c.state != posting || c.copies != copies:
	case err != nil && ctx.Err() != nil:
		if !r.features.Retry {
			c.state = unstarted // no kernel holds it
		}
		r.abandon(c, err)
	case err != nil || !c.wantsAnswer():
		r.finish(c, err)
	default:
		r.await(c)
	}
}

// sendDue is the sender: it sends retries, and the requests that had to queue.
func (r *requester) sendDue() {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := &r.outgoing
	for c := r.due.first; c != nil; c = r.due.first {
		if err := c.ctx.Err(); err != nil {
			r.abandon(c, err)
			continue
		}
		r.leaveState(c)
		p.Data = append(p.Data[:0], c.request.Data...) // the caller may have c back before Send returns
		r.stamp(c, p)
		r.transmit(c, p)
	}
	p.Data = trimmed(p.Data)
	r.sender.running = false
}

// await starts the wait for the answer to a try that has been sent.
func (r *requester) await(c *call) {
	now := r.now()
	c.state = awaiting
	r.setDeadline(c, now, r.tryLimit(c))
	if c.TransferTimeout > 0 && c.probe == nil {
		r.planProbe(c, now)
	}
}

func (r *requester) setDeadline(c *call, now, after time.Duration) {
	c.deadline = now + after
	r.deadlines.add(c)
	r.setTimer(now, c.deadline)
}

// setTimer leaves a timer that will fire too early as it is: one needless
// wake-up costs less than a reset for every request.
func (r *requester) setTimer(now, at time.Duration) {
	if r.timerAt != 0 && r.timerAt <= at {
		return
	}
	r.timerAt = at
	if r.timer == nil {
		r.timer = time.AfterFunc(r.timerAt-now, r.expire)
	} else {
		r.timer.Reset(r.timerAt - now)
	}
}

// expire is the timer's callback.
func (r *requester) expire() {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := r.now()
	r.timerAt = 0
	for c := r.deadlines.earliest(); c != nil; c = r.deadlines.earliest() {
		if c.deadline > now {
			r.setTimer(now, c.deadline)
			return
		}
		state := c.state
		r.leaveState(c)
		switch {
		case c.kind == placeholder:
			r.holdEnded(c, now)
		case state == awaiting:
			r.tryEnded(c, false)
		case c.hasPlace || r.enter(c):
			r.post(c)
		}
	}
}

// leaveState takes c out of whatever its state has put it in.
func (r *requester) leaveState(c *call) {
	switch c.state {
	case queued:
		r.queued.remove(c)
	case due:
		r.due.remove(c)
	case awaiting, pausing:
		r.deadlines.remove(c)
	case transferring, receiving:
		r.transfers.abort(c.key, c.tid)
	}
	c.state = unstarted
}

// tryEnded follows a try that went unanswered, by the Conn's word or by our own timer.
func (r *requester) tryEnded(c *call, byConn bool) {
	unreported := r.features.Retry && !byConn
	switch {
	case c.ctx.Err() != nil:
		r.abandon(c, c.ctx.Err())
	case unreported && c.isTransfer && r.features.RMPP:
		r.timedOut(c, fmt.Errorf("%w: the peer did not answer the transfer, or stopped it", ErrTimeout))
	case c.isLastTry():
		r.timedOut(c, c.unanswered())
	default:
		r.stats.Retries++
		c.waited = min(c.waited+c.plainWait(), forever)
		c.try++
		c.retried = true
		if c.probe != nil && c.probe.state == queued {
			r.giveWayToProbe(c)
			return
		}
		// A retry keeps its TID so that a slow answer still counts, unless a
		// transfer is involved or the Conn may still hold the TID.
		if c.hearsEarlierTries {
			c.earlier, c.tid = append(c.earlier, c.tid), 0
		}
		if c.freshTIDs || unreported {
			r.renumber(c)
		}
		r.post(c)
	}
}

func (r *requester) timedOut(c *call, err error) {
	r.stats.Timeouts++
	if c.mismatch != "" {
		err = fmt.Errorf("%w; an answer with %s was dropped", err, c.mismatch)
	}
	r.finish(c, err)
}

// askAgain sends c as a new request, with all of its tries, after a pause.
func (r *requester) askAgain(c *call, pause time.Duration) {
	r.leaveState(c)
	r.forgetEarlierTries(c)
	r.renumber(c)
	c.try, c.waited = 0, 0
	if pause == 0 {
		r.post(c)
		return
	}
	c.state = pausing
	r.setDeadline(c, r.now(), pause)
}

// finish ends c, gives its place to the next in the queue, and delivers it.
func (r *requester) finish(c *call, err error) {
	r.leaveState(c)
	c.state, c.err = finished, err
	if c.observer != nil && c.sends > 0 {
		c.ended = r.now()
	}
	// Even a cancelled request forgets: callers may never wait out a dead target.
	if c.redirected && !c.answered {
		r.redirects.forget(c.asked)
	}
	r.dropProbe(c)
	r.forgetEarlierTries(c)
	switch {
	case c.hasPlace:
		r.pending.remove(c.tid)
		r.stats.InFlight--
	case c.kind == placeholder:
		r.pending.remove(c.tid)
		r.lapsed--
	}
	switch c.kind {
	case placeholder:
	case probe:
		r.probeEnded(c)
	default:
		c.deliver()
	}
	r.admitQueued()
}

func (r *requester) admitQueued() {
	for !r.closed && r.queued.first != nil && r.hasRoom() {
		next := r.queued.first
		r.leaveState(next)
		r.admit(next)
		r.post(next)
	}
	if r.isClogged() {
		r.rebinder.start()
	}
}

// close fails every call, once the Agent has ended.
func (r *requester) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	for c := range r.pending.all() {
		r.finish(c, r.err())
	}
	for r.queued.first != nil {
		r.finish(r.queued.first, r.err())
	}
	if r.timer != nil {
		r.timer.Stop()
	}
}
