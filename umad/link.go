package umad

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/ibwire/ibwire/internal/rawmad"
	"github.com/ibwire/ibwire/internal/stack"
	"github.com/ibwire/ibwire/mad"
)

// A link is what the parts of an Agent share: the Conn, and settings that never
// change. It needs no lock.
type link struct {
	transport Transport
	conn      atomic.Pointer[Conn] // the requester may replace it
	binding   Binding
	features  Features
	cfg       Config

	ctx        context.Context // ends with the Agent, and its cause says why
	goroutines sync.WaitGroup
	counters   counters
}

func (l *link) err() error {
	if l.ctx.Err() == nil { // cheaper than Cause
		return nil
	}
	return context.Cause(l.ctx)
}

// complete fills in what the class implies.
func (l *link) complete(addr Addr) Addr {
	if l.binding.Class.IsSM() {
		return addr
	}
	if addr.QP == 0 {
		addr.QP = 1
	}
	if addr.QKey == 0 {
		addr.QKey = mad.DefaultQKey
	}
	return addr
}

// encode puts m into p, under the Agent's class.
func (l *link) encode(p *Packet, m *Message) error {
	p.Addr = l.complete(m.Addr)
	if err := p.Addr.Validate(); err != nil {
		return err
	}
	b, h := &l.binding, m.Header
	if h.Class != 0 && h.Class != b.Class {
		return fmt.Errorf("message of class %v on an agent of class %v", h.Class, b.Class)
	}
	h.BaseVersion, h.Class, h.ClassVersion = mad.BaseVersion, b.Class, b.Version
	if size := b.Class.DataOffset() + len(m.Data); size > max(l.cfg.RMPP.MaxMessage, mad.Size) {
		return fmt.Errorf("message of %d bytes is over the limit of %d", size, l.cfg.RMPP.MaxMessage)
	}
	var err error
	if p.Data, err = m.appendWithHeader(p.Data[:0], &h); err != nil {
		return err
	}
	if h.Method == mad.MethodTrapRepress && rawmad.MAD(p.Data).IsRMPP() {
		return errors.New("a TrapRepress cannot be a transfer: with no R bit, its ACKs would go astray")
	}
	if b.Class.HasOUI() {
		rawmad.MAD(p.Data).SetOUI(b.OUI)
	}
	return nil
}

func (l *link) send(ctx context.Context, p *Packet) error {
	err := (*l.conn.Load()).Send(ctx, p)
	switch {
	case err == nil:
		l.counters.packetsSent.Add(1)
	case l.err() != nil:
		return l.err()
	case ctx.Err() == nil:
		l.counters.sendErrors.Add(1)
	}
	return err
}

func (l *link) log(level slog.Level, text string, addr Addr, h *mad.Header, reason string) {
	l.cfg.Logger.LogAttrs(l.ctx, level, text, slog.String("reason", reason), slog.String("peer", addr.String()),
		slog.String("class", h.Class.String()), slog.String("method", h.Method.String()),
		slog.String("attribute", h.AttributeID.String()), slog.String("tid", h.TID.String()))
}

// An errand is a goroutine that exists only while it has work, so that an idle
// Agent costs little. Its owner's lock guards it, and run clears running under
// that lock when it finds nothing left.
type errand struct {
	running bool
	run     func()
	group   *sync.WaitGroup
}

func (l *link) newErrand(work func()) errand {
	return errand{group: &l.goroutines, run: func() {
		defer l.goroutines.Done()
		stack.Grow()
		work()
	}}
}

func (e *errand) start() {
	if !e.running {
		e.running = true
		e.group.Add(1)
		go e.run()
	}
}
