package rmpp_test

import (
	"bytes"
	"errors"
	"testing"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/rmpp"
)

func TestAckOfTheNextUnsentSegmentAborts(t *testing.T) {
	s := newSender(t, newMessage(vendorClass, 300), nil)
	s.Receive(epoch, ackOf(due(s, epoch)[0], 2, 2))
	if abort, ok := errors.AsType[*rmpp.AbortError](s.Err()); !ok || abort.Status != rmpp.StatusSegmentTooBig {
		t.Errorf("after an ACK of segment 2, with 1 sent: %v", s.Err())
	}
}

// Two ACKs of one segment may arrive in either order.
func TestWindowNeverShrinks(t *testing.T) {
	s := newSender(t, newMessage(vendorClass, 5000), nil)
	first := due(s, epoch)[0]
	s.Receive(epoch, ackOf(first, 1, 9))
	s.Receive(epoch, ackOf(first, 1, 1))
	if sent := len(due(s, epoch)); sent != 8 {
		t.Errorf("sent %d segments, want 2 to 9", sent)
	}
}

// A reused buffer may hold another peer's data, or a key.
func TestPaddingIsZeroInAReusedBuffer(t *testing.T) {
	used := func() []byte { return bytes.Repeat([]byte{0xff}, mad.Size)[:0] }
	const size = 10
	segment, _ := newSender(t, newMessage(vendorClass, size), nil).Next(epoch, used())
	r := rmpp.NewReceiver(nil, nil)
	r.Receive(epoch, segment)
	ack, _ := r.Next(epoch, used())
	for _, padding := range [][]byte{segment[vendorClass.DataOffset()+size:], ack[vendorClass.DataOffset():]} {
		if !bytes.Equal(padding, make([]byte, len(padding))) {
			t.Errorf("padding %x", padding)
		}
	}
}
