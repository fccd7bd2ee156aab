package umad

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"
)

// This file is what the requester does when a caller stops waiting. A posted MAD
// cannot be recalled, so a placeholder stands for it until its try ends.

// longestHold is how long a placeholder keeps its place in the window, so that
// callers who give up quickly cannot flood a peer. After that it has lapsed, and
// counts only against what Linux lets an agent post.
const longestHold = 500 * time.Millisecond

// cancel ends c for a caller who has stopped waiting, unless it has just ended.
func (r *requester) cancel(c *call, cause error, onlyIfQueued bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c.state == queued || c.state != finished && !onlyIfQueued {
		r.abandon(c, cause)
	}
}

func (r *requester) abandon(c *call, cause error) {
	if errors.Is(cause, context.Canceled) || errors.Is(cause, context.DeadlineExceeded) {
		r.stats.Canceled++
	}
	if c.busy != nil {
		cause = fmt.Errorf("%w while the answer was %w", cause, c.busy)
	}
	r.withdraw(c, cause)
}

// withdraw finishes c before its try has ended.
func (r *requester) withdraw(c *call, err error) {
	if now := r.now(); c.isPosted() && !r.closed {
		holder := r.standIn(c, now)
		holder.hasPlace, c.hasPlace = true, false
		r.setDeadline(holder, now, min(holder.tryEnds-now, longestHold))
	}
	r.finish(c, err)
}

func (c *call) isPosted() bool { return (c.state == posting || c.state == awaiting) && c.wantsAnswer() }

// standIn gives the TID of the present try of c to a new placeholder.
func (r *requester) standIn(c *call, now time.Duration) *call {
	holder := &call{progress: progress{kind: placeholder, state: awaiting, tid: c.tid, tryEnds: c.deadline}}
	if c.state == posting {
		holder.tryEnds = now + r.tryLimit(c)
	}
	r.pending.handOver(c.tid, holder)
	return holder
}

// holdEnded follows the deadline of a placeholder.
func (r *requester) holdEnded(holder *call, now time.Duration) {
	if now >= holder.tryEnds || r.mostPosted == maxWindow {
		r.finish(holder, nil)
		return
	}
	holder.hasPlace = false
	r.stats.InFlight--
	r.lapse(holder, now)
	r.admitQueued()
}

func (r *requester) lapse(holder *call, now time.Duration) {
	r.lapsed++
	holder.state = awaiting
	r.setDeadline(holder, now, holder.tryEnds-now)
}

// isClogged reports whether requests wait for nothing but lapsed placeholders.
// A server has to sit that out, since it cannot bind its methods twice.
func (r *requester) isClogged() bool {
	return !r.closed && r.queued.first != nil && r.stats.InFlight == 0 && r.cfg.Handler == nil && !r.binding.IsSM
}

// rebind replaces a clogged Conn. Linux cannot cancel one send, but drops all of
// an agent's when it is closed.
func (r *requester) rebind() {
	conn, err := r.transport.Bind(r.ctx, r.binding)
	r.mu.Lock()
	r.rebinder.running = false
	if err != nil {
		r.mu.Unlock()
		r.cfg.Logger.LogAttrs(r.ctx, slog.LevelDebug, "cannot bind again", slog.String("reason", err.Error()))
		return
	}
	unused := &conn
	if f := conn.Features(); r.isClogged() && f.Retry == r.features.Retry && f.RMPP == r.features.RMPP {
		unused = r.conn.Swap(&conn)
		// Each one that ends admits a request, which joins pending.
		for c := range r.pending.all() {
			if c.kind == placeholder {
				r.finish(c, nil)
			}
		}
	}
	r.mu.Unlock()
	_ = (*unused).Close()
}
