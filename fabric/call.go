package fabric

import (
	"context"
	"sync/atomic"
)

// A call is the state that the stages of one Client call share.
type call struct {
	client *Client
	ctx    context.Context
	// abort ends the call because of an error that no other request would escape.
	abort context.CancelCauseFunc
	pool  *pool
	// finder is set while counters are read.
	finder *pathFinder

	nodes, links, requests atomic.Int64
}

func (c *Client) newCall(ctx context.Context) *call {
	call := &call{client: c}
	call.ctx, call.abort = context.WithCancelCause(ctx)
	call.pool = &pool{ctx: call.ctx, window: c.window, perNode: c.cfg.NodeWindow, hardMax: c.cfg.Agent.Window, tick: call.report}
	return call
}

func (c *call) end() {
	c.report()
	c.abort(nil)
}

func (c *call) report() {
	if f := c.client.cfg.Progress; f != nil {
		f(Progress{Nodes: int(c.nodes.Load()), Links: int(c.links.Load()), Requests: int(c.requests.Load())})
	}
}

// drain runs the queued jobs, and returns the error that cut them short, if any.
func (c *call) drain() error {
	c.pool.drain()
	return context.Cause(c.ctx)
}
