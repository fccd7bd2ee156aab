package fabric

import (
	"fmt"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// A ChangeKind says what a [Change] is. Later releases may add more.
type ChangeKind string

// The kinds of change.
const (
	NodeRemoved ChangeKind = "NodeRemoved"
	NodeAdded   ChangeKind = "NodeAdded"
	NodeRenamed ChangeKind = "NodeRenamed" // its description differs
	LinkRemoved ChangeKind = "LinkRemoved"
	LinkAdded   ChangeKind = "LinkAdded"
	LinkChanged ChangeKind = "LinkChanged" // its width or speed differs
)

// A Change is one difference between two topologies.
type Change struct {
	Kind ChangeKind
	// At is the node, or one end of the link; Peer is the link's other end.
	At   Endpoint
	Peer Endpoint `json:",omitzero"`
	// Old and New are the description of a renamed node, or a link's rate, such as "4xEDR".
	Old string `json:",omitempty"`
	New string `json:",omitempty"`
	// Unsure is set when the topology that lacks the node or link is partial.
	Unsure bool `json:",omitempty"`
}

// String returns one line that is safe to print.
func (c Change) String() string {
	s := fmt.Sprintf("%s: %v", c.Kind, c.At)
	switch c.Kind {
	case NodeRenamed:
		s += fmt.Sprintf(": %q is now %q", c.Old, c.New)
	case LinkChanged:
		s += fmt.Sprintf(" to %v: %s is now %s", c.Peer, c.Old, c.New)
	case LinkAdded, LinkRemoved:
		s += fmt.Sprintf(" to %v, %s", c.Peer, c.Old+c.New)
	}
	if c.Unsure {
		s += " (unsure: discovery was partial)"
	}
	return s
}

// MarshalJSON escapes every character that is not printable.
func (c Change) MarshalJSON() ([]byte, error) {
	type plain Change
	return marshalJSON(plain(c))
}

// Diff lists what changed from before to after, in a stable order: nodes first, then links. Both must
// pass [Topology.Validate].
//
// Nodes match by GUID, or else by a port GUID, which is all that a ports report has. A moved cable is one
// link removed and one added. LIDs and port states are not compared, as a subnet manager changes them at
// will, and neither is a width or speed that one side does not know.
func Diff(before, after *Topology) []Change {
	before, _ = before.sorted()
	after, _ = after.sorted()
	forward, backward := matchNodes(before, after)
	beforePartial, afterPartial := len(before.Failures) > 0, len(after.Failures) > 0

	var changes []Change
	for i := range before.Nodes {
		was := &before.Nodes[i]
		now, kept := forward.nodes[NodeID(i)]
		switch {
		case !kept:
			changes = append(changes, Change{Kind: NodeRemoved, At: before.Endpoint(End{Node: NodeID(i)}), Unsure: afterPartial})
		case !sameDescription(was, &after.Nodes[now]):
			is := after.Nodes[now].Description
			changes = append(changes, Change{
				Kind: NodeRenamed, At: after.Endpoint(End{Node: now}), Old: was.Description, New: is,
				Unsure: beforePartial && was.Description == "" || afterPartial && is == "",
			})
		}
	}
	for i := range after.Nodes {
		if _, kept := backward.nodes[NodeID(i)]; !kept {
			changes = append(changes, Change{Kind: NodeAdded, At: after.Endpoint(End{Node: NodeID(i)}), Unsure: beforePartial})
		}
	}
	for l := range before.Links() {
		was := rate{l.Width, l.Speed}
		now, kept := forward.link(l)
		switch is := (rate{now.Width, now.Speed}); {
		case !kept:
			changes = append(changes, Change{Kind: LinkRemoved, At: before.Endpoint(l.A), Peer: before.Endpoint(l.B), Old: was.String(), Unsure: afterPartial})
		case differ(was.Width, is.Width) || differ(was.Speed, is.Speed):
			changes = append(changes, Change{Kind: LinkChanged, At: after.Endpoint(now.A), Peer: after.Endpoint(now.B), Old: was.String(), New: is.String()})
		}
	}
	for l := range after.Links() {
		if _, kept := backward.link(l); !kept {
			is := rate{l.Width, l.Speed}
			changes = append(changes, Change{Kind: LinkAdded, At: after.Endpoint(l.A), Peer: after.Endpoint(l.B), New: is.String(), Unsure: beforePartial})
		}
	}
	return changes
}

// sameDescription allows for a file in which ibnetdiscover wrote the mapped name as the description.
func sameDescription(a, b *Node) bool {
	return a.Description == b.Description || a.Description == b.label() || b.Description == a.label()
}

func differ[T comparable](a, b T) bool {
	var unknown T
	return a != b && a != unknown && b != unknown
}

// A match leads from the nodes of one topology to the same nodes in another. The zero match leads nowhere.
type match struct {
	to    *Topology
	nodes map[NodeID]NodeID
}

// end returns where e is in the other topology, if it is there.
func (m match) end(e End) (_ End, ok bool) {
	e.Node, ok = m.nodes[e.Node]
	return e, ok && m.to.has(e)
}

// port returns e's port in the other topology. If it is not there, it returns the zero Port.
func (m match) port(e End) *Port {
	if e, ok := m.end(e); ok {
		return m.to.Port(e)
	}
	return &unknownPort
}

var unknownPort Port // never changed

// link returns the other topology's link between the ports that l joins, if it has one.
func (m match) link(l Link) (Link, bool) {
	a, _ := m.end(l.A)
	b, ok := m.end(l.B)
	p := m.port(l.A)
	return Link{a, b, p.Width, p.Speed}, ok && p.Peer == b
}

func matchNodes(a, b *Topology) (toB, toA match) {
	type key struct {
		typ  smp.NodeType
		guid mad.GUID
		port mad.PortNum
	}
	byNode := func(n *Node) []key { return []key{{typ: n.Type, guid: n.GUID}} }
	byPort := func(n *Node) (keys []key) {
		for num, p := range n.Ports {
			if p.GUID != 0 {
				keys = append(keys, key{n.Type, p.GUID, mad.PortNum(num)})
			}
		}
		return keys
	}
	forward, backward := map[NodeID]NodeID{}, map[NodeID]NodeID{}
	for _, keysOf := range []func(*Node) []key{byNode, byPort} {
		free := map[key][]NodeID{}
		for j := range b.Nodes {
			if _, taken := backward[NodeID(j)]; !taken {
				for _, k := range keysOf(&b.Nodes[j]) {
					free[k] = append(free[k], NodeID(j))
				}
			}
		}
		for i := range a.Nodes {
			for _, k := range keysOf(&a.Nodes[i]) {
				if _, done := forward[NodeID(i)]; done || len(free[k]) == 0 {
					continue
				}
				j := free[k][0]
				free[k] = free[k][1:]
				if _, taken := backward[j]; !taken {
					forward[NodeID(i)], backward[j] = j, NodeID(i)
				}
			}
		}
	}
	return match{b, forward}, match{a, backward}
}
