package fabric

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ibwire/ibwire/smp"
)

var typeOrder = []smp.NodeType{smp.Switch, smp.CA, smp.Router}

// stableOrder lists the nodes in an order that depends on the fabric alone: switches, adapters, then
// routers, each by GUID. Nodes that share a GUID go by description and then by what they are cabled to.
// renamed holds the place of each node in that order.
func (t *Topology) stableOrder() (order, renamed []NodeID) {
	order = make([]NodeID, len(t.Nodes))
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
	renamed = make([]NodeID, len(order))
	for now, was := range order {
		renamed[was] = NodeID(now)
	}
	return order, renamed
}

// sorted returns a copy of t in the stable order, and each old node's new ID.
func (t *Topology) sorted() (*Topology, []NodeID) {
	order, renamed := t.stableOrder()
	s := &Topology{Nodes: make([]Node, len(order)), Failures: renameFailures(t.Failures, renamed)}
	for now, was := range order {
		s.Nodes[now] = t.Nodes[was]
		s.Nodes[now].Ports = slices.Clone(t.Nodes[was].Ports)
	}
	for _, p := range s.ports() {
		if p.Linked() {
			p.Peer.Node = renamed[p.Peer.Node]
		}
	}
	return s, renamed
}

// renameFailures returns a copy of failures with the new IDs, in their order.
func renameFailures(failures []Failure, renamed []NodeID) []Failure {
	failures = slices.Clone(failures)
	for i := range failures {
		at := &failures[i].At
		at.Node = renamed[at.Node]
	}
	slices.SortStableFunc(failures, func(a, b Failure) int { return a.At.compare(b.At) })
	return failures
}
