package fabric

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/umad"
)

// A baseline is an earlier snapshot, matched to the present one.
type baseline struct {
	*Snapshot
	// was and is map present nodes to earlier ones, and back.
	was, is map[NodeID]NodeID
}

func (s *Snapshot) checkAsBaseline() error {
	if err := s.Validate(); err != nil {
		return err
	}
	for _, p := range s.ports() {
		if p.PortCounters != nil || p.PortCountersExtended != nil {
			return nil
		}
	}
	return errors.New("fabric: the earlier snapshot holds no counters, as a topology file does not")
}

func newBaseline(earlier, now *Snapshot) (*baseline, error) {
	b := &baseline{Snapshot: earlier}
	if b.was, b.is = matchNodes(now.Topology, earlier.Topology); len(b.was) == 0 {
		return nil, errors.New("fabric: the earlier snapshot has no node in common with this fabric")
	}
	return b, nil
}

// find returns what a present port was, if it was there.
func (b *baseline) find(e End) (End, bool) {
	if b == nil {
		return End{}, false
	}
	node, ok := b.was[e.Node]
	e.Node = node
	return e, ok && b.Topology.has(e)
}

// A portErrors is the errors that one port has counted, if any count as a finding.
type portErrors struct {
	text           string
	totals, growth *pma.Counters
	seconds        float64
}

func (k *checker) errorsAt(e End) portErrors {
	totals, ok := k.s.Counters(e)
	if !ok {
		return portErrors{}
	}
	found, judged, note := portErrors{totals: &totals}, &totals, ""
	if k.earlier != nil {
		note = " (in all, for want of an earlier reading)"
	}
	if was, ok := k.earlier.find(e); ok {
		if before, ok := k.earlier.Counters(was); ok {
			growth, reset := totals.Since(before)
			if then := k.earlier.Port(was).CountersTime; !then.IsZero() {
				found.seconds = max(k.s.Port(e).CountersTime.Sub(then).Seconds(), 0)
			}
			if found.growth, judged, note = &growth, &growth, ""; reset {
				note = " (at least, as counters were reset)"
			}
		}
	}
	var parts []string
	for counter, value := range judged.All() {
		switch {
		case !counter.IsError(), value <= k.cfg.Tolerate[counter] && !judged.Saturated(counter):
		case counter == pma.PortXmitConstraintErrors && k.unanswered[k.t.Port(e).Peer]: // see addUnread
		case found.growth == nil:
			parts = append(parts, totalText(judged, counter))
		case judged.Saturated(counter):
			parts = append(parts, fmt.Sprintf("%v is stuck at its maximum", counter))
		case found.seconds > 0:
			parts = append(parts, fmt.Sprintf("%v +%d (%s/s)", counter, value, rateText(float64(value)/found.seconds)))
		default:
			parts = append(parts, fmt.Sprintf("%v +%d", counter, value))
		}
	}
	if parts == nil {
		return portErrors{}
	}
	found.text = fmt.Sprintf("%s at %q%s", strings.Join(parts, ", "), k.t.Nodes[e.Node].label(), note)
	return found
}

// rateText gives three digits or more, and no exponent where it can do without.
func rateText(perSecond float64) string {
	if perSecond >= 100 {
		return fmt.Sprintf("%.0f", perSecond)
	}
	return fmt.Sprintf("%.3g", perSecond)
}

func totalText(c *pma.Counters, counter pma.Counter) string {
	value, _ := c.Value(counter)
	if c.Saturated(counter) {
		return fmt.Sprintf("%v=%d (saturated)", counter, value)
	}
	return fmt.Sprintf("%v=%d", counter, value)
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

// addUnread reports a switch or port whose counters are missing.
//
// A switch that enforces partitions counts each request that it keeps from a port. That count goes into
// this finding: as one of its own it would blame the cable for what Check did.
func (k *checker) addUnread(at End, o Omission) {
	var blocked string
	if p := k.t.Port(at); p.Linked() && errors.Is(o.Err, umad.ErrTimeout) {
		k.unanswered[at] = true
		facing, _ := k.s.Counters(p.Peer)
		if n, _ := facing.Value(pma.PortXmitConstraintErrors); n > 0 {
			blocked = fmt.Sprintf("; %s at %q may count these very requests", totalText(&facing, pma.PortXmitConstraintErrors), k.t.Nodes[p.Peer.Node].label())
		}
	}
	if o.Fault == Silent {
		k.add(Silent, at, "it answers by directed route, but not for its counters: %v%s", o.Err, blocked)
	} else {
		k.add(Unreadable, at, "its counters cannot be read: %v%s", o.Err, blocked)
	}
}

func (k *checker) checkCounters() {
	reported := map[End]bool{}
	for _, o := range k.s.Omissions {
		if at := k.t.addressed(o.At); o.Part == PartCounters && !reported[at] {
			reported[at] = true
			k.addUnread(at, o)
		}
	}

	// A cable is one finding, which is at an end that has errors, if either has.
	covered := map[End]bool{}
	for e := range k.t.ports() {
		if own := k.errorsAt(e); own.text != "" && !covered[e] {
			covered[e] = true
			covered[k.addErrors(e, own)] = true
		}
	}
	for e := range k.t.ports() {
		if lost, ok := k.lostCable(e); ok && !covered[e] && k.t.localLinkDown(k.s.Local) == nil {
			k.add(Inactive, e, "the link was up, and is now down").Peer = lost.peer
			covered[lost.at] = true
		}
	}
}

// addErrors returns the other end of the cable, or at itself if there is none that can be seen.
func (k *checker) addErrors(at End, own portErrors) (other End) {
	lost, wentDown := k.lostCable(at)
	switch other = at; {
	case wentDown:
		other = lost.at
	case k.t.Port(at).Linked():
		other = k.t.Port(at).Peer
	}
	var peer portErrors
	detail := own.text
	if other != at {
		if peer = k.errorsAt(other); peer.text != "" {
			detail += "; " + peer.text
		}
	}
	if wentDown {
		detail += "; the link was up, and is now down"
	}
	f := k.add(ErrorCounters, at, "%s", detail)
	f.Counters, f.Growth, f.PeerCounters, f.PeerGrowth = own.totals, own.growth, peer.totals, peer.growth
	f.Seconds, f.Peer = cmp.Or(own.seconds, peer.seconds), cmp.Or(lost.peer, f.Peer)
	return other
}

// A formerPeer is the other end of a cable that has gone down.
type formerPeer struct {
	peer Endpoint
	at   End // where it is now, if it can be seen and has no other cable; else the near end
}

func (k *checker) lostCable(e End) (_ formerPeer, ok bool) {
	was, ok := k.earlier.find(e)
	if !ok || k.t.Port(e).State != mad.PortDown || !k.earlier.Topology.Port(was).Linked() {
		return formerPeer{}, false
	}
	peer := k.earlier.Topology.Port(was).Peer
	lost := formerPeer{k.earlier.Topology.Endpoint(peer), e}
	lost.peer.Name = cmp.Or(k.client.cfg.Names[lost.peer.NodeGUID], lost.peer.Name)
	if node, seen := k.earlier.is[peer.Node]; seen {
		if now := (End{node, peer.Port}); k.t.has(now) && !k.t.Port(now).Linked() {
			lost.at = now
		}
	}
	return lost, true
}
