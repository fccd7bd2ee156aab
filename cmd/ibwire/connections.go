package main

import (
	"fmt"
	"net/netip"

	"github.com/ibwire/ibwire/capture"
	"github.com/ibwire/ibwire/cm"
)

// connectionJSON is the request that a CM message belongs to, and why it was refused.
// With a RequestFrame of 0 the request is not known.
type connectionJSON struct {
	RequestFrame        int            `json:",omitzero"`
	ServiceID           string         `json:",omitzero"`
	PortSpace           cm.PortSpace   `json:",omitzero"`
	Source, Destination netip.AddrPort `json:",omitzero"`
	Refusal             string         `json:",omitzero"`
}

// followConnection returns what is known of m's connection. It is zero for a message of another class.
func followConnection(t *cm.Tracker, m *capture.Message) connectionJSON {
	j := connectionJSON{Refusal: cm.Refusal(m.Attribute)}
	from, to := cm.Port{LID: m.Source.LID, GID: m.Source.GID}, cm.Port{LID: m.Destination.LID, GID: m.Destination.GID}
	if c, ok := t.Follow(m.Frame, from, to, m.Attribute); ok {
		j.RequestFrame, j.ServiceID = c.Frame, fmt.Sprintf("0x%016x", c.ServiceID)
		j.PortSpace, j.Source, j.Destination = c.Endpoints.PortSpace, c.Endpoints.Source, c.Endpoints.Destination
	}
	return j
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
