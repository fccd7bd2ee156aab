package fuzz_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/fuzz"
	"github.com/ibwire/ibwire/internal/vectors"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/rmpp"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/umad"
	"pgregory.net/rapid"
)

func withoutPadding(b []byte) []byte { return bytes.TrimRight(b, "\x00") }

// checkDecoder holds an attribute's codec and printers to their promises, whatever the bytes.
func checkDecoder(t *testing.T, s *mad.Schema, b []byte) {
	a, input := s.New(), bytes.Clone(b)
	err := a.UnmarshalBinary(input)
	clear(input) // the attribute must not have kept it
	if (err == nil) != (s.CheckSize(len(b)) == nil) || err != nil && !errors.Is(err, mad.ErrMalformed) {
		t.Fatalf("%s of %d bytes: %v", s.Name, len(b), err)
	}
	if err != nil {
		return
	}
	if again := must(a.AppendBinary(nil))(t); len(again) < s.Size || !bytes.Equal(withoutPadding(again), withoutPadding(b)) {
		t.Fatalf("%s: %x was encoded again as %x", s.Name, b, again)
	}
	printed := []mad.Attribute{a}
	if notice, ok := a.(*mad.Notice); ok && smp.Details(notice) != nil {
		printed = append(printed, smp.Details(notice))
	}
	for _, a := range printed {
		text := string(must(mad.AppendText(nil, a))(t))
		if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && unicode.IsControl(r) }) {
			t.Fatalf("%s prints as %q", s.Name, text)
		}
		if object := must(mad.AppendJSON(nil, a))(t); !json.Valid(object) || !utf8.Valid(object) {
			t.Fatalf("%s has the JSON %q", s.Name, object)
		}
	}
}

func FuzzAttribute(f *testing.F) {
	for i, s := range allSchemas {
		f.Add(uint8(i), bytes.Repeat([]byte{0xff}, s.Size))
	}
	f.Fuzz(func(t *testing.T, which uint8, b []byte) { checkDecoder(t, allSchemas[int(which)%len(allSchemas)], b) })
}

func FuzzMessage(f *testing.F) {
	for i, e := range vectors.Exchanges(f) {
		if i%4 == 0 {
			f.Add([]byte(e.Request))
			f.Add([]byte(e.Response))
		}
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		var h mad.Header
		if err := h.UnmarshalBinary(b); (err == nil) != (len(b) >= mad.HeaderSize) {
			t.Fatalf("a header of %d bytes: %v", len(b), err)
		} else if again, _ := h.AppendBinary(nil); err == nil && !bytes.HasPrefix(b, again) {
			t.Fatalf("the header was encoded again as %x", again)
		}
		var m, again umad.Message
		if err := m.UnmarshalBinary(b); err != nil {
			if !errors.Is(err, mad.ErrMalformed) || len(b) >= h.Class.DataOffset() {
				t.Fatal(err)
			}
			return
		}
		wire, err := m.AppendBinary(nil)
		if len(b) > mad.Size && !h.Class.HasRMPP() {
			if err == nil {
				t.Fatalf("%d bytes were encoded in a class without RMPP", len(b))
			}
			return
		}
		must(0, errors.Join(err, again.UnmarshalBinary(wire)))(t)
		if again.Header != h || !bytes.Equal(again.ClassHeader, m.ClassHeader) || !holds(&again, b[h.Class.DataOffset():len(b):len(b)]) {
			t.Fatalf("the message was encoded again as %x", wire)
		}
	})
}

// readsBack checks that what parse accepts prints as text that it reads as the same value.
func readsBack[T interface {
	comparable
	String() string
}](t *testing.T, text string, parse func(string) (T, error)) {
	value, err := parse(text)
	if err != nil {
		if message := err.Error(); message != mad.Printable(message) {
			t.Errorf("the error %q is not safe to print", message)
		}
	} else if again, err := parse(value.String()); again != value || err != nil {
		t.Errorf("%q prints as %q, which reads as %v: %v", text, value, again, err)
	}
}

// A spelledTarget prints as an operator would type it.
type spelledTarget struct{ fabric.Target }

func (t spelledTarget) String() string {
	if t.Name != "" {
		return "name:" + t.Name
	}
	_, text, _ := strings.Cut(t.Target.String(), " ")
	return text
}

func FuzzNames(f *testing.F) {
	for _, seed := range []string{"7", "0xffff", "0x0002c90300000010", "0002:c903:0000:0010", "fe80::2:c903:0:11", "0,1,3", "host0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		readsBack(t, text, mad.ParseGUID)
		readsBack(t, text, mad.ParseGID)
		readsBack(t, text, mad.ParseLID)
		readsBack(t, text, mad.ParsePKey)
		readsBack(t, text, func(text string) (spelledTarget, error) {
			target, err := fabric.ParseTarget(text)
			return spelledTarget{target}, err
		})
	})
}

// FuzzSA lets the fuzzer steer the generators behind SAProperty.
func FuzzSA(f *testing.F) {
	for seed := range uint32(3) {
		f.Add(noise(seed, 1<<15))
	}
	f.Fuzz(rapid.MakeFuzz(anyStore))
}

// An injector is a Transport whose one Conn receives what a test gives it, and sends into the void.
type injector struct {
	umad.Transport
	features umad.Features
	packets  chan umad.Packet
	closed   chan struct{}
	close    sync.Once

	mu   sync.Mutex
	sent []umad.Packet
}

func (c *injector) Bind(context.Context, umad.Binding) (umad.Conn, error) { return c, nil }
func (c *injector) Features() umad.Features                               { return c.features }

func (c *injector) Close() error {
	c.close.Do(func() { close(c.closed) })
	return nil
}

func (c *injector) Send(_ context.Context, p *umad.Packet) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sent = append(c.sent, umad.Packet{Addr: p.Addr, Data: bytes.Clone(p.Data)})
	return nil
}

func (c *injector) Recv(_ context.Context, p *umad.Packet) error {
	select {
	case *p = <-c.packets:
		return nil
	case <-c.closed:
		return umad.ErrClosed
	}
}

func (c *injector) takeSent() []umad.Packet {
	synctest.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	sent := c.sent
	c.sent = nil
	return sent
}

// A step of FuzzAgent is a byte of flags, and then as much of a MAD as holds all its headers.
const (
	stepSize = 1 + 64

	stepCall      = 3 // the two bits that lend the packet the TID of one of three pending calls
	stepOtherHost = 1 << 2
	stepSendError = 1 << 3
	stepShort     = 1 << 4
	stepLong      = 1 << 5
	stepWaitShift = 6
)

// FuzzAgent feeds any packets to an Agent that serves, and that has requests of its own pending.
func FuzzAgent(f *testing.F) {
	binding := umad.Binding{Class: mad.ClassSA, Version: 2, Methods: []mad.Method{mad.MethodGet, mad.MethodSet, mad.MethodGetTable}}
	streams := fuzz.Streams(binding, fuzz.NearlyValid)
	for seed := range 24 {
		var script []byte
		for _, packet := range streams.Example(seed).Packets {
			if seed%4 != 0 { // make it the answer to a call
				packet[3], packet[16], packet[17] = byte(mad.MethodGetTableResp), 0, 0x11
			}
			script = append(append(script, byte(seed%4)), packet[:stepSize-1]...)
		}
		f.Add(uint8(seed/6), script)
	}
	f.Fuzz(func(t *testing.T, features uint8, script []byte) {
		synctest.Test(t, func(t *testing.T) {
			conn := &injector{features: everyFeatures[features%4], packets: make(chan umad.Packet), closed: make(chan struct{})}
			feedAgent(t, conn, binding, script[:min(len(script), 200*stepSize)])
		})
	})
}

func feedAgent(t *testing.T, conn *injector, binding umad.Binding, script []byte) {
	const maxMessage = 4096
	a := owned(umad.NewAgent(t.Context(), conn, binding, &umad.Config{
		Workers: 1, Backlog: 2, MaxTransfers: 3, MaxMemory: 2 * maxMessage, RMPP: rmpp.Config{MaxMessage: maxMessage, Window: 4},
		Handler: umad.HandlerFunc(func(_ context.Context, req, resp *umad.Message) error {
			if len(req.Data) > maxMessage || req.Header.IsResponse() || req.Header.Class != binding.Class {
				t.Errorf("the Handler got %+v with %d bytes", req.Header, len(req.Data))
			}
			resp.Data = make([]byte, req.Header.Modifier%(2*maxMessage))
			return nil
		}),
	}))(t)

	var calls sync.WaitGroup
	var tids [][]byte
	for _, size := range []int{8, 8, 1000} {
		calls.Go(func() {
			m := umad.Message{Addr: umad.Addr{LID: 1}, Header: mad.Header{Method: mad.MethodGetTable, AttributeID: 0x11}, Data: make([]byte, size)}
			err := a.Do(context.Background(), &m, &m)
			if _, ok := errors.AsType[*umad.OpError](err); err != nil && !ok {
				t.Errorf("Do returned %v", err)
			}
			if h := m.Header; err == nil && (h.Method != mad.MethodGetTableResp || h.AttributeID != 0x11 || h.Err() != nil || len(m.Data) > maxMessage) {
				t.Errorf("Do accepted %+v with %d bytes", h, len(m.Data))
			}
		})
		tids = append(tids, conn.takeSent()[0].Data[12:16])
	}

	for step := range slices.Chunk(script, stepSize) {
		flags, size := step[0], mad.Size
		if flags&stepLong != 0 {
			size = 40 * int(step[len(step)-1])
		} else if flags&stepShort != 0 {
			size = int(step[len(step)-1])
		}
		p := umad.Packet{Addr: umad.Addr{LID: 1 + mad.LID(flags&stepOtherHost), QP: 1}, Data: make([]byte, size)}
		if copy(p.Data, step[1:]); flags&stepCall != 0 && size >= mad.HeaderSize {
			copy(p.Data[12:], tids[flags&stepCall-1])
		}
		if flags&stepSendError != 0 {
			p.Err = umad.ErrTimeout
		}
		conn.packets <- p
		synctest.Wait()
		time.Sleep([]time.Duration{0, 5 * time.Millisecond, 1100 * time.Millisecond, 11 * time.Second}[flags>>stepWaitShift])
	}

	time.Sleep(10 * time.Minute)
	if n := a.Stats().InFlight; n != 0 || a.Err() != nil {
		t.Fatalf("%d requests never ended; the Agent's error is %v", n, a.Err())
	}
	calls.Wait()
	conn.takeSent()
	time.Sleep(10 * time.Minute)
	probe := umad.Message{Header: mad.Header{BaseVersion: 1, Class: binding.Class, ClassVersion: 2, Method: mad.MethodGet, TID: 0xfeed}}
	conn.packets <- umad.Packet{Addr: umad.Addr{LID: 1, QP: 1}, Data: must(probe.AppendBinary(nil))(t)}
	if sent := conn.takeSent(); len(sent) != 1 || probe.UnmarshalBinary(sent[0].Data) != nil || probe.Header.TID != 0xfeed || probe.Header.Err() != nil {
		t.Fatalf("long afterwards, a request drew %d packets and the answer %+v", len(sent), probe.Header)
	}
}
