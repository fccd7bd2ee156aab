package main

import (
	"cmp"
	"fmt"
	"net/netip"

	"github.com/ibwire/ibwire/capture"
	"github.com/ibwire/ibwire/cm"
	"github.com/ibwire/ibwire/mad"
)

// rememberedRequests is how many of the latest CM requests decode can be sure to recall.
// It holds up to twice as many.
const rememberedRequests = 1 << 16

// A connectionLog follows the CM messages of a capture, since only the first of a
// connection says what it is to. The zero value is empty.
type connectionLog struct{ newer, older map[requestKey]connectionJSON }

// A requestKey is a request's ID and the port that chose it.
type requestKey struct {
	from   capture.Endpoint
	id     cm.CommID
	isSIDR bool
}

// connectionJSON is the request that a CM message belongs to, and why it was refused.
// With a RequestFrame of 0 the request is not known.
type connectionJSON struct {
	RequestFrame        int            `json:",omitzero"`
	ServiceID           string         `json:",omitzero"`
	PortSpace           cm.PortSpace   `json:",omitzero"`
	Source, Destination netip.AddrPort `json:",omitzero"`
	Refusal             string         `json:",omitzero"`
}

func newRequestKey(from capture.Endpoint, id cm.CommID, isSIDR bool) requestKey {
	if from.QP = 0; from.LID != 0 {
		from.GID = mad.GID{} // an answer may lack the GRH of its request
	}
	return requestKey{from, id, isSIDR}
}

// follow returns what is known of m's connection. It is zero for a message of another class.
func (l *connectionLog) follow(m *capture.Message) (c connectionJSON) {
	// Either side sends most messages, so the requester may be at either end.
	between := func(local, remote cm.CommID) connectionJSON {
		return cmp.Or(l.find(newRequestKey(m.Destination, remote, false)), l.find(newRequestKey(m.Source, local, false)))
	}
	switch a := m.Attribute.(type) {
	case *cm.REQ:
		ends, _ := a.Endpoints()
		c = l.add(newRequestKey(m.Source, a.LocalCommID, false), m.Frame, a.ServiceID, ends)
	case *cm.SIDRREQ:
		ends, _ := a.Endpoints()
		c = l.add(newRequestKey(m.Source, a.RequestID, true), m.Frame, a.ServiceID, ends)
	case *cm.REJ:
		c = between(a.LocalCommID, a.RemoteCommID)
		c.Refusal = refusal(a.Reason, uint16(a.Reason), reasonMeanings[a.Reason])
	case *cm.SIDRREP:
		if c = l.find(newRequestKey(m.Destination, a.RequestID, true)); a.Status != cm.SIDRSuccess {
			c.Refusal = refusal(a.Status, uint16(a.Status), sidrMeanings[a.Status])
		}
	case *cm.MRA:
		c = between(a.LocalCommID, a.RemoteCommID)
	case *cm.REP:
		c = between(a.LocalCommID, a.RemoteCommID)
	case *cm.RTU:
		c = between(a.LocalCommID, a.RemoteCommID)
	case *cm.DREQ:
		c = between(a.LocalCommID, a.RemoteCommID)
	case *cm.DREP:
		c = between(a.LocalCommID, a.RemoteCommID)
	case *cm.LAP:
		c = between(a.LocalCommID, a.RemoteCommID)
	case *cm.APR:
		c = between(a.LocalCommID, a.RemoteCommID)
	}
	return c
}

func (l *connectionLog) find(key requestKey) connectionJSON {
	return cmp.Or(l.newer[key], l.older[key])
}

func (l *connectionLog) add(key requestKey, frame int, serviceID uint64, ends cm.Endpoints) connectionJSON {
	if l.newer == nil || len(l.newer) == rememberedRequests {
		l.older, l.newer = l.newer, map[requestKey]connectionJSON{}
	}
	l.newer[key] = connectionJSON{
		RequestFrame: frame, ServiceID: fmt.Sprintf("0x%016x", serviceID),
		PortSpace: ends.PortSpace, Source: ends.Source, Destination: ends.Destination,
	}
	return l.newer[key]
}

var reasonMeanings = map[cm.Reason]string{
	cm.ReasonInvalidServiceID:         "invalid service ID, so nothing listens on that port or service",
	cm.ReasonConsumerDefined:          "the program or driver at the sender said no, and may say why in PrivateData",
	cm.ReasonTimeout:                  "the sender gave up waiting for an answer",
	cm.ReasonStaleConnection:          "the sender still has an older connection to that queue pair",
	cm.ReasonInvalidCommID:            "the sender knows no such connection",
	cm.ReasonInvalidGID:               "the sender lacks the GID or P_Key of the path, or has no way back",
	cm.ReasonVendorOptionNotSupported: "the sender lacks the vendor's options in the request's modifier",
}

var sidrMeanings = map[cm.SIDRStatus]string{
	cm.SIDRUnsupported: "nothing listens on that port or service",
	cm.SIDRReject:      "the program or driver at the sender said no",
}

// refusal has the number too, which is all that most programs log.
func refusal(name fmt.Stringer, number uint16, meaning string) string {
	text := fmt.Sprintf("%v (%d)", name, number)
	if meaning != "" {
		text += ": " + meaning
	}
	return text
}

func (a *app) printConnection(c connectionJSON, frame int, indent string) {
	if c.RequestFrame != 0 {
		what := "to service " + c.ServiceID
		if c.Source.IsValid() {
			what = cm.Endpoints{PortSpace: c.PortSpace, Source: c.Source, Destination: c.Destination}.String()
		}
		if c.RequestFrame != frame {
			what += fmt.Sprint(", requested in #", c.RequestFrame)
		}
		a.out.linef("%sconnection %s", indent, what)
	}
	if c.Refusal != "" {
		a.out.linef("%srefused: %s", indent, c.Refusal)
	}
}
