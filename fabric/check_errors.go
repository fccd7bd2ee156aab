package fabric

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/ibwire/ibwire/internal/prose"
	"github.com/ibwire/ibwire/pma"
)

// A concern is what a counter's value means, from the least to the worst.
type concern int

const (
	noConcern concern = iota
	untrusted         // the counter is stuck, has underflowed, or has two forms that disagree
	oldPhysicalErrors
	droppedPackets
	physicalErrors
)

var concernAdvice = [...]string{
	untrusted:         "note the counters and clear them, with ibwire perf --reset",
	oldPhysicalErrors: "clear the counters, and replace the cable if the errors come back",
	droppedPackets:    "look for congestion, a link that went down, or a wrong route or P_Key",
	physicalErrors:    "reseat or replace the cable",
}

func (c concern) severity() Severity {
	if c >= droppedPackets {
		return Error
	}
	return Warning
}

// isPhysical reports whether a counter tells of a bad signal. A reboot at the other end raises none of these.
func isPhysical(c pma.Counter) bool {
	return c == pma.SymbolErrorCounter || c == pma.PortRcvErrors || c == pma.LocalLinkIntegrityErrors
}

// A portErrors is the errors that one port has counted. It is zero unless some count as a finding.
type portErrors struct {
	text           string
	worst          concern
	totals, growth *pma.Counters
	seconds        float64
	symptoms       []symptom
}

// A symptom is what one counter shows.
type symptom struct {
	counter pma.Counter
	errors  uint64
	concern concern
}

// checkErrorCounters gives one finding for a cable, at an end that has errors.
func (k *judge) checkErrorCounters() {
	covered := map[End]bool{}
	for e := range k.t.ports() {
		own, peer := k.errorsAt(e), portErrors{}
		if own.text == "" || covered[e] {
			continue
		}
		if other := k.otherEnd(e); other != e {
			peer, covered[other] = k.errorsAt(other), true
		}
		f, worst := k.add(ErrorCounters, e, "%s", strings.TrimSuffix(own.text+"; "+peer.text, "; ")), max(own.worst, peer.worst)
		f.Counters, f.Growth, f.PeerCounters, f.PeerGrowth = own.totals, own.growth, peer.totals, peer.growth
		f.Severity, f.Advice, f.Seconds = worst.severity(), concernAdvice[worst], cmp.Or(own.seconds, peer.seconds)
		if _, lost := k.lostPeer(e); lost && f.Severity == Error {
			f.Detail += "; the link was up, and is now down"
		}
		for _, s := range append(own.symptoms, peer.symptoms...) {
			switch {
			case s.concern.severity() != f.Severity: // old errors do not rank a present fault
			case isPhysical(s.counter):
				f.weight[0] += float64(s.errors)
			default:
				f.weight[1] += float64(s.errors)
			}
		}
	}
}

func (k *judge) errorsAt(e End) (found portErrors) {
	totals, ok := k.s.Counters(e)
	if !ok || !k.needsCounters(e) {
		return portErrors{}
	}
	var (
		before pma.Counters
		parts  []string
	)
	was, compared := k.was.end(e)
	if compared {
		before, compared = k.before.Counters(was)
		if then, now := k.before.Port(was).CountersTime, k.s.Port(e).CountersTime; !then.IsZero() && now.After(then) {
			found.seconds = now.Sub(then).Seconds()
			k.verdict.watch(now.Sub(then))
		}
	}
	if !hasErrors(&totals) {
		return portErrors{}
	}
	growth, reset := totals.Since(before)
	for counter, total := range totals.All() {
		if total == 0 || !counter.IsError() || counter == pma.PortXmitConstraintErrors && k.facesUnreadHost(e) {
			continue
		}
		if text, n, concern := k.judgeCounter(counter, &totals, &growth, found.seconds); concern != noConcern {
			found.symptoms = append(found.symptoms, symptom{counter, n, concern})
			found.worst, parts = max(found.worst, concern), append(parts, text)
		}
	}
	if parts == nil {
		return portErrors{}
	}
	found.text, found.totals = fmt.Sprintf("%s at %q", strings.Join(parts, ", "), k.t.Nodes[e.Node].label()), new(totals)
	switch {
	case !compared && k.before != nil:
		found.text += " (in all, for want of an earlier reading)"
	case reset && found.worst.severity() == Error:
		found.text += " (at least, as counters were reset)"
	}
	if compared {
		found.growth = new(growth)
	}
	return found
}

// judgeCounter returns what one error counter says, and the number of errors that it stands for.
func (k *judge) judgeCounter(counter pma.Counter, totals, growth *pma.Counters, seconds float64) (text string, n uint64, _ concern) {
	total, _ := totals.Value(counter)
	grew, compared := growth.Value(counter)
	narrow, wide, _ := totals.Forms(counter)
	tolerated, present := k.cfg.Tolerate[counter], droppedPackets
	if isPhysical(counter) || counter == pma.LinkErrorRecoveryCounter {
		present = physicalErrors
	}
	growthOnly := compared && k.cfg.judgesGrowthOnly()
	switch {
	case grew > tolerated && !growth.Underflowed(counter) && seconds > 0:
		return fmt.Sprintf("%v +%d (%s/s)", counter, grew, prose.Rate(float64(grew)/seconds)), grew, present
	case grew > tolerated && !growth.Underflowed(counter):
		return fmt.Sprintf("%v +%d", counter, grew), grew, present
	case totals.Underflowed(counter) && (!growthOnly || grew > 0):
		return totalText(totals, counter), 0, untrusted
	case k.cfg.Totals && (total > tolerated || totals.Saturated(counter)):
		return totalText(totals, counter), total, present
	case !growthOnly && isPhysical(counter) && total > tolerated:
		return totalText(totals, counter), total, oldPhysicalErrors
	case totals.Saturated(counter):
		return fmt.Sprintf("%v is stuck at its maximum", counter), total, untrusted
	case !growthOnly && narrow > max(wide, tolerated): // a tool that reads only the wide form would miss these
		return fmt.Sprintf("%v=%d (%d in its 64-bit form)", counter, narrow, wide), total, untrusted
	}
	return "", 0, noConcern
}

// facesUnreadHost reports whether the finding of checkUnreadCounters has e's PortXmitConstraintErrors.
func (k *judge) facesUnreadHost(e End) bool {
	p := k.t.Port(e)
	return p.Linked() && p.Peer == k.t.addressed(p.Peer) && k.needsCounters(p.Peer) && !k.hasErrorCounters(p.Peer)
}

func totalText(c *pma.Counters, counter pma.Counter) string {
	value, _ := c.Value(counter)
	if c.Underflowed(counter) {
		return fmt.Sprintf("%v fell below 0 (no count)", counter)
	}
	if c.Saturated(counter) {
		return fmt.Sprintf("%v=%d (saturated)", counter, value)
	}
	return fmt.Sprintf("%v=%d", counter, value)
}

func hasErrors(c *pma.Counters) bool {
	for counter, value := range c.All() {
		if counter.IsError() && value > 0 {
			return true
		}
	}
	return false
}

// errorText lists the error counters that are above 0.
func errorText(c *pma.Counters) string {
	var parts []string
	for counter, value := range c.All() {
		if counter.IsError() && value > 0 {
			parts = append(parts, totalText(c, counter))
		}
	}
	return strings.Join(parts, ", ")
}
