package ibumad

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/ibwire/ibwire/internal/rawmad"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

const (
	// keptBufferSize bounds the buffer that a Conn keeps between sends.
	keptBufferSize = 64 << 10
	// neighbourLife is how long after a write a RoCE peer counts as resolved.
	// Linux takes several seconds to give up on a neighbour.
	neighbourLife = time.Second
	// pollerTurn is a pause in which an idle program polls its descriptors.
	pollerTurn = 2 * time.Millisecond
	// duplicateWait bounds the wait for an earlier send of the same TID to leave.
	duplicateWait = 32 * time.Millisecond
	// wellKnownSA is the GUID by which Linux's own SA client addresses the SA in a GRH.
	wellKnownSA mad.GUID = 1<<57 | 2
)

// sender is the state of Send. It belongs to whoever holds the turn.
type sender struct {
	buffer []byte
	quick  bool // the write will not sleep
	err    error
	write  func(fd uintptr) // bound once, so that Send does not allocate

	neighbour mad.GID
	reached   time.Time
	wasPolled bool

	passedWithoutGRH atomic.Bool // read without the turn
}

func (c *conn) Send(ctx context.Context, p *umad.Packet) error {
	if err := c.check(ctx); err != nil {
		return err
	}
	size, err := c.wireSize(p.Data)
	if err != nil {
		return err
	}
	h := header{agent: c.agent, timeoutMS: milliseconds(p.Timeout), retries: uint32(min(max(p.Retries, 0), math.MaxInt32))}
	if err := c.port.address(&h, &p.Addr, c.class.IsSM()); err != nil {
		if ended := c.check(ctx); ended != nil {
			return ended
		}
		return err
	}
	err = c.post(ctx, &h, p.Data, size)
	if c.class == mad.ClassSA && c.wantsGRH(&h, err) {
		h.hasGRH, h.gid = true, mad.NewGID(c.port.gids.valueAt(0).Prefix(), wellKnownSA)
		err = c.post(ctx, &h, p.Data, size)
	}
	// The kernel refuses a TID that is still in flight. A MAD that expects no
	// answer is so only until its completion, which we cannot see.
	for wait := time.Millisecond; errors.Is(err, syscall.EINVAL) && p.Timeout <= 0 && wait < duplicateWait; wait *= 2 {
		select {
		case <-time.After(wait):
			err = c.post(ctx, &h, p.Data, size)
		case <-c.done:
			return c.cause
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if err == nil {
		return nil
	}
	if c.wantsGRH(&h, err) {
		return fmt.Errorf("write %s (a virtual function may need a GID in every address): %w", c.port.Path, err)
	}
	if cause := c.whySMPIsRefused(p.Data, err); cause != "" {
		return fmt.Errorf("write %s (%s): %w", c.port.Path, cause, err)
	}
	return c.explainWrite(ctx, err)
}

// wantsGRH recognises a port that refuses every address without a GRH, which
// sysfs does not tell. Until such a write has passed, none can be a duplicate.
func (c *conn) wantsGRH(h *header, err error) bool {
	return errors.Is(err, syscall.EINVAL) && !h.hasGRH && c.port.isInfiniBand() && !c.class.IsSM() && !c.tx.passedWithoutGRH.Load()
}

// wireSize checks a message and returns how many bytes of it to write.
func (c *conn) wireSize(data []byte) (int, error) {
	if len(data) < mad.HeaderSize {
		return 0, fmt.Errorf("%w: %d bytes end inside the header", mad.ErrMalformed, len(data))
	}
	if class := rawmad.MAD(data).Class(); class != c.class {
		return 0, fmt.Errorf("a Conn of class %v cannot send class %v", c.class, class)
	}
	if c.kernelRMPP && rawmad.MAD(data).IsRMPP() {
		return max(len(data), c.class.DataOffset()), nil
	}
	if len(data) > mad.Size {
		return 0, fmt.Errorf("%w: %d bytes are more than one MAD, and no transfer for the kernel to segment", mad.ErrMalformed, len(data))
	}
	return mad.Size, nil
}

// milliseconds rounds up, because zero tells the kernel to drop the response.
func milliseconds(d time.Duration) uint32 {
	if d <= 0 {
		return 0
	}
	return uint32(min((d-1)/time.Millisecond+1, math.MaxInt32))
}

// post writes one message.
func (c *conn) post(ctx context.Context, h *header, data []byte, size int) error {
	if err := c.take(ctx, &c.turn); err != nil {
		return err
	}
	tx := &c.tx
	if cap(tx.buffer) < headerSize+size {
		tx.buffer = make([]byte, headerSize+size)
	}
	tx.buffer = tx.buffer[:headerSize+size]
	h.put((*[headerSize]byte)(tx.buffer))
	clear(tx.buffer[headerSize+copy(tx.buffer[headerSize:], data):])

	peer := mad.GID(h.gid)
	resolved := c.port.isInfiniBand() || peer == tx.neighbour && time.Since(tx.reached) < neighbourLife
	local := c.class == mad.ClassSMDirected && !leavesThePort(tx.buffer[headerSize:])
	tx.quick = resolved && size <= mad.Size && !local
	if resolved && !local {
		return c.writeAndYield(peer)
	}
	// A new descriptor is ready for writing, and Go's poller asks the kernel about it once. If that waits
	// for the lock of a sleeping write, the program's timers wait too. So the poller gets its turn first.
	if !resolved && !tx.wasPolled {
		tx.wasPolled = true
		time.Sleep(pollerTurn)
	}
	// Whatever O_NONBLOCK says, write sleeps while the kernel resolves a RoCE
	// neighbour or the firmware answers a local SMP. The caller must be free to leave.
	result := make(chan error, 1)
	go func() { result <- c.writeAndYield(peer) }()
	select {
	case err := <-result:
		return err
	case <-c.done:
		return c.cause
	case <-ctx.Done():
		return ctx.Err()
	}
}

// writeAndYield writes the buffer and gives up the turn.
func (c *conn) writeAndYield(peer mad.GID) error {
	tx := &c.tx
	err := c.raw.Control(tx.write)
	if err == nil {
		err = tx.err
	}
	if tx.reached = (time.Time{}); err == nil && !c.port.isInfiniBand() {
		tx.neighbour, tx.reached = peer, time.Now()
	}
	if err == nil && peer.IsZero() {
		tx.passedWithoutGRH.Store(true)
	}
	if cap(tx.buffer) > keptBufferSize {
		tx.buffer = nil
	}
	c.turn.release()
	return err
}

func (c *conn) writeBuffer(fd uintptr) {
	if tx := &c.tx; tx.quick {
		tx.err = writeQuickly(fd, tx.buffer)
	} else {
		tx.err = writeFD(fd, tx.buffer)
	}
}

func (c *conn) explainWrite(ctx context.Context, err error) error {
	if ended := c.check(ctx); ended != nil {
		return ended
	}
	switch {
	case errors.Is(err, syscall.EIO):
		return c.removed()
	case errors.Is(err, syscall.EINVAL):
		return fmt.Errorf("write %s (the TID is still in flight, or the port rejects the address): %w", c.port.Path, err)
	case errors.Is(err, syscall.ENODATA):
		return fmt.Errorf("write %s (the local GID's slot is empty): %w", c.port.Path, err)
	case errors.Is(err, syscall.ETIMEDOUT):
		return fmt.Errorf("write %s (no neighbour has that GID): %w", c.port.Path, umad.ErrTimeout)
	}
	return fmt.Errorf("write %s: %w", c.port.Path, err)
}
