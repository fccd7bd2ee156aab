package fuzz

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/internal/graph"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"pgregory.net/rapid"
)

// LastingSchedules generates what [Schedules] does, and up to five changes that stay: a host leaves or
// arrives, a cable moves, a LID changes, or a new SM forgets all registrations. A client that misses one
// is left with a wrong belief, which a comparison with sim.Fabric.Topology shows.
//
// No change cuts the fabric in two. The first adapter, where Fabric.Open(0, nil) attaches, never leaves.
// Nor do the nodes of stay, by node or port GUID: list the hosts of your other clients, and of sim.Config.SM.
// Their cables may still move, and their LIDs change. It panics if the topology lacks one, unless that is 0.
func LastingSchedules(topology *fabric.Topology, stay ...mad.GUID) *rapid.Generator[Schedule] {
	passing := Schedules(topology)
	if topology == nil {
		return passing
	}
	for _, guid := range stay {
		if guid != 0 && !slices.ContainsFunc(topology.Nodes, func(n fabric.Node) bool { return hasGUID(&n, guid) }) {
			panic(fmt.Sprintf("fuzz: LastingSchedules is to keep %v, which is no node or port of the topology", guid))
		}
	}
	start := newCabling(topology, stay)
	if len(start.switchPorts) == 0 || start.firstAdapter < 0 {
		return passing
	}
	changes := rapid.SliceOfN(rapid.Custom(start.drawChange), 0, 5)
	return rapid.Custom(func(t *rapid.T) Schedule {
		drawn, s := changes.Draw(t, ""), passing.Draw(t, "")
		c := *start
		c.peers, c.stays = maps.Clone(c.peers), maps.Clone(c.stays)
		for _, in := range s.Incidents {
			if in.Kind == SMMoves || in.Kind == SARedirects {
				c.stays[fabric.NodeID(slices.Index(c.names, in.Node))] = true
			}
		}
		slices.SortStableFunc(drawn, func(a, b change) int { return cmp.Compare(a.At, b.At) })
		for _, change := range drawn {
			if !c.apply(change) {
				continue
			}
			if change.unseen {
				s.Incidents = append(s.Incidents, Incident{Kind: CablePulled, At: change.At, For: time.Millisecond, Node: c.names[c.firstAdapter]})
			}
			s.Incidents = append(s.Incidents, change.Incident)
		}
		return s
	})
}

// A change is an incident that stays, with its ports as the topology has them.
type change struct {
	Incident
	at, to fabric.End
	// unseen has it happen while the first adapter is cut off, so that its clients get no notice. Chance
	// alone would seldom bring the two together.
	unseen bool
}

// A cabling follows the changes of one schedule, to leave out those that would break its promises.
type cabling struct {
	topology               *fabric.Topology
	names                  []string
	switchPorts, hostPorts []fabric.End // of a host, only those with a cable
	firstAdapter           int
	peers                  map[fabric.End]fabric.End
	stays                  map[fabric.NodeID]bool
}

// newcomer is the peer of every port at which a host has arrived.
var newcomer = fabric.End{Node: -1, Port: 1}

func newCabling(t *fabric.Topology, stay []mad.GUID) *cabling {
	c := &cabling{topology: t, names: nodeNames(t), peers: map[fabric.End]fabric.End{}, stays: map[fabric.NodeID]bool{}}
	c.firstAdapter = slices.IndexFunc(t.Nodes, func(n fabric.Node) bool {
		return n.Type == smp.CA && slices.ContainsFunc(n.Ports, func(p fabric.Port) bool { return p.Linked() })
	})
	for id, n := range t.Nodes {
		c.stays[fabric.NodeID(id)] = id == c.firstAdapter || slices.ContainsFunc(stay, func(guid mad.GUID) bool { return hasGUID(&n, guid) })
		for num, p := range n.Ports {
			end := fabric.End{Node: fabric.NodeID(id), Port: mad.PortNum(num)}
			if p.Linked() {
				c.peers[end] = p.Peer
			}
			if n.Type == smp.Switch && num > 0 {
				c.switchPorts = append(c.switchPorts, end)
			} else if p.Linked() {
				c.hostPorts = append(c.hostPorts, end)
			}
		}
	}
	return c
}

func hasGUID(n *fabric.Node, guid mad.GUID) bool {
	return guid != 0 && (n.GUID == guid || slices.ContainsFunc(n.Ports, func(p fabric.Port) bool { return p.GUID == guid }))
}

func (c *cabling) drawChange(t *rapid.T) change {
	ch := change{Incident: Incident{Kind: oneOf(t, HostLeaves, SMMoves, HostArrives, SMMoves, CableMoves, LIDChanges), At: drawDuration(t)}, unseen: upTo(t, 2) == 2}
	// The last come first, so that shrinking leads away from the first adapter, which cannot leave.
	host, anyPort := c.hostPorts[len(c.hostPorts)-1-upTo(t, len(c.hostPorts)-1)], oneOf(t, c.switchPorts...)
	switch ch.at = anyPort; ch.Kind {
	case HostLeaves:
		ch.at = fabric.End{Node: host.Node}
	case SMMoves:
		ch.at.Port = 0
	case HostArrives:
		if maybe(t) { // a full fat tree has no free port
			ch.at = c.peers[host]
		}
	case CableMoves:
		ch.to = oneOf(t, c.switchPorts...)
		ch.ToNode, ch.ToPort = c.names[ch.to.Node], ch.to.Port
	case LIDChanges:
		// These suit any LMC, and lie above the LIDs that the SM gives out unless that is large.
		const step = 128
		lid := (len(c.topology.Nodes)/step + 2 + upTo(t, 3)) * step
		ch.at, ch.LID = oneOf(t, host, fabric.End{Node: anyPort.Node}), mad.LID(min(lid, int(mad.MaxUnicastLID)+1-step))
	}
	ch.Node, ch.Port = c.names[ch.at.Node], ch.at.Port
	return ch
}

// apply makes a change, unless it is pointless or breaks a promise, and reports whether it did.
func (c *cabling) apply(ch change) bool {
	far, isCabled := c.peers[ch.at]
	before := *c
	c.peers = maps.Clone(c.peers)
	switch ch.Kind {
	case HostLeaves:
		if c.stays[ch.at.Node] {
			return false
		}
		maps.DeleteFunc(c.peers, func(a, b fabric.End) bool { return a.Node == ch.at.Node || b.Node == ch.at.Node })
	case HostArrives:
		if !c.isSwitch(ch.at.Node) || isCabled && (c.stays[far.Node] || c.isSwitch(far.Node)) {
			return false
		}
		delete(c.peers, far)
		c.peers[ch.at] = newcomer
	case CableMoves:
		if !isCabled || far == ch.to || ch.at == ch.to {
			return false
		}
		delete(c.peers, ch.at)
		if otherFar, ok := c.peers[ch.to]; ok {
			c.peers[ch.at], c.peers[otherFar] = otherFar, ch.at
		}
		c.peers[ch.to], c.peers[far] = far, ch.to
		delete(c.peers, newcomer)
		if !c.joinsAllThat(&before) {
			*c = before
			return false
		}
	}
	return true
}

func (c *cabling) isSwitch(id fabric.NodeID) bool {
	return id != newcomer.Node && c.topology.Nodes[id].Type == smp.Switch
}

// joinsAllThat reports whether the switches that could reach each other before still can.
func (c *cabling) joinsAllThat(before *cabling) bool {
	now := make(graph.Graph, len(c.topology.Nodes))
	for a, b := range c.peers {
		if c.isSwitch(a.Node) && c.isSwitch(b.Node) {
			now[a.Node] = append(now[a.Node], int(b.Node))
		}
	}
	for a, b := range before.peers {
		if c.peers[a] != b && c.isSwitch(a.Node) && c.isSwitch(b.Node) && !now.Search(int(a.Node)).Reaches(int(b.Node)) {
			return false
		}
	}
	return true
}
