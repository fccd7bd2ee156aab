package fabric

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/smp"
)

// A LinearRoute is an entry of a switch's unicast forwarding table.
type LinearRoute struct {
	LID mad.LID
	// PortNum is the way out, and 0 for the switch itself.
	PortNum mad.PortNum
	// Owner is the port that answers to the LID, if discovery found just one.
	Owner Endpoint `json:",omitzero"`
}

// LinearRoutes reads a switch's unicast forwarding table, and returns the LIDs that have an entry, in
// order. Naming their owners costs a discovery. If that was partial and an owner is missing, or if two ports
// have one LID, the error wraps [ErrPartial].
func (c *Client) LinearRoutes(ctx context.Context, target Target) ([]LinearRoute, error) {
	call := c.newCall(ctx)
	defer call.end()
	t, err := call.discover(scope{})
	if err != nil {
		return nil, err
	}
	at, err := t.find(target)
	if err != nil {
		return nil, target.explain(err)
	}
	table, err := readSwitchTable(call, t.Endpoint(at), t.visits[at.Node].route, (*smp.Client).LinearRoutes)
	if err != nil {
		return nil, err
	}
	var routes []LinearRoute
	owners, shared := t.lidOwners(anyPort)
	for lid, port := range table {
		if lid == 0 || port == smp.NoPort {
			continue
		}
		route := LinearRoute{LID: mad.LID(lid), PortNum: port}
		owner, ok := owners[route.LID]
		if other, isShared := shared[owner]; ok && isShared {
			err = fmt.Errorf("%w: %v and %v have a LID in common", ErrPartial, t.Endpoint(owner), t.Endpoint(other))
		} else if ok {
			route.Owner = t.Endpoint(owner)
		} else if err == nil {
			err = t.partial()
		}
		routes = append(routes, route)
	}
	return routes, err
}

// readSwitchTable reads a table of the node at the end of a route, which must be a switch.
func readSwitchTable[T any](c *call, at Endpoint, route smp.Route, read func(*smp.Client, context.Context, smp.Route) (T, error)) (table T, _ error) {
	if at.NodeType != smp.Switch {
		return table, fmt.Errorf("fabric: %v is no switch, and has no forwarding table", at)
	}
	sm, err := c.smpTo(c.ctx, route)
	if err == nil {
		table, err = read(sm, c.ctx, route)
	}
	if err != nil {
		return table, fmt.Errorf("fabric: the forwarding table of %v: %w", at, err)
	}
	return table, nil
}

// A MulticastRoute is an entry of a switch's multicast forwarding table.
type MulticastRoute struct {
	LID mad.LID
	// Ports are the ways out, in order. Port 0 is the switch itself.
	Ports []mad.PortNum
	// MGIDs are the groups with this LID, as far as the SA shows them to the local port.
	MGIDs []mad.GID `json:",omitempty"`
}

// MarshalJSON writes Ports as numbers, where encoding/json would take them for bytes.
func (r MulticastRoute) MarshalJSON() ([]byte, error) {
	ports := make([]int, len(r.Ports))
	for i, port := range r.Ports {
		ports[i] = int(port)
	}
	type plain MulticastRoute
	return json.Marshal(struct {
		plain
		Ports []int
	}{plain(r), ports})
}

// MulticastRoutes reads a switch's multicast forwarding table, and returns the LIDs that have an entry, in
// order. The target is resolved as by [Client.Resolve]. If the SA could not be asked for the groups, the
// error wraps [ErrPartial].
func (c *Client) MulticastRoutes(ctx context.Context, target Target) ([]MulticastRoute, error) {
	call := c.newCall(ctx)
	defer call.end()
	at, err := call.resolve(target)
	if err != nil {
		return nil, err
	}
	table, err := readSwitchTable(call, at.Endpoint, at.Route, (*smp.Client).MulticastRoutes)
	if err != nil || len(table) == 0 {
		return nil, err
	}
	lids := slices.Sorted(maps.Keys(table))
	groups, err := call.groupsOf(lids)
	if call.ctx.Err() != nil {
		return nil, context.Cause(call.ctx)
	}
	routes := make([]MulticastRoute, len(lids))
	for i, lid := range lids {
		slices.SortFunc(groups[lid], func(a, b mad.GID) int { return bytes.Compare(a[:], b[:]) })
		routes[i] = MulticastRoute{lid, table[lid], slices.Compact(groups[lid])}
	}
	if err != nil {
		return routes, fmt.Errorf("%w: the groups are not named: %w", ErrPartial, err)
	}
	return routes, nil
}

// groupsOf asks the SA which groups have each of lids.
func (c *call) groupsOf(lids []mad.LID) (map[mad.LID][]mad.GID, error) {
	groups := map[mad.LID][]mad.GID{}
	for i := range lids {
		q, patience := sa.MCMemberQuery{MLID: &lids[i]}, recordPatience
		if i > 0 && len(lids) > mostSinglePaths { // the first has shown whether the SA is there
			q.MLID, patience = nil, tablePatience
		}
		err := c.pathFinder().ask(patience, func(ctx context.Context, admin *sa.Client) error {
			members, err := sa.GetTable(ctx, admin, q)
			for _, m := range members {
				groups[m.MLID] = append(groups[m.MLID], m.MGID)
			}
			return err
		})
		if err != nil || q.MLID == nil {
			return groups, err
		}
	}
	return groups, nil
}
