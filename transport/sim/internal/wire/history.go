package wire

import (
	"encoding/binary"
	"time"

	"github.com/ibwire/ibwire/internal/rawmad"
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
	// exchanges holds the name of each exchange under its ends and its TID. A response thus draws on its
	// request, not on its own content, which may hold counters that other traffic moves.
	exchanges recent
	repeats   recent
	lastUsed  time.Duration
}

// identify returns a name for fr, which is sent at the given time, that no earlier packet had. Only
// software's answers to one try of a request share a name: whether a server answers a duplicate, or
// drops it because it is still at work on the original, is a race that must decide nothing.
func (h *history) identify(fr *Frame, now time.Duration) hash {
	timeMoved := now != h.lastUsed
	h.lastUsed = now
	h.exchanges.trim(timeMoved)
	h.repeats.trim(timeMoved)

	m := &fr.Data
	ends := hash(0).mix(uint64(fr.From.Index)) + hash(0).mix(uint64(fr.In.EndPort().Index)) // the same both ways
	key := ends.mix(uint64(m.TID())).mix(uint64(m.Class()))
	exchange, known := h.exchanges.get(key)
	if !known {
		exchange = h.numbered(contentOf(fr))
	}
	h.exchanges.put(key, exchange)

	packet := exchange.mix(uint64(m.Method()))
	switch {
	case m.IsRMPP():
		packet = packet.mix(uint64(m.View().RMPPType())<<32 | uint64(m.View().RMPPSegment()))
	case !m.IsResponse():
		return packet.mix(h.count(exchange))
	case !fr.IsAnswer:
		if tries, ok := h.repeats.get(exchange); ok {
			return packet.mix(uint64(tries) - 1)
		}
	}
	return h.numbered(packet)
}

// numbered tells apart the occurrences of one name.
func (h *history) numbered(name hash) hash { return name.mix(h.count(name)) }

// count notes an occurrence of a name, and returns the number of earlier ones.
func (h *history) count(name hash) uint64 {
	count, _ := h.repeats.get(name)
	h.repeats.put(name, count+1)
	return uint64(count)
}

// contentOf hashes the ends of fr's route and all of its MAD but the TID.
func contentOf(fr *Frame) hash {
	h := hash(fr.From.GUID).mix(uint64(fr.In.Node.GUID)).mix(uint64(fr.DLID))
	for offset := 0; offset < mad.Size; offset += 8 {
		if offset != rawmad.TIDOffset {
			h = h.mix(binary.BigEndian.Uint64(fr.Data[offset:]))
		}
	}
	return h
}

const (
	// recentKeys is how many other keys may be put before a recent forgets one.
	recentKeys = 1 << 16
	// mostKeysAtOnce bounds its memory while no time passes.
	mostKeysAtOnce = 1 << 20
)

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
	if r.young == nil {
		r.young = map[hash]hash{}
	}
	r.young[key] = v
}

// trim forgets the older keys, if there are enough new ones. It waits for time to move, because the
// order of the packets within one instant is the Go scheduler's, and must not decide what is forgotten.
func (r *recent) trim(timeMoved bool) {
	if timeMoved && len(r.young) >= recentKeys || len(r.young) >= mostKeysAtOnce {
		clear(r.old)
		r.young, r.old = r.old, r.young
	}
}

// SeedFor returns a seed for the random choices of one Conn, which follows from that of the faults.
func (f *Fabric) SeedFor(sender Rank) uint64 { return uint64(hash(f.faults.Seed).mix(uint64(sender))) }
