package ibsim

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/ibwire/ibwire/internal/rawmad"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

// ibsim overwrites bits 63-48 of a request's TID. Bits 47-32 come back, and
// hold the sender's connID and whether it awaits an answer.
const (
	tidOwnerOffset = rawmad.TIDOffset + 2
	tidUnanswered  = 1 << 15
	maxConnID      = tidUnanswered - 1
)

// receiveFrom starts the goroutine that drains a's data socket. It never waits
// for a Conn: ibsim spins, serving nobody, while any client's socket is full.
func (t *Transport) receiveFrom(a *attachment) {
	route := t.route
	if a.extended {
		route = t.routeExtended
	}
	t.workers.Go(func() {
		if err := a.read(t.log, route); !errors.Is(err, net.ErrClosed) {
			t.fail(err)
		}
	})
}

// route hands a message from ibsim to the Conn that it is for.
func (t *Transport) route(m *message) {
	h := m.header()
	owner := connID(binary.BigEndian.Uint16(m.data[tidOwnerOffset:]))
	switch {
	case m.status != statusOK:
		switch c := t.conn(owner); {
		case c == nil || c.binding.Class != h.Class:
		case !h.IsResponse():
			c.deliver(m.destination(), m.data[:mad.HeaderSize], m.failure())
		case uint32(binary.BigEndian.Uint16(m.data[rawmad.TIDOffset:])) == t.main.slot:
			// ibsim lost its own answer on the way back. With another slot
			// in the TID, this would be an answer of ours that was lost.
			c.deliver(m.source(), requestHeader(m.data), m.failure())
		}
	case h.IsResponse():
		c := t.conn(owner)
		if c == nil || c.binding.Class != h.Class {
			t.log.Debug("ibsim: dropped a response that nobody awaits", "class", h.Class, "tid", h.TID)
		} else if data, whole := unwrap(m.data); whole {
			c.deliver(m.source(), data, nil)
		} else {
			c.deliver(m.source(), requestHeader(m.data), ErrTruncated)
		}
	default:
		c := t.server(h.Class, h.ClassVersion, ouiOf(m.data), h.Method)
		if c == nil {
			t.refuse(m, h)
		} else if data, whole := unwrap(m.data); whole {
			c.deliver(m.source(), data, nil)
		} else {
			t.log.Warn("ibsim: dropped a request that may have been cut", "class", h.Class, "from", m.source())
		}
	}
}

// routeExtended hands a message from our own server to the Conn that it names.
func (t *Transport) routeExtended(m *message) {
	c := t.conn(m.conn)
	switch {
	case c == nil:
	case m.status != statusOK:
		c.deliver(m.destination(), m.data[:mad.HeaderSize], m.failure())
	default:
		c.deliver(m.source(), m.data, nil)
	}
}

// failure returns why m came back.
func (m *message) failure() error {
	switch {
	case m.status == statusTimeout:
		return umad.ErrTimeout
	case m.status == statusFailed && m.conn != 0:
		return fmt.Errorf("ibsim: the server could not send it: %q", m.data[mad.HeaderSize:])
	}
	return fmt.Errorf("ibsim: the simulator returned it with status %d", m.status)
}

// unwrap makes b, a MAD from ibsim, what a Conn with Features.RMPP delivers.
// It reports false for a transfer that may have been cut.
func unwrap(b []byte) ([]byte, bool) {
	if !isTransfer(b) {
		return pad(b), true
	}
	b, whole := wholeTransfer(b)
	if whole {
		markOnlySegment(b)
	}
	return b, whole
}

// requestHeader turns the common header of a response back into its request's.
func requestHeader(response []byte) []byte {
	response[rawmad.MethodOffset] &^= byte(mad.MethodResponseBit)
	rawmad.MAD(response).SetStatus(0)
	return response[:mad.HeaderSize]
}

// refuse answers a Get or Set that no Conn serves, as Linux does. ibsim has no
// timer, so silence would leave the asker waiting for ever.
func (t *Transport) refuse(m *message, h mad.Header) {
	t.log.Debug("ibsim: no Conn serves a request", "class", h.Class, "method", h.Method, "from", m.source())
	if h.Method != mad.MethodGet && h.Method != mad.MethodSet {
		return
	}
	h.Method, h.Status = mad.MethodGetResp, mad.StatusUnsupportedAttribute
	if h.Class == mad.ClassSMDirected {
		h.Status |= mad.StatusDirection
	}
	data := pad(m.data)
	_, _ = h.AppendBinary(data[:0])
	if isTransfer(data) {
		clear(data[rawmad.RMPPOffset:rawmad.RMPPEnd])
	}
	reply := outgoing(m.source(), data)
	ctx, cancel := context.WithTimeout(t.life, 10*time.Millisecond) // reading matters more
	defer cancel()
	if err := t.main.write(ctx, t.life, &reply); err != nil {
		t.log.Debug("ibsim: could not refuse a request", "error", err)
	}
}
