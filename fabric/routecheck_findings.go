package fabric

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// mostNamed is how many LIDs, switches or versions a finding lists before it only counts them.
const mostNamed = 4

// A routePlace is what one finding is about.
type routePlace struct {
	faultAt
	// unrouted says that at is not where the routes break, but the port that they fail to reach.
	unrouted bool
}

// A routeTally gathers the breaks of one place.
type routeTally struct {
	lids      []mad.LID // the first few
	numLIDs   int
	last      mad.LID
	fromHosts bool
	switches  []exit // those on the first LID's loop, or that lack its entry
}

// blame adds the breaks of a LID to the tallies. holes is the number of switches that lack its entry.
func (k *routeChecker) blame(lid mad.LID, holes int) {
	for _, b := range k.follow(lid) {
		sw := &k.switches[b.at]
		place := routePlace{faultAt: faultAt{b.fault, End{sw.node, b.port}}}
		switch {
		case b.isHole() && holes > max(sw.holes, mostNamed):
			place.at, place.unrouted = k.active[lid], true
		case b.fault == DeadRoute && k.otherEnd(place.at).compare(place.at) < 0: // a cable is one finding
			place.at = k.otherEnd(place.at)
		}
		tally := k.tallies[place]
		if tally == nil {
			tally = new(routeTally)
			k.tallies[place] = tally
		}
		if tally.fromHosts = tally.fromHosts || b.fromHosts; lid != tally.last {
			tally.last, tally.numLIDs = lid, tally.numLIDs+1
			tally.lids = append(tally.lids, lid)[:min(tally.numLIDs, mostNamed)]
		}
		if tally.numLIDs == 1 && place.unrouted {
			tally.switches = append(tally.switches, b.at)
		} else if tally.numLIDs == 1 && b.fault == RoutingLoop {
			tally.switches = loopFrom(b.at, k.exitsFor(lid))
		}
	}
}

func (k *routeChecker) addFindings() {
	first := len(k.found)
	for place, tally := range k.tallies {
		add := k.add
		if place.unrouted {
			add = k.addNode
		}
		f := add(place.fault, place.at, "%s", k.describe(place, tally))
		f.DLID, f.NumDLIDs = tally.lids[0], tally.numLIDs
	}
	slices.SortFunc(k.found[first:], func(a, b placedFinding) int {
		return cmp.Or(cmp.Compare(a.Fault, b.Fault), cmp.Compare(a.Detail, b.Detail)) // the order within one place
	})
}

func (k *judge) checkUnreadTables() {
	omitted := map[NodeID]Omission{}
	for _, o := range k.s.omissions(PartRoutes) {
		omitted[o.At.Node] = o
	}
	for i, n := range k.s.Nodes {
		at := End{Node: NodeID(i)}
		switch o, isOmitted := omitted[at.Node]; {
		case k.t.Nodes[i].Type != smp.Switch || n.LinearRoutes != nil || k.failed[at.Node]:
		case isOmitted:
			k.add(o.Fault, at, "its forwarding table could not be read: %s", o.message())
		default:
			k.add(Unreadable, at, "it has no linear forwarding table, so its routes cannot be followed")
		}
	}
}

func (k *routeChecker) describe(place routePlace, tally *routeTally) (text string) {
	lids := "LID " + nameFew(tally.lids, tally.numLIDs, k.lidText)
	if tally.numLIDs > 1 {
		lids = fmt.Sprintf("%d LIDs: %s", tally.numLIDs, nameFew(tally.lids, tally.numLIDs, k.lidText))
	}
	switches := nameFew(tally.switches, len(tally.switches), func(at exit) string {
		return strconv.Quote(k.t.Nodes[k.switches[at].node].label())
	})
	switch p := k.t.Port(place.at); {
	case place.unrouted:
		text = fmt.Sprintf("the switches %s have no route to its %s", switches, lids)
	case place.fault == RoutingLoop:
		text = fmt.Sprintf("the switches %s form a loop for %s", switches, lids)
	case place.fault == DeadRoute:
		if !isInactive(p) && p.Linked() {
			p = k.t.Port(p.Peer)
		}
		text = fmt.Sprintf("the link is in state %v, and is on the route to %s", p.State, lids)
	case place.at.Port == 0:
		text = "the switch has no route to " + lids
	default:
		text = "the route ends at the wrong port for " + lids
	}
	if !tally.fromHosts {
		text += "; no adapter's traffic goes that way"
	}
	return text
}

func (k *routeChecker) lidText(lid mad.LID) string {
	if owner, ok := k.active[lid]; ok {
		return fmt.Sprintf("%v (%q)", lid, k.t.Nodes[owner.Node].label())
	}
	return fmt.Sprintf("%v (no active port)", lid)
}

// nameFew lists the first few of total things, and counts the rest.
func nameFew[T any](first []T, total int, name func(T) string) string {
	var names []string
	for _, v := range first[:min(total, mostNamed)] {
		names = append(names, name(v))
	}
	if total > mostNamed {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), total-mostNamed)
	}
	return strings.Join(names, ", ")
}
