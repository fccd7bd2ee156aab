package subnet

import (
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
)

// echo gives a field the value that a query has for it, if any.
func echo[T any](field, asked *T) {
	if asked != nil {
		*field = *asked
	}
}

// agrees reports whether a query leaves a field open or asks for the value that it has.
func agrees[T comparable](asked *T, value T) bool { return asked == nil || *asked == value }

func validSelections(mtu *sa.Selection[mad.MTU], rate *sa.Selection[mad.Rate]) bool {
	return (mtu == nil || mtu.Value.Bytes() != 0) && (rate == nil || rate.Value.Gbps() != 0)
}

// lowerTo returns the largest value up to most that s allows, or else most.
func lowerTo[T mad.MTU | sa.LifeTime](most T, s *sa.Selection[T]) T {
	for v := most; v > 0; v-- {
		if s.Allows(v) {
			return v
		}
	}
	return most
}

// slowerThan returns the fastest rate up to most that is below s, if s is an upper bound, and else most.
// Like OpenSM it does not slow a path down to meet an exact rate.
func slowerThan(most mad.Rate, s *sa.Selection[mad.Rate]) mad.Rate {
	if s == nil || s.Selector != sa.SelectorLessThan || s.Allows(most) {
		return most
	}
	var best mad.Rate
	for r := mad.Rate2_5; r.Gbps() != 0; r++ {
		if s.Allows(r) && r.Gbps() > best.Gbps() {
			best = r
		}
	}
	if best == 0 {
		return most
	}
	return best
}
