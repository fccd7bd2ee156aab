package transporttest

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/ibwire/ibwire/internal/rawmad"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

// The suite speaks a vendor class with a locally administered OUI, which no
// part of a fabric answers by itself.
const (
	class     mad.Class       = 0x3c
	oui       mad.OUI         = 0x024942
	attribute mad.AttributeID = 0x0010
)

const (
	// patience bounds every wait for something that must happen.
	patience = 30 * time.Second
	// moment gives a call the time to block. Nothing fails if it is too short.
	moment = 5 * time.Millisecond
)

// fixture is one test's pair of ports.
type fixture struct {
	testing.TB
	Pair
	cfg *Config
}

func newFixture(t *testing.T, cfg *Config) *fixture {
	f := &fixture{TB: t, Pair: cfg.Open(t), cfg: cfg}
	if f.Client == nil || f.Server == nil {
		t.Fatal("Config.Open returned a Pair that lacks a Transport")
	}
	t.Cleanup(func() {
		f.Client.Close()
		f.Server.Close()
	})
	if f.Raise == nil && !cfg.Limits.NoEvents {
		t.Fatal("Pair.Raise is nil: set it, or declare Limits.NoEvents")
	}
	f.ServerAddr.QP, f.ServerAddr.QKey = 1, mad.DefaultQKey
	return f
}

// soon returns a context that runs out of patience.
func (f *fixture) soon() context.Context {
	ctx, cancel := context.WithTimeout(f.Context(), patience)
	f.Cleanup(cancel)
	return ctx
}

func (f *fixture) ended() context.Context {
	ctx, cancel := context.WithCancel(f.Context())
	cancel()
	return ctx
}

func (f *fixture) must(what string, err error) {
	f.Helper()
	if err != nil {
		f.Fatalf("%s: %v", what, err)
	}
}

func (f *fixture) wantError(what string, err, want error) {
	f.Helper()
	if !errors.Is(err, want) {
		f.Fatalf("%s: got error %v, want %v", what, err, want)
	}
}

func (f *fixture) binding(methods ...mad.Method) umad.Binding {
	return umad.Binding{Class: class, Version: 1, OUI: oui, Methods: methods, IsSM: len(methods) > 0 && f.cfg.Limits.OnlySMServes}
}

func (f *fixture) bind(t umad.Transport, methods ...mad.Method) umad.Conn {
	f.Helper()
	c, err := t.Bind(f.soon(), f.binding(methods...))
	f.must("Bind", err)
	f.Cleanup(func() { c.Close() })
	return c
}

// conns binds a client, and a server of Get.
func (f *fixture) conns() (client, server umad.Conn) {
	f.Helper()
	return f.bind(f.Client), f.bind(f.Server, mad.MethodGet)
}

func (f *fixture) agent(t umad.Transport, cfg *umad.Config, methods ...mad.Method) *umad.Agent {
	f.Helper()
	a, err := umad.NewAgent(f.Context(), t, f.binding(methods...), cfg)
	f.must("NewAgent", err)
	f.Cleanup(func() { a.Close() })
	return a
}

// request returns a Get that expects a response. Its TID is id, and its data depend on id.
func (f *fixture) request(id uint32) *umad.Packet {
	h := mad.Header{BaseVersion: mad.BaseVersion, Class: class, ClassVersion: 1, Method: mad.MethodGet, TID: mad.TID(id), AttributeID: attribute}
	data := make([]byte, class.DataOffset())
	_, _ = h.AppendBinary(data[:0])
	rawmad.MAD(data).SetOUI(oui)
	return &umad.Packet{Addr: f.ServerAddr, Data: append(data, pattern(id, mad.Size-len(data))...), Timeout: patience}
}

func (f *fixture) message(id uint32, size int) *umad.Message {
	return &umad.Message{
		Addr:   f.ServerAddr,
		Header: mad.Header{Method: mad.MethodGet, AttributeID: attribute, Modifier: id},
		Data:   pattern(id, size),
	}
}

func pattern(seed uint32, size int) []byte {
	var key [32]byte
	binary.BigEndian.PutUint32(key[:], seed)
	b := make([]byte, size)
	_, _ = rand.NewChaCha8(key).Read(b)
	return b
}

const (
	tidOffset    = rawmad.TIDOffset
	lowTIDOffset = tidOffset + 4
)

// idOf returns the half of the TID that belongs to the requester.
func idOf(p *umad.Packet) uint32 { return uint32(rawmad.MAD(p.Data).TID()) }

func responseTo(request *umad.Packet) *umad.Packet {
	data := bytes.Clone(request.Data)
	rawmad.MAD(data).SetMethod(mad.MethodGetResp)
	return &umad.Packet{Addr: request.Addr, Data: data}
}

func (f *fixture) send(c umad.Conn, p *umad.Packet) {
	f.Helper()
	f.must("Send", c.Send(f.soon(), p))
}

func (f *fixture) recv(c umad.Conn) *umad.Packet {
	f.Helper()
	p := new(umad.Packet)
	f.must("Recv", c.Recv(f.soon(), p))
	if len(p.Data) < mad.HeaderSize {
		f.Fatalf("Recv gave %d bytes, less than a header", len(p.Data))
	}
	return p
}

// expect receives the next packet, which must be want but for the upper TID bits.
func (f *fixture) expect(c umad.Conn, want *umad.Packet) *umad.Packet {
	f.Helper()
	got := f.recv(c)
	f.same(got, want)
	return got
}

func (f *fixture) same(got, want *umad.Packet) {
	f.Helper()
	f.must("Packet.Err", got.Err)
	if len(got.Data) != len(want.Data) || !bytes.Equal(got.Data[:tidOffset], want.Data[:tidOffset]) ||
		!bytes.Equal(got.Data[lowTIDOffset:], want.Data[lowTIDOffset:]) {
		f.Fatalf("received\n%x\nwant\n%x", got.Data, want.Data)
	}
}

// roundTrip also proves that neither side had anything else waiting.
func (f *fixture) roundTrip(client, server umad.Conn, id uint32) {
	f.Helper()
	request := f.request(id)
	f.send(client, request)
	f.send(server, responseTo(f.expect(server, request)))
	f.expect(client, responseTo(request))
}

// start runs a call that is meant to block. wait returns its error.
func (f *fixture) start(call func() error) (wait func() error) {
	result := make(chan error, 1)
	go func() { result <- call() }()
	time.Sleep(moment)
	return func() error {
		f.Helper()
		select {
		case err := <-result:
			return err
		case <-f.soon().Done():
			f.Fatalf("the call is still blocked after %v", patience)
			return nil
		}
	}
}

// startRecv blocks a Recv that nothing but ctx or the Conn's end can wake.
func (f *fixture) startRecv(ctx context.Context, c umad.Conn) (wait func() error) {
	return f.start(func() error { return c.Recv(ctx, new(umad.Packet)) })
}
