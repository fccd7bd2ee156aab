package fabric

import (
	"context"
	"fmt"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/umad"
)

// A Location is how to send SMPs to a port. [Client.ResolveAddr] gives its address for the other classes.
type Location struct {
	// Route is directed, unless the target starts at a LID that answers LID-routed SMPs.
	Route smp.Route
	// Endpoint's LID is 0 until a subnet manager has given one. On a switch, its PortNum is 0.
	Endpoint Endpoint
	GID      mad.GID
	NumPorts uint8 // of the node
	// MKey is the port's, as far as the [Config] knows it.
	MKey mad.Key `json:"-"`
}

// Ports returns the ports that the Location stands for: all those of a switch, and otherwise its own.
func (l Location) Ports() (ports []mad.PortNum) {
	for i := range l.NumPorts {
		if port := mad.PortNum(i + 1); l.Endpoint.NodeType == smp.Switch || port == l.Endpoint.PortNum {
			ports = append(ports, port)
		}
	}
	return ports
}

// Resolve finds the port that a target names. An adapter named as a whole resolves to its first cabled
// port, an active one if there is any.
//
// A LID or a route costs three requests to that node. A LID that stays silent, or whose key [Config.MKeys]
// does not know, is sought by directed route, along the forwarding tables. So is a GUID or GID that the SA
// knows. Anything else costs a discovery, and a target that is in the readable part of a partial one
// resolves. The error wraps [ErrNotFound] if no node fits, or [ErrAmbiguous], and lists them, if discovery
// finds several. Alias GUIDs of virtual ports are found only by [Client.ResolveAddr].
func (c *Client) Resolve(ctx context.Context, target Target) (Location, error) {
	call := c.newCall(ctx)
	defer call.end()
	at, err := call.resolve(target)
	return at.Location, err
}

// Get reads one subnet management attribute of a target into attr, with the target's own M_Key. A route or
// a LID is asked as it stands. Anything else, and a LID that stays silent, is found as by [Client.Resolve].
func (c *Client) Get(ctx context.Context, target Target, modifier uint32, attr mad.Attribute) error {
	call := c.newCall(ctx)
	defer call.end()
	route := target.route()
	if target.needsDiscovery() {
		at, err := call.resolve(target)
		if err != nil {
			return err
		}
		route = at.Route
	}
	_, err := call.getSomehow(route, modifier, attr)
	return err
}

// A stop is a port as it answers on one route.
type stop struct {
	Location
	info      smp.NodeInfo // its LocalPortNum is where the route comes in
	addressed smp.PortInfo // of port 0 on a switch, and otherwise of that port
}

func (c *call) stopAt(route smp.Route) (at stop, err error) {
	if route, err = c.getSomehow(route, 0, &at.info); err != nil {
		return stop{}, err
	}
	info := &at.info
	e := Endpoint{NodeType: info.NodeType, NodeGUID: info.NodeGUID, PortGUID: info.PortGUID, Name: c.client.cfg.Names[info.NodeGUID]}
	if info.NodeType != smp.Switch {
		e.PortNum = info.LocalPortNum
	}
	var description smp.NodeDescription
	if err := c.get(route, 0, &description); err != nil {
		return stop{}, err
	}
	if err := c.get(route, uint32(e.PortNum), &at.addressed); err != nil {
		return stop{}, err
	}
	e.NodeDescription = description.NodeDescription.String()
	if at.addressed.LID.IsUnicast() {
		e.LID = at.addressed.LID
	}
	key, _ := c.keyOf(c.ctx, route) // it has just been used
	key = c.client.key(MKeyQuery{PortGUID: e.PortGUID}, key)
	at.Location = Location{route, e, mad.NewGID(at.addressed.GIDPrefix, e.PortGUID), info.NumPorts, key}
	return at, nil
}

// topology returns one that has only the stop's port.
func (s *stop) topology() *Topology {
	e := s.Endpoint
	ports := append(make([]Port, e.PortNum), Port{GUID: e.PortGUID, LID: e.LID})
	n := Node{Type: e.NodeType, GUID: e.NodeGUID, Description: e.NodeDescription, Name: e.Name, VendorID: s.info.VendorID, Ports: ports}
	return &Topology{Nodes: []Node{n}}
}

// explain names the target in an error, if there is one.
func (t Target) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("fabric: %v: %w", t, err)
}

// resolve takes the cheapest way to a target: its own route, the LID that the SA has for it, or a discovery.
func (c *call) resolve(target Target) (stop, error) {
	if !target.needsDiscovery() {
		at, err := c.stopAt(target.route())
		if err == nil && target.LID != 0 {
			at.Endpoint.LID = target.LID // with an LMC it need not be the port's first
		}
		return at, target.explain(err)
	}
	if at, ok := c.walkToGUID(target); ok {
		return at, nil
	}
	return c.search(target, (*discovery).find)
}

// search finds a target by discovery, and makes sure that it is still there.
func (c *call) search(target Target, find func(*discovery, Target) (End, error)) (_ stop, err error) {
	if c.found == nil {
		if c.found, err = c.discover(scope{}); err != nil {
			return stop{}, target.explain(err)
		}
	}
	end, err := find(c.found, target)
	if err != nil {
		return stop{}, target.explain(err)
	}
	route, _ := c.found.DirectedRoutes(c.found.origin)(end)
	at, err := c.stopAt(route)
	isThere := at.info.NodeGUID == c.found.Nodes[end.Node].GUID && at.Endpoint.PortNum == end.Port && target.isIn(at.GID.Prefix())
	if err == nil && !isThere {
		return stop{}, target.explain(errMoved)
	}
	return at, target.explain(err)
}

// walkToGUID spares a discovery if the SA knows a GUID's LID, and that leads there.
func (c *call) walkToGUID(target Target) (_ stop, ok bool) {
	lid := c.lidOf(target)
	if lid == 0 {
		return stop{}, false
	}
	at, err := c.walkTo(lid)
	return at, err == nil && (at.info.PortGUID == target.guid() || at.info.NodeGUID == target.GUID)
}

// walkTo follows the forwarding tables from the local port to the owner of a LID.
func (c *call) walkTo(lid mad.LID) (stop, error) {
	at, err := c.stopAt(smp.Direct())
	if err == nil {
		_, at, err = c.follow(at, lid, false)
	}
	return at, err
}

// directed returns a route to the same node that is directed all the way, and so can be extended and shortened.
func (c *call) directed(route smp.Route) (smp.Route, error) {
	if lid, byLID := route.LID(); byLID && route.Validate() == nil {
		at, err := c.walkTo(lid)
		if err != nil {
			return route, err
		}
		route = at.Route.Append(route.Ports()...)
	}
	return route, route.Validate()
}

// getSomehow is get, and returns the route that worked. Not every fabric carries LID-routed SMPs, so from
// a LID it falls back on the forwarding tables and a directed route. One try is enough to suspect that.
func (c *call) getSomehow(route smp.Route, modifier uint32, attr mad.Attribute) (smp.Route, error) {
	lid, byLID := route.LID()
	if !byLID || route.Validate() != nil {
		return route, c.get(route, modifier, attr)
	}
	if c.hasKeyOf(lid) && !c.noLIDRouting {
		if err := c.getOnce(route, modifier, attr); faultOf(err) != Silent {
			return route, err
		}
	}
	directed, walkErr := c.directed(route)
	switch {
	case walkErr == nil:
		c.noLIDRouting = true
		return directed, c.get(directed, modifier, attr)
	case !c.hasKeyOf(lid):
		return route, walkErr
	}
	if err := c.get(route, modifier, attr); err != nil {
		return route, fmt.Errorf("%w; by the forwarding tables: %s", err, walkErr.Error())
	}
	return route, nil
}

func (c *call) getOnce(route smp.Route, modifier uint32, attr mad.Attribute) error {
	return c.getWithin(c.once(), route, modifier, attr)
}

// once returns the context for a request that is not to be repeated.
func (c *call) once() context.Context {
	return umad.WithTries(c.ctx, umad.Tries{Retries: umad.NoRetries})
}

// hasKeyOf reports whether a LID can be sent an SMP without a guess at its M_Key, which would raise a trap.
func (c *call) hasKeyOf(lid mad.LID) bool {
	if c.client.cfg.MKeys == nil {
		return true
	}
	_, known := c.client.cfg.MKeys(MKeyQuery{LID: lid})
	return known
}
