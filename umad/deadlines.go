package umad

import "container/heap"

// deadlines holds the calls that wait for a time. Most are answered before anyone asks which is
// the earliest, so they are put in order only then.
type deadlines struct {
	unordered callList
	ordered   deadlineHeap
}

func (d *deadlines) add(c *call) { d.unordered.push(c) }

func (d *deadlines) remove(c *call) {
	if c.heapPlace == 0 {
		d.unordered.remove(c)
	} else {
		heap.Remove(&d.ordered, c.heapPlace-1)
	}
}

// earliest returns nil if there is none.
func (d *deadlines) earliest() *call {
	for c := d.unordered.first; c != nil; c = d.unordered.first {
		d.unordered.remove(c)
		heap.Push(&d.ordered, c)
	}
	if len(d.ordered) == 0 {
		return nil
	}
	return d.ordered[0]
}

// A deadlineHeap is a heap.Interface with the earliest deadline first.
type deadlineHeap []*call

func (h deadlineHeap) Len() int { return len(h) }

func (h deadlineHeap) Less(i, j int) bool {
	if h[i].deadline != h[j].deadline {
		return h[i].deadline < h[j].deadline
	}
	return int32(h[i].tid-h[j].tid) < 0 // in the order of their start, so that a seeded run repeats
}

func (h deadlineHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].heapPlace, h[j].heapPlace = i+1, j+1
}

func (h *deadlineHeap) Push(x any) {
	c := x.(*call)
	*h = append(*h, c)
	c.heapPlace = len(*h)
}

func (h *deadlineHeap) Pop() any {
	last := len(*h) - 1
	c := (*h)[last]
	(*h)[last], *h, c.heapPlace = nil, (*h)[:last], 0
	return c
}
