package fabric

import (
	"cmp"
	"fmt"

	"github.com/ibwire/ibwire/internal/prose"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// A majority is the value that n of some siblings have, where that is more than half.
type majority[V any] struct {
	value V
	n, of int
}

// majorities returns the majority of each group that has one.
func majorities[G, V comparable](groups map[G][]V) map[G]majority[V] {
	found := map[G]majority[V]{}
	for group, values := range groups {
		counts := map[V]int{}
		for _, v := range values {
			if counts[v]++; 2*counts[v] > len(values) {
				found[group] = majority[V]{v, counts[v], len(values)}
			}
		}
	}
	return found
}

// A kind is what siblings have in common: their tier, which is 0 for an adapter, and their model.
type kind struct {
	tier   int
	device uint16
}

// kinds returns nil for a fabric that has no regular shape.
func (t *Topology) kinds() []kind {
	tiers, regular := t.Tiers()
	if !regular {
		return nil
	}
	kinds := make([]kind, len(tiers))
	for i, tier := range tiers {
		kinds[i] = kind{tier, t.Nodes[i].DeviceID}
	}
	return kinds
}

// checkSiblingLinks compares each link with the others that join the same kinds of node.
func (k *judge) checkSiblingLinks() {
	kinds := k.kinds()
	classOf := func(l Link) [2]kind {
		a, b := kinds[l.A.Node], kinds[l.B.Node]
		if cmp.Or(cmp.Compare(a.tier, b.tier), cmp.Compare(a.device, b.device)) > 0 {
			a, b = b, a
		}
		return [2]kind{a, b}
	}
	rates := map[[2]kind][]rate{}
	for l := range k.t.Links() {
		rates[classOf(l)] = append(rates[classOf(l)], rate{l.Width, l.Speed})
	}
	usual := majorities(rates)
	for l := range k.t.Links() {
		most, best := usual[classOf(l)], rate{}
		// Adapters are often a generation or two behind their switch.
		if toAdapter := classOf(l)[0].tier == 0; !toAdapter || 4*l.Speed.Gbps() < most.value.Speed.Gbps() {
			best.Speed = most.value.Speed
		}
		if l.Width != mad.Width2x { // half of a split port
			best.Width = most.value.Width
		}
		k.addShortfall(l, best, fmt.Sprintf("%d of the %d links like it run at", most.n, most.of))
	}
}

// checkUplinks compares each switch with the others of its kind.
func (k *judge) checkUplinks() {
	kinds := k.kinds()
	uplinks, reported, ofKind := make([]int, len(kinds)), make([]int, len(kinds)), map[kind][]int{}
	for i, own := range kinds {
		if own.tier == 0 {
			continue
		}
		for num, p := range k.t.Nodes[i].Ports {
			former, lost := k.lostPeer(End{NodeID(i), mad.PortNum(num)})
			switch {
			case p.Linked() && kinds[p.Peer.Node].tier > own.tier:
				uplinks[i]++
			case num != 0 && !p.Linked() && p.State != mad.PortDown, lost && k.before.Topology.Nodes[former.Node].Type == smp.Switch:
				reported[i]++ // discovery failed here, or the cable has just gone down
			}
		}
		ofKind[own] = append(ofKind[own], uplinks[i])
	}
	usual := majorities(ofKind)
	for i, own := range kinds {
		if most := usual[own]; uplinks[i]+reported[i] < most.value {
			f := k.addNode(MissingUplink, End{Node: NodeID(i)}, "it has %s, and %d of the %d switches like it have %d",
				prose.Count(uplinks[i], "uplink"), most.n, most.of, most.value)
			f.weight[0] = float64(most.value - uplinks[i])
		}
	}
}
