package subnet

import "iter"

// An ordered is a map that remembers the order in which its keys came, so that a table made from it is
// the same in every run. The zero value is empty.
type ordered[K comparable, V any] struct {
	entries     map[K]*entry[V]
	first, last *entry[V]
}

type entry[V any] struct {
	value      *V
	prev, next *entry[V]
}

func (o *ordered[K, V]) len() int { return len(o.entries) }

// get returns the value under key, or nil.
func (o *ordered[K, V]) get(key K) *V {
	if e := o.entries[key]; e != nil {
		return e.value
	}
	return nil
}

// add puts a key that is not there yet at the end.
func (o *ordered[K, V]) add(key K, value *V) {
	e := &entry[V]{value: value, prev: o.last}
	if o.entries == nil {
		o.entries = map[K]*entry[V]{}
	}
	if o.last == nil {
		o.first = e
	} else {
		o.last.next = e
	}
	o.entries[key], o.last = e, e
}

// remove takes out a key that is there.
func (o *ordered[K, V]) remove(key K) {
	e := o.entries[key]
	delete(o.entries, key)
	if e.prev == nil {
		o.first = e.next
	} else {
		e.prev.next = e.next
	}
	if e.next == nil {
		o.last = e.prev
	} else {
		e.next.prev = e.prev
	}
}

// all yields the values, oldest first. The loop may remove the one that it is at.
func (o *ordered[K, V]) all() iter.Seq[*V] {
	return func(yield func(*V) bool) {
		for e := o.first; e != nil && yield(e.value); e = e.next {
		}
	}
}

// only yields the value under key, if there is one.
func (o *ordered[K, V]) only(key K) iter.Seq[*V] {
	return func(yield func(*V) bool) {
		if value := o.get(key); value != nil {
			yield(value)
		}
	}
}
