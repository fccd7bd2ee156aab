package rmpp_test

import (
	"testing"
	"time"

	"github.com/ibwire/ibwire/internal/lab/seeded"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/rmpp"
)

func TestMain(m *testing.M) { seeded.Main(m) }

var epoch = time.Unix(1e9, 0)

const vendorClass mad.Class = 0x32

type machine interface {
	Receive(now time.Time, packet []byte) bool
	Next(now time.Time, b []byte) ([]byte, bool)
	Deadline() time.Time
}

func due(m machine, now time.Time) (packets [][]byte) {
	for {
		p, ok := m.Next(now, nil)
		if !ok {
			return packets
		}
		packets = append(packets, p)
	}
}

func headerOf(packet []byte) (h rmpp.Header) {
	_ = h.UnmarshalBinary(packet[mad.HeaderSize:])
	return h
}

// withHeader returns a copy of packet with its RMPP header changed.
func withHeader(packet []byte, change func(*rmpp.Header)) []byte {
	out := append([]byte(nil), packet...)
	h := headerOf(out)
	change(&h)
	_, _ = h.AppendBinary(out[:mad.HeaderSize])
	return out
}

func ackOf(packet []byte, segment, windowLast uint32) []byte {
	return withHeader(packet, func(h *rmpp.Header) {
		*h = rmpp.Header{Version: 1, Type: rmpp.TypeAck, Flags: rmpp.FlagActive, SegmentNumber: segment, Length: windowLast}
	})
}

func newMessage(class mad.Class, dataSize int) []byte {
	h := mad.Header{BaseVersion: 1, Class: class, ClassVersion: 1, Method: mad.MethodSend, TID: 7, AttributeID: 0x11}
	b, _ := h.AppendBinary(nil)
	b = append(b, make([]byte, class.DataOffset()-len(b))...)
	for i := range dataSize {
		b = append(b, byte(i%251+1))
	}
	return b
}

func newSender(tb testing.TB, message []byte, cfg *rmpp.Config) *rmpp.Sender {
	tb.Helper()
	s, err := rmpp.NewSender(epoch, message, cfg)
	if err != nil {
		tb.Fatal(err)
	}
	return s
}

// segmentsOf returns every segment of message, indexed from 0.
func segmentsOf(tb testing.TB, message []byte) [][]byte {
	s := newSender(tb, message, nil)
	first := due(s, epoch)
	s.Receive(epoch, ackOf(first[0], 1, 1<<30))
	return append(first, due(s, epoch)...)
}
