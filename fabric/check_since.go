package fabric

import (
	"slices"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// lostPeer returns what a port that has gone down was cabled to, in the earlier snapshot.
func (k *judge) lostPeer(e End) (_ End, lost bool) {
	was := k.was.port(e)
	return was.Peer, was.Linked() && k.t.Port(e).State == mad.PortDown
}

// otherEnd returns the other end of the cable on e, even of one that has gone down, or else e.
func (k *judge) otherEnd(e End) End {
	if p := k.t.Port(e); p.Linked() {
		return p.Peer
	}
	peer, lost := k.lostPeer(e)
	if now, remains := k.is.end(peer); lost && remains && !k.t.Port(now).Linked() {
		return now
	}
	return e
}

// checkMovedCables finds the cables that join other ports than they did. A node that has only taken the
// place of one that is gone, as after a repair, has moved no cable.
func (k *judge) checkMovedCables() {
	for l := range k.t.Links() {
		for _, e := range []End{l.A, l.B} {
			was := k.was.port(e)
			present, isKnown := k.was.end(k.t.Port(e).Peer)
			if _, remains := k.is.nodes[was.Peer.Node]; was.Linked() && (isKnown && present != was.Peer || !isKnown && remains) {
				k.add(Recabled, l.A, "%s led to %s", k.t.endText(e), k.before.Topology.endText(was.Peer))
				break
			}
		}
	}
}

// checkSlowerLinks finds the links that ran faster in the earlier snapshot.
func (k *judge) checkSlowerLinks() {
	for l := range k.t.Links() {
		if was, ok := k.was.link(l); ok {
			k.addShortfall(l, rate{was.Width, was.Speed}, "earlier it ran at")
		}
	}
}

// checkLostCables reports the links that went down, unless the finding about a moved cable or their counters says so.
func (k *judge) checkLostCables() {
	for e := range k.t.ports() {
		peer, lost := k.lostPeer(e)
		if !lost || k.is.port(peer).Linked() || k.t.localLinkDown(k.s.Local) != nil {
			continue
		}
		other := k.otherEnd(e)
		if _, bothLost := k.lostPeer(other); bothLost && other.compare(e) < 0 { // a cable is one finding
			continue
		}
		if max(k.errorsAt(e).worst, k.errorsAt(other).worst).severity() != Error {
			k.add(Inactive, e, "the link was up, and is now down")
		}
	}
}

// checkVanishedLinks finds the cables that a target which is a host or adapter has lost. An adapter's port that
// is down is not discovered, so these findings are at ports that only the earlier snapshot has.
func (k *judge) checkVanishedLinks() {
	before := &Topology{Nodes: slices.Clone(k.before.Topology.Nodes)}
	before.ApplyNames(k.focus.names)
	targets := map[NodeID]bool{}
	for _, e := range before.hostPorts(k.focus.host) {
		targets[e.Node] = true
	}
	for _, e := range k.focus.target {
		if node, ok := k.was.nodes[e.Node]; ok && before.Nodes[node].Type != smp.Switch {
			targets[node] = true
		}
	}
	for e, p := range before.ports() {
		// If the other end is up, the adapter has been replaced or is silent.
		if targets[e.Node] && p.Linked() && k.is.port(e).State == 0 && k.is.port(p.Peer).State <= mad.PortDown {
			f := newFinding(Inactive, Error, before.Endpoint(e), "the link was up, and can no longer be found")
			f.Peer = before.Endpoint(p.Peer)
			k.verdict.Findings = append(k.verdict.Findings, f)
		}
	}
}
