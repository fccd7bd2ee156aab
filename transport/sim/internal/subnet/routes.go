package subnet

import (
	"sync/atomic"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
)

const (
	unreachable    = 255
	maxCachedBytes = 64 << 20 // of distances
)

// routes is the routing of one sweep. No forwarding table is stored: an entry is worked out from the
// distances between switches, which are found when first needed. Only that cache changes, so packets
// and queries share the routes without a lock.
type routes struct {
	neighbors [][]neighbor // by switch index
	// lastHops holds, by LID, the switch that delivers it and the port by which it does. A port with
	// planes has its others in otherPlanes.
	lastHops    []neighbor
	otherPlanes map[mad.LID][]neighbor

	distances   []atomic.Pointer[[]uint8] // by the destination's index, then the source's
	cachedBytes atomic.Int64
}

// A neighbor is a switch, and the port that leads to it or on from it.
// Every switch takes a LID, so 16 bits number them.
type neighbor struct {
	index uint16
	via   mad.PortNum
}

func (m *Manager) findRoutes() *routes {
	switches := m.fabric.Switches
	r := &routes{
		neighbors: make([][]neighbor, len(switches)), distances: make([]atomic.Pointer[[]uint8], len(switches)),
		lastHops: make([]neighbor, len(m.lids.owners)), otherPlanes: map[mad.LID][]neighbor{},
	}
	ports := 0
	for _, n := range switches {
		ports += len(n.Ports)
	}
	all := make([]neighbor, 0, ports)
	for i, n := range switches {
		start := len(all)
		for j := 1; j < len(n.Ports); j++ {
			if far := m.of(&n.Ports[j]).swept; far != nil && far.Node.Switch != nil {
				all = append(all, neighbor{far.Node.Switch.Index, n.Ports[j].Num})
			}
		}
		r.neighbors[i] = all[start:]
	}
	for lid, owner := range m.lids.owners {
		r.lastHops[lid].via = smp.NoPort
		switch {
		case owner == nil:
		case owner.Node.Switch != nil:
			r.addLastHop(mad.LID(lid), owner)
		default:
			planes := owner.PhysicalPorts()
			for i := range planes {
				if far := m.of(&planes[i]).swept; far != nil && far.Node.Switch != nil {
					r.addLastHop(mad.LID(lid), far)
				}
			}
		}
	}
	return r
}

func (r *routes) addLastHop(lid mad.LID, out *wire.Port) {
	hop := neighbor{out.Node.Switch.Index, out.Num}
	if r.lastHops[lid].via == smp.NoPort {
		r.lastHops[lid] = hop
	} else {
		r.otherPlanes[lid] = append(r.otherPlanes[lid], hop)
	}
}

// Route implements [wire.Router]. It heads for the nearest of a port's planes.
func (r *routes) Route(from uint16, dlid mad.LID) mad.PortNum {
	if int(dlid) >= len(r.lastHops) || r.lastHops[dlid].via == smp.NoPort {
		return smp.NoPort
	}
	last := r.lastHops[dlid]
	for _, other := range r.otherPlanes[dlid] {
		if r.distancesTo(other.index)[from] < r.distancesTo(last.index)[from] {
			last = other
		}
	}
	if last.index == from {
		return last.via
	}
	return r.toward(from, last.index, dlid)
}

// distancesTo returns each switch's distance to the given one.
func (r *routes) distancesTo(target uint16) []uint8 {
	if d := r.distances[target].Load(); d != nil {
		return *d
	}
	if size := int64(len(r.neighbors)); r.cachedBytes.Add(size) > maxCachedBytes {
		for i := range r.distances {
			r.distances[i].Store(nil)
		}
		r.cachedBytes.Store(size)
	}
	d := make([]uint8, len(r.neighbors))
	for i := range d {
		d[i] = unreachable
	}
	d[target] = 0
	frontier := append(make([]uint16, 0, len(d)), target)
	for i := 0; i < len(frontier) && len(frontier) < len(d); i++ {
		further := d[frontier[i]] + 1
		for _, n := range r.neighbors[frontier[i]] {
			if d[n.index] > further {
				d[n.index] = further
				frontier = append(frontier, n.index)
			}
		}
	}
	r.distances[target].Store(&d)
	return d
}

// toward returns a port of one switch that is on a shortest path to another. The LID spreads
// destinations over equal paths.
func (r *routes) toward(from, target uint16, dlid mad.LID) mad.PortNum {
	d := r.distancesTo(target)
	if d[from] == unreachable {
		return smp.NoPort
	}
	var choices [256]mad.PortNum
	var count uint8
	nearer := d[from] - 1
	for _, n := range r.neighbors[from] {
		if d[n.index] == nearer {
			choices[count] = n.via
			count++
		}
	}
	// With the LID alone, every tier of a tree would make the same choice and leave links idle.
	return choices[(uint32(dlid)+uint32(from))%uint32(count)]
}
