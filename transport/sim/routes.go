package sim

import (
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

const (
	lftBlockSize   = 64
	unreachable    = 255
	maxCachedBytes = 64 << 20 // of distances
)

// routes is the built-in SM's view of the subnet at its last sweep. No forwarding table is stored:
// an entry is worked out from the distances between switches, which are found when first needed.
type routes struct {
	neighbors   [][]neighbor // by switch index
	distances   [][]uint8    // by the destination's index, then the source's
	cachedBytes int
	frontier    []uint16
}

// A neighbor is a switch at the far end of a link. Every switch takes a LID, so 16 bits number them.
type neighbor struct {
	index uint16
	via   mad.PortNum
}

func (r *routes) rebuild(switches []*node) {
	r.neighbors = make([][]neighbor, len(switches))
	r.distances = make([][]uint8, len(switches))
	r.cachedBytes = 0
	ports := 0
	for _, n := range switches {
		ports += len(n.ports)
	}
	all := make([]neighbor, 0, ports)
	for i, n := range switches {
		start := len(all)
		for j := 1; j < len(n.ports); j++ {
			if p := &n.ports[j]; p.swept != nil && p.swept.node.sw != nil {
				all = append(all, neighbor{p.swept.node.sw.index, p.num})
			}
		}
		r.neighbors[i] = all[start:]
	}
}

// distancesTo returns each switch's distance to the given one.
func (r *routes) distancesTo(target uint16) []uint8 {
	if d := r.distances[target]; d != nil {
		return d
	}
	if r.cachedBytes += len(r.neighbors); r.cachedBytes > maxCachedBytes {
		clear(r.distances)
		r.cachedBytes = len(r.neighbors)
	}
	d := make([]uint8, len(r.neighbors))
	for i := range d {
		d[i] = unreachable
	}
	d[target] = 0
	frontier := append(r.frontier[:0], target)
	for i := 0; i < len(frontier) && len(frontier) < len(d); i++ {
		further := d[frontier[i]] + 1
		for _, n := range r.neighbors[frontier[i]] {
			if d[n.index] > further {
				d[n.index] = further
				frontier = append(frontier, n.index)
			}
		}
	}
	r.frontier, r.distances[target] = frontier, d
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

// nextHop returns a switch's forwarding entry for dlid, or smp.NoPort.
func (f *Fabric) nextHop(sw *switchState, dlid mad.LID) mad.PortNum {
	if dlid == 0 || dlid > sw.info.LinearFDBTop {
		return smp.NoPort
	}
	return f.forwardingEntry(sw, dlid)
}

// forwardingEntry reads a block that was Set, or else what the built-in SM would have written.
func (f *Fabric) forwardingEntry(sw *switchState, dlid mad.LID) mad.PortNum {
	if block := int(dlid / lftBlockSize); block < len(sw.lft) && sw.lft[block] != nil {
		return sw.lft[block][dlid%lftBlockSize]
	}
	if !sw.routed {
		return smp.NoPort
	}
	last := f.sm.lids.owner(dlid)
	if last == nil {
		return smp.NoPort
	}
	if last.node.sw == nil {
		last = last.swept
	}
	switch {
	case last == nil || last.node.sw == nil:
		return smp.NoPort
	case last.node.sw == sw:
		return last.num
	}
	return f.sm.routes.toward(sw.index, last.node.sw.index, dlid)
}
