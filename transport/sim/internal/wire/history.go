package wire

import (
	"github.com/ibwire/ibwire/mad"
)

// A hash is the same on every machine and in every run, which hash/maphash is not.
type hash uint64

// mix folds v in with the finalizer of SplitMix64.
func (h hash) mix(v uint64) hash {
	x := (uint64(h) ^ v) + 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return hash(x ^ x>>31)
}

func (h hash) fraction() float64 { return float64(h>>11) / (1 << 53) }

func (h hash) below(probability float64) bool { return h.fraction() < probability }

// A history names each packet in a way that does not depend on the traffic around it.
type history struct {
	// exchanges holds the name of each exchange under its TID. A response thus draws on its
	// request, not on its own content, which may hold counters that other traffic moves.
	exchanges recent
	repeats   recent
}

// identify returns a name for fr that no earlier packet had.
func (h *history) identify(fr *Frame) hash {
	m := &fr.Data
	key := hash(m.TID()).mix(uint64(m.Class()))
	exchange, known := h.exchanges.get(key)
	if !known {
		exchange = h.numbered(contentOf(fr))
	}
	h.exchanges.put(key, exchange)

	packet := exchange.mix(uint64(m.Method()))
	if m.IsRMPP() {
		packet = packet.mix(uint64(m[offsetRMPPType])<<32 | uint64(be.Uint32(m[offsetRMPPSegment:])))
	}
	return h.numbered(packet)
}

// numbered tells apart the occurrences of one name.
func (h *history) numbered(name hash) hash {
	count, _ := h.repeats.get(name)
	h.repeats.put(name, count+1)
	return name.mix(uint64(count))
}

// contentOf hashes the ends of fr's route and all of its MAD but the TID.
func contentOf(fr *Frame) hash {
	h := hash(fr.From.GUID).mix(uint64(fr.In.Node.GUID)).mix(uint64(fr.DLID))
	for offset := 0; offset < mad.Size; offset += 8 {
		if offset != OffsetTID {
			h = h.mix(be.Uint64(fr.Data[offset:]))
		}
	}
	return h
}

// recentKeys is how many other keys may be put before a recent forgets one.
const recentKeys = 1 << 16

// A recent is a map of bounded size that forgets the keys put longest ago.
type recent struct{ young, old map[hash]hash }

func (r *recent) get(key hash) (hash, bool) {
	if v, ok := r.young[key]; ok {
		return v, true
	}
	v, ok := r.old[key]
	return v, ok
}

func (r *recent) put(key, v hash) {
	if len(r.young) >= recentKeys {
		clear(r.old)
		r.young, r.old = r.old, r.young
	}
	if r.young == nil {
		r.young = map[hash]hash{}
	}
	r.young[key] = v
}
