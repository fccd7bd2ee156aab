package ibumad

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

const (
	// largestMAD is that of Omni-Path. A read with no room for one MAD gives EINVAL.
	largestMAD = 2048
	// plainSize is that of a message that holds one InfiniBand MAD.
	plainSize = headerSize + mad.Size
	// batchSize is how many messages one system call may read.
	batchSize = 32
)

// receiver is the state of Recv. It belongs to whoever holds busy.
type receiver struct {
	busy lock
	read func(fd uintptr) bool // bound once, so that Recv does not allocate

	// The arguments and results of read.
	ctx    context.Context
	packet *umad.Packet
	header header
	err    error

	batch  batch
	unread []byte // messages in batch that Recv has yet to return

	watchMu sync.Mutex
	watched <-chan struct{}
	stop    func() bool
}

// Recv never looks at ctx once it has filled p, and keeps the rest of a batch
// for the next call, so a cancellation cannot lose a message.
func (c *conn) Recv(ctx context.Context, p *umad.Packet) error {
	rx := &c.rx
	if err := c.take(ctx, &rx.busy); err != nil {
		return err
	}
	defer func() {
		rx.ctx, rx.packet = nil, nil
		rx.busy.release()
	}()
	rx.ctx, rx.packet = ctx, p
	for {
		err := c.check(ctx)
		if err != nil {
			return err
		}
		if len(rx.unread) > 0 {
			rx.err = rx.takeUnread()
		} else {
			c.watch(ctx)
			err = c.raw.Read(rx.read)
		}
		if errors.Is(err, os.ErrDeadlineExceeded) {
			// A context ended, perhaps an earlier call's. Clearing the deadline
			// before check looks at this one loses no wake-up.
			_ = c.file.SetReadDeadline(time.Time{})
			continue
		}
		if err != nil {
			// After a removal the poller refuses the descriptor; only a read says why.
			rx.err = err
			_ = c.raw.Control(func(fd uintptr) { rx.read(fd) })
		}
		if rx.err != nil {
			return c.explainRead(ctx, rx.err)
		}
		p.Addr = c.port.remote(&rx.header, c.class.IsSM())
		p.Timeout, p.Retries, p.Err = 0, 0, sendError(rx.header.status)
		return nil
	}
}

// readMessage reports false if nothing is queued.
func (c *conn) readMessage(fd uintptr) bool {
	rx := &c.rx
	if rx.err = c.take(rx.ctx, &c.turn); rx.err != nil {
		return true
	}
	rx.unread, rx.err = rx.batch.read(fd)
	switch rx.err {
	case nil:
		rx.err = rx.takeUnread()
	case syscall.ENOSPC, syscall.EINVAL: //nolint:errorlint // the bare errno, on the hot path
		// The next message is longer than one MAD, and still queued.
		read := func(b []byte) (int, error) { return readFD(fd, b) }
		rx.header, rx.err = readPacket(read, rx.batch.buffer[:headerSize+largestMAD], rx.packet)
	}
	c.turn.release()
	return rx.err != syscall.EAGAIN //nolint:errorlint // the bare errno, on the hot path
}

// takeUnread moves the next message of a batch to the packet. Only the last of
// a batch can be short.
func (rx *receiver) takeUnread() (err error) {
	message := rx.unread[:min(len(rx.unread), plainSize)]
	rx.unread = rx.unread[len(message):]
	if rx.header, err = parseHeader(message); err == nil {
		rx.packet.Data = append(rx.packet.Data[:0], message[headerSize:]...)
	}
	return err
}

// readPacket reads one message into p.Data, by way of first if it is small.
func readPacket(read func([]byte) (int, error), first []byte, p *umad.Packet) (header, error) {
	buffer := first
	n, err := read(buffer)
	// A long transfer stays queued, and its header tells the size it needs.
	for err == syscall.ENOSPC { //nolint:errorlint // the bare errno, on the hot path
		h, _ := parseHeader(buffer)
		size := int(h.length)
		if size <= len(buffer) {
			return header{}, fmt.Errorf("the kernel asks for %d bytes after refusing %d: %w", h.length, len(buffer), err)
		}
		buffer = slices.Grow(p.Data[:0], size)[:size]
		p.Data = buffer[:0]
		n, err = read(buffer)
	}
	if err != nil {
		return header{}, err
	}
	h, err := parseHeader(buffer[:n])
	if err == nil {
		p.Data = append(p.Data[:0], buffer[headerSize:n]...)
	}
	return h, err
}

func sendError(status uint32) error {
	switch errno := syscall.Errno(status); errno {
	case 0:
		return nil
	case syscall.ETIMEDOUT:
		return umad.ErrTimeout
	default:
		return fmt.Errorf("the kernel could not send: %w", errno)
	}
}

func (c *conn) explainRead(ctx context.Context, err error) error {
	if ended := c.check(ctx); ended != nil {
		return ended
	}
	if errors.Is(err, syscall.EIO) {
		return c.removed()
	}
	c.end(fmt.Errorf("read %s: %w", c.port.Path, err))
	return c.cause
}

// watch makes the end of ctx wake the poller. The watch outlasts the call,
// because a receive loop passes the same context every time.
func (c *conn) watch(ctx context.Context) {
	rx := &c.rx
	rx.watchMu.Lock()
	defer rx.watchMu.Unlock()
	done := ctx.Done()
	if done == nil || done == rx.watched || c.check(ctx) != nil {
		return
	}
	if rx.stop != nil {
		rx.stop()
	}
	rx.watched = done
	rx.stop = context.AfterFunc(ctx, func() { _ = c.file.SetReadDeadline(time.Unix(1, 0)) })
}

func (rx *receiver) unwatch() {
	rx.watchMu.Lock()
	defer rx.watchMu.Unlock()
	if rx.stop != nil {
		rx.stop()
	}
}
