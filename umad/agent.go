package umad

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ibwire/ibwire/mad"
)

// An Agent makes and serves the requests of one class on one port. It is safe
// for concurrent use.
type Agent struct {
	conn     Conn
	binding  Binding
	features Features
	cfg      Config

	ctx        context.Context // ends with the Agent, and its cause is Err
	stop       context.CancelCauseFunc
	goroutines sync.WaitGroup
	closeOnce  sync.Once

	calls     []*call // the window
	idleCalls chan *call
	// These spare each request the lock.
	requests, packetsSent atomic.Uint64
	wasRedirected         atomic.Bool

	// mu guards what follows, and is never held across a call of the Conn.
	mu        sync.Mutex
	stats     Stats
	nextTID   uint32
	pending   map[uint32]*call
	redirects map[host]Addr
	server    server
	transfers transferTable
}

// NewAgent binds b on t. A zero b.Version means the class's usual one. ctx
// covers only the binding, and closing the Agent leaves t open.
func NewAgent(ctx context.Context, t Transport, b Binding, cfg *Config) (*Agent, error) {
	a := &Agent{cfg: cfg.withDefaults(), pending: map[uint32]*call{}, redirects: map[host]Addr{}}
	if (a.cfg.Handler == nil) != (len(b.Methods) == 0) {
		return nil, errors.New("umad: Binding.Methods and Config.Handler must be set together")
	}
	if b.Class.HasOUI() && (b.OUI == 0 || b.OUI >= 1<<24) {
		return nil, fmt.Errorf("umad: class %v needs a non-zero 24-bit OUI, not %v", b.Class, b.OUI)
	}
	if b.Version == 0 {
		b.Version = usualVersion(b.Class)
	}
	b.Methods = slices.Clone(b.Methods)
	a.binding = b
	b.Methods = withAckMethods(b.Class, b.Methods)
	conn, err := t.Bind(ctx, b)
	if err != nil {
		return nil, err
	}
	a.conn, a.features = conn, conn.Features()
	a.ctx, a.stop = context.WithCancelCause(context.Background())
	// The kernel discards an RMPP request whose TID it saw in the last 10 s,
	// which a restarted program that counted from 0 would run into.
	a.nextTID = rand.Uint32()
	a.idleCalls = make(chan *call, a.cfg.Window)
	for range a.cfg.Window {
		c := newCall()
		a.calls = append(a.calls, c)
		a.idleCalls <- c
	}
	if a.runsRMPP() {
		a.startTransfers()
	}
	if a.cfg.Handler != nil {
		a.startServer()
	}
	a.goroutines.Go(a.receiveLoop)
	return a, nil
}

func usualVersion(c mad.Class) uint8 {
	if c == mad.ClassSA || c == mad.ClassCM || c == mad.ClassCongestion {
		return 2
	}
	return 1
}

// withAckMethods adds the methods under which the ACKs of answers arrive. An
// ACK has the answer's method without its R bit, so that of a Set is a Get.
func withAckMethods(c mad.Class, served []mad.Method) []mad.Method {
	all := slices.Clone(served)
	for _, m := range served {
		response, _ := c.ResponseMethod(m)
		ack := response &^ mad.MethodResponseBit
		if c.HasRMPP() && ack != response && !slices.Contains(all, ack) {
			all = append(all, ack)
		}
	}
	return all
}

func (a *Agent) runsRMPP() bool { return a.binding.Class.HasRMPP() && !a.features.RMPP }

// Features returns those of the Agent's Conn.
func (a *Agent) Features() Features { return a.features }

// Done is closed when the Agent has been closed or its Conn has failed.
func (a *Agent) Done() <-chan struct{} { return a.ctx.Done() }

// Err returns nil until Done is closed, and then [ErrClosed] or why the Conn failed.
func (a *Agent) Err() error {
	if a.ctx.Err() == nil { // cheaper than Cause
		return nil
	}
	return context.Cause(a.ctx)
}

func (a *Agent) end(cause error) {
	a.mu.Lock() // so that nothing starts a goroutine after this
	a.stop(cause)
	a.mu.Unlock()
	for _, c := range a.calls {
		c.timer.Stop()
		c.signal()
	}
}

// Close fails the requests under way with [ErrClosed] and waits for every
// goroutine of the Agent, so a Handler must not call it.
func (a *Agent) Close() error {
	var err error
	a.closeOnce.Do(func() {
		a.end(ErrClosed)
		err = a.conn.Close()
		a.goroutines.Wait()
	})
	return err
}

// complete fills in what the class implies.
func (a *Agent) complete(addr Addr) Addr {
	if a.binding.Class.IsSM() {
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

// ouiOffset is the place of the OUI in a MAD of a class that has one.
const ouiOffset = 37

// encode puts m into p, under the Agent's class.
func (a *Agent) encode(p *Packet, m *Message) error {
	p.Addr = a.complete(m.Addr)
	if err := p.Addr.Validate(); err != nil {
		return err
	}
	b, h := &a.binding, m.Header
	if h.Class != 0 && h.Class != b.Class {
		return fmt.Errorf("message of class %v on an agent of class %v", h.Class, b.Class)
	}
	h.BaseVersion, h.Class, h.ClassVersion = mad.BaseVersion, b.Class, b.Version
	if size := b.Class.DataOffset() + len(m.Data); size > max(a.cfg.RMPP.MaxMessage, mad.Size) {
		return fmt.Errorf("message of %d bytes is over the limit of %d", size, a.cfg.RMPP.MaxMessage)
	}
	var err error
	if p.Data, err = m.appendWithHeader(p.Data[:0], &h); err != nil {
		return err
	}
	if h.Method == mad.MethodTrapRepress && isRMPP(b.Class, p.Data) {
		return errors.New("a TrapRepress cannot be a transfer: with no R bit, its ACKs would go astray")
	}
	if b.Class.HasOUI() {
		p.Data[ouiOffset], p.Data[ouiOffset+1], p.Data[ouiOffset+2] = byte(b.OUI>>16), byte(b.OUI>>8), byte(b.OUI)
	}
	return nil
}

func (a *Agent) send(ctx context.Context, p *Packet) error {
	err := a.conn.Send(ctx, p)
	switch {
	case err == nil:
		a.packetsSent.Add(1)
	case a.Err() != nil:
		return a.Err()
	case ctx.Err() == nil:
		a.count(&a.stats.SendErrors)
	}
	return err
}

func (a *Agent) count(counter *uint64) {
	a.mu.Lock()
	*counter++
	a.mu.Unlock()
}

func (a *Agent) log(level slog.Level, text string, addr Addr, h *mad.Header, reason string) {
	a.cfg.Logger.LogAttrs(a.ctx, level, text, slog.String("reason", reason), slog.String("peer", addr.String()),
		slog.String("class", h.Class.String()), slog.String("method", h.Method.String()),
		slog.String("attribute", h.AttributeID.String()), slog.String("tid", h.TID.String()))
}

// keptBuffer is the largest buffer kept for reuse, so that one large message
// does not pin its memory for the life of the Agent.
const keptBuffer = 64 << 10

func trimmed(b []byte) []byte {
	if cap(b) > keptBuffer {
		return nil
	}
	return b[:0]
}

// moveInto decodes p into m. A large message changes hands instead of being copied.
func moveInto(m *Message, p *Packet) {
	data, _ := m.unmarshalHeaders(p.Data) // its length was checked on arrival
	m.Addr = p.Addr
	if len(data) > keptBuffer && cap(m.Data) < len(data) {
		m.Data, p.Data = data, nil
		return
	}
	m.Data = append(m.Data[:0], data...)
}
