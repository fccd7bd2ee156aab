package sa

import (
	"cmp"
	"math"
	"time"

	"github.com/ibwire/ibwire/mad"
)

// Selector says how an MTU, a rate or a packet lifetime compares with the one
// in a query. In an answer it is SelectorExactly.
//
//mad:enum
type Selector uint8

// The selectors.
const (
	SelectorGreaterThan Selector = 0 // GreaterThan
	SelectorLessThan    Selector = 1 // LessThan
	SelectorExactly     Selector = 2 // Exactly
	SelectorBest        Selector = 3 // Best
)

// LifeTime is a packet lifetime of 4.096 µs × 2^n.
type LifeTime uint8

// Duration returns the lifetime, or the longest Duration if it is longer.
func (l LifeTime) Duration() time.Duration {
	if l > 50 {
		return math.MaxInt64
	}
	return 4096 << l
}

// Selectable is a value that a query can bound.
type Selectable interface {
	mad.MTU | mad.Rate | LifeTime
}

// Selection is a selector with its value. Rates compare by speed, not by code.
type Selection[T Selectable] struct {
	Selector Selector
	Value    T
}

// GreaterThan selects the values above v.
func GreaterThan[T Selectable](v T) *Selection[T] { return &Selection[T]{SelectorGreaterThan, v} }

// LessThan selects the values below v.
func LessThan[T Selectable](v T) *Selection[T] { return &Selection[T]{SelectorLessThan, v} }

// Exactly selects v.
func Exactly[T Selectable](v T) *Selection[T] { return &Selection[T]{SelectorExactly, v} }

// Best asks for the largest MTU or rate, or the shortest lifetime, on offer.
func Best[T Selectable]() *Selection[T] {
	s := &Selection[T]{Selector: SelectorBest}
	// The value has no meaning, but OpenSM refuses one that is not a valid code.
	switch v := any(&s.Value).(type) {
	case *mad.MTU:
		*v = mad.MTU256
	case *mad.Rate:
		*v = mad.Rate2_5
	}
	return s
}

// Allows reports whether v is among the values selected. Nil and [Best] allow
// any. A rate of unknown speed is neither above nor below another.
func (s *Selection[T]) Allows(v T) bool {
	if s == nil {
		return true
	}
	switch s.Selector {
	case SelectorGreaterThan:
		return compare(v, s.Value) > 0
	case SelectorLessThan:
		return compare(v, s.Value) < 0
	case SelectorExactly:
		return v == s.Value
	}
	return true
}

func compare[T Selectable](a, b T) int {
	if _, isRate := any(a).(mad.Rate); !isRate {
		return cmp.Compare(a, b)
	}
	x, y := mad.Rate(a).Gbps(), mad.Rate(b).Gbps()
	if x == 0 || y == 0 {
		return 0
	}
	return cmp.Compare(x, y)
}

func (s *Selection[T]) put(selector *Selector, value *T, bits Mask) Mask {
	if s == nil {
		return 0
	}
	*selector, *value = s.Selector, s.Value
	return bits
}

// takeSelection needs the bits of both selector and value, as OpenSM does.
func takeSelection[T Selectable](selector Selector, value T, mask, bits Mask) *Selection[T] {
	if mask&bits != bits {
		return nil
	}
	return &Selection[T]{selector, value}
}
