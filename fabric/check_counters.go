package fabric

import (
	"fmt"

	"github.com/ibwire/ibwire/pma"
)

// needsCounters reports whether a port's counters are judged. They are not where another finding
// says why they cannot be read.
func (k *judge) needsCounters(e End) bool {
	at := k.t.addressed(e)
	_, shared := k.shared[at]
	return k.focus.has(e) && k.t.hasCounters(e) && !shared && !k.failed[e.Node] && k.t.hasActiveLink(at) && k.s.canSendByLID()
}

// checkUnreadCounters gives one finding for each switch, and each other port, whose counters are not all known.
//
// A switch that enforces partitions counts each request that it keeps from a port. That count goes into
// this finding: as one of its own it would blame the cable for what Check did.
func (k *judge) checkUnreadCounters() {
	omitted, reported := map[End]Omission{}, map[End]bool{}
	for _, o := range k.s.omissions(PartCounters) {
		omitted[o.At] = o
	}
	for e, p := range k.t.ports() {
		at := k.t.addressed(e)
		o, isOmitted := omitted[e]
		if !isOmitted {
			o, isOmitted = omitted[at]
		}
		// A file lists no counters of a port without a cable.
		if reported[at] || !k.needsCounters(e) || !isOmitted && !p.Linked() || k.hasErrorCounters(e) {
			continue
		}
		reported[at] = true
		var blocked string
		if p := k.t.Port(at); p.Linked() {
			facing, _ := k.s.Counters(p.Peer)
			if n, _ := facing.Value(pma.PortXmitConstraintErrors); n > 0 {
				blocked = fmt.Sprintf("; %s at %q may count these very requests", totalText(&facing, pma.PortXmitConstraintErrors), k.t.Nodes[p.Peer.Node].label())
			}
		}
		switch {
		case !isOmitted:
			k.add(Unreadable, at, "the snapshot lacks its error counters%s", blocked)
		case o.Fault == Silent:
			k.add(Silent, at, "it answers by directed route, but not for its counters: %s%s", o.message(), blocked)
		default:
			k.add(Unreadable, at, "its counters cannot be read: %s%s", o.message(), blocked)
		}
	}
}

// hasErrorCounters reports whether the error counters that every port must have are known.
func (k *judge) hasErrorCounters(e End) bool {
	counters, _ := k.s.Counters(e)
	next := pma.Counter(0) // the first that is not known; Value would copy all the counters for each
	for counter := range counters.All() {
		if counter == next {
			next++
		}
	}
	return next > pma.VL15Dropped
}
