package host

import (
	"github.com/ibwire/ibwire/internal/rawmad"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/rmpp"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
)

// segmentPayload is what follows the RMPP header in a segment: the class header and the data.
const segmentPayload = mad.Size - rawmad.RMPPEnd

// transfers holds a Conn's RMPP state, apart from the requests that it sends.
//
// Under Features.RMPP a Conn runs the protocol as Linux does, weaknesses included. It shares no logic
// with package rmpp, so that a test of one against the other shows something.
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

// receiveRMPP takes one packet of a transfer, in either direction.
func (c *conn) receiveRMPP(fr *wire.Frame) {
	m := &fr.Data
	key := keyOf(m, fr.SLID)
	// Packets that come back to a sender have the R bit of its method flipped.
	outgoing := c.transfers.responses[transferKey{key.tid, key.peer, true}]
	if key.response {
		outgoing = c.requestFor(m)
	}
	sending := outgoing != nil && outgoing.sender != nil
	if fault := faultOf(m); fault != rmpp.StatusOK {
		c.reply(fr, rmpp.TypeAbort, fault, 0, 0)
		if sending && m.RMPPType() != rmpp.TypeData {
			outgoing.fail(&rmpp.AbortError{Status: fault})
		}
		return
	}
	switch in := c.transfers.incoming[key]; {
	case m.RMPPType() == rmpp.TypeData:
		if !key.response || outgoing != nil { // otherwise the request has timed out
			c.receiveSegment(fr, key)
		}
	case m.RMPPType() != rmpp.TypeAck:
		// Linux would end the send in silence. An error saves a test from waiting for a timeout.
		if sending || key.response && outgoing != nil && in != nil {
			outgoing.fail(&rmpp.AbortError{Status: rmpp.Status(m.View().RMPPStatus()), Remote: true})
		}
	case sending:
		outgoing.receiveAck(fr)
	case outgoing == nil && in != nil && in.complete && m.View().RMPPSegment() == 0:
		in.responseWindow = m.View().RMPPLength()
	}
}

// faultOf returns the status with which Linux aborts on a packet that is wrong in itself.
func faultOf(m *wire.MAD) rmpp.Status {
	v := m.View()
	status := rmpp.Status(v.RMPPStatus())
	switch kind := m.RMPPType(); {
	case v.RMPPVersion() != rmpp.Version:
		return rmpp.StatusBadVersion
	case kind < rmpp.TypeData || kind > rmpp.TypeAbort:
		return rmpp.StatusBadType
	case kind <= rmpp.TypeAck && status != rmpp.StatusOK,
		kind == rmpp.TypeStop && status != rmpp.StatusNoResources,
		kind == rmpp.TypeAbort && (status < rmpp.StatusTooSlow || status > rmpp.StatusUnspecified):
		return rmpp.StatusBadStatus
	case kind == rmpp.TypeData && (v.RMPPSegment() == 1) != (v.RMPPFlags()&rawmad.RMPPFirst != 0):
		return rmpp.StatusBadSegment
	case kind == rmpp.TypeAck && v.RMPPLength() < v.RMPPSegment():
		return rmpp.StatusWindowTooSmall
	}
	return rmpp.StatusOK
}

// reply sends an ACK, a STOP or an ABORT back to the sender of to. It repeats that packet's headers.
func (c *conn) reply(to *wire.Frame, kind rmpp.Type, status rmpp.Status, segment, window uint32) {
	fr := c.fabric.Frames.Get()
	clear(fr.Data[copy(fr.Data[:], to.Data[:to.Data.Class().DataOffset()]):])
	v := fr.Data.View()
	v.SetMethod(v.Method() ^ mad.MethodResponseBit)
	v.SetRMPP(uint8(kind), rawmad.RMPPActive, uint8(status), segment, window)
	fr.Envelope = to.Envelope
	fr.Reverse(c.port)
	fr.Rank = c.rank
	c.fabric.Launch(fr)
}
