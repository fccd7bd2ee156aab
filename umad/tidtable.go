package umad

import "iter"

// A tidTable finds calls by TID. It passes over a TID whose slot is taken, so that a lookup is one index
// and no hash.
type tidTable struct {
	slots []tidSlot // a power of two, and at most half full
	used  int
	last  uint32
}

type tidSlot struct {
	tid  uint32
	call *call
}

func newTIDTable(last uint32) tidTable { return tidTable{slots: make([]tidSlot, 16), last: last} }

func (t *tidTable) slot(tid uint32) *tidSlot { return &t.slots[tid&uint32(len(t.slots)-1)] }

// add gives c a new TID, which is never 0.
func (t *tidTable) add(c *call) uint32 {
	if old := t.slots; 2*t.used >= len(old) {
		t.slots = make([]tidSlot, 2*len(old))
		for _, s := range old {
			if s.call != nil {
				*t.slot(s.tid) = s
			}
		}
	}
	for t.last++; t.last == 0 || t.slot(t.last).call != nil; t.last++ {
	}
	*t.slot(t.last) = tidSlot{t.last, c}
	t.used++
	return t.last
}

// find returns nil if no call has the TID.
func (t *tidTable) find(tid uint32) *call {
	if s := t.slot(tid); s.tid == tid {
		return s.call
	}
	return nil
}

// handOver gives a TID that is in use to another call.
func (t *tidTable) handOver(tid uint32, to *call) { t.slot(tid).call = to }

func (t *tidTable) remove(tid uint32) {
	if t.find(tid) != nil {
		*t.slot(tid) = tidSlot{}
		t.used--
	}
}

// all yields every call that stays in the table. The loop may add and remove calls, since growing
// moves none to a lower slot.
func (t *tidTable) all() iter.Seq[*call] {
	return func(yield func(*call) bool) {
		for i := 0; i < len(t.slots); i++ {
			if c := t.slots[i].call; c != nil && !yield(c) {
				return
			}
		}
	}
}
