package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/rmpp"
	"github.com/ibwire/ibwire/umad"
)

// A send is a request that waits for its response, or an RMPP transfer on its way out.
type send struct {
	conn     *conn // nil once it has finished
	data     wireMAD
	envelope envelope
	addr     umad.Addr
	timeout  time.Duration
	retries  int
	timer    timer
	sender   *rmpp.Sender // while segments are unacknowledged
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
	f.mu.Lock()
	defer f.mu.Unlock()
	if c.err != nil {
		return c.err
	}
	fr := f.frames.get()
	err := c.build(fr, p)
	if err == nil {
		err = c.post(fr, p)
	}
	if err != nil {
		f.frames.put(fr)
		return fmt.Errorf("sim: send from %v: %w", c.port, err)
	}
	return nil
}

// build fills fr with the first MAD of p, or says why Linux would not send p.
func (c *conn) build(fr *frame, p *umad.Packet) error {
	m := &fr.data
	clear(m[copy(m[:], p.Data):])
	switch class := m.class(); {
	case len(p.Data) < mad.HeaderSize:
		return fmt.Errorf("%w: %d bytes end inside the common header", mad.ErrMalformed, len(p.Data))
	case len(p.Data) > mad.Size && (!c.features.RMPP || !m.isRMPP()):
		return fmt.Errorf("%d bytes do not fit in one MAD, and need Features.RMPP and the Active flag", len(p.Data))
	case class.IsSM() != c.class.IsSM():
		return fmt.Errorf("a Conn of class %v cannot carry class %v", c.class, class)
	case class == mad.ClassSMDirected:
		if err := m.checkDeparture(c.port); err != nil {
			return err
		}
	case c.features.RMPP && class.HasRMPP() && !m.isRMPP():
		clear(m[mad.HeaderSize:][:rmpp.HeaderSize])
	}
	if !m.isResponse() {
		be.PutUint32(m[offsetTID:], c.id)
	}
	return c.address(&fr.envelope, &p.Addr)
}

// checkDeparture says why a directed-route SMP cannot leave the port that sends it.
func (m *wireMAD) checkDeparture(from *port) error {
	if head, _ := m.directedEnds(); head != mad.PermissiveLID {
		return nil
	}
	if !m.atStartOfPath() {
		return fmt.Errorf("invalid directed route: hop pointer %d with hop count %d", m[offsetHopPointer], m[offsetHopCount])
	}
	if from.node.sw == nil && m[offsetHopCount] > 0 && m.exit(from, 0) == nil {
		return fmt.Errorf("invalid directed route: its first hop must leave by port %d", from.num)
	}
	return nil
}

func (c *conn) address(e *envelope, to *umad.Addr) error {
	if err := to.Validate(); err != nil {
		return err
	}
	p := c.port
	*e = envelope{
		from: p, slid: p.lid | mad.LID(to.PathBits&(1<<p.lmc-1)), dlid: to.LID,
		srcQP: c.qp, dstQP: to.QP, qkey: cmp.Or(to.QKey, mad.DefaultQKey), sl: to.SL,
	}
	if c.qp == 0 {
		return nil
	}
	var ok bool
	if e.pkey, ok = p.sendingPKey(cmp.Or(to.PKey, mad.DefaultPKey)); !ok {
		return fmt.Errorf("P_Key %v is not in the port's table", cmp.Or(to.PKey, mad.DefaultPKey))
	}
	if to.HasGRH() {
		if e.grh = to.GRH; e.grh.LocalGID.IsZero() {
			e.grh.LocalGID = p.gid()
		} else if !p.hasGID(e.grh.LocalGID) {
			return fmt.Errorf("GID %v is not in the port's table", e.grh.LocalGID)
		}
	}
	return nil
}

// post sends a built frame. It takes ownership of fr unless it fails.
func (c *conn) post(fr *frame, p *umad.Packet) error {
	f, m := c.fabric, &fr.data
	if c.features.RMPP && m.isRMPP() {
		return c.startTransfer(fr, p)
	}
	if m.isResponse() || p.Timeout <= 0 {
		f.launch(fr)
		f.flush()
		return nil
	}
	s, err := c.track(fr, p)
	if err != nil {
		return err
	}
	f.launch(fr)
	f.flush()
	// An SMA or PMA has answered by now, and the clock need not be read.
	if s.conn != nil {
		f.clock.after(&s.timer, s.timeout)
	}
	return nil
}

// track records a send, so that its response or its acknowledgements find it.
func (c *conn) track(fr *frame, p *umad.Packet) (*send, error) {
	m := &fr.data
	if m.isResponse() {
		if c.transfers.responses[keyOf(m, fr.dlid)] != nil {
			return nil, errTIDInFlight
		}
	} else if earlier := c.requests[uint32(m.tid())]; earlier != nil && (c.features.RMPP || !m.isRMPP()) {
		if c.features.Retry && !earlier.unacknowledged().acknowledged {
			return nil, errTIDInFlight
		}
		earlier.finish()
	}
	s := c.fabric.sends.get()
	s.conn, s.data, s.envelope, s.addr = c, *m, fr.envelope, p.Addr
	s.timeout, s.retries, s.timer.owner, s.acknowledged = p.Timeout, p.Retries, s, false
	s.next, s.prev = s, s
	if m.isResponse() {
		c.transfers.addResponse(s)
	} else if oldest := c.requests[uint32(m.tid())]; oldest != nil {
		s.next, s.prev = oldest, oldest.prev
		s.next.prev, s.prev.next = s, s
	} else {
		c.requests[uint32(m.tid())] = s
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

// emit sends a MAD in the given envelope.
func (f *Fabric) emit(m *wireMAD, e *envelope) {
	fr := f.frames.get()
	fr.data, fr.envelope = *m, *e
	f.launch(fr)
}

func (s *send) expire() {
	c := s.conn
	switch {
	case s.sender != nil:
		s.pump(time.Now())
	case !c.features.Retry || s.acknowledged:
		s.finish()
	case s.retries > 0:
		s.retries--
		c.fabric.clock.after(&s.timer, s.timeout)
		c.fabric.emit(&s.data, &s.envelope)
	default:
		s.fail(umad.ErrTimeout)
	}
}

// fail ends a send, and tells the receiver if a request was waiting.
func (s *send) fail(err error) {
	if !s.data.isResponse() && s.timeout > 0 {
		s.conn.enqueue(delivery{addr: s.addr, message: slices.Clone(s.data[:mad.HeaderSize]), err: err})
	}
	s.finish()
}

func (s *send) finish() {
	c := s.conn
	switch tid := uint32(s.data.tid()); {
	case s.data.isResponse():
		delete(c.transfers.responses, keyOf(&s.data, s.envelope.dlid))
	case s.next == s:
		delete(c.requests, tid)
	case c.requests[tid] == s:
		c.requests[tid] = s.next
	}
	s.next.prev, s.prev.next = s.prev, s.next
	c.fabric.clock.stop(&s.timer)
	s.conn, s.sender = nil, nil
	c.fabric.sends.put(s)
}
