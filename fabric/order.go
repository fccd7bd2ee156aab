package fabric

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ibwire/ibwire/smp"
)

var typeOrder = []smp.NodeType{smp.Switch, smp.CA, smp.Router}

// stableOrder lists the nodes in an order that depends on the fabric alone: switches, adapters, then
// routers, each by GUID. Nodes that share a GUID go by description and then by what they are cabled to.
func (t *Topology) stableOrder() []NodeID {
	order := make([]NodeID, len(t.Nodes))
	for i := range order {
		order[i] = NodeID(i)
	}
	peerGUID := func(p Port) uint64 {
		if !p.Linked() {
			return 0
		}
		return uint64(t.Nodes[p.Peer.Node].GUID)
	}
	slices.SortFunc(order, func(i, j NodeID) int {
		a, b := &t.Nodes[i], &t.Nodes[j]
		if c := cmp.Or(slices.Index(typeOrder, a.Type)-slices.Index(typeOrder, b.Type), cmp.Compare(a.GUID, b.GUID)); c != 0 {
			return c
		}
		return cmp.Or(strings.Compare(a.Description, b.Description), slices.CompareFunc(a.Ports, b.Ports, func(p, q Port) int {
			return cmp.Or(cmp.Compare(peerGUID(p), peerGUID(q)), cmp.Compare(p.Peer.Port, q.Peer.Port))
		}), cmp.Compare(i, j))
	})
	return order
}

// sorted returns a copy of t in the stable order, and each old node's new ID.
func (t *Topology) sorted() (*Topology, []NodeID) {
	order := t.stableOrder()
	renamed := make([]NodeID, len(order))
	for now, was := range order {
		renamed[was] = NodeID(now)
	}
	s := &Topology{Nodes: make([]Node, len(order)), Failures: slices.Clone(t.Failures)}
	for now, was := range order {
		s.Nodes[now] = t.Nodes[was]
		s.Nodes[now].Ports = slices.Clone(t.Nodes[was].Ports)
	}
	for _, p := range s.ports() {
		if p.Linked() {
			p.Peer.Node = renamed[p.Peer.Node]
		}
	}
	for i := range s.Failures {
		at := &s.Failures[i].At
		at.Node = renamed[at.Node]
	}
	slices.SortStableFunc(s.Failures, func(a, b Failure) int { return a.At.compare(b.At) })
	return s, renamed
}

// forWriting validates t, and returns it in the stable order with an id for each node. A repeated GUID
// gets a suffix, so that ids are unique.
func (t *Topology) forWriting() (*Topology, []string, error) {
	if err := t.Validate(); err != nil {
		return nil, nil, err
	}
	s, _ := t.sorted()
	ids := make([]string, len(s.Nodes))
	copies := 0
	for i := range s.Nodes {
		n := &s.Nodes[i]
		ids[i] = nodeID(n)
		if i > 0 && s.Nodes[i-1].GUID == n.GUID && s.Nodes[i-1].Type == n.Type {
			copies++
			ids[i] += fmt.Sprintf("-%d", copies+1)
		} else {
			copies = 0
		}
	}
	return s, ids, nil
}

func nodeID(n *Node) string { return fmt.Sprintf("%c-%016x", idPrefix(n.Type), uint64(n.GUID)) }
