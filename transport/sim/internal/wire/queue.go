package wire

// A Queue is a growing ring. It keeps its memory, so steady traffic allocates nothing.
type Queue[T any] struct {
	ring       []T // the length is 0 or a power of two
	head, Size int
}

func (q *Queue[T]) Push(v T) {
	if q.Size == len(q.ring) {
		grown := make([]T, max(8, 2*q.Size))
		n := copy(grown, q.ring[q.head:])
		copy(grown[n:], q.ring[:q.head])
		q.ring, q.head = grown, 0
	}
	q.ring[(q.head+q.Size)&(len(q.ring)-1)] = v
	q.Size++
}

func (q *Queue[T]) Pop() T {
	var zero T
	v := q.ring[q.head]
	q.ring[q.head] = zero
	q.head = (q.head + 1) & (len(q.ring) - 1)
	q.Size--
	return v
}

// A Pool keeps a bounded number of spare values. Unlike a sync.Pool it belongs to one fabric.
type Pool[T any] struct{ spare []*T }

const maxSpare = 4096

func (p *Pool[T]) Get() *T {
	last := len(p.spare) - 1
	if last < 0 {
		return new(T)
	}
	v := p.spare[last]
	p.spare = p.spare[:last]
	return v
}

func (p *Pool[T]) Put(v *T) {
	if len(p.spare) < maxSpare {
		p.spare = append(p.spare, v)
	}
}
