package sim

// A queue is a growing ring. It keeps its memory, so steady traffic allocates nothing.
type queue[T any] struct {
	ring       []T // the length is 0 or a power of two
	head, size int
}

func (q *queue[T]) push(v T) {
	if q.size == len(q.ring) {
		grown := make([]T, max(8, 2*q.size))
		n := copy(grown, q.ring[q.head:])
		copy(grown[n:], q.ring[:q.head])
		q.ring, q.head = grown, 0
	}
	q.ring[(q.head+q.size)&(len(q.ring)-1)] = v
	q.size++
}

func (q *queue[T]) pop() T {
	var zero T
	v := q.ring[q.head]
	q.ring[q.head] = zero
	q.head = (q.head + 1) & (len(q.ring) - 1)
	q.size--
	return v
}

// A pool keeps a bounded number of spare values. Unlike a sync.Pool it belongs to one fabric.
type pool[T any] struct{ spare []*T }

const maxSpare = 4096

func (p *pool[T]) get() *T {
	last := len(p.spare) - 1
	if last < 0 {
		return new(T)
	}
	v := p.spare[last]
	p.spare = p.spare[:last]
	return v
}

func (p *pool[T]) put(v *T) {
	if len(p.spare) < maxSpare {
		p.spare = append(p.spare, v)
	}
}
