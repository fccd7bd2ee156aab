package fabric

import (
	"context"
	"fmt"
	"slices"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// A PortStatus is the state of one port and of the cable on it. A zero field is unknown or does not apply.
type PortStatus struct {
	At        Endpoint
	Peer      Endpoint      `json:",omitzero"`
	PortState mad.PortState `json:",omitzero"`
	PhysState smp.PhysState `json:"PortPhysicalState,omitzero"`
	// What the link runs at, and what it could if that is more.
	Width     mad.Width `json:",omitzero"`
	Speed     mad.Speed `json:",omitzero"`
	BestWidth mad.Width `json:",omitzero"`
	BestSpeed mad.Speed `json:",omitzero"`
}

// Links lists the ports of all nodes, in the order of [Client.Discover]: each port of a switch, up or down,
// and those of an adapter or router that are cabled to this fabric. It costs a discovery, and needs no
// subnet manager.
//
// If a listed port or its peer could not be read, the error wraps [ErrPartial].
func (c *Client) Links(ctx context.Context) ([]PortStatus, error) {
	call := c.newCall(ctx)
	defer call.end()
	s, err := call.surveyWhole()
	if err != nil {
		return nil, err
	}
	return s.portStatuses(s.Topology.portsWhere(anyPort))
}

// LinksAt is [Client.Links] for one node, or for all the adapters of a host. It reads only that node, its
// neighbors and the way there. A name costs a discovery. So does a LID that the forwarding tables do not
// deliver, a GUID that the SA does not know, and an adapter with several links, as no route leads through
// it to their other ends.
func (c *Client) LinksAt(ctx context.Context, target Target) ([]PortStatus, error) {
	call := c.newCall(ctx)
	defer call.end()
	s, within, err := call.surveyAround(target)
	if err != nil {
		return nil, err
	}
	s.Topology.Failures = slices.DeleteFunc(s.Topology.Failures, func(f Failure) bool { return !within.has(f.At) })
	return s.portStatuses(within.target)
}

// portStatuses describes those of ports that [Client.Links] lists.
func (s *Snapshot) portStatuses(ports []End) (all []PortStatus, partial error) {
	t, partial := s.Topology, s.Topology.partial()
	for _, e := range ports {
		if e.Port == 0 || t.Nodes[e.Node].Type != smp.Switch && !t.Port(e).Linked() && e != s.Local {
			continue
		}
		p := s.portStatus(e)
		// Discovery lists no failure for an unread port whose link is known from the other end.
		if partial == nil && p.PhysState == 0 && p.PortState != mad.PortDown {
			partial = fmt.Errorf("%w: %v did not give its state, and is shown as its peer sees it", ErrPartial, p.At)
		}
		all = append(all, p)
	}
	return all, partial
}

func (s *Snapshot) portStatus(e End) PortStatus {
	p := s.Topology.Port(e)
	status := PortStatus{At: s.Topology.Endpoint(e), PortState: p.State, Width: p.Width, Speed: p.Speed, BestWidth: p.BestWidth, BestSpeed: p.BestSpeed}
	if p.Linked() {
		status.Peer = s.Topology.Endpoint(p.Peer)
	}
	if info := s.Port(e).PortInfo; info != nil {
		status.PhysState = info.PhysState
	}
	return status
}

// surveyAround is survey for a job on one node or host. It covers at least the focus: the target's ports, the
// other ends of their cables, and for a host each failure behind which another of its adapters may be.
func (c *call) surveyAround(target Target) (*Snapshot, focus, error) {
	d, own, err := c.discoverAround(target)
	if err != nil {
		return nil, focus{}, err
	}
	within := d.focusOn(own)
	within.target, within.host, within.names = own, target.Name, c.client.cfg.Names
	if d.hostPorts(target.Name) != nil {
		for _, f := range d.Failures {
			within.ports[f.At] = within.ports[f.At] || f.mayHide()
		}
	}
	return d.snapshot(), within, nil
}

// discoverAround returns a target's ports. It walks the whole fabric only if no route to them is enough.
func (c *call) discoverAround(target Target) (*discovery, []End, error) {
	within, sought := scope{bothEnds: true}, target
	if at, ok := c.walkToGUID(target); ok {
		within.around, sought = &at.Route, Target{Route: at.Route}
	} else if route, err := c.directed(target.route()); err == nil && !target.needsDiscovery() {
		within.around, sought = &route, Target{Route: route}
	}
	for ; ; within.around = nil {
		d, err := c.discover(within)
		if err != nil {
			return nil, nil, err
		}
		if host := d.hostPorts(target.Name); host != nil {
			return d, host, nil
		}
		at, err := d.find(sought)
		if err != nil || within.around == nil || !c.mayHaveOtherLinks(d.visits[at.Node]) {
			return d, d.portsWhere(func(e End) bool { return e.Node == at.Node }), target.explain(err)
		}
	}
}

// mayHaveOtherLinks asks an adapter or router about the ports by which it was not reached.
func (c *call) mayHaveOtherLinks(v *visit) bool {
	for port := 1; !v.isSwitch() && port < len(v.ports); port++ {
		var info smp.PortInfo
		if v.ports[port].way == nil && (c.get(v.route, uint32(port), &info) != nil || isUp(&info)) {
			return true
		}
	}
	return false
}
