package host

import (
	"slices"
	"time"

	"github.com/ibwire/ibwire/internal/rawmad"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/rmpp"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
	"github.com/ibwire/ibwire/umad"
)

// Linux's values.
const (
	receiveWindow = 64
	// receiveTimeout runs from the first segment, whatever the progress.
	receiveTimeout = 40 * time.Second
	// rememberTransfer is how long a finished transfer is acknowledged again instead of delivered again.
	rememberTransfer = 10 * time.Second
)

// Bounds on what peers can make one Conn hold, which Linux lacks. A transfer beyond them gets a STOP.
const (
	maxIncoming       = 1 << 16 // transfers, finished ones included
	maxIncomingMemory = 256 << 20
)

// An incoming is a transfer that a Conn is receiving, or has lately received. An unfinished response
// outlives its request, so the answer to a later request with the same TID is joined to it, as in Linux.
type incoming struct {
	conn  *conn
	key   transferKey
	first wire.Frame
	timer wire.Timer

	message                 []byte
	early                   map[uint32]*wire.MAD // beyond a gap
	memory                  int                  // of those two
	received, acked, window uint32               // segment numbers; received counts those in order
	complete                bool
	responseWindow          uint32 // that the peer gave for the answer
}

// receiveSegment acknowledges the first segment, the last, and each that fills the window. A gap gets
// no ACK, and a repeated segment gets one only if it has had one.
func (c *conn) receiveSegment(fr *wire.Frame, key transferKey) {
	in, number := c.transfers.incoming[key], fr.Data.Segment()
	switch {
	case in == nil && number == 1:
		in = c.acceptTransfer(fr, key)
	case in == nil || number > in.window:
		return
	case in.complete || number <= in.acked:
		in.acknowledge(fr)
		return
	case number <= in.received:
		return
	}
	in.add(&fr.Data, number)
	in.account()
	switch t := &c.transfers; {
	case len(t.incoming) > maxIncoming || t.memory > maxIncomingMemory:
		in.abort(rmpp.TypeStop, rmpp.StatusNoResources)
	case in.complete:
		in.acknowledge(fr)
		in.deliver()
	case in.received == in.window:
		in.window += receiveWindow
		in.acknowledge(fr)
	}
}

func (c *conn) acceptTransfer(first *wire.Frame, key transferKey) *incoming {
	in := &incoming{conn: c, key: key, first: wire.Frame{Data: first.Data, Envelope: first.Envelope}, window: 1}
	in.message = slices.Clone(first.Data[:first.Data.Class().DataOffset()])
	in.timer.Owner, in.timer.Rank = in, c.rank
	c.fabric.Clock.After(&in.timer, receiveTimeout)
	if c.transfers.incoming == nil {
		c.transfers.incoming = map[transferKey]*incoming{}
	}
	c.transfers.incoming[key] = in
	return in
}

// add takes a segment within the window, and any early ones that follow it.
func (in *incoming) add(m *wire.MAD, number uint32) {
	if number > in.received+1 {
		if in.early == nil {
			in.early = map[uint32]*wire.MAD{}
		}
		if in.early[number] == nil {
			in.early[number] = new(*m)
		}
		return
	}
	for ; m != nil && !in.complete; m = in.early[in.received+1] {
		in.received++
		delete(in.early, in.received)
		in.grow()
		in.message = append(in.message, m[in.first.Data.Class().DataOffset():]...)
		if in.complete = m.View().RMPPFlags()&rawmad.RMPPLast != 0; in.complete {
			// Linux goes by the last segment's length alone, even if that cuts into earlier data.
			in.message = in.message[:len(in.message)-int(segmentPayload-min(m.View().RMPPLength(), segmentPayload))]
		}
	}
}

// grow makes room for a segment. Doubling copies a large table less often than append would.
func (in *incoming) grow() {
	const largestStep = 16 << 20
	if size := len(in.message); cap(in.message)-size < mad.Size {
		in.message = append(make([]byte, 0, size+min(size, largestStep)+mad.Size), in.message...)
	}
}

func (in *incoming) acknowledge(fr *wire.Frame) {
	in.acked = in.received
	in.conn.reply(fr, rmpp.TypeAck, rmpp.StatusOK, in.acked, in.window)
}

func (in *incoming) account() {
	memory := cap(in.message) + len(in.early)*mad.Size
	in.conn.transfers.memory += memory - in.memory
	in.memory = memory
}

func (in *incoming) deliver() {
	c, message := in.conn, in.message
	in.message, in.early = nil, nil
	in.account()
	c.fabric.Clock.After(&in.timer, rememberTransfer)
	if in.key.response {
		request := c.requestFor(&in.first.Data)
		if request == nil { // the transfer began as the answer to an earlier request of another class
			return
		}
		request.finish()
	}
	c.enqueue(delivery{packet: &umad.Packet{Addr: in.first.Source(c.port), Data: message}})
}

func (in *incoming) Expire() {
	if in.complete {
		in.forget()
	} else {
		in.abort(rmpp.TypeAbort, rmpp.StatusTooSlow)
	}
}

// abort gives up on the transfer. Unlike Linux it also ends the request that waits for it.
func (in *incoming) abort(kind rmpp.Type, status rmpp.Status) {
	c := in.conn
	c.reply(&in.first, kind, status, 0, 0)
	in.forget()
	if request := c.requestFor(&in.first.Data); request != nil && in.key.response {
		request.fail(&rmpp.AbortError{Status: status})
	}
}

func (in *incoming) forget() {
	in.conn.fabric.Clock.Stop(&in.timer)
	in.conn.transfers.memory -= in.memory
	delete(in.conn.transfers.incoming, in.key)
}
