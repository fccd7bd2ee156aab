package fabric

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/ibwire/ibwire/internal/localport"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/smp"
)

// A Hop is one cable of a path.
type Hop struct {
	From, To Endpoint
	Width    mad.Width `json:",omitzero"`
	Speed    mad.Speed `json:",omitzero"`
	// The counters of the two ports. Those that could not be read are nil.
	FromCounters *pma.Counters `json:",omitempty"`
	ToCounters   *pma.Counters `json:",omitempty"`
}

// String returns one line that is safe to print.
func (h Hop) String() string {
	errorsAt := func(c *pma.Counters) string {
		if c == nil {
			return " [counters unread]"
		}
		if text := errorText(c); text != "" {
			return " [" + text + "]"
		}
		return ""
	}
	return fmt.Sprintf("%v%s -> %v%s, %v", h.From, errorsAt(h.FromCounters), h.To, errorsAt(h.ToCounters), rate{h.Width, h.Speed})
}

// Trace follows the switches' forwarding tables from source to target, and returns each cable on the way.
// There is none from a port to itself. Targets are resolved as by [Client.Resolve].
//
// If the path breaks, as at a missing entry, a port that is not active or a loop, Trace returns the hops
// up to there and an error that says where. If only counters are missing, the error wraps [ErrPartial].
// The way to the source and the path together cannot exceed the 63 hops of a directed route.
//
// It knows nothing of adaptive routing.
func (c *Client) Trace(ctx context.Context, source, target Target) ([]Hop, error) {
	call := c.newCall(ctx)
	defer call.end()
	route, err := call.directed(source.route())
	if err != nil {
		return nil, fmt.Errorf("fabric: on the way to %v: %w", source, err)
	}
	if !source.needsDiscovery() {
		source = Target{Route: route}
	}
	from, err := call.resolve(source)
	if err != nil {
		return nil, err
	}
	// A LID needs no answer from its port, so that a path can be followed to where it breaks.
	to := Endpoint{LID: target.LID}
	if target.LID == 0 {
		at, err := call.resolve(target)
		if err != nil {
			return nil, err
		}
		if to = at.Endpoint; to.LID == 0 {
			return nil, fmt.Errorf("fabric: %v: %w", to, errNoLID)
		}
	}
	hops, reached, pathErr := call.follow(from, to.LID, true)
	if pathErr == nil && target.LID == 0 && !reached.isAddressOf(to) {
		pathErr = fmt.Errorf("%w: its LID %v leads to %v", ErrAmbiguous, to.LID, reached.Endpoint)
	}
	counterErr := call.readHopCounters(hops)
	switch {
	case pathErr != nil:
		return hops, fmt.Errorf("fabric: the path to %v breaks: %w", target, pathErr)
	case counterErr == nil:
		return hops, nil
	case ctx.Err() != nil || c.life.Err() != nil:
		return nil, context.Cause(call.ctx)
	}
	return hops, fmt.Errorf("%w: %w", ErrPartial, counterErr)
}

// follow walks from a stop to the port that owns dlid.
func (c *call) follow(at stop, dlid mad.LID, withRates bool) (hops []Hop, _ stop, err error) {
	for !at.addressed.HasLID(dlid) {
		hop := Hop{From: at.Endpoint}
		if hop.From.PortNum, err = c.wayOut(&at, dlid, hops); err != nil {
			return hops, at, err
		}
		var port smp.PortInfo
		switch err := c.get(at.Route, uint32(hop.From.PortNum), &port); {
		case err != nil:
			return hops, at, err
		case port.PortState != mad.PortActive && at.Route == smp.Direct() && at.info.NodeType != smp.Switch:
			return hops, at, localport.NotUp(hop.From.String(), port.PortState)
		case port.PortState != mad.PortActive:
			return hops, at, fmt.Errorf("%v is in state %v", hop.From, port.PortState)
		}
		if withRates {
			if hop.Width, hop.Speed, err = c.rateOf(at.Route, hop.From.PortNum); err != nil {
				return hops, at, err
			}
		}
		if at, hop.To, err = c.cross(at.Route, at.info.LocalPortNum, hop.From.PortNum); err != nil {
			return hops, at, fmt.Errorf("beyond %v: %w", hop.From, err)
		}
		hops = append(hops, hop)
	}
	return hops, at, nil
}

func (c *call) rateOf(route smp.Route, port mad.PortNum) (mad.Width, mad.Speed, error) {
	sm, err := c.smpTo(c.ctx, route)
	if err != nil {
		return 0, 0, err
	}
	link, err := sm.Link(c.ctx, route, port)
	return link.Width, link.Speed, err
}

// cross goes to the other end of the cable at the port out, of a node that route enters by the port in. Where
// those are the same, it backs up: no route leads through an adapter, and a shorter one leaves more hops for the rest.
func (c *call) cross(route smp.Route, in, out mad.PortNum) (at stop, entry Endpoint, err error) {
	var cameBy mad.PortNum
	if ports := route.Ports(); len(ports) > 0 && out == in {
		route, cameBy = smp.Direct(ports[:len(ports)-1]...), ports[len(ports)-1]
	} else {
		route = route.Append(out)
	}
	at, err = c.stopAt(route)
	entry = at.Endpoint
	entry.PortNum = cmp.Or(cameBy, at.info.LocalPortNum)
	return at, entry, err
}

// wayOut returns the port by which a packet for dlid leaves a stop that it has reached over hops.
func (c *call) wayOut(at *stop, dlid mad.LID, hops []Hop) (mad.PortNum, error) {
	switch e := at.Endpoint; {
	case e.NodeType != smp.Switch && hops == nil:
		return e.PortNum, nil
	case e.NodeType != smp.Switch:
		return 0, fmt.Errorf("the forwarding tables lead to %v, whose LID is %v", e, e.LID)
	case slices.ContainsFunc(hops, func(h Hop) bool { return h.From.NodeGUID == e.NodeGUID && h.From.LID == e.LID }):
		return 0, fmt.Errorf("the forwarding tables loop back to %v", e)
	}
	var info smp.SwitchInfo
	if err := c.get(at.Route, 0, &info); err != nil {
		return 0, err
	}
	var block smp.LinearForwardingTable
	if dlid <= info.LinearFDBTop {
		if err := c.get(at.Route, uint32(int(dlid)/len(block.Ports)), &block); err != nil {
			return 0, err
		}
	}
	port := block.Ports[int(dlid)%len(block.Ports)]
	if port == 0 || uint8(port) > at.NumPorts {
		return 0, fmt.Errorf("%v has no forwarding entry for LID %v", at.Endpoint, dlid)
	}
	return port, nil
}

// readHopCounters returns the first error.
func (c *call) readHopCounters(hops []Hop) error {
	read := make([]portReading, 2*len(hops))
	for i := range read {
		e := hops[i/2].ends()[i%2]
		read[i] = portReading{at: End{Port: e.PortNum}, lid: e.LID, guid: e.PortGUID}
		if i > 0 && i%2 == 0 { // the switch at which the last hop ended
			read[i].err = read[i-1].err
		} else {
			read[i].err = c.checkLID(e)
		}
	}
	if err := c.readPortCounters(read, false); err != nil {
		return err
	}
	for i := range hops {
		hops[i].FromCounters, hops[i].ToCounters = read[2*i].counters(), read[2*i+1].counters()
	}
	if i := slices.IndexFunc(read, func(r portReading) bool { return r.err != nil }); i >= 0 {
		return fmt.Errorf("the counters of %v: %w", hops[i/2].ends()[i%2], read[i].err)
	}
	return nil
}

func (h *Hop) ends() [2]Endpoint { return [2]Endpoint{h.From, h.To} }
