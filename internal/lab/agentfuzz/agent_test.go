package agentfuzz

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibwire/ibwire/internal/rawmad"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/rmpp"
	"github.com/ibwire/ibwire/umad"
)

const (
	attribute   = 0x11
	maxMessage  = 4096
	dataOffset  = 56
	segmentData = mad.Size - dataOffset
	maxSteps    = 48
)

var (
	binding = umad.Binding{Class: mad.ClassSA, Version: 2, Methods: []mad.Method{mad.MethodGet, mad.MethodSet, mad.MethodGetTable}}
	methods = [8]mad.Method{
		mad.MethodGetTableResp, mad.MethodGetTable, mad.MethodGet, mad.MethodGetResp,
		mad.MethodSet, mad.MethodSend, mad.MethodTrap, mad.MethodReport,
	}
	pauses = [4]time.Duration{0, 5 * time.Millisecond, 1100 * time.Millisecond, 11 * time.Second}
)

// A step is one packet and the pause after it. It spells a sound MAD with few
// bytes, so that most mutations get past the checks of the header, and then flips
// any bits of one byte.
type step [8]byte

// The bytes of a step.
const (
	stepFlags   = iota
	stepMethod  // the low 3 bits pick one; the rest are the size of the Handler's answer
	stepRMPP    // the type, and in the high 4 bits the flags
	stepSegment // signed
	stepLength  // two bytes
	_
	stepFlipAt
	stepFlip
)

// The bits of stepFlags.
const (
	flagTID       = 7 // 0 to 2 are the pending calls', and the rest those that follow
	flagOtherHost = 1 << 3
	flagSendError = 1 << 4
	flagAnySize   = 1 << 5
	pauseShift    = 6
)

func (s step) packet(firstTID mad.TID) umad.Packet {
	length, size := binary.BigEndian.Uint16(s[stepLength:]), mad.Size
	if s[stepFlags]&flagAnySize != 0 {
		size = int(length) % (2 * maxMessage)
	}
	data := make([]byte, max(size, mad.Size))
	h := mad.Header{
		BaseVersion: 1, Class: binding.Class, ClassVersion: binding.Version, Method: methods[s[stepMethod]&7],
		TID: firstTID + mad.TID(s[stepFlags]&flagTID), AttributeID: attribute, Modifier: uint32(s[stepMethod]>>3) * 150,
	}
	_, _ = h.AppendBinary(data[:0])
	if s[stepRMPP] != 0 {
		rawmad.MAD(data).SetRMPP(s[stepRMPP]&7, s[stepRMPP]>>4&7, 0, uint32(int8(s[stepSegment])), uint32(length))
	}
	data[s[stepFlipAt]%128] ^= s[stepFlip]
	p := umad.Packet{Addr: umad.Addr{LID: 1 + mad.LID(s[stepFlags]&flagOtherHost), QP: 1}, Data: data[:size]}
	if s[stepFlags]&flagSendError != 0 {
		p.Err = umad.ErrTimeout
	}
	return p
}

func seeds() [][]byte {
	const (
		answer, getTable, set    = 0, 1, 4
		longAnswer               = 4 << 3
		first, middle, last, ack = 0x31, 0x11, 0x51, 0x12
		stop, abort              = 0x13, 0x14
		status, rmppStatus       = 5, 27
	)
	at := func(flags, method, kind, segment byte, length uint16) []byte {
		return []byte{flags, method, kind, segment, byte(length >> 8), byte(length), 0, 0}
	}
	flipped := func(s []byte, offset, bits byte) []byte { return append(s[:stepFlipAt], offset, bits) }
	transfer := func(tid, method byte) []byte {
		return slices.Concat(at(tid, method, first, 1, 540), at(tid, method, last, 3, 100), at(tid, method, middle, 2, 0))
	}
	return [][]byte{
		slices.Concat(transfer(0, answer), at(1, answer, 0, 0, 0)),
		slices.Concat(at(2, answer, ack, 1, 9), at(2, answer, ack, 5, 9), transfer(2, answer)),
		slices.Concat(transfer(7, set), transfer(7|flagOtherHost, set)),
		slices.Concat(at(7, getTable|longAnswer, 0, 0, 0), at(7, getTable, ack, 1, 9), at(7, getTable, ack, 3, 9)),
		slices.Concat(at(0, answer, first, 1, 540), flipped(at(0, answer, abort, 0, 0), rmppStatus, 127), transfer(3, answer)),
		slices.Concat(at(flagSendError|2<<pauseShift, getTable, 0, 0, 0), transfer(1, answer), flipped(at(2, answer, stop, 0, 0), rmppStatus, 1)),
		slices.Concat(flipped(at(0, answer, 0, 0, 0), status, 1), flipped(at(1, answer, 0, 0, 0), status, 2), at(2|flagAnySize, answer, 0x31, 1, 900)),
	}
}

// FuzzAgent feeds any packets to an Agent that serves, and that has requests of its own pending.
func FuzzAgent(f *testing.F) {
	for _, script := range seeds() {
		for features := range uint8(4) {
			f.Add(features, script)
		}
	}
	f.Fuzz(func(t *testing.T, features uint8, script []byte) {
		synctest.Test(t, func(t *testing.T) {
			conn := newInjector(umad.Features{Retry: features&1 != 0, RMPP: features&2 != 0})
			a := serve(t, conn)
			defer a.Close()
			var calls sync.WaitGroup
			var firstTID mad.TID
			for i, size := range [...]int{8, 8, 5 * segmentData} {
				calls.Go(func() { call(t, a, size) })
				if _, sent := conn.takeSent(); i == 0 {
					firstTID = rawmad.MAD(sent).TID()
				}
			}
			for n := 0; n < maxSteps && len(script) >= len(step{}); n, script = n+1, script[len(step{}):] {
				conn.packets <- step(script).packet(firstTID)
				synctest.Wait()
				time.Sleep(pauses[script[stepFlags]>>pauseShift])
			}
			time.Sleep(10 * time.Minute)
			if n := a.Stats().InFlight; n != 0 || a.Err() != nil {
				t.Fatalf("%d requests never ended; the Agent's error is %v", n, a.Err())
			}
			calls.Wait()
			wantStillServing(t, conn)
		})
	})
}

// serve has small limits, which a short script can reach, and few repeats, which cost time.
func serve(t *testing.T, conn *injector) *umad.Agent {
	a, err := umad.NewAgent(context.Background(), conn, binding, &umad.Config{
		Retries: 1, Workers: 1, Backlog: 2, MaxTransfers: 3, MaxMemory: 2 * maxMessage,
		RMPP: rmpp.Config{MaxMessage: maxMessage, Window: 4, Timeout: 150 * time.Millisecond, Retries: 1},
		Handler: umad.HandlerFunc(func(_ context.Context, req, resp *umad.Message) error {
			if len(req.Data) > maxMessage || req.Header.IsResponse() || req.Header.Class != binding.Class {
				t.Errorf("the Handler got %+v with %d bytes", req.Header, len(req.Data))
			}
			resp.Data = make([]byte, req.Header.Modifier%(2*maxMessage))
			return nil
		}),
	})
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func call(t *testing.T, a *umad.Agent, size int) {
	m := umad.Message{Addr: umad.Addr{LID: 1}, Header: mad.Header{Method: mad.MethodGetTable, AttributeID: attribute}, Data: make([]byte, size)}
	err := a.Do(context.Background(), &m, &m)
	if _, ok := errors.AsType[*umad.OpError](err); err != nil && !ok {
		t.Errorf("Do returned %v", err)
	}
	if h := m.Header; err == nil && (h.Method != mad.MethodGetTableResp || h.AttributeID != attribute || h.Err() != nil || len(m.Data) > maxMessage) {
		t.Errorf("Do accepted %+v with %d bytes", h, len(m.Data))
	}
}

func wantStillServing(t *testing.T, conn *injector) {
	conn.takeSent()
	time.Sleep(10 * time.Minute)
	m := umad.Message{Header: mad.Header{BaseVersion: 1, Class: binding.Class, ClassVersion: binding.Version, Method: mad.MethodGet, TID: 0xfeed}}
	request, err := m.AppendBinary(nil)
	if err != nil {
		t.Fatal(err)
	}
	conn.packets <- umad.Packet{Addr: umad.Addr{LID: 1, QP: 1}, Data: request}
	if n, sent := conn.takeSent(); n != 1 || m.UnmarshalBinary(sent) != nil || m.Header.TID != 0xfeed || m.Header.Err() != nil {
		t.Fatalf("long afterwards, a request drew %d packets and the answer %+v", n, m.Header)
	}
}
