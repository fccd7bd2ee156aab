package umad

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/ibwire/ibwire/mad"
)

// A call is one place in the window. It is reused, so that a request allocates nothing.
type call struct {
	// wake is the one thing that a caller waits on besides its context: it is
	// signalled by any progress, by the timer and by the end of the Agent.
	wake     chan struct{}
	timer    *time.Timer
	firesAt  time.Time
	deadline time.Time // of the present try
	scratch  Packet

	// These are fixed while the call is pending.
	request   Packet
	header    mad.Header
	expected  mad.Method // 0 if the message has no answer
	segmented bool       // the Agent sends it as a transfer
	key       exchangeKey

	progress // under Agent.mu while the call is pending
	response Packet
	mismatch string // what was wrong with the dropped answer that response holds
}

// progress is what has become of the request under its present TID.
type progress struct {
	sending   bool // our transfer of the request is under way
	receiving bool // a transfer of the answer is, and has its own time limits
	lost      bool // the Conn ended this try
	answered  bool
	abandoned bool // the caller has gone
	err       error
}

func newCall() *call {
	c := &call{wake: make(chan struct{}, 1)}
	c.timer = time.AfterFunc(time.Hour, c.signal)
	c.timer.Stop()
	return c
}

// wakeBy makes the timer fire by c.deadline. One left from an earlier request
// will do, which spares most requests the cost of setting it.
func (c *call) wakeBy(now time.Time) {
	if !now.Before(c.firesAt) || c.deadline.Before(c.firesAt) {
		c.firesAt = c.deadline
		c.timer.Reset(c.deadline.Sub(now))
	}
}

func (c *call) endTryAfter(d time.Duration) {
	now := time.Now()
	c.deadline = now.Add(d)
	c.wakeBy(now)
}

// sleep waits for a signal, and reports false if ctx ended first.
func (c *call) sleep(ctx context.Context) bool {
	done := ctx.Done()
	if done == nil {
		<-c.wake
		return true
	}
	select {
	case <-c.wake:
		return true
	case <-done:
		return false
	}
}

func (c *call) settled() bool { return c.answered || c.err != nil }

func (c *call) fail(err error) {
	if !c.settled() {
		c.err = err
		c.signal()
	}
}

func (c *call) signal() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (a *Agent) acquire(ctx context.Context) (*call, error) {
	if err := a.Err(); err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	select {
	case c := <-a.idleCalls:
		return c, nil
	default:
	}
	select {
	case c := <-a.idleCalls:
		return c, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-a.Done():
		return nil, a.Err()
	}
}

// release frees c's place in the window. A posted MAD cannot be recalled, so
// the place of an abandoned call is held until its try ends.
func (a *Agent) release(c *call) {
	a.mu.Lock()
	if c.abandoned && !c.settled() && !c.lost && a.Err() == nil {
		a.goroutines.Go(func() {
			_ = a.await(context.Background(), c)
			a.mu.Lock()
			c.abandoned = false
			a.mu.Unlock()
			a.release(c)
		})
		a.mu.Unlock()
		return
	}
	x := a.unregister(c)
	c.progress = progress{}
	a.mu.Unlock()
	if x != nil {
		a.pump(x, &c.scratch)
	}
	c.mismatch = ""
	c.request.Data, c.response.Data = trimmed(c.request.Data), trimmed(c.response.Data)
	a.idleCalls <- c
}

// register makes c pending under a new TID.
func (a *Agent) register(c *call) {
	a.mu.Lock()
	x := a.unregister(c)
	for a.nextTID++; a.nextTID == 0 || a.pending[a.nextTID] != nil; a.nextTID++ {
	}
	c.progress, c.key = progress{}, exchangeKey{ours: true, tid: mad.TID(a.nextTID)}
	a.pending[a.nextTID] = c
	a.mu.Unlock()
	if x != nil {
		a.pump(x, &c.scratch)
	}
	const tidOffset = 8
	binary.BigEndian.PutUint64(c.request.Data[tidOffset:], uint64(c.key.tid))
}

// unregister returns c's exchange if it had to be aborted.
func (a *Agent) unregister(c *call) *exchange {
	if tid := uint32(c.key.tid); a.pending[tid] == c {
		delete(a.pending, tid)
	}
	return a.detach(c)
}

// The ways in which a try can end unanswered.
var (
	errLost     = errors.New("the Conn ended the try")
	errNoAnswer = errors.New("the Agent's timer ended the try")
)

// backstop is how much longer than the Conn the Agent waits under Features.Retry.
// The kernel reports nothing for most failed sends, nor after a STOP or ABORT.
const backstop = 500 * time.Millisecond

// roundTrip sends c's request until it is answered or its tries are used up.
// It leaves c settled or abandoned.
func (a *Agent) roundTrip(ctx context.Context, c *call) error {
	a.register(c)
	timeout, waited := a.cfg.Timeout, time.Duration(0)
	isTransfer := isRMPP(a.binding.Class, c.request.Data)
	for try := 0; ; try++ {
		var began time.Time
		if isTransfer {
			began = time.Now()
		}
		err := a.try(ctx, c, timeout, try)
		if !errors.Is(err, errLost) && !errors.Is(err, errNoAnswer) {
			return err
		}
		waited += timeout
		// A try that long was spent on segments, which the Conn has retried already.
		if a.connSegments(c) && (errors.Is(err, errNoAnswer) || time.Since(began) >= 2*timeout) {
			return a.timedOut(c, fmt.Errorf("%w: the peer did not answer the transfer, or stopped it", ErrTimeout))
		}
		if try >= a.cfg.Retries {
			return a.timedOut(c, fmt.Errorf("%w: no answer to %s", ErrTimeout, describeTries(try+1, waited)))
		}
		a.count(&a.stats.Retries)
		// A retry keeps its TID so that a slow answer still counts, unless the
		// peer would take it for a finished transfer or the Conn still holds it.
		if isTransfer || a.features.Retry && errors.Is(err, errNoAnswer) {
			a.register(c)
		}
		timeout += min(timeout, a.cfg.MaxTimeout-timeout)
	}
}

func describeTries(n int, waited time.Duration) string {
	if n == 1 {
		return fmt.Sprintf("1 try in %v", waited)
	}
	return fmt.Sprintf("%d tries in %v", n, waited)
}

func (a *Agent) timedOut(c *call, err error) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if c.settled() {
		return c.err
	}
	a.stats.Timeouts++
	if c.mismatch != "" {
		err = fmt.Errorf("%w; an answer with %s was dropped", err, c.mismatch)
	}
	c.err = err
	return err
}

// connSegments reports whether the Conn sends c's request as a transfer.
func (a *Agent) connSegments(c *call) bool {
	return a.features.RMPP && isRMPP(a.binding.Class, c.request.Data)
}

func (a *Agent) try(ctx context.Context, c *call, timeout time.Duration, try int) error {
	if c.segmented {
		if err := a.sendSegments(ctx, c, timeout); err != nil {
			return err
		}
		c.endTryAfter(timeout)
		return a.await(ctx, c)
	}
	wait := timeout
	c.request.Timeout, c.request.Retries = timeout, 0
	if a.connSegments(c) {
		// Only the Conn can repeat a segment, and its timeout starts again at each ACK.
		c.request.Retries = a.cfg.Retries
		perSegment := time.Duration(len(c.request.Data)/mad.Size) * time.Millisecond
		wait = timeout + time.Duration(min(float64(timeout)*float64(a.cfg.Retries)+float64(perSegment), float64(a.cfg.RMPP.MaxDuration)))
	}
	if a.features.Retry {
		wait = max(wait, wait+backstop) // max guards against overflow
	}
	if try > 0 {
		a.mu.Lock()
		c.lost = false
		a.mu.Unlock()
	}
	if err := a.send(ctx, &c.request); err != nil {
		return a.interrupt(c, err, false)
	}
	c.endTryAfter(wait)
	return a.await(ctx, c)
}

// await waits for c's answer or the end of its try.
func (a *Agent) await(ctx context.Context, c *call) error {
	for woken := false; ; woken = true {
		a.mu.Lock()
		p := c.progress
		a.mu.Unlock()
		switch {
		case p.answered || p.err != nil:
			return p.err
		case a.Err() != nil:
			return a.interrupt(c, a.Err(), false)
		case p.receiving:
		case p.lost:
			return errLost
		case woken:
			now := time.Now()
			if !now.Before(c.deadline) {
				return errNoAnswer
			}
			c.wakeBy(now)
		}
		if !c.sleep(ctx) {
			return a.interrupt(c, ctx.Err(), true)
		}
	}
}

// interrupt ends c with err, unless its answer has just come.
func (a *Agent) interrupt(c *call, err error, posted bool) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if c.settled() {
		return c.err
	}
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		a.stats.Canceled++
	}
	// A transfer can be aborted, so only a plain request has to be waited out.
	if c.abandoned = posted && !c.segmented && !c.receiving; !c.abandoned {
		c.err = err
	}
	return err
}
