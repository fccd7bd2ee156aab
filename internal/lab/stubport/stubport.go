// Package stubport is a Transport whose whole fabric is one function. It is for
// testing a client against answers that no faithful simulator would give.
package stubport

import (
	"context"
	"iter"
	"sync"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

// A Port implements [umad.Transport].
type Port struct {
	// Answer gets a copy of each MAD sent, one at a time. It turns a request into
	// its answer, whose method is then set, or returns false for silence.
	Answer func(m *umad.Message) bool
	// Refuse, if set, can fail a Bind.
	Refuse func(b umad.Binding) error
	Local  umad.LocalPort

	mu      sync.Mutex
	conns   map[mad.Class]*conn
	message umad.Message
}

// Bind implements [umad.Transport].
func (p *Port) Bind(_ context.Context, b umad.Binding) (umad.Conn, error) {
	if p.Refuse != nil {
		if err := p.Refuse(b); err != nil {
			return nil, err
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.conns == nil {
		p.conns = map[mad.Class]*conn{}
	}
	c := &conn{port: p, class: b.Class, queue: make(chan packet, 256), closed: make(chan struct{})}
	p.conns[b.Class] = c
	return c, nil
}

// Bound returns the number of open Conns.
func (p *Port) Bound() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.conns)
}

// Deliver makes a MAD arrive from an address.
func (p *Port) Deliver(from umad.Addr, data []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conns[mad.Class(data[1])].queue <- packet{from, [mad.Size]byte(data)}
}

// Info returns p.Local.
func (p *Port) Info(context.Context) (umad.LocalPort, error) { return p.Local, nil }

// Events yields nothing until ctx ends.
func (p *Port) Events(ctx context.Context) iter.Seq2[umad.Event, error] {
	return func(yield func(umad.Event, error) bool) {
		<-ctx.Done()
		yield(umad.Event{}, ctx.Err())
	}
}

// Close does nothing.
func (p *Port) Close() error { return nil }

type packet struct {
	from umad.Addr
	data [mad.Size]byte
}

type conn struct {
	port   *Port
	class  mad.Class
	queue  chan packet
	closed chan struct{}
	once   sync.Once
}

func (c *conn) Send(_ context.Context, p *umad.Packet) error {
	c.port.mu.Lock()
	defer c.port.mu.Unlock()
	m := &c.port.message
	m.Addr = p.Addr
	if err := m.UnmarshalBinary(p.Data); err != nil {
		return err
	}
	method, expected := c.class.ResponseMethod(m.Header.Method)
	if !c.port.Answer(m) || !expected {
		return nil
	}
	if m.Header.Method = method; c.class == mad.ClassSMDirected {
		m.Header.Status |= mad.StatusDirection
	}
	answer := packet{from: m.Addr}
	_, err := m.AppendBinary(answer.data[:0])
	c.queue <- answer
	return err
}

func (c *conn) Recv(ctx context.Context, p *umad.Packet) error {
	select {
	case next := <-c.queue:
		*p = umad.Packet{Addr: next.from, Data: append(p.Data[:0], next.data[:]...)}
		return nil
	case <-c.closed:
		return umad.ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *conn) Features() umad.Features { return umad.Features{} }

func (c *conn) Close() error {
	c.once.Do(func() {
		close(c.closed)
		c.port.mu.Lock()
		defer c.port.mu.Unlock()
		delete(c.port.conns, c.class)
	})
	return nil
}
