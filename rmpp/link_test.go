package rmpp_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/rmpp"
)

// A fate returns the delay of each copy of a packet that arrives.
type fate func(packet []byte) []time.Duration

const oneWay = 100 * time.Microsecond

// run joins two machines until both fall silent. It returns when the sender ended.
func run(tb interface{ Fatalf(string, ...any) }, s *rmpp.Sender, r machine, f fate) (took time.Duration, segments int) {
	type flight struct {
		at     time.Time
		to     machine
		packet []byte
	}
	var air []flight
	now := epoch
	for step := 0; ; step++ {
		if step > 1e6 {
			tb.Fatalf("no end after %v", now.Sub(epoch))
		}
		next := time.Time{}
		for _, way := range [][2]machine{{s, r}, {r, s}} {
			for _, p := range due(way[0], now) {
				if headerOf(p).Type == rmpp.TypeData {
					segments++
				}
				for _, delay := range f(p) {
					at := now.Add(delay)
					i, _ := slices.BinarySearchFunc(air, at, func(f flight, at time.Time) int { return f.at.Compare(at)*2 - 1 })
					air = slices.Insert(air, i, flight{at, way[1], p})
				}
			}
			if d := way[0].Deadline(); !d.IsZero() && (next.IsZero() || d.Before(next)) {
				next = d
			}
		}
		if s.Done() && took == 0 {
			took = now.Sub(epoch)
		}
		switch {
		case len(air) > 0 && (next.IsZero() || !air[0].at.After(next)):
			now = air[0].at
			air[0].to.Receive(now, air[0].packet)
			air = air[1:]
		case next.IsZero():
			return took, segments
		case !next.After(now):
			tb.Fatalf("deadline %v is not in the future", next.Sub(now))
		default:
			now = next
		}
	}
}

func randomFate(seed uint64, loss, duplicate, reorder float64) fate {
	random := rand.New(rand.NewPCG(seed, 0))
	return func([]byte) (delays []time.Duration) {
		for copies := 0; copies == 0 || copies == 1 && random.Float64() < duplicate; copies++ {
			delay := oneWay
			if random.Float64() < reorder {
				delay += time.Duration(random.Int64N(int64(20 * oneWay)))
			}
			if random.Float64() >= loss {
				delays = append(delays, delay)
			}
		}
		return delays
	}
}

// dropOnce loses the first packet of a type and number.
func dropOnce(kind rmpp.Type, segment uint32) fate {
	dropped := false
	return func(p []byte) []time.Duration {
		if h := headerOf(p); !dropped && h.Type == kind && h.SegmentNumber == segment {
			dropped = true
			return nil
		}
		return []time.Duration{oneWay}
	}
}

func sameMessage(got, sent []byte) bool {
	return len(got) == len(sent) && bytes.Equal(got[:24], sent[:24]) && bytes.Equal(got[36:], sent[36:])
}

func TestTransferDeliversExactlyOrFails(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		class := rapid.SampledFrom([]mad.Class{mad.ClassSA, mad.ClassDevMgt, vendorClass}).Draw(rt, "class")
		size := max(0, rapid.IntRange(0, 70).Draw(rt, "segments")*(mad.Size-class.DataOffset())+rapid.IntRange(-1, 1).Draw(rt, "beyond"))
		cfg := &rmpp.Config{Window: rapid.IntRange(0, 70).Draw(rt, "window")}
		rate := rapid.SampledFrom([]float64{0, 0.05, 0.2, 0.6, 0.9, 1})
		loss := rate.Draw(rt, "loss")
		f := randomFate(rapid.Uint64().Draw(rt, "seed"), loss, rate.Draw(rt, "duplicate"), rate.Draw(rt, "reorder"))

		message := newMessage(class, size)
		s, r := newSender(t, message, cfg), rmpp.NewReceiver(nil, cfg)
		run(rt, s, r, f)
		got := r.Take()
		switch {
		case !s.Done():
			rt.Fatalf("the sender has not ended")
		case got != nil && !sameMessage(got, message):
			rt.Fatalf("received %d bytes that differ from the %d sent", len(got), len(message))
		case got == nil && s.Err() == nil:
			rt.Fatalf("the sender reports success, but the receiver has %v", r.Err())
		case loss <= 0.2 && s.Err() != nil:
			rt.Fatalf("failed under mild loss: %v", s.Err())
		}
	})
}

// linuxReceiver acknowledges as Linux does: segment 1, the end of each window
// of 64, the last segment, and a repeat of one already acknowledged.
type linuxReceiver struct {
	have                          map[uint32]bool
	inOrder, acked, window, total uint32
	reply                         []byte
}

func (l *linuxReceiver) Receive(_ time.Time, p []byte) bool {
	h := headerOf(p)
	if l.have == nil {
		l.have, l.window = map[uint32]bool{}, 1
	}
	if h.Type != rmpp.TypeData || h.SegmentNumber > l.window {
		return false
	}
	if h.Flags&rmpp.FlagLast != 0 {
		l.total = h.SegmentNumber
	}
	reply := h.SegmentNumber <= l.acked
	for l.have[h.SegmentNumber] = true; l.have[l.inOrder+1]; {
		l.inOrder++
		reply = reply || l.inOrder == l.total || l.inOrder == l.window
	}
	if l.inOrder == l.window {
		l.window += 64
	}
	if reply {
		l.acked, l.reply = l.inOrder, ackOf(p, l.inOrder, l.window)
	}
	return true
}

func (l *linuxReceiver) Next(time.Time, []byte) ([]byte, bool) {
	p := l.reply
	l.reply = nil
	return p, p != nil
}

func (l *linuxReceiver) Deadline() time.Time { return time.Time{} }

func TestOneLossCostsAboutARoundTrip(t *testing.T) {
	message := newMessage(vendorClass, 100*216)
	for name, receiver := range map[string]func() machine{
		"ours":  func() machine { return rmpp.NewReceiver(nil, nil) },
		"linux": func() machine { return new(linuxReceiver) },
	} {
		clean, segments := run(t, newSender(t, message, nil), receiver(), dropOnce(0, 0))
		if segments != 100 {
			t.Errorf("%s: %d segments sent with no loss, want 100", name, segments)
		}
		for _, kind := range []rmpp.Type{rmpp.TypeData, rmpp.TypeAck} {
			for lost := uint32(2); lost <= 100; lost++ {
				s := newSender(t, message, nil)
				took, segments := run(t, s, receiver(), dropOnce(kind, lost))
				limit := 2 * time.Millisecond // the timer's floor and a few round trips
				if name == "ours" && lost <= 90 {
					limit = 4 * oneWay
				}
				if s.Err() != nil || took-clean > limit || segments > 104 {
					t.Errorf("%s, %v %d lost: %v more, %d segments, %v", name, kind, lost, took-clean, segments, s.Err())
				}
			}
		}
	}
}

func TestFaultsCauseFewNeedlessRepeats(t *testing.T) {
	const total = 2000
	message := newMessage(vendorClass, total*216)
	for _, c := range []struct{ loss, duplicate, reorder, most float64 }{
		{0.01, 0, 0, 1.03}, {0.05, 0, 0, 1.12}, {0.2, 0, 0, 1.7}, {0, 0.05, 0, 1.05}, {0, 0, 0.05, 1.12},
	} {
		for _, r := range []machine{rmpp.NewReceiver(nil, nil), new(linuxReceiver)} {
			s := newSender(t, message, nil)
			took, segments := run(t, s, r, randomFate(1, c.loss, c.duplicate, c.reorder))
			name, most := fmt.Sprintf("%T %+v", r, c), c.most
			if _, ok := r.(*linuxReceiver); ok {
				most = 2*most - 1 // each repeat takes a probe with it
			}
			t.Logf("%s: %v, %.3f", name, took, float64(segments)/total)
			if s.Err() != nil || float64(segments) > most*total || took > 5*time.Second {
				t.Errorf("%s: %d packets for %d segments in %v, %v", name, segments, total, took, s.Err())
			}
		}
	}
}

func TestSenderAdaptsToASlowerPath(t *testing.T) {
	packets := 0
	s := newSender(t, newMessage(vendorClass, 3000*216), nil)
	_, segments := run(t, s, rmpp.NewReceiver(nil, nil), func([]byte) []time.Duration {
		if packets++; packets < 50 {
			return []time.Duration{oneWay}
		}
		return []time.Duration{20 * time.Millisecond}
	})
	if s.Err() != nil || segments > 3600 {
		t.Errorf("%d packets for 3000 segments, %v", segments, s.Err())
	}
}

// A first ACK that is late, or stands in for a lost one, measures far too long a
// round trip. The true ones that follow must not all be dismissed as too soon.
func TestSenderRecoversFromAFalseFirstMeasurement(t *testing.T) {
	message := newMessage(vendorClass, 200*216)
	var slowest time.Duration
	for seed := range uint64(50) {
		packets, lossy := 0, randomFate(seed, 0.2, 0, 0)
		took, _ := run(t, newSender(t, message, nil), rmpp.NewReceiver(nil, nil), func(p []byte) []time.Duration {
			if packets++; packets <= 2 {
				return []time.Duration{45 * time.Millisecond}
			}
			return lossy(p)
		})
		slowest = max(slowest, took)
	}
	if t.Log(slowest); slowest > 5*time.Second {
		t.Error("that is too slow")
	}
}
