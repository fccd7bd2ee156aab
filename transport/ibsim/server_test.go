//go:build linux

package ibsim_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/transport/ibsim"
	"github.com/ibwire/ibwire/umad"
)

// fakePort is a port with no SMA, whose Conns the test plays.
type fakePort struct {
	features umad.Features
	bound    chan *fakeConn
	closed   chan struct{}
}

type fakeConn struct {
	binding        umad.Binding
	features       umad.Features
	sent, received chan umad.Packet
	closed         atomic.Bool
}

const portGUID = 0x0002c90300001000 // the same as its node's, as on many adapters

func (p *fakePort) Bind(_ context.Context, b umad.Binding) (umad.Conn, error) {
	if b.Class.IsSM() && b.Methods == nil {
		return nil, errors.New("no QP0")
	}
	c := &fakeConn{binding: b, features: p.features, sent: make(chan umad.Packet, 16), received: make(chan umad.Packet, 4096)}
	p.bound <- c
	return c, nil
}

func (*fakePort) Info(context.Context) (umad.LocalPort, error) {
	return umad.LocalPort{
		Device: "fake", Port: 2, NodeGUID: portGUID, GUID: portGUID, State: mad.PortActive, LID: 12, LMC: 2, SM: smAddr,
		PKeys: []mad.PKey{0x7fff, 0x8001}, GIDs: []mad.GID{mad.NewGID(0xfec0<<48, portGUID)},
	}, nil
}

func (*fakePort) Events(context.Context) iter.Seq2[umad.Event, error] { return nil }
func (p *fakePort) Close() error                                      { close(p.closed); return nil }
func (c *fakeConn) Features() umad.Features                           { return c.features }
func (c *fakeConn) Close() error                                      { c.closed.Store(true); return nil }

func (c *fakeConn) Send(_ context.Context, p *umad.Packet) error {
	if p.Addr.LID == 0 {
		return errors.New("LID 0 is reserved")
	}
	sent := *p
	sent.Data = slices.Clone(p.Data)
	c.sent <- sent
	return nil
}

func (c *fakeConn) Recv(ctx context.Context, p *umad.Packet) error {
	select {
	case *p = <-c.received:
		p.Data = slices.Clone(p.Data)
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func next[T any](t testing.TB, c <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-c:
	case <-time.After(patience):
		t.Fatal("nothing happened")
	}
	return v
}

type testServer struct {
	socket string
	ports  chan *fakePort
}

func startServer(t testing.TB, features umad.Features, cfg ibsim.ServerConfig) *testServer {
	s := &testServer{privateSocket(), make(chan *fakePort, 100)}
	cfg.Socket = s.socket
	if cfg.Timeout == 0 {
		cfg.Timeout = time.Hour
	}
	server := must(ibsim.NewServer(func(_ context.Context, node string) (umad.Transport, error) {
		if node == "nowhere" {
			return nil, errors.New("no node is called that")
		}
		p := &fakePort{features, make(chan *fakeConn, 16), make(chan struct{})}
		s.ports <- p
		return p, nil
	}, &cfg))
	t.Cleanup(func() { server.Close() })
	return s
}

// cClient does what libumad2sim does.
type cClient struct {
	t             testing.TB
	control, data *net.UnixConn
	slot          uint32
	port          *fakePort
}

var lastPID atomic.Uint32

// attach returns nil if the server refuses.
func (s *testServer) attach(t testing.TB, issm uint32) *cClient {
	pid := lastPID.Add(1)
	c := &cClient{t: t}
	c.control = must(net.DialUnix("unixgram", abstract(s.socket, fmt.Sprint("ctl", pid)), abstract(s.socket, "ctl")))
	c.data = must(net.ListenUnixgram("unixgram", abstract(s.socket, fmt.Sprint("in", pid))))
	t.Cleanup(c.die)
	reply := c.call(1, pid, 0, issm)
	if reply == nil {
		return nil
	}
	c.slot, c.port = host.Uint32(reply), next(t, s.ports)
	var err error
	if must(c.data.SyscallConn()).Control(func(fd uintptr) {
		err = syscall.Connect(int(fd), &syscall.SockaddrUnix{Name: abstract(s.socket, fmt.Sprint("out", c.slot)).Name})
	}) != nil || err != nil {
		t.Fatal(err)
	}
	return c
}

// call returns nil for a refusal.
func (c *cClient) call(kind uint32, words ...uint32) []byte {
	b := make([]byte, 80)
	for i, v := range append([]uint32{0xdeadbeef, c.slot, kind, 64}, words...) {
		host.PutUint32(b[4*i:], v)
	}
	_ = c.control.SetDeadline(time.Now().Add(patience))
	must(c.control.Write(b))
	if n := must(c.control.Read(b)); n != 80 || host.Uint32(b[8:]) != kind {
		return nil
	}
	return b[16:]
}

func (c *cClient) die() {
	c.control.Close()
	c.data.Close()
}

func (c *cClient) ask(lid uint16, request []byte) {
	must(c.data.Write(datagram{dlid: lid, dqp: 1, sqp: 1, mad: request}.bytes()))
}

func TestServerDescribesThePort(t *testing.T) {
	c := startServer(t, umad.Features{}, ibsim.ServerConfig{}).attach(t, 0)
	node, port := c.call(7), c.call(8)
	if got := be.Uint64(node[12:]) + uint64(port[28]); got != portGUID || port[28] != 2 {
		t.Errorf("the C library would take port %d's GUID for %#x", port[28], got)
	}
	if be.Uint16(port[8:]) != 0xfec0 || be.Uint16(port[16:]) != 12 || be.Uint16(port[18:]) != 1 || port[32]&15 != 4 || port[34]&7 != 2 {
		t.Errorf("PortInfo %x", port)
	}
	if keys := c.call(10); !bytes.HasPrefix(keys, []byte{0x7f, 0xff, 0x80, 1, 0, 0}) {
		t.Errorf("P_Keys %x", keys)
	}
	if c.call(4) == nil || c.call(11) != nil {
		t.Error("want the vendor message answered and an unknown one refused")
	}
}

func TestServerSurvivesBadMessages(t *testing.T) {
	s := startServer(t, umad.Features{}, ibsim.ServerConfig{})
	c, other := s.attach(t, 0), s.attach(t, 0)
	request := recorded(t, "sa-get-noderecord").Request
	tooLong := datagram{dlid: 9, mad: request}.bytes()
	be.PutUint64(tooLong[24:], 1<<32+256)
	for _, b := range [][]byte{{}, make([]byte, 80), make([]byte, 288), make([]byte, 289), tooLong} {
		must(c.control.Write(b))
		must(c.data.Write(b))
	}
	if other.slot = c.slot; other.call(2) != nil {
		t.Error("one client disconnected another")
	}
	c.ask(1, request)
	if p := next(t, next(t, c.port.bound).sent); p.Addr != smAddr || !bytes.Equal(p.Data, request) {
		t.Errorf("forwarded %+v", p)
	}
}

func TestEveryRequestOfACClientComesBackOnce(t *testing.T) {
	e := recorded(t, "sa-get-noderecord")
	request := slices.Clone(e.Request)
	request[11] = 3 // the library's agent number
	fromPort := answering(request, e.Response)
	copy(fromPort[8:12], "high")
	wantLost := func(t *testing.T, c *cClient) {
		if d := readDatagram(t, c.data); d.status != 110 || !bytes.Equal(d.mad, request) {
			t.Errorf("got %x, want the request with status 110", d)
		}
	}

	t.Run("answered", func(t *testing.T) {
		c := startServer(t, umad.Features{}, ibsim.ServerConfig{}).attach(t, 0)
		c.ask(1, request)
		conn := next(t, c.port.bound)
		next(t, conn.sent)
		conn.received <- umad.Packet{Addr: smAddr, Data: fromPort}
		conn.received <- umad.Packet{Addr: smAddr, Data: fromPort}
		conn.received <- umad.Packet{Addr: smAddr, Data: e.Request}
		if d := readDatagram(t, c.data); d.status != 0 || d.slid != 1 || d.sqp != 1 || !bytes.Equal(d.mad, answering(request, e.Response)) {
			t.Errorf("got %x", d)
		}
		if d := readDatagram(t, c.data); d.mad[3] != e.Request[3] {
			t.Error("the duplicate was delivered")
		}
	})
	t.Run("silence", func(t *testing.T) {
		c := startServer(t, umad.Features{}, ibsim.ServerConfig{Timeout: time.Millisecond}).attach(t, 0)
		c.ask(1, request)
		wantLost(t, c)
	})
	t.Run("reported lost", func(t *testing.T) {
		c := startServer(t, umad.Features{Retry: true}, ibsim.ServerConfig{}).attach(t, 0)
		c.ask(1, request)
		conn := next(t, c.port.bound)
		conn.received <- umad.Packet{Data: next(t, conn.sent).Data[:24], Err: umad.ErrTimeout}
		wantLost(t, c)
	})
	t.Run("not sent", func(t *testing.T) {
		c := startServer(t, umad.Features{}, ibsim.ServerConfig{}).attach(t, 0)
		c.ask(0, request)
		wantLost(t, c)
	})
}

func TestSegmentsForACClient(t *testing.T) {
	for _, tc := range []struct {
		name          string
		header, reply []byte
		length        int
	}{
		{"only", []byte{1, 1, 7, 0, 0, 0, 0, 1, 0, 0, 0, 132}, []byte{1, 2, 1, 0, 0, 0, 0, 1, 0, 0, 0, 1}, 168},
		{"first", []byte{1, 1, 3, 0, 0, 0, 0, 1, 0, 0, 2, 108}, []byte{1, 3, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0}, 256},
	} {
		c, e := startServer(t, umad.Features{}, ibsim.ServerConfig{}).attach(t, 0), recorded(t, "sa-noderecord-ca")
		c.ask(1, e.Request)
		conn := next(t, c.port.bound)
		segment := answering(next(t, conn.sent).Data, e.Response)
		copy(segment[24:], tc.header)
		conn.received <- umad.Packet{Addr: smAddr, Data: segment}
		if d := readDatagram(t, c.data); !bytes.Equal(d.mad, segment[:tc.length]) {
			t.Errorf("%s: delivered %x", tc.name, d.mad)
		}
		if p := next(t, conn.sent); p.Data[3] != 0x12 || !bytes.Equal(p.Data[24:36], tc.reply) {
			t.Errorf("%s: replied %x", tc.name, p.Data[:36])
		}
	}
}

func TestWhatACClientServes(t *testing.T) {
	s := startServer(t, umad.Features{RMPP: true}, ibsim.ServerConfig{})
	tool := s.attach(t, 1)
	tool.call(9, 1)
	for len(tool.port.bound) > 0 {
		if b := (<-tool.port.bound).binding; !b.Class.HasOUI() || b.IsSM {
			t.Errorf("SIM_SET_ISSM bound %+v, for which ibping has no agent", b)
		}
	}

	sm := s.attach(t, 0)
	sm.call(9, 1)
	_, sa, lidRouted := next(t, sm.port.bound), next(t, sm.port.bound), next(t, sm.port.bound)
	if !lidRouted.binding.IsSM {
		t.Error("the port is not marked IsSM")
	}
	for name, length := range map[string]int{"sa-noderecord-ca": 168, "sa-noderecord-truncated": 255} {
		e := recorded(t, name)
		sa.received <- umad.Packet{Addr: umad.Addr{LID: 10, QP: 1}, Data: e.Request}
		d := readDatagram(t, sm.data)
		sm.ask(d.slid, answering(d.mad, e.Response[:e.ResponseLength]))
		if p := next(t, sa.sent); p.Addr.LID != 10 || p.Timeout != 0 || len(p.Data) != length || !bytes.Equal(p.Data[8:16], e.Request[8:16]) {
			t.Errorf("%s: sent %d bytes, want %d: %+v", name, len(p.Data), length, p)
		}
	}
	if sm.call(9, 0); !sa.closed.Load() || !lidRouted.closed.Load() {
		t.Error("it still serves after closing issm")
	}
}

func TestSlots(t *testing.T) {
	t.Parallel()
	const limit = 30
	s := startServer(t, umad.Features{}, ibsim.ServerConfig{MaxClients: limit})
	var clients []*cClient
	for i := range limit {
		if clients = append(clients, s.attach(t, 0)); clients[i] == nil {
			t.Fatalf("client %d was refused", i)
		}
	}
	if s.attach(t, 0) != nil {
		t.Fatal("a client beyond MaxClients was taken")
	}
	clients[3].die()
	if s.attach(t, 0) == nil {
		t.Fatal("a dead client kept its slot")
	}
	next(t, clients[3].port.closed)
	clients[4].call(2)
	next(t, clients[4].port.closed)
	clients[5].die()
	next(t, clients[5].port.closed) // with no other client to prompt it
}

func TestStalledClientHoldsUpNobody(t *testing.T) {
	s := startServer(t, umad.Features{}, ibsim.ServerConfig{})
	stalled, request := s.attach(t, 1), recorded(t, "sa-get-noderecord").Request
	conn := next(t, stalled.port.bound)
	for range cap(conn.received) {
		conn.received <- umad.Packet{Addr: smAddr, Data: request}
	}
	c := s.attach(t, 0)
	c.ask(0, request)
	if d := readDatagram(t, c.data); d.status != 110 || stalled.call(2) == nil {
		t.Error("the server is stuck")
	}
}

func TestOurClientGetsWhatThePortOffers(t *testing.T) {
	features := umad.Features{Retry: true, RMPP: true}
	s := startServer(t, features, ibsim.ServerConfig{})
	if _, err := ibsim.Open(t.Context(), &ibsim.Config{Socket: s.socket, Node: "nowhere"}); err == nil || !strings.Contains(err.Error(), "no node is called that") {
		t.Errorf("got %v, want the server's reason", err)
	}
	tr := must(ibsim.Open(t.Context(), &ibsim.Config{Socket: s.socket, Node: "somewhere"}))
	defer tr.Close()
	if info := must(tr.Info(t.Context())); info.GUID != portGUID || info.NodeGUID != portGUID || info.Port != 2 {
		t.Errorf("Info = %+v", info)
	}
	c := must(tr.Bind(t.Context(), saClient))
	conn := next(t, next(t, s.ports).bound)
	if c.Features() != features {
		t.Errorf("Features = %+v", c.Features())
	}
	for _, size := range []int{56, 256, 257, 512, 513, 1 << 20} {
		data := make([]byte, size)
		for i := range data {
			data[i] = byte(i % 251)
		}
		data[1], data[26] = byte(mad.ClassSA), 1
		if err := c.Send(t.Context(), &umad.Packet{Addr: smAddr, Data: data, Timeout: 3 * time.Second, Retries: 7}); err != nil {
			t.Fatal(err)
		}
		p := next(t, conn.sent)
		conn.received <- p
		if p.Timeout != 3*time.Second || p.Retries != 7 || !bytes.Equal(recv(t, c).Data, data) {
			t.Errorf("%d bytes did not cross intact", size)
		}
	}
	if err := c.Send(t.Context(), &umad.Packet{Data: recorded(t, "sa-get-noderecord").Request, Timeout: time.Second}); err != nil {
		t.Fatal(err)
	}
	if err := recv(t, c).Err; err == nil || !strings.Contains(err.Error(), "LID 0 is reserved") {
		t.Errorf("got %v, want the port's reason", err)
	}
	if c.Close(); !conn.closed.Load() {
		t.Error("the port's Conn is still open")
	}
}

func TestSocketInUse(t *testing.T) {
	s := startServer(t, umad.Features{}, ibsim.ServerConfig{})
	open := func(context.Context, string) (umad.Transport, error) { return nil, errors.ErrUnsupported }
	if _, err := ibsim.NewServer(open, &ibsim.ServerConfig{Socket: s.socket}); !errors.Is(err, syscall.EADDRINUSE) {
		t.Errorf("got %v", err)
	}
}
