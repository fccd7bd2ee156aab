package host

import (
	"fmt"
	"slices"
	"time"

	"github.com/ibwire/ibwire/internal/rawmad"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/rmpp"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
	"github.com/ibwire/ibwire/umad"
)

// ackWait is how long Linux waits for an ACK, unless the send has a shorter timeout.
const ackWait = 2 * time.Second

// A sender is the progress of an outgoing transfer. Segments count from 1.
type sender struct {
	data                       []byte // without the headers, which the send has
	count, sent, acked, window uint32
	retries                    int // left; progress restores them
}

// startTransfer begins to send the message in p, whose first MAD is in fr.
func (c *conn) startTransfer(fr *wire.Frame, p *umad.Packet) error {
	headers := fr.Data.Class().DataOffset()
	if len(p.Data) < headers {
		return fmt.Errorf("%w: %d bytes end inside the headers of a transfer", mad.ErrMalformed, len(p.Data))
	}
	s, err := c.track(fr, p)
	if err != nil {
		return err
	}
	data, perSegment := slices.Clone(p.Data[headers:]), mad.Size-headers
	s.sender = &sender{data: data, count: uint32(max(1, (len(data)+perSegment-1)/perSegment)), window: 1, retries: s.retries}
	if request := c.transfers.incoming[transferKey{fr.Data.TID(), fr.DLID, false}]; request != nil && fr.Data.IsResponse() {
		s.sender.window = max(request.responseWindow, 1)
	}
	c.fabric.Frames.Put(fr)
	s.sendWindow()
	c.fabric.Flush()
	return nil
}

func (s *send) hasShortTimeout() bool { return s.timeout > 0 && s.timeout <= ackWait }

// sendWindow sends the segments that the peer has room for, and starts the wait for an ACK.
func (s *send) sendWindow() {
	t, f := s.sender, s.conn.fabric
	for t.sent < min(t.window, t.count) {
		t.sent++
		fr := f.Frames.Get()
		s.fillSegment(&fr.Data, t.sent)
		fr.Envelope = s.envelope
		f.Launch(fr)
	}
	wait := ackWait
	if s.hasShortTimeout() {
		wait = s.timeout
	}
	f.Clock.After(&s.timer, wait)
}

func (s *send) fillSegment(m *wire.MAD, number uint32) {
	t := s.sender
	headers := copy(m[:], s.data[:s.data.Class().DataOffset()])
	perSegment := mad.Size - headers
	clear(m[headers+copy(m[headers:], t.data[int(number-1)*perSegment:]):])

	padding := uint32(int(t.count)*perSegment - len(t.data))
	flags, length := uint8(rawmad.RMPPActive), uint32(0)
	if number == 1 {
		flags, length = flags|rawmad.RMPPFirst, t.count*segmentPayload-padding
	}
	if number == t.count {
		flags, length = flags|rawmad.RMPPLast, segmentPayload-padding
	}
	m.View().SetRMPP(uint8(rmpp.TypeData), flags, 0, number, length)
}

// resendSegments starts again after the last ACK. When the retries have run out, Linux sends no ABORT.
func (s *send) resendSegments() {
	t := s.sender
	if t.retries <= 0 {
		s.fail(umad.ErrTimeout)
		return
	}
	t.retries--
	t.sent = t.acked
	s.sendWindow()
}

func (s *send) receiveAck(fr *wire.Frame) {
	c, t := s.conn, s.sender
	acked, window := fr.Data.View().RMPPSegment(), fr.Data.View().RMPPLength()
	switch {
	case acked > t.count || acked > t.window:
		c.reply(fr, rmpp.TypeAbort, rmpp.StatusSegmentTooBig, 0, 0)
		s.fail(&rmpp.AbortError{Status: rmpp.StatusSegmentTooBig})
		return
	case window < t.window || acked < t.acked:
		return
	case acked > t.acked:
		t.acked, t.retries = acked, s.retries
	}
	t.window = window
	switch {
	case t.acked < t.count:
		if t.sent >= min(t.window, t.count) {
			return
		}
		s.sendWindow()
		// Under a short timeout, Linux adds the time of day to a deadline that has it already. The
		// wait then never ends, so a segment that is lost from here on is not sent again.
		if s.hasShortTimeout() {
			c.fabric.Clock.Stop(&s.timer)
		}
	case s.data.IsResponse() || s.timeout <= 0:
		s.finish()
	default:
		// A request that has arrived whole is never sent again. An ACK of segment 0 turns the transfer around.
		s.sender, s.retries = nil, 0
		c.fabric.Clock.After(&s.timer, s.timeout)
		c.reply(fr, rmpp.TypeAck, rmpp.StatusOK, 0, 1)
	}
}
