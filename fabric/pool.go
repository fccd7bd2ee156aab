package fabric

import (
	"context"
	"errors"
	"time"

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
// in all and to each node. Everything runs on the goroutine that calls drain, one answer at a time, so
// jobs need no locks, and the same answers in the same order give the same result.
type pool struct {
	ctx      context.Context
	pipeline pipeline
	// window bounds the jobs that have not stalled, and most bounds them all.
	window, most, perNode int
	tick                  func() // called now and then

	queues  []*queue // those with jobs yet to start
	running []*job   // each awaits an answer
	spare   []*job
	active  int // running jobs that have not stalled

	now        time.Time // read once for each answer
	sent       uint64    // requests so far
	newest     uint64    // the latest of them to be finished
	lastResult time.Time
}

// A pipeline carries the requests of a pool's jobs.
type pipeline interface {
	Wait(time.Duration) bool
	Next() (*job, error)
}

// A queue is the jobs that address one node.
type queue struct {
	jobs int
	run  func(j *job, number int)
	// abandoned is called if the node is given up with jobs left.
	abandoned func()

	next, busy int
	timeouts   int // in a row
}

// A job sends one request at a time, and is over when it has none in flight.
type job struct {
	// beyond says that the job's requests depend on other nodes than the queue's, which is not to blame for a timeout.
	beyond bool

	queue    *queue
	place    int         // in pool.running
	then     func(error) // takes the result of the request in flight
	number   uint64      // of that request
	sentAt   time.Time
	stalled  bool // it no longer counts against the window
	released bool // nor against the node
}

func (p *pool) add(q *queue) {
	if q.jobs > 0 {
		p.queues = append(p.queues, q)
	}
}

// await notes that j has started a request on the pipeline, with itself as the tag.
func (p *pool) await(j *job, then func(error)) {
	p.sent++
	j.then, j.number, j.sentAt = then, p.sent, p.now
}

// drain runs jobs, and those that they add, until none is left. It returns the cause if the context ends first.
func (p *pool) drain() error {
	p.now = time.Now()
	p.lastResult = p.now
	nextCheck := p.now.Add(stallAfter)
	for p.fill(); len(p.running) > 0 && p.ctx.Err() == nil; p.fill() {
		ready := p.pipeline.Wait(nextCheck.Sub(p.now))
		if p.now = time.Now(); !p.now.Before(nextCheck) {
			nextCheck = p.now.Add(stallAfter)
			p.findStalled()
			p.tick()
		}
		if ready {
			p.resume(p.pipeline.Next())
		}
	}
	return context.Cause(p.ctx)
}

// fill starts as many jobs as there is room for.
func (p *pool) fill() {
	for p.active < p.window && len(p.running) < p.most && p.ctx.Err() == nil {
		q := p.take()
		if q == nil {
			return
		}
		if len(p.spare) == 0 {
			p.spare = append(p.spare, new(job))
		}
		j := p.spare[len(p.spare)-1]
		*j = job{queue: q, place: len(p.running)}
		p.spare, p.running = p.spare[:len(p.spare)-1], append(p.running, j)
		p.active++
		q.busy++
		q.next++
		q.run(j, q.next-1)
		p.retireIfDone(j)
	}
}

func (p *pool) resume(j *job, err error) {
	p.newest, p.lastResult = max(p.newest, j.number), p.now
	switch {
	case j.beyond:
	case errors.Is(err, umad.ErrTimeout):
		j.queue.timeouts++
	default:
		j.queue.timeouts = 0
	}
	then := j.then
	j.then = nil
	then(err)
	p.retireIfDone(j)
}

func (p *pool) retireIfDone(j *job) {
	if j.then != nil {
		return
	}
	if !j.stalled {
		p.active--
	}
	if !j.released {
		j.queue.busy--
	}
	last := p.running[len(p.running)-1]
	p.running[j.place], last.place = last, j.place
	p.running, p.spare = p.running[:len(p.running)-1], append(p.spare, j)
}

// findStalled looks for old requests that later ones have overtaken, or all old ones if nothing is being
// answered. A request that merely waits its turn on a slow path is not stalled: sending more would not help.
func (p *pool) findStalled() {
	quiet := p.now.Sub(p.lastResult) >= stallAfter
	for _, j := range p.running {
		if p.now.Sub(j.sentAt) < stallAfter || !quiet && j.number > p.newest {
			continue
		}
		if !j.stalled {
			j.stalled = true
			p.active--
		}
		if j.beyond && !j.released {
			j.released = true
			j.queue.busy--
		}
	}
}

// take returns the oldest queue that may start a job.
func (p *pool) take() *queue {
	for i := 0; i < len(p.queues); i++ {
		switch q := p.queues[i]; {
		case q.busy >= p.perNode, q.busy > 0 && q.timeouts > 0: // let those in flight decide its fate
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
