package sa_test

import (
	"context"
	"encoding/binary"
	"iter"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibwire/ibwire/internal/lab/seeded"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/umad"
)

func TestMain(m *testing.M) { seeded.Main(m) }

// A subnet joins ports by LID. Unlike the simulator it has no SM, so a test
// decides what each port believes and what each peer says.
type subnet struct {
	tb       testing.TB
	features umad.Features

	mu    sync.Mutex
	ports map[mad.LID]*port
	drop  func(from, to mad.LID, data []byte) bool
}

const (
	smLID     mad.LID = 1
	clientLID mad.LID = 10
	testKey   mad.Key = 0x1122334455667788
)

func newSubnet(tb testing.TB, features umad.Features) *subnet {
	return &subnet{tb: tb, features: features, ports: map[mad.LID]*port{}}
}

// inBubble runs f in fake time, which also fails if a goroutine outlives it.
func inBubble(t *testing.T, name string, f func(*testing.T, *subnet)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { f(t, newSubnet(t, umad.Features{})) })
	})
}

func (n *subnet) setDrop(drop func(from, to mad.LID, data []byte) bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.drop = drop
}

func gidOf(lid mad.LID) mad.GID { return mad.NewGID(0xfec0<<48, mad.GUID(lid)) }

func (n *subnet) port(lid mad.LID) *port {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ports[lid] == nil {
		n.ports[lid] = &port{subnet: n, askers: map[uint32]*conn{}, info: umad.LocalPort{
			Device: "test0", Port: 1, State: mad.PortActive, GUID: mad.GUID(lid), LID: lid, SM: umad.Addr{LID: smLID}, GIDs: []mad.GID{gidOf(lid)},
		}}
	}
	return n.ports[lid]
}

func (n *subnet) client(cfg *sa.Config) *sa.Client {
	n.tb.Helper()
	return n.clientAt(clientLID, cfg)
}

func (n *subnet) clientAt(lid mad.LID, cfg *sa.Config) *sa.Client {
	n.tb.Helper()
	c, err := sa.NewClient(n.tb.Context(), n.port(lid), cfg)
	check(n.tb, err)
	n.tb.Cleanup(func() { _ = c.Close() })
	return c
}

func (n *subnet) serveWith(lid mad.LID, cfg *sa.ServerConfig) *sa.Server {
	n.tb.Helper()
	s, err := sa.NewServer(n.tb.Context(), n.port(lid), cfg)
	check(n.tb, err)
	n.tb.Cleanup(func() { _ = s.Close() })
	return s
}

func (n *subnet) serve(lid mad.LID, handlers ...sa.Handler) *sa.Server {
	n.tb.Helper()
	return n.serveWith(lid, &sa.ServerConfig{Handlers: handlers, SMKey: testKey})
}

// script answers each request to lid with the bytes that answer returns, under
// the request's TID. No code of package sa is on that side.
func (n *subnet) script(lid mad.LID, answer func(request []byte) []byte) {
	p := n.port(lid)
	n.mu.Lock()
	defer n.mu.Unlock()
	p.script = answer
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

type port struct {
	*subnet
	info      umad.LocalPort
	infoReads int
	infoTakes time.Duration
	stall     chan struct{} // if not nil, a ReportResp is not sent until it is closed
	conns     []*conn
	askers    map[uint32]*conn
	listeners []chan umad.Event
	script    func([]byte) []byte
}

func (p *port) change(edit func(*umad.LocalPort), events ...umad.EventKind) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if edit != nil {
		edit(&p.info)
	}
	for _, kind := range events {
		for _, listener := range p.listeners {
			listener <- umad.Event{Kind: kind}
		}
	}
}

func (p *port) moveSM(lid mad.LID, events ...umad.EventKind) {
	p.change(func(info *umad.LocalPort) { info.SM.LID = lid }, events...)
}

func (p *port) Info(context.Context) (umad.LocalPort, error) {
	time.Sleep(p.infoTakes)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.infoReads++
	return p.info, nil
}

func (p *port) Events(ctx context.Context) iter.Seq2[umad.Event, error] {
	events := make(chan umad.Event, 64)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.listeners = append(p.listeners, events)
	return func(yield func(umad.Event, error) bool) {
		for {
			select {
			case ev := <-events:
				if !yield(ev, nil) {
					return
				}
			case <-ctx.Done():
				yield(umad.Event{}, ctx.Err())
				return
			}
		}
	}
}

func (p *port) Bind(_ context.Context, b umad.Binding) (umad.Conn, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, method := range b.Methods {
		if p.serving(method) != nil {
			return nil, umad.ErrInUse
		}
	}
	c := &conn{port: p, methods: b.Methods, inbox: make(chan umad.Packet, 256), closed: make(chan struct{})}
	p.conns = append(p.conns, c)
	return c, nil
}

func (p *port) serving(method mad.Method) *conn {
	for _, c := range p.conns {
		if slices.Contains(c.methods, method) {
			return c
		}
	}
	return nil
}

func (p *port) openConns() []*conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.conns)
}

func (p *port) Close() error {
	for _, c := range p.openConns() {
		_ = c.Close()
	}
	return nil
}

type conn struct {
	port    *port
	methods []mad.Method
	inbox   chan umad.Packet
	closed  chan struct{}
}

func (c *conn) Features() umad.Features { return c.port.features }

func (c *conn) Close() error {
	c.port.mu.Lock()
	defer c.port.mu.Unlock()
	if i := slices.Index(c.port.conns, c); i >= 0 {
		c.port.conns = slices.Delete(c.port.conns, i, i+1)
		close(c.closed)
	}
	return nil
}

func (c *conn) Recv(ctx context.Context, p *umad.Packet) error {
	select {
	case *p = <-c.inbox:
		return nil
	case <-c.closed:
		return umad.ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *conn) Send(_ context.Context, p *umad.Packet) error {
	from, data := c.port, slices.Clone(p.Data)
	if mad.Method(data[3]) == mad.MethodReportResp && from.stall != nil {
		<-from.stall
	}
	from.mu.Lock()
	defer from.mu.Unlock()
	method, tid := mad.Method(data[3]), binary.BigEndian.Uint32(data[12:])
	to := from.ports[p.Addr.LID]
	if to == nil || from.drop != nil && from.drop(from.info.LID, p.Addr.LID, data) {
		return nil
	}
	target, source := to.askers[tid], umad.Addr{LID: from.info.LID, QP: 1}
	if method&mad.MethodResponseBit == 0 {
		from.askers[tid], target = c, to.serving(method)
	}
	if to.script != nil {
		if data = slices.Clone(to.script(data)); data == nil {
			return nil
		}
		copy(data[8:16], p.Data[8:16])
		target, source = c, p.Addr
	}
	if target != nil {
		select {
		case target.inbox <- umad.Packet{Addr: source, Data: data}:
		default:
		}
	}
	return nil
}
