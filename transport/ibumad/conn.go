package ibumad

import (
	"context"
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/ibwire/ibwire/internal/eventhub"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

// conn is one kernel agent on a descriptor of its own. Agent IDs are reused at
// once, so on a shared descriptor a new agent could read an old one's MADs.
type conn struct {
	file       *os.File
	raw        syscall.RawConn
	agent      uint32
	class      mad.Class
	port       *endpoint
	hub        *eventhub.Hub
	kernelRMPP bool
	release    func() // gives up the issm device; may be nil

	// turn is held during each read and write. The kernel serializes them as
	// well, but nothing can interrupt a wait for its lock.
	turn lock
	tx   sender
	rx   receiver

	ending sync.Once
	done   chan struct{}
	cause  error // set before ended, and that before done is closed
	ended  atomic.Bool

	detachMu sync.Mutex
	detach   func()
}

func newConn(file *os.File, agent uint32, class mad.Class, port *endpoint, hub *eventhub.Hub) *conn {
	c := &conn{
		file: file, agent: agent, class: class, port: port, hub: hub,
		done: make(chan struct{}),
	}
	c.raw, _ = file.SyscallConn() // fails only for a nil file
	c.tx.write, c.rx.read = c.writeBuffer, c.readMessage
	c.turn.init()
	c.rx.busy.init()
	return c
}

// attach lets fatal events and the Transport's Close end c.
func (c *conn) attach(qp mad.QPN) error {
	c.detachMu.Lock()
	detach, err := c.hub.Attach(qp, c.end)
	c.detach = detach
	c.detachMu.Unlock()
	if err != nil {
		c.end(err)
	}
	return err
}

func (c *conn) Features() umad.Features { return umad.Features{Retry: true, RMPP: c.kernelRMPP} }

func (c *conn) Close() error {
	c.end(umad.ErrClosed)
	return nil
}

func (c *conn) end(cause error) {
	c.ending.Do(func() {
		c.cause = cause
		c.ended.Store(true)
		close(c.done)
		c.file.Close()                         // unregisters the agent and wakes Recv
		c.turn.take(context.Background(), nil) // waits for a write in the background, and is never given back
		c.rx.unwatch()
		if c.release != nil {
			c.release()
		}
		c.detachMu.Lock()
		defer c.detachMu.Unlock()
		if c.detach != nil {
			c.detach()
		}
	})
}

// check returns why a call must end, or nil.
func (c *conn) check(ctx context.Context) error {
	if c.ended.Load() {
		return c.cause
	}
	return ctx.Err()
}

// take gets a lock, unless the call must end first.
func (c *conn) take(ctx context.Context, l *lock) error {
	if l.take(ctx, c.done) {
		return nil
	}
	return c.check(ctx)
}

// removed ends the whole Transport after the descriptor gave EIO.
func (c *conn) removed() error {
	c.hub.Fail(removedError(c.port))
	c.end(c.hub.Err())
	return c.cause
}
