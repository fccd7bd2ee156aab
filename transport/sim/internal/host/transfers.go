package host

import (
	"errors"
	"slices"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/rmpp"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
	"github.com/ibwire/ibwire/umad"
)

// What a Conn with Features.RMPP does as Linux does it.
const (
	receiveWindow  = 64
	longestAckWait = 2 * time.Second
	// rememberTransfer is how long a finished transfer is acknowledged again instead of delivered again.
	rememberTransfer = 10 * time.Second
)

// Bounds on what peers can make one Conn hold. A transfer beyond them gets a STOP.
const (
	maxIncoming       = 1 << 16 // transfers, finished ones included
	maxIncomingMemory = 256 << 20
)

// transfers holds a Conn's RMPP state, apart from the requests that it sends.
type transfers struct {
	responses map[transferKey]*send
	incoming  map[transferKey]*incoming
	memory    int // held by incoming, and by the messages that wait for Recv
}

type transferKey struct {
	tid      mad.TID
	peer     mad.LID
	response bool
}

func keyOf(m *wire.MAD, peer mad.LID) transferKey { return transferKey{m.TID(), peer, m.IsResponse()} }

func (t *transfers) addResponse(s *send) {
	if t.responses == nil {
		t.responses = map[transferKey]*send{}
	}
	t.responses[keyOf(&s.data, s.envelope.DLID)] = s
}

func (c *conn) dropTransfers() {
	for _, s := range c.transfers.responses {
		s.finish()
	}
	for _, in := range c.transfers.incoming {
		in.forget()
	}
}

// startTransfer begins to send the message in p, whose first MAD is in fr.
func (c *conn) startTransfer(fr *wire.Frame, p *umad.Packet) error {
	message := slices.Clone(p.Data)
	copy(message, fr.Data[:mad.HeaderSize])
	cfg := rmpp.Config{Timeout: longestAckWait, Retries: max(p.Retries, 1)}
	if p.Timeout > 0 {
		cfg.Timeout = min(p.Timeout, longestAckWait)
	}
	now := time.Now()
	sender, err := rmpp.NewSender(now, message, &cfg)
	if err != nil {
		return err
	}
	s, err := c.track(fr, p)
	if err != nil {
		return err
	}
	if !fr.Data.IsResponse() {
		if p.Timeout > 0 {
			sender.ExpectResponse()
		}
	} else if request := c.transfers.incoming[transferKey{fr.Data.TID(), fr.DLID, false}]; request != nil {
		sender.RespondTo(request.receiver)
	}
	c.fabric.Frames.Put(fr)
	s.sender = sender
	s.pump(now)
	c.fabric.Flush()
	return nil
}

// pump sends the segments that are due, and moves on if the transfer has ended.
func (s *send) pump(now time.Time) {
	f := s.conn.fabric
	emitAll(f, now, s.sender.Next, &s.envelope)
	var abort *rmpp.AbortError
	switch err := s.sender.Err(); {
	case !s.sender.Done():
		f.Clock.SetTime(&s.timer, s.sender.Deadline())
	case errors.As(err, &abort) && abort.Timeout():
		s.fail(umad.ErrTimeout)
	case err != nil:
		s.fail(err)
	case s.data.IsResponse() || s.timeout <= 0:
		s.finish()
	default:
		s.awaitResponse()
	}
}

// awaitResponse follows a request that has arrived whole, and so is never sent again.
func (s *send) awaitResponse() {
	s.sender, s.retries = nil, 0
	s.conn.fabric.Clock.After(&s.timer, s.timeout)
}

// emitAll sends every packet that an RMPP machine has due.
func emitAll(f *wire.Fabric, now time.Time, next func(time.Time, []byte) ([]byte, bool), e *wire.Envelope) {
	for {
		fr := f.Frames.Get()
		if _, ok := next(now, fr.Data[:0]); !ok {
			f.Frames.Put(fr)
			return
		}
		fr.Envelope = *e
		f.Launch(fr)
	}
}

// receiveRMPP takes one packet of a transfer, in either direction.
func (c *conn) receiveRMPP(fr *wire.Frame) {
	m, now := &fr.Data, time.Now()
	key := keyOf(m, fr.SLID)
	// Packets that come back to a sender have the R bit of its method flipped.
	outgoing := c.transfers.responses[transferKey{key.tid, key.peer, true}]
	if key.response {
		outgoing = c.requestFor(m)
	}
	sending := outgoing != nil && outgoing.sender != nil
	isData := m.RMPPType() == rmpp.TypeData
	switch {
	case sending && !isData:
		outgoing.sender.Receive(now, m[:])
		outgoing.pump(now)
		return
	case sending && key.response: // the last ACK was lost
		outgoing.awaitResponse()
	}

	in := c.transfers.incoming[key]
	if key.response {
		if outgoing == nil && (in == nil || !in.receiver.Done()) {
			return // the request has timed out
		}
		if outgoing != nil && in != nil && in.receiver.Done() && m.Segment() == 1 {
			in.forget() // the answer to a request that was sent again
			in = nil
		}
	}
	if in == nil {
		if m.Segment() != 1 {
			return
		}
		in = c.acceptTransfer(fr, key)
	}
	in.receiver.Receive(now, m[:])
	in.pump(now)
}

// An incoming is a transfer that a Conn is receiving, or has lately received.
type incoming struct {
	conn     *conn
	key      transferKey
	receiver *rmpp.Receiver
	back     wire.Envelope
	addr     umad.Addr
	timer    wire.Timer
	memory   int
	ended    bool
}

func (c *conn) acceptTransfer(first *wire.Frame, key transferKey) *incoming {
	in := &incoming{
		conn: c, key: key, receiver: rmpp.NewReceiver(nil, &rmpp.Config{Window: receiveWindow}),
		back: first.Reversed(c.port), addr: first.Source(c.port),
	}
	in.timer.Owner = in
	if c.transfers.incoming == nil {
		c.transfers.incoming = map[transferKey]*incoming{}
	}
	c.transfers.incoming[key] = in
	return in
}

func (in *incoming) pump(now time.Time) {
	c, r := in.conn, in.receiver
	t := &c.transfers
	in.account()
	crowded := len(t.incoming) > maxIncoming
	if !r.Done() && (crowded || t.memory > maxIncomingMemory) {
		r.Abort(rmpp.StatusNoResources)
	}
	emitAll(c.fabric, now, r.Next, &in.back)
	switch {
	case !r.Done():
		c.fabric.Clock.SetTime(&in.timer, r.Deadline())
	case !in.ended:
		in.ended = true
		in.deliver()
		in.account()
		c.fabric.Clock.After(&in.timer, rememberTransfer)
		if crowded || r.Err() != nil {
			in.forget()
		}
	}
}

func (in *incoming) account() {
	in.conn.transfers.memory += in.receiver.Memory() - in.memory
	in.memory = in.receiver.Memory()
}

func (in *incoming) deliver() {
	c, message := in.conn, in.receiver.Take()
	if in.key.response {
		request := c.requests[uint32(in.key.tid)]
		if request == nil {
			return
		}
		if err := in.receiver.Err(); err != nil {
			request.fail(err)
			return
		}
		request.finish()
	}
	if message != nil {
		c.enqueue(delivery{addr: in.addr, message: message})
	}
}

func (in *incoming) Expire() {
	if in.ended {
		in.forget()
	} else {
		in.pump(time.Now())
	}
}

func (in *incoming) forget() {
	in.conn.fabric.Clock.Stop(&in.timer)
	in.conn.transfers.memory -= in.memory
	delete(in.conn.transfers.incoming, in.key)
}
