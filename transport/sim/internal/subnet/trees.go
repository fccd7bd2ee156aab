package subnet

import (
	"math"
	"sync/atomic"
	"unsafe"

	"github.com/ibwire/ibwire/mad"
)

const (
	// layers is how many routes a large fabric may have between two switches. The LID picks one.
	layers         = 16
	maxCachedBytes = 64 << 20 // of trees
	unreachable    = math.MaxUint16
)

// A forest is the cables between switches, and the trees of shortest paths that have been found in
// them so far. Only that cache changes, so packets and queries share a forest without a lock.
//
// Each layer gives every cable a weight that looks random, and of the shortest paths between two
// switches takes the lightest. That path is the same from either end, and each part of it is the
// lightest too. So one search from a switch finds its routes to all others and theirs to it.
type forest struct {
	cables      [][]cable // by switch index
	roots       []atomic.Pointer[root]
	cachedBytes atomic.Int64
}

// A cable is seen from one of its ends. Every switch takes a LID, so 16 bits number them.
type cable struct {
	far           uint16
	port, farPort mad.PortNum
}

// A root holds the trees of one switch.
type root struct {
	trees [layers]atomic.Pointer[tree]
	// missed counts the routes from or to the switch that no tree had.
	missed atomic.Uint32
}

// A tree holds, by switch index, the way to its root.
type tree []branch

type branch struct {
	toParent cable
	hops     uint16 // or unreachable
}

func (f *forest) root(sw uint16) *root {
	for {
		if r := f.roots[sw].Load(); r != nil {
			return r
		}
		f.roots[sw].CompareAndSwap(nil, new(root))
	}
}

func (f *forest) has(sw uint16, layer int) bool {
	r := f.roots[sw].Load()
	return r != nil && r.trees[layer].Load() != nil
}

// betterRoot returns the end of a route whose tree to use. If neither has one, it is the end that
// more routes have lacked, such as the SM's switch or that of a host that asks for all its paths.
func (f *forest) betterRoot(from, to uint16, layer int) uint16 {
	switch {
	case f.has(from, layer):
		return from
	case f.has(to, layer):
		return to
	case f.root(from).missed.Add(1) > f.root(to).missed.Add(1):
		return from
	}
	return to
}

// tree returns a switch's tree, and searches for it if need be.
func (f *forest) tree(sw uint16, layer int) tree {
	if t := f.root(sw).trees[layer].Load(); t != nil {
		return *t
	}
	if size := int64(len(f.cables)) * int64(unsafe.Sizeof(branch{})); f.cachedBytes.Add(size) > maxCachedBytes {
		for i := range f.roots {
			f.roots[i].Store(nil)
		}
		f.cachedBytes.Store(size)
	}
	t := f.search(sw, layer)
	f.root(sw).trees[layer].Store(&t)
	return t
}

// search goes breadth first, so a switch's lightest path is known before any is continued from it.
func (f *forest) search(sw uint16, layer int) tree {
	t, weights := make(tree, len(f.cables)), make([]uint64, len(f.cables))
	for i := range t {
		t[i].hops = unreachable
	}
	t[sw].hops = 0
	queue := append(make([]uint16, 0, len(t)), sw)
	for i := 0; i < len(queue); i++ {
		at := queue[i]
		hops := t[at].hops + 1
		for _, c := range f.cables[at] {
			far := &t[c.far]
			if far.hops < hops {
				continue
			}
			weight := weights[at] + c.weight(at, layer)
			if far.hops == unreachable {
				queue = append(queue, c.far)
			} else if weight >= weights[c.far] {
				continue
			}
			*far, weights[c.far] = branch{cable{at, c.farPort, c.port}, hops}, weight
		}
	}
	return t
}

// weight is the same from both ends. It has 48 bits, so that no path's sum overflows and no two tie
// in practice. The constants are those of SplitMix64.
func (c cable) weight(near uint16, layer int) uint64 {
	x := min(uint64(near)<<8|uint64(c.port), uint64(c.far)<<8|uint64(c.farPort))*layers + uint64(layer)
	x = (x + 1) * 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x >> 16
}
