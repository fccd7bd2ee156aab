package subnet

import (
	"slices"
	"sync/atomic"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
)

// maxSwitchesToSpread is the size up to which every switch spreads the LIDs evenly over all its
// shortest paths. That takes a search for each destination, which is too slow for a larger fabric.
const maxSwitchesToSpread = 256

// routes is the routing of one sweep, and needs no lock. No forwarding table is stored: a route is
// worked out when a packet or a query needs it.
type routes struct {
	forest
	// lastSteps holds, by LID, the switch that delivers it. A port with planes has its others in
	// otherPlanes.
	lastSteps   []step
	otherPlanes map[mad.LID][]step
}

// A step is a switch, and the port by which a route leaves it.
type step struct {
	sw   uint16
	port mad.PortNum
}

func (m *Manager) findRoutes() *routes {
	switches := m.fabric.Switches
	r := &routes{
		forest:    forest{cables: make([][]cable, len(switches)), roots: make([]atomic.Pointer[root], len(switches))},
		lastSteps: make([]step, len(m.lids.owners)), otherPlanes: map[mad.LID][]step{},
	}
	ports := 0
	for _, n := range switches {
		ports += len(n.Ports)
	}
	all := make([]cable, 0, ports)
	for i, n := range switches {
		start := len(all)
		for j := 1; j < len(n.Ports); j++ {
			if far := m.of(&n.Ports[j]).swept; far != nil && far.Node.Switch != nil {
				all = append(all, cable{far.Node.Switch.Index, n.Ports[j].Num, far.Num})
			}
		}
		r.cables[i] = all[start:]
	}
	for lid, owner := range m.lids.owners {
		r.lastSteps[lid].port = smp.NoPort
		switch {
		case owner == nil:
		case owner.Node.Switch != nil:
			r.addLastStep(mad.LID(lid), owner)
		default:
			planes := owner.PhysicalPorts()
			for i := range planes {
				if far := m.of(&planes[i]).swept; far != nil && far.Node.Switch != nil {
					r.addLastStep(mad.LID(lid), far)
				}
			}
		}
	}
	return r
}

func (r *routes) addLastStep(lid mad.LID, out *wire.Port) {
	last := step{out.Node.Switch.Index, out.Num}
	if r.lastSteps[lid].port == smp.NoPort {
		r.lastSteps[lid] = last
	} else {
		r.otherPlanes[lid] = append(r.otherPlanes[lid], last)
	}
}

// appendRoute appends the steps from a switch to the nearest plane of dlid, or nothing if there is no
// route. What is left of a route at any of its switches is that switch's own route.
func (r *routes) appendRoute(steps []step, from uint16, dlid mad.LID) []step {
	if int(dlid) >= len(r.lastSteps) || r.lastSteps[dlid].port == smp.NoPort {
		return steps
	}
	last := r.lastSteps[dlid]
	t, leaf := r.treeBetween(from, last.sw, dlid)
	for _, other := range r.otherPlanes[dlid] {
		if t2, leaf2 := r.treeBetween(from, other.sw, dlid); t2.hops(leaf2) < t.hops(leaf) {
			last, t, leaf = other, t2, leaf2
		}
	}
	switch hops := int(t.hops(leaf)); {
	case hops == unreachable:
		return steps
	case r.spreads():
		for at := from; at != last.sw; {
			c := r.spread(t, at, dlid)
			steps, at = append(steps, step{at, c.port}), c.far
		}
	case leaf == from:
		for at := from; at != last.sw; at = t[at].toParent.far {
			steps = append(steps, step{at, t[at].toParent.port})
		}
	default:
		start := len(steps)
		for at := leaf; at != from; at = t[at].toParent.far {
			steps = append(steps, step{t[at].toParent.far, t[at].toParent.farPort})
		}
		slices.Reverse(steps[start:])
	}
	return append(steps, last)
}

func (r *routes) spreads() bool { return len(r.cables) <= maxSwitchesToSpread }

// treeBetween returns the tree of one end of a route, and the other end. The tree is nil if they are
// the same switch.
func (r *routes) treeBetween(from, to uint16, dlid mad.LID) (t tree, leaf uint16) {
	switch layer := int(dlid % layers); {
	case from == to:
		return nil, from
	case r.spreads():
		return r.tree(to, 0), from
	case r.betterRoot(from, to, layer) == to:
		return r.tree(to, layer), from
	default:
		return r.tree(from, layer), to
	}
}

func (t tree) hops(leaf uint16) uint16 {
	if t == nil {
		return 0
	}
	return t[leaf].hops
}

// spread returns one of a switch's cables that lead nearer to the root of t.
func (r *routes) spread(t tree, from uint16, dlid mad.LID) cable {
	var choices [256]uint8
	var count uint8
	cables, nearer := r.cables[from], t[from].hops-1
	for i, c := range cables {
		if t[c.far].hops == nearer {
			choices[count] = uint8(i)
			count++
		}
	}
	// With the LID alone, every tier of a tree would make the same choice and leave links idle.
	return cables[choices[(uint32(dlid)+uint32(from))%uint32(count)]]
}

// A router is a [wire.Router] for one user at a time. It keeps the rest of the last route, because the
// next switch on that is likely to ask next.
type router struct {
	routes *routes
	dlid   mad.LID
	steps  []step
	taken  int
}

func (r *router) Route(from uint16, dlid mad.LID) mad.PortNum {
	if dlid != r.dlid || r.taken >= len(r.steps) || r.steps[r.taken].sw != from {
		r.dlid, r.steps, r.taken = dlid, r.routes.appendRoute(r.steps[:0], from, dlid), 0
		if len(r.steps) == 0 {
			return smp.NoPort
		}
	}
	r.taken++
	return r.steps[r.taken-1].port
}
