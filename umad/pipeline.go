package umad

import (
	"context"
	"errors"
	"sync"
	"time"
)

// A Pipeline keeps many requests in flight from one goroutine, and gives their
// results to that goroutine's own loop. Each request carries a tag of type T,
// which tells the caller what its result is for. A Pipeline may use several
// Agents, and is not safe for concurrent use.
//
// One Agent sends a Pipeline's requests in the order of Start, and results come
// in the order in which the requests end. Retries go on while the caller is away
// from Next, so the loop may take its time, or call [Agent.Do].
type Pipeline[T any] struct {
	ctx   context.Context
	tries Tries
	inbox inbox

	entries []pipelineEntry[T]
	free    []int   // indices of entries that are not in use
	ready   []*call // taken from the inbox
	taken   int     // of ready
	timer   *time.Timer
}

type pipelineEntry[T any] struct {
	call  *call
	agent *Agent // nil when the entry is free
	tag   T
}

// NewPipeline returns an empty Pipeline. Its requests end when ctx does, and are
// tried as [WithTries] says for ctx.
func NewPipeline[T any](ctx context.Context) *Pipeline[T] {
	return &Pipeline[T]{ctx: ctx, tries: TriesFrom(ctx), inbox: inbox{wake: make(chan struct{}, 1)}}
}

// Start begins a request on a, and does not retain req. It waits at most for the
// Conn to take the packet: if a's window is full the request queues, with no
// timeout running. Each Start leads to one result from Next, even if req is wrong.
func (p *Pipeline[T]) Start(a *Agent, req *Message, tag T) {
	index := len(p.entries)
	if last := len(p.free) - 1; last >= 0 {
		index, p.free = p.free[last], p.free[:last]
	} else {
		p.entries = append(p.entries, pipelineEntry[T]{call: &call{inbox: &p.inbox, index: index}})
	}
	e := &p.entries[index]
	e.agent, e.tag = a, tag
	a.requester.start(p.ctx, e.call, req, askAndWait, p.tries)
}

// Len returns how many requests have been started and not yet returned by Next.
func (p *Pipeline[T]) Len() int { return len(p.entries) - len(p.free) }

// Next waits for a request to end, and returns its tag. resp and the error are as
// after [Agent.Do]. Once the context has ended, what is left comes without
// waiting. It is an error, and no [*OpError], to call Next when Len is 0.
func (p *Pipeline[T]) Next(resp *Message) (T, error) {
	var none T
	if p.Len() == 0 {
		return none, errors.New("umad: Next of an empty Pipeline")
	}
	for !p.hasResult() {
		p.sleep(nil)
	}
	c := p.ready[p.taken]
	p.taken++
	e := &p.entries[c.index]
	tag := e.tag
	e.agent, e.tag = nil, none
	p.free = append(p.free, c.index)
	return tag, c.result(resp)
}

// Wait waits at most d for a result, and reports whether Next now has one.
func (p *Pipeline[T]) Wait(d time.Duration) bool {
	if ready := p.hasResult(); ready || d <= 0 || p.Len() == 0 {
		return ready
	}
	if p.timer == nil {
		p.timer = time.NewTimer(d)
	} else {
		p.timer.Reset(d)
	}
	defer p.timer.Stop()
	for p.sleep(p.timer.C) {
		if p.hasResult() {
			return true
		}
	}
	return p.hasResult()
}

// Close cancels the requests that are left and drops their results, which leaves
// the Pipeline empty. One that is empty already holds nothing and needs no Close.
func (p *Pipeline[T]) Close() {
	p.cancel(context.Canceled)
	var dropped Message
	for p.Len() > 0 {
		_, _ = p.Next(&dropped)
	}
}

func (p *Pipeline[T]) hasResult() bool {
	if p.taken == len(p.ready) {
		p.ready, p.taken = p.inbox.exchange(p.ready[:0]), 0
	}
	return p.taken < len(p.ready)
}

// sleep waits until the inbox may have something, and reports false if limit came first.
func (p *Pipeline[T]) sleep(limit <-chan time.Time) bool {
	ended := p.ctx.Done()
	if ended == nil && limit == nil {
		<-p.inbox.wake
		return true
	}
	select {
	case <-p.inbox.wake:
	case <-ended:
		p.cancel(p.ctx.Err())
	case <-limit:
		return false
	}
	return true
}

// cancel ends every request. Those that have not been sent go first, so that
// none is sent into the place that another leaves.
func (p *Pipeline[T]) cancel(cause error) {
	for _, onlyIfQueued := range [...]bool{true, false} {
		for i := range p.entries {
			if e := &p.entries[i]; e.agent != nil {
				e.agent.requester.cancel(e.call, cause, onlyIfQueued)
			}
		}
	}
}

// An inbox takes finished calls from requesters, and gives them to one Pipeline.
type inbox struct {
	mu       sync.Mutex
	calls    []*call
	watching bool // the Pipeline found it empty, and may be asleep
	wake     chan struct{}
}

func (in *inbox) put(c *call) {
	in.mu.Lock()
	in.calls = append(in.calls, c)
	watching := in.watching
	in.watching = false
	in.mu.Unlock()
	if watching {
		select {
		case in.wake <- struct{}{}:
		default:
		}
	}
}

// exchange returns all the calls that have come, in return for an empty slice.
func (in *inbox) exchange(empty []*call) []*call {
	in.mu.Lock()
	defer in.mu.Unlock()
	calls := in.calls
	in.calls, in.watching = empty, len(calls) == 0
	return calls
}
