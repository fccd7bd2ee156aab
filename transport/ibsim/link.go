package ibsim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/ibwire/ibwire/mad"
)

const network = "unixgram"

// socketName is the start of the names of one simulator's sockets.
type socketName string

// maxSocketName leaves room for ":ctl", ten digits and two NULs in 108 bytes.
const maxSocketName = 92

func resolveSocketName(name string) (socketName, error) {
	name = cmp.Or(name, os.Getenv("IBSIM_SOCKNAME"), "sim")
	if len(name) > maxSocketName {
		return "", fmt.Errorf("ibsim: socket name has %d bytes; the limit is %d", len(name), maxSocketName)
	}
	return socketName(name), errPlatform
}

// addr returns an abstract name, which for ibsim includes a final NUL.
func (s socketName) addr(suffix string) *net.UnixAddr {
	return &net.UnixAddr{Net: network, Name: "@" + string(s) + ":" + suffix + "\x00"}
}

func (s socketName) serverControl() *net.UnixAddr { return s.addr("ctl") }

func (s socketName) serverData(slot uint32) *net.UnixAddr { return s.addr(fmt.Sprint("out", slot)) }

func (s socketName) clientControl(id uint32) *net.UnixAddr {
	return s.addr(fmt.Sprint("ctl", int32(id)))
}

func (s socketName) clientData(id uint32) *net.UnixAddr { return s.addr(fmt.Sprint("in", int32(id))) }

// bare strips from a socket error the names, which hold NULs.
func bare(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}

// untilDone runs io, which honours deadlines, and interrupts it when ctx ends.
func untilDone(ctx context.Context, setDeadline func(time.Time) error, io func() error) error {
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(interrupted)
		_ = setDeadline(time.Unix(1, 0)) // fails only once closed, which interrupts too
	})
	err := io()
	if !stop() {
		<-interrupted
		_ = setDeadline(time.Time{})
		if err != nil {
			return context.Cause(ctx)
		}
	}
	return bare(err)
}

// A link is either end of a data socket. It has many writers and one reader.
type link struct {
	conn     *net.UnixConn
	raw      syscall.RawConn
	extended bool

	writing  chan struct{} // a mutex that a context can stop waiting for
	out      [datagramSize]byte
	tryWrite func(fd uintptr) // made once, so that a write allocates nothing
	writeErr error
}

func newLink(conn *net.UnixConn, extended bool) *link {
	l := &link{conn: conn, extended: extended, writing: make(chan struct{}, 1)}
	l.raw, _ = conn.SyscallConn() // fails only for a nil conn
	l.tryWrite = func(fd uintptr) { l.writeErr = writeNow(fd, &l.out) }
	return l
}

// write sends m. It waits for room in the socket until ctx or life ends.
func (l *link) write(ctx, life context.Context, m *message) error {
	select {
	case l.writing <- struct{}{}:
	default:
		select {
		case l.writing <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		case <-life.Done():
			return context.Cause(life)
		}
	}
	defer func() { <-l.writing }()
	for offset := 0; offset < len(m.data); offset += mad.Size {
		m.encode(&l.out, offset, l.extended)
		if err := l.raw.Control(l.tryWrite); err != nil {
			return bare(err)
		}
		err := l.writeErr
		if errors.Is(err, syscall.EAGAIN) {
			err = l.writeSlowly(ctx, life)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *link) writeSlowly(ctx, life context.Context) error {
	either, cancel := context.WithCancelCause(life)
	defer cancel(nil)
	defer context.AfterFunc(ctx, func() { cancel(ctx.Err()) })()
	return untilDone(either, l.conn.SetWriteDeadline, func() error {
		_, err := l.conn.Write(l.out[:])
		return err
	})
}

// read passes each message to handle, which must not retain it, until the
// socket fails or is closed.
func (l *link) read(log *slog.Logger, handle func(*message)) error {
	dec := decoder{extended: l.extended}
	return bare(readDatagrams(l.raw, func(d []byte) {
		if whole, err := dec.decode(d); err != nil {
			log.Warn("ibsim: dropped a datagram", "error", err)
		} else if whole {
			handle(&dec.message)
		}
	}))
}

func orDiscard(log *slog.Logger) *slog.Logger { return cmp.Or(log, slog.New(slog.DiscardHandler)) }
