package fabric

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ibwire/ibwire/umad"
)

const (
	// A request that has waited this long, or up to twice that, was dropped and fills no switch's queue.
	// It gives up its place in the window, which is how timeouts come to overlap.
	stallAfter = 25 * time.Millisecond
	// giveUpAfter is how many timeouts in a row end all work on a node.
	giveUpAfter = 2
)

// A pool runs the jobs of many nodes, oldest node first, with a bounded number of requests in flight
// in all and to each node. A job sends one request at a time.
type pool struct {
	ctx                      context.Context
	window, perNode, hardMax int
	tick                     func() // called now and then, never concurrently

	mu      sync.Mutex
	wake    sync.Cond
	queues  []*queue // those with jobs yet to start
	workers map[*worker]struct{}
	active  int // workers that have not stalled
	running int // jobs
	wg      sync.WaitGroup
}

// A queue is the jobs that address one node.
type queue struct {
	jobs int
	run  func(w *worker, job int)

	next, busy int
	timeouts   atomic.Int32 // in a row
	// abandoned is called, with the pool locked, if the node is given up with jobs left.
	abandoned func()
}

// A worker is a goroutine of the pool, as its job sees it.
type worker struct {
	// steps counts the job's requests. The watchdog compares it with seen.
	steps atomic.Uint64
	// beyond is set while the request in flight only passes through the queue's node.
	beyond atomic.Bool

	queue             *queue
	seen              uint64
	stalled, released bool
}

// sent accounts for a finished request, and returns its error.
func (w *worker) sent(err error) error {
	w.steps.Add(1)
	switch {
	case w.beyond.Load():
	case errors.Is(err, umad.ErrTimeout):
		w.queue.timeouts.Add(1)
	default:
		w.queue.timeouts.Store(0)
	}
	return err
}

func (p *pool) add(q *queue) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if q.jobs > 0 {
		p.queues = append(p.queues, q)
		p.wake.Broadcast()
	}
}

// drain runs jobs, and those that they add, until none is left or the context ends.
func (p *pool) drain() {
	p.mu.Lock()
	p.wake.L, p.workers = &p.mu, map[*worker]struct{}{}
	p.hire()
	p.mu.Unlock()

	done := make(chan struct{})
	go func() {
		p.wg.Wait()
		close(done)
	}()
	ticker := time.NewTicker(stallAfter)
	defer ticker.Stop()
	for {
		select {
		case <-done:
			return
		case <-ticker.C:
			p.replaceStalled()
			p.tick()
		}
	}
}

func (p *pool) hire() {
	for p.active < p.window && len(p.workers) < p.hardMax {
		w := new(worker)
		p.workers[w] = struct{}{}
		p.active++
		p.wg.Go(func() { p.work(w) })
	}
}

func (p *pool) replaceStalled() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for w := range p.workers {
		steps := w.steps.Load()
		if w.queue != nil && steps == w.seen {
			if !w.stalled {
				w.stalled = true
				p.active--
			}
			if !w.released && w.beyond.Load() {
				w.released = true
				w.queue.busy--
			}
		}
		w.seen = steps
	}
	if p.running > 0 { // so the wait group is not at zero
		p.hire()
	}
	p.wake.Broadcast()
}

func (p *pool) work(w *worker) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.active <= p.window && p.ctx.Err() == nil {
		q := p.take()
		if q == nil {
			if p.running == 0 {
				break
			}
			p.wake.Wait()
			continue
		}
		job := q.next
		q.next, q.busy, w.queue = job+1, q.busy+1, q
		w.steps.Add(1)
		w.beyond.Store(false)
		p.running++
		p.mu.Unlock()
		q.run(w, job)
		p.mu.Lock()
		p.running--
		if !w.released {
			q.busy--
		}
		if w.stalled {
			p.active++
		}
		w.queue, w.stalled, w.released = nil, false, false
	}
	p.active--
	delete(p.workers, w)
	p.wake.Broadcast()
}

// take returns the oldest queue that may start a job.
func (p *pool) take() *queue {
	for i := 0; i < len(p.queues); i++ {
		q := p.queues[i]
		timeouts := q.timeouts.Load()
		switch {
		case q.busy >= p.perNode, q.busy > 0 && timeouts > 0: // let those in flight decide its fate
		case timeouts >= giveUpAfter:
			if q.abandoned != nil {
				q.abandoned()
			}
			p.remove(i)
			i--
		default:
			if q.next+1 == q.jobs {
				p.remove(i)
			}
			return q
		}
	}
	return nil
}

// remove shifts the few queues before i, not the many after it.
func (p *pool) remove(i int) {
	copy(p.queues[1:], p.queues[:i])
	p.queues = p.queues[1:]
}
