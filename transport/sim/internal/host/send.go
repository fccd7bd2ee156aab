package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/rmpp"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
	"github.com/ibwire/ibwire/umad"
)

// A send is a request that waits for its response, or an RMPP transfer on its way out.
type send struct {
	conn     *conn // nil once it has finished
	data     wire.MAD
	envelope wire.Envelope
	addr     umad.Addr
	timeout  time.Duration
	retries  int
	timer    wire.Timer
	sender   *sender // while segments are unacknowledged
	place    place   // under flow control
	// Segments that the user cut share a TID and form a ring, oldest first. As in Linux each waits
	// on its own, and a response or an ACK uses up one.
	next, prev *send
	// acknowledged is a segment that an ACK has used up. Unlike in Linux it still lets a plain
	// response in: with no latency, whether that overtakes the sender's next packet is chance.
	acknowledged bool
}

var errTIDInFlight = errors.New("its TID is still in flight")

func (c *conn) Send(ctx context.Context, p *umad.Packet) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	f := c.fabric
	f.Lock()
	defer f.Unlock()
	if c.err != nil {
		return c.err
	}
	fr := f.Frames.Get()
	err := c.build(fr, p)
	if err == nil {
		err = c.post(fr, p)
	}
	if err != nil {
		f.Frames.Put(fr)
		return fmt.Errorf("sim: send from %v: %w", c.port, err)
	}
	return nil
}

// build fills fr with the first MAD of p, or says why Linux would not send p.
func (c *conn) build(fr *wire.Frame, p *umad.Packet) error {
	m := &fr.Data
	clear(m[copy(m[:], p.Data):])
	switch class := m.Class(); {
	case len(p.Data) < mad.HeaderSize:
		return fmt.Errorf("%w: %d bytes end inside the common header", mad.ErrMalformed, len(p.Data))
	case len(p.Data) > mad.Size && (!c.features.RMPP || !m.IsRMPP()):
		return fmt.Errorf("%d bytes do not fit in one MAD, and need Features.RMPP and the Active flag", len(p.Data))
	case class.IsSM() != c.class.IsSM():
		return fmt.Errorf("a Conn of class %v cannot carry class %v", c.class, class)
	case class == mad.ClassSMDirected:
		if err := checkDeparture(m, c.port); err != nil {
			return err
		}
	case c.features.RMPP && class.HasRMPP() && !m.IsRMPP():
		clear(m[mad.HeaderSize:][:rmpp.HeaderSize])
	}
	if !m.IsResponse() {
		m.View().SetHighTID(c.id)
	}
	return c.address(&fr.Envelope, &p.Addr)
}

// checkDeparture says why a directed-route SMP cannot leave the port that sends it.
func checkDeparture(m *wire.MAD, from *wire.Port) error {
	if head, _ := m.DirectedEnds(); head != mad.PermissiveLID {
		return nil
	}
	if !m.AtStartOfPath() {
		return fmt.Errorf("invalid directed route: hop pointer %d with hop count %d", m.View().HopPointer(), m.View().HopCount())
	}
	if from.Node.Switch == nil && m.View().HopCount() > 0 && m.Exit(from, 0) != from {
		return fmt.Errorf("invalid directed route: its first hop must leave by port %d", from.Num)
	}
	return nil
}

func (c *conn) address(e *wire.Envelope, to *umad.Addr) error {
	if err := to.Validate(); err != nil {
		return err
	}
	p := c.port
	*e = wire.Envelope{}
	e.From, e.Rank, e.SL = p, c.rank, to.SL
	e.SLID, e.DLID = p.LID|mad.LID(to.PathBits&(1<<p.LMC-1)), to.LID
	e.SrcQP, e.DstQP, e.QKey = c.qp, to.QP, cmp.Or(to.QKey, mad.DefaultQKey)
	if c.qp == 0 {
		return nil
	}
	var ok bool
	if e.PKey, ok = p.PKeys().Sending(cmp.Or(to.PKey, mad.DefaultPKey)); !ok {
		return fmt.Errorf("P_Key %v is not in the port's table", cmp.Or(to.PKey, mad.DefaultPKey))
	}
	if to.HasGRH() {
		if e.GRH = to.GRH; e.GRH.LocalGID.IsZero() {
			e.GRH.LocalGID = p.GID()
		} else if !p.HasGID(e.GRH.LocalGID) {
			return fmt.Errorf("GID %v is not in the port's table", e.GRH.LocalGID)
		}
	}
	return nil
}

// post sends a built frame. It takes ownership of fr unless it fails.
func (c *conn) post(fr *wire.Frame, p *umad.Packet) error {
	f, m := c.fabric, &fr.Data
	if c.features.RMPP && m.IsRMPP() {
		return c.startTransfer(fr, p)
	}
	if m.IsResponse() || p.Timeout <= 0 {
		f.Launch(fr)
		f.Flush()
		return nil
	}
	s, err := c.track(fr, p)
	if err != nil {
		return err
	}
	if !c.flow.admit(s) {
		f.Frames.Put(fr)
		return nil
	}
	f.Launch(fr)
	f.Flush()
	// An SMA or PMA has answered by now, and the clock need not be read.
	if s.conn != nil {
		f.Clock.After(&s.timer, s.timeout)
	}
	return nil
}

// track records a send, so that its response or its acknowledgements find it.
func (c *conn) track(fr *wire.Frame, p *umad.Packet) (*send, error) {
	m := &fr.Data
	if m.IsResponse() {
		if c.transfers.responses[keyOf(m, fr.DLID)] != nil {
			return nil, errTIDInFlight
		}
	} else if earlier := c.requests[uint32(m.TID())]; earlier != nil && (c.features.RMPP || !m.IsRMPP()) {
		if c.features.Retry && !earlier.unacknowledged().acknowledged {
			return nil, errTIDInFlight
		}
		earlier.finish()
	}
	s := c.host.sends.Get()
	// One by one, as a single assignment would copy each value twice.
	s.conn = c
	s.data = *m
	s.envelope = fr.Envelope
	s.addr = p.Addr
	s.timeout, s.retries, s.timer.Owner, s.acknowledged = p.Timeout, p.Retries, s, false
	s.next, s.prev, s.timer.Rank = s, s, c.rank
	if m.IsResponse() {
		c.transfers.addResponse(s)
	} else if oldest := c.requests[uint32(m.TID())]; oldest != nil {
		s.next, s.prev = oldest, oldest.prev
		s.next.prev, s.prev.next = s, s
	} else {
		c.requests[uint32(m.TID())] = s
	}
	return s, nil
}

// unacknowledged returns the first of a ring that no ACK has used up, or else s.
func (s *send) unacknowledged() *send {
	for at := s; at.acknowledged; {
		if at = at.next; at == s || !at.acknowledged {
			return at
		}
	}
	return s
}

func (s *send) Expire() {
	c := s.conn
	switch {
	case s.sender != nil:
		s.resendSegments()
	case !c.features.Retry || s.acknowledged:
		s.finish()
	case s.retries > 0:
		s.retries--
		c.flow.retry(s)
	default:
		s.fail(umad.ErrTimeout)
	}
}

// transmit sends a plain request, and starts its timeout.
func (s *send) transmit() {
	s.conn.fabric.Clock.After(&s.timer, s.timeout)
	s.conn.fabric.Emit(&s.data, &s.envelope)
}

// fail ends a send, and tells the receiver if a request was waiting.
func (s *send) fail(err error) {
	if !s.data.IsResponse() && s.timeout > 0 {
		s.conn.enqueue(delivery{packet: &umad.Packet{Addr: s.addr, Data: slices.Clone(s.data[:mad.HeaderSize]), Err: err}})
	}
	s.finish()
}

func (s *send) finish() {
	c := s.conn
	switch tid := uint32(s.data.TID()); {
	case s.data.IsResponse():
		delete(c.transfers.responses, keyOf(&s.data, s.envelope.DLID))
	case s.next == s:
		delete(c.requests, tid)
	case c.requests[tid] == s:
		c.requests[tid] = s.next
	}
	s.next.prev, s.prev.next = s.prev, s.next
	c.fabric.Clock.Stop(&s.timer)
	c.flow.leave(s)
	s.conn, s.sender = nil, nil
	c.host.sends.Put(s)
}
