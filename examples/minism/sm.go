package main

import (
	"context"
	"errors"
	"slices"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// An endPort is what gets a LID: a port of an adapter or router, or a whole switch.
type endPort struct {
	route    smp.Route
	lid      mad.LID
	isSwitch bool
	exits    []mad.PortNum // the physical ports that it stands for
	links    []link
}

type link struct {
	port, peerPort mad.PortNum
	peer           *endPort
}

// bringUp configures the subnet that c is attached to, and returns its end ports in order of LID.
func bringUp(ctx context.Context, c *smp.Client) ([]*endPort, error) {
	ports, err := explore(ctx, c)
	if err != nil {
		return nil, err
	}
	tables := route(ports)
	for _, p := range ports {
		_, err := smp.Update(ctx, c, p.route, 0, func(info *smp.PortInfo) { info.LID, info.MasterSMLID = p.lid, ports[0].lid })
		if err == nil && p.isSwitch {
			err = c.SetLinearRoutes(ctx, p.route, tables[p])
		}
		if err != nil {
			return nil, err
		}
	}
	// Both ends of a link must be armed before either is active.
	for _, state := range []mad.PortState{mad.PortArmed, mad.PortActive} {
		for _, p := range ports {
			if err := advance(ctx, c, p, state); err != nil {
				return nil, err
			}
		}
	}
	return ports, nil
}

// explore searches breadth first by directed routes, which need no configuration.
func explore(ctx context.Context, c *smp.Client) ([]*endPort, error) {
	var ports []*endPort
	byGUID := map[mad.GUID]*endPort{}
	visit := func(route smp.Route) (*endPort, mad.PortNum, error) {
		node, err := smp.Get[smp.NodeInfo](ctx, c, route, 0)
		if p := byGUID[node.PortGUID]; p != nil || err != nil {
			return p, node.LocalPortNum, err
		}
		if len(ports) == int(mad.MaxUnicastLID) {
			return nil, 0, errors.New("the fabric has more ports than there are LIDs")
		}
		p := &endPort{route: route, lid: mad.LID(len(ports) + 1), exits: []mad.PortNum{node.LocalPortNum}}
		if p.isSwitch = node.NodeType == smp.Switch; p.isSwitch {
			p.exits = nil
			for num := range mad.PortNum(node.NumPorts) {
				p.exits = append(p.exits, num+1)
			}
		}
		ports, byGUID[node.PortGUID] = append(ports, p), p
		return p, node.LocalPortNum, nil
	}

	if _, _, err := visit(smp.Direct()); err != nil {
		return nil, err
	}
	for i := 0; i < len(ports); i++ {
		p := ports[i]
		for _, num := range p.exits {
			// A link is found from one end, which is never an adapter other than our own.
			if slices.ContainsFunc(p.links, func(l link) bool { return l.port == num }) {
				continue
			}
			info, err := smp.Get[smp.PortInfo](ctx, c, p.route, uint32(num))
			if err != nil {
				return nil, err
			}
			if info.PortState == mad.PortDown {
				continue
			}
			peer, peerPort, err := visit(p.route.Append(num))
			if err != nil {
				return nil, err
			}
			p.links = append(p.links, link{num, peerPort, peer})
			peer.links = append(peer.links, link{peerPort, num, p})
		}
	}
	return ports, nil
}

// route returns each switch's exit port for each LID, by a search that spreads out from the LID's port.
func route(ports []*endPort) map[*endPort][]mad.PortNum {
	tables := map[*endPort][]mad.PortNum{}
	for _, p := range ports {
		if p.isSwitch {
			tables[p] = slices.Repeat([]mad.PortNum{smp.NoPort}, len(ports)+1)
			tables[p][p.lid] = 0
		}
	}
	for _, target := range ports {
		queue := []*endPort{target}
		for i := 0; i < len(queue); i++ {
			for _, l := range queue[i].links {
				if table := tables[l.peer]; table != nil && table[target.lid] == smp.NoPort {
					table[target.lid] = l.peerPort
					queue = append(queue, l.peer)
				}
			}
		}
	}
	return tables
}

// advance takes p's linked ports, and a switch's port 0, one step up to state.
func advance(ctx context.Context, c *smp.Client, p *endPort, state mad.PortState) error {
	var nums []mad.PortNum
	if p.isSwitch {
		nums = append(nums, 0)
	}
	for _, l := range p.links {
		nums = append(nums, l.port)
	}
	for _, num := range nums {
		info, err := smp.Get[smp.PortInfo](ctx, c, p.route, uint32(num))
		if err == nil && info.PortState == state-1 {
			_, err = smp.Update(ctx, c, p.route, uint32(num), func(info *smp.PortInfo) { info.PortState = state })
		}
		if err != nil {
			return err
		}
	}
	return nil
}
