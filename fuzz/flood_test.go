package fuzz_test

import (
	"context"
	"math"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/rmpp"
	"github.com/ibwire/ibwire/umad"
)

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// A flood is a server with one host that sends it raw segments, and another that asks it properly.
type flood struct {
	*testing.T
	server, honest *umad.Agent
	conn           umad.Conn
	to             umad.Addr
	baseline       int64
	served         uint32

	mu       sync.Mutex
	refusals map[uint32]bool // by TID
	window   uint32          // of the latest ACK
}

func newFlood(t *testing.T, cfg umad.Config) *flood {
	s := newSubnet(t, nil)
	f := &flood{T: t, to: s.addr(t, 7), refusals: map[uint32]bool{}}
	f.server = serveTally(t, s.open(t, 7, umad.Features{}), cfg)
	f.honest = owned(umad.NewAgent(t.Context(), s.open(t, 0, umad.Features{}), tallyClient, &umad.Config{Retries: umad.NoRetries}))(t)
	f.conn = owned(s.open(t, 3, umad.Features{}).Bind(t.Context(), tallyClient))(t)
	go f.listen()
	f.expectService()
	f.baseline = liveHeap()
	return f
}

func (f *flood) listen() {
	var p umad.Packet
	for f.conn.Recv(context.Background(), &p) == nil {
		var h mad.Header
		var r rmpp.Header
		_, _ = h.UnmarshalBinary(p.Data), r.UnmarshalBinary(p.Data[mad.HeaderSize:])
		f.mu.Lock()
		if r.Type == rmpp.TypeAck {
			f.window = r.Length
		} else {
			f.refusals[uint32(h.TID)] = true
		}
		f.mu.Unlock()
	}
}

// segment sends one that is not the last.
func (f *flood) segment(tid, number, length uint32) {
	h := mad.Header{BaseVersion: 1, Class: tallyServer.Class, ClassVersion: 1, Method: mad.MethodGet, TID: mad.TID(tid), AttributeID: tallyAttribute}
	r := rmpp.Header{Version: 1, Type: rmpp.TypeData, Flags: rmpp.FlagActive, SegmentNumber: number, Length: length}
	if number == 1 {
		r.Flags |= rmpp.FlagFirst
	}
	b, _ := h.AppendBinary(nil)
	b, _ = r.AppendBinary(b)
	b, _ = (&mad.VendorHeader{OUI: tallyServer.OUI}).AppendBinary(b)
	must(0, f.conn.Send(f.Context(), &umad.Packet{Addr: f.to, Data: b}))(f)
}

// settled returns how many transfers the server has refused, and its latest window.
func (f *flood) settled() (refused int, window uint32) {
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.refusals), f.window
}

// expectService needs a transfer each way to succeed at the first try, with no time lost.
func (f *flood) expectService() {
	f.Helper()
	f.served++
	began := time.Now()
	if err := (tally{Name: f.served, Sent: 3000, Asked: 3000}).do(f.Context(), f, f.honest, f.to); err != nil || time.Since(began) > 0 {
		f.Fatalf("the honest client, after %v: %v", time.Since(began), err)
	}
}

func (f *flood) expectMemoryWithin(limit int64) {
	f.Helper()
	grown := liveHeap() - f.baseline
	f.Logf("the heap grew by %d KiB", grown>>10)
	if grown > limit {
		f.Errorf("the heap grew by %d bytes, over %d", grown, limit)
	}
}

func TestFloodOfFirstSegments(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const transfers, kept, claimed = 10_000, 256, 60 << 20
		f := newFlood(t, umad.Config{})
		for tid := range uint32(transfers) {
			if f.segment(tid, 1, claimed); tid%500 == 499 {
				f.expectService()
			}
		}
		if refused, _ := f.settled(); refused < transfers-kept {
			t.Errorf("%d of %d were refused at once, and only %d may be kept", refused, transfers, kept)
		}
		f.expectMemoryWithin(4 << 20)
		time.Sleep(31 * time.Second)
		if refused, _ := f.settled(); refused != transfers {
			t.Errorf("%d of %d were refused in the end", refused, transfers)
		}
		f.expectService()
	})
}

func TestClaimOf4GiB(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const transfers = 1000
		f := newFlood(t, umad.Config{})
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		for tid := range uint32(transfers) {
			f.segment(tid, 1, math.MaxUint32-tid)
		}
		f.expectService()
		if refused, window := f.settled(); refused != transfers || window != 0 {
			t.Errorf("%d of %d were refused at once, and the last window was %d", refused, transfers, window)
		}
		if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 8<<20 {
			t.Errorf("refusing them allocated %d bytes", after.TotalAlloc-before.TotalAlloc)
		}
	})
}

func TestTransfersThatNeverEnd(t *testing.T) {
	const maxMessage, maxMemory = 256 << 10, 1 << 20
	cfg := umad.Config{MaxMemory: maxMemory, RMPP: rmpp.Config{MaxMessage: maxMessage}}
	inBubble := func(name string, test func(*flood)) {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(newFlood(t, cfg)) }) })
	}
	inBubble("fast", func(f *flood) {
		var number uint32
		for refused := 0; refused == 0; refused, _ = f.settled() {
			if number++; number > maxMessage/tallySegment+1 {
				f.Fatal("the transfer has passed the limit")
			}
			if f.segment(1, number, 0); number%200 == 0 {
				f.expectService()
			}
		}
		f.expectMemoryWithin(maxMessage)
	})
	inBubble("slow", func(f *flood) {
		began := time.Now()
		for number, refused := uint32(1), 0; refused == 0; refused, _ = f.settled() {
			if time.Since(began) > 2*time.Minute {
				f.Fatal("the transfer has passed the limit")
			}
			f.segment(1, number, 0)
			f.expectService()
			number++
			time.Sleep(5 * time.Second)
		}
	})
	inBubble("many", func(f *flood) {
		const transfers, segments = 40, 600 // each stays below maxMessage, and together they are five times maxMemory
		for number := range uint32(segments) {
			for tid := range uint32(transfers) {
				f.segment(tid, number+1, 0)
			}
			if number%20 == 0 {
				f.expectService()
			}
		}
		if refused, _ := f.settled(); (transfers-refused)*segments*tallySegment > maxMemory {
			f.Errorf("only %d of %d were refused", refused, transfers)
		}
		f.expectMemoryWithin(2 * maxMemory)
	})
}
