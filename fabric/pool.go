package fabric

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/ibwire/ibwire/internal/roundtrip"
	"github.com/ibwire/ibwire/internal/stack"
	"github.com/ibwire/ibwire/umad"
)

const (
	// A request that has waited this long, or up to twice that, was dropped and fills no switch's queue.
	// It gives up its place in the window, which is how timeouts come to overlap. The odd nanosecond
	// keeps a simulated answer from arriving at the very same instant.
	stallAfter = 25*time.Millisecond + 1
	// giveUpAfter is how many timeouts in a row end all work on a node.
	giveUpAfter = 2
)

// A pool runs the jobs of many nodes, oldest node first, with a bounded number of requests in flight
// in all and to each node. A job is plain code that calls the class clients with the pool's ctx. It runs as
// a coroutine of drain, and pauses in each request. So jobs need no locks, and the same answers in the
// same order give the same result. A job must wait for nothing else, least of all for another job.
type pool struct {
	call     *call
	ctx      context.Context
	requests *umad.Pipeline[*worker]
	// most bounds all running jobs, and the Client's window those that have not stalled.
	most int

	queues  []*queue  // those with jobs yet to start
	running []*worker // each awaits an answer
	spare   []*worker
	active  int // running jobs that have not stalled

	// The job that has its turn, and the result of its request.
	current  *worker
	response umad.Message
	err      error

	now        time.Time // read once for each answer
	sent       uint64    // requests so far
	newest     uint64    // the latest of them to be finished
	lastResult time.Time
}

// A queue is the jobs that address one node.
type queue struct {
	jobs int
	run  func(number int)
	// abandoned is called if the node is given up with jobs left.
	abandoned func()

	next, busy int
	timeouts   int // in a row
}

// A worker is a coroutine, and the state of the job that it runs.
type worker struct {
	resume func() (struct{}, bool)
	pause  func(struct{}) bool
	stop   func()

	queue *queue
	// beyond says that the job's requests depend on other nodes than the queue's, which is not to blame for a timeout.
	beyond   bool
	place    int    // in pool.running
	number   uint64 // of the request in flight
	sentAt   time.Time
	stalled  bool // it no longer counts against the window
	released bool // nor against the node
}

func (c *call) newPool() *pool {
	p := &pool{call: c, requests: umad.NewPipeline[*worker](c.ctx), most: c.client.cfg.Agent.Window}
	p.ctx = roundtrip.WithCarrier(c.ctx, p.carry)
	return p
}

func (p *pool) add(q *queue) {
	if q.jobs > 0 {
		p.queues = append(p.queues, q)
	}
}

func (p *pool) addOne(run func()) { p.add(&queue{jobs: 1, run: func(int) { run() }}) }

// carry sends the current job's request, and lets other jobs run until it has a result.
func (p *pool) carry(agent *umad.Agent, m *umad.Message) error {
	w := p.current
	p.call.progress.Requests++
	p.sent++
	w.number, w.sentAt = p.sent, p.now
	p.requests.Start(agent, m, w)
	if w.pause(struct{}{}); p.err == nil {
		*m, p.response = p.response, *m
	}
	return p.err
}

// drain runs jobs, and those that they add, until none is left. If the context ends first, it starts
// no more, lets the running ones fail, and returns the cause.
func (p *pool) drain() error {
	p.now = time.Now()
	p.lastResult = p.now
	nextCheck := p.now.Add(stallAfter)
	for p.fill(); len(p.running) > 0; p.fill() {
		ready := p.requests.Wait(nextCheck.Sub(p.now))
		if p.now = time.Now(); ready {
			p.lastResult = p.now // before the check, or a pause of this process would pass for the fabric's silence
		}
		if !p.now.Before(nextCheck) {
			nextCheck = p.now.Add(stallAfter)
			p.findStalled()
			p.call.report()
		}
		if ready {
			p.deliver()
		}
	}
	for _, w := range p.spare {
		w.stop()
	}
	p.spare = nil
	return context.Cause(p.ctx)
}

// fill starts as many jobs as there is room for.
func (p *pool) fill() {
	for q := p.take(); q != nil; q = p.take() {
		if len(p.spare) == 0 {
			p.spare = append(p.spare, p.newWorker())
		}
		p.current, p.spare = p.spare[len(p.spare)-1], p.spare[:len(p.spare)-1]
		p.current.queue = q
		p.current.resume()
	}
}

// newWorker returns a coroutine that runs a job of its queue, and then others while there is room for them.
func (p *pool) newWorker() *worker {
	w := new(worker)
	w.resume, w.stop = iter.Pull(func(pause func(struct{}) bool) {
		w.pause = pause
		stack.Grow()
		for more := true; more; more = pause(struct{}{}) {
			for ; w.queue != nil; w.queue = p.take() {
				p.run(w)
			}
			p.spare = append(p.spare, w)
		}
	})
	return w
}

// run runs the next job of a worker's queue, and counts it while it lasts.
func (p *pool) run(w *worker) {
	q := w.queue
	w.place, w.beyond, w.stalled, w.released = len(p.running), false, false, false
	p.running = append(p.running, w)
	p.active++
	q.busy++
	q.next++
	q.run(q.next - 1)
	if !w.stalled {
		p.active--
	}
	if !w.released {
		q.busy--
	}
	last := p.running[len(p.running)-1]
	p.running[w.place], last.place = last, w.place
	p.running = p.running[:len(p.running)-1]
}

// deliver gives the next result to its job.
func (p *pool) deliver() {
	var w *worker
	w, p.err = p.requests.Next(&p.response)
	p.newest = max(p.newest, w.number)
	switch {
	case w.beyond:
	case errors.Is(p.err, umad.ErrTimeout):
		w.queue.timeouts++
	default:
		w.queue.timeouts = 0
	}
	p.current = w
	w.resume()
}

// findStalled looks for old requests that later ones have overtaken, or all old ones if nothing is being
// answered. A request that merely waits its turn on a slow path is not stalled: sending more would not help.
func (p *pool) findStalled() {
	quiet := p.now.Sub(p.lastResult) >= stallAfter
	for _, w := range p.running {
		if p.now.Sub(w.sentAt) < stallAfter || !quiet && w.number > p.newest {
			continue
		}
		if !w.stalled {
			w.stalled = true
			p.active--
		}
		if w.beyond && !w.released {
			w.released = true
			w.queue.busy--
		}
	}
}

// take returns the oldest queue that may start a job, or nil if there is none or no room.
func (p *pool) take() *queue {
	if p.active >= p.call.client.window || len(p.running) >= p.most || p.ctx.Err() != nil {
		return nil
	}
	for i := 0; i < len(p.queues); i++ {
		switch q := p.queues[i]; {
		case q.busy >= p.call.client.cfg.NodeWindow, q.busy > 0 && q.timeouts > 0: // let those in flight decide its fate
		case q.timeouts >= giveUpAfter:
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
