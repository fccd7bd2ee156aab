package ibsim

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/ibwire/ibwire/internal/rawmad"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

const (
	maxQueuedPackets = 1024
	maxQueuedBytes   = 2 * maxMessageSize
)

type conn struct {
	t        *Transport
	id       connID
	binding  umad.Binding
	features umad.Features

	life context.Context
	end  context.CancelCauseFunc

	queue     chan queued
	longBytes atomic.Int64 // in queue
}

// queued is a packet that awaits Recv. It holds a MAD by value, so that
// queueing one allocates nothing.
type queued struct {
	lid   mad.LID
	size  uint16 // of short
	qp    mad.QPN
	err   error
	long  []byte
	short [mad.Size]byte
}

func newConn(t *Transport, id connID, b umad.Binding) *conn {
	// ibsim's peers expect a kernel to do RMPP for them, and never acknowledge.
	c := &conn{t: t, id: id, binding: b, features: umad.Features{RMPP: true}, queue: make(chan queued, maxQueuedPackets)}
	c.life, c.end = context.WithCancelCause(t.life)
	return c
}

func (c *conn) listens() bool { return len(c.binding.Methods) > 0 || c.binding.IsSM }

func (c *conn) Features() umad.Features { return c.features }

func (c *conn) Close() error {
	c.end(umad.ErrClosed)
	c.t.mu.Lock()
	defer c.t.mu.Unlock()
	c.t.unbindLocked(c)
	return nil
}

// ended returns why a call cannot start.
func (c *conn) ended(ctx context.Context) error {
	if c.life.Err() != nil {
		return context.Cause(c.life)
	}
	return ctx.Err()
}

func (c *conn) Send(ctx context.Context, p *umad.Packet) error {
	if err := c.ended(ctx); err != nil {
		return err
	}
	if err := c.validate(p); err != nil {
		return fmt.Errorf("ibsim: %w", err)
	}
	m := outgoing(p.Addr, p.Data)
	var scratch [mad.Size]byte
	if c.t.main.extended {
		m.conn, m.timeout, m.retries = c.id, p.Timeout, p.Retries
	} else {
		m.data = c.wrap(&scratch, p)
	}
	return c.t.check(c.t.main.write(ctx, c.life, &m))
}

func (c *conn) validate(p *umad.Packet) error {
	size := len(p.Data)
	switch {
	case size < mad.HeaderSize:
		return fmt.Errorf("%w: %d bytes are less than a header", mad.ErrMalformed, size)
	case rawmad.MAD(p.Data).Class() != c.binding.Class:
		return fmt.Errorf("a MAD of class %v on a Conn of class %v", rawmad.MAD(p.Data).Class(), c.binding.Class)
	case size <= mad.Size:
	case !c.t.main.extended:
		return fmt.Errorf("a message of %d bytes; ibsim carries %d and has no RMPP", size, mad.Size)
	case !c.features.RMPP || !isTransfer(p.Data):
		return fmt.Errorf("a MAD of %d bytes; the limit is %d", size, mad.Size)
	case size > maxMessageSize:
		return fmt.Errorf("a transfer of %d bytes; the limit is %d", size, maxMessageSize)
	}
	return cmp.Or(p.Addr.Validate(), c.t.checkSource(&p.Addr))
}

// checkSource refuses a P_Key or GID that the port lacks. Neither is carried,
// but a mistake that hardware would refuse should not pass in a simulation.
func (t *Transport) checkSource(a *umad.Addr) error {
	port := t.port.Load()
	if a.PKey != 0 && !slices.ContainsFunc(port.PKeys, func(k mad.PKey) bool { return k != 0 && k.Partition() == a.PKey.Partition() }) {
		return fmt.Errorf("P_Key %v is not in the port's table", a.PKey)
	}
	if gid := a.GRH.LocalGID; !gid.IsZero() && !slices.Contains(port.GIDs, gid) {
		return fmt.Errorf("GID %v is not in the port's table", gid)
	}
	return nil
}

// wrap copies p's MAD to scratch in the form that crosses ibsim.
func (c *conn) wrap(scratch *[mad.Size]byte, p *umad.Packet) []byte {
	data := scratch[:]
	n := copy(data, p.Data)
	if isTransfer(data) {
		data = data[:max(n, c.binding.Class.DataOffset())]
		markOnlySegment(data)
	}
	var h mad.Header
	if _ = h.UnmarshalBinary(data); !h.IsResponse() {
		owner := uint16(c.id)
		if p.Timeout <= 0 {
			owner |= tidUnanswered
		}
		binary.BigEndian.PutUint16(data[tidOwnerOffset:], owner)
	}
	return data
}

// deliver queues a copy of data for Recv, without waiting.
func (c *conn) deliver(from umad.Addr, data []byte, err error) {
	q := queued{lid: from.LID, qp: from.QP, err: err}
	if len(data) <= mad.Size {
		q.size = uint16(copy(q.short[:], data))
	} else if c.longBytes.Load()+int64(len(data)) <= maxQueuedBytes {
		q.long = bytes.Clone(data)
	}
	if q.size > 0 || q.long != nil {
		select {
		case c.queue <- q:
			c.longBytes.Add(int64(len(q.long)))
			return
		default:
		}
	}
	c.t.log.Warn("ibsim: dropped a packet because Recv is not keeping up", "class", c.binding.Class)
}

func (c *conn) Recv(ctx context.Context, p *umad.Packet) error {
	if err := c.ended(ctx); err != nil {
		return err
	}
	var q queued
	select {
	case q = <-c.queue:
	default:
		select {
		case q = <-c.queue:
		case <-ctx.Done():
			return ctx.Err()
		case <-c.life.Done():
			return context.Cause(c.life)
		}
	}
	data := q.long
	if data == nil {
		data = append(p.Data[:0], q.short[:q.size]...)
	} else {
		c.longBytes.Add(-int64(len(data)))
	}
	*p = umad.Packet{Addr: address(q.lid, q.qp), Data: data, Err: q.err}
	return nil
}
