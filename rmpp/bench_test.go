package rmpp_test

import (
	"testing"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/rmpp"
)

func transfer(tb testing.TB, message, buf, packet []byte) []byte {
	s, r := newSender(tb, message, nil), rmpp.NewReceiver(buf, nil)
	for !s.Done() {
		segment, _ := s.Next(epoch, packet[:0])
		r.Receive(epoch, segment)
		if ack, ok := r.Next(epoch, packet[:0]); ok {
			s.Receive(epoch, ack)
		}
	}
	return r.Take()
}

func TestNoAllocationPerSegment(t *testing.T) {
	message := newMessage(vendorClass, 1<<20)
	buf, packet := make([]byte, len(message)), make([]byte, mad.Size)
	if n := testing.AllocsPerRun(3, func() { transfer(t, message, buf, packet) }); n > 2 {
		t.Errorf("%v allocations, want one for each end", n)
	}
	if n := testing.AllocsPerRun(3, func() { transfer(t, message, nil, packet) }); n > 10 {
		t.Errorf("%v allocations with no buffer given", n)
	}
}

func BenchmarkTransfer(b *testing.B) {
	message := newMessage(vendorClass, 1<<20)
	buf, packet := make([]byte, len(message)), make([]byte, mad.Size)
	b.SetBytes(1 << 20)
	b.ReportAllocs()
	for b.Loop() {
		transfer(b, message, buf, packet)
	}
}

// BenchmarkPlainCopy copies the packets of BenchmarkTransfer once each.
func BenchmarkPlainCopy(b *testing.B) {
	segments := segmentsOf(b, newMessage(vendorClass, 1<<20))
	buf := make([]byte, len(segments)*mad.Size)
	b.SetBytes(1 << 20)
	for b.Loop() {
		for i, p := range segments {
			copy(buf[i*mad.Size:], p)
		}
	}
}
