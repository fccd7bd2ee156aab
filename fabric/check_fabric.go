package fabric

import (
	"fmt"
	"strings"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

func (k *judge) checkFailures() {
	for _, f := range k.t.Failures {
		switch {
		case f.Fault == DuplicateGUID && f.At.Port == 0: // checkGUIDs pairs them up
			continue
		case f.Fault == Silent && k.t.Port(f.At).State > mad.PortDown && f.At.Port != 0:
			k.add(f.Fault, f.At, "the link is up, but the node beyond it does not answer: %s", f.message())
		default:
			k.add(f.Fault, f.At, "%s", f.message())
		}
	}
	for _, o := range k.s.omissions(PartPortInfo) {
		if k.t.Port(o.At).Linked() { // checkOwnPort covers a port that cannot look at its cable
			k.add(o.Fault, o.At, "the port does not give its state, so its link is known only from the other end: %s", o.message())
		}
	}
	for _, o := range k.s.omissions(PartFile) {
		k.addNode(o.Fault, o.At, "the file is partial: %s", o.message()).Advice = "save the fabric's state again"
	}
	if k.t.localLinkDown(k.s.Local) != nil {
		k.add(Inactive, k.s.Local, "the local port is in state Down, so nothing beyond it can be seen")
	}
}

func (k *judge) checkGUIDs() {
	nodes, ports := map[mad.GUID]NodeID{}, map[mad.GUID]End{}
	for i := range k.t.Nodes {
		guid := k.t.Nodes[i].GUID
		if first, ok := nodes[guid]; ok {
			k.addPair(DuplicateGUID, End{Node: first}, End{Node: NodeID(i)}, "both have the node GUID %v; the first is %s, the second %s",
				guid, k.t.whereabouts(first), k.t.whereabouts(NodeID(i)))
		} else {
			nodes[guid] = NodeID(i)
		}
	}
	for e, p := range k.t.ports() {
		if first, ok := ports[p.GUID]; !ok {
			ports[p.GUID] = e
		} else if p.GUID != 0 && k.t.Nodes[first.Node].GUID != k.t.Nodes[e.Node].GUID {
			k.addPair(DuplicateGUID, first, e, "both have the port GUID %v", p.GUID)
		}
	}
}

// whereabouts tells a node from its twin.
func (t *Topology) whereabouts(id NodeID) string {
	for _, p := range t.Nodes[id].Ports {
		if p.Linked() {
			return "cabled to " + t.endText(p.Peer)
		}
	}
	return "not cabled"
}

func (k *judge) checkLIDs() {
	for e, p := range k.t.ports() {
		if other, ok := k.shared[e]; ok && (other.compare(e) < 0 || k.shared[other] != e) {
			k.addPair(DuplicateLID, other, e, "both answer to LID %v", max(p.LID, k.t.Port(other).LID))
		}
	}
}

func (k *judge) checkLinks() {
	for l := range k.t.Links() {
		a, b := k.t.Port(l.A), k.t.Port(l.B)
		k.addShortfall(l, rate{a.BestWidth, a.BestSpeed}, "both ends support")
		if isInactive(a) || isInactive(b) {
			k.add(Inactive, l.A, "the ports are in states %s and %s, not Active: is a subnet manager running?", stateText(a.State), stateText(b.State))
		}
	}
}

// addShortfall reports a link that is narrower or slower than best, unless an earlier rule has.
func (k *judge) addShortfall(l Link, best rate, because string) {
	if l.Width.Lanes() != 0 && l.Width.Lanes() < best.Width.Lanes() && !k.reported[faultAt{Narrow, l.A}] {
		k.add(Narrow, l.A, "the link runs at %v, and %s %v", l.Width, because, best.Width).BestWidth = best.Width
	}
	if l.Speed != 0 && l.Speed < best.Speed && !k.reported[faultAt{Slow, l.A}] {
		k.add(Slow, l.A, "the link runs at %v, and %s %v", l.Speed, because, best.Speed).BestSpeed = best.Speed
	}
}

func isInactive(p *Port) bool { return p.State != 0 && p.State != mad.PortActive }

func stateText(state mad.PortState) string {
	if state == 0 {
		return "unknown"
	}
	return state.String()
}

func (k *judge) checkManagers() {
	if k.t.localLinkDown(k.s.Local) != nil {
		return // nothing can be seen, and that is a finding
	}
	var masters []End
	var others []string
	for e, p := range k.s.ports() {
		switch {
		case p.SMInfo == nil:
		case p.SMInfo.SMState == smp.SMMaster:
			masters = append(masters, e)
		default:
			others = append(others, fmt.Sprintf("; that of %v is in state %v", k.t.Endpoint(e), p.SMInfo.SMState))
		}
	}
	silentSA, unread := k.s.omissions(PartSA), k.s.omissions(PartSM)
	for _, o := range unread {
		others = append(others, fmt.Sprintf("; that of %v does not answer", k.t.Endpoint(o.At)))
	}
	switch {
	case masters == nil && (len(silentSA) > 0 || !k.s.canSendByLID()): // an SA that answers shows that there is one
		k.addNode(NoMasterSM, k.s.Local, "no subnet manager that can be seen from here is master%s", strings.Join(others[:min(len(others), mostNamed)], ""))
		return
	case len(silentSA) > 0:
		k.addNode(SilentSA, masters[0], "this is the master subnet manager, but the SA does not answer: %s", silentSA[0].message())
	}
	for _, o := range unread { // it may be a second master, or a standby that will never take over
		if !k.failed[o.At.Node] {
			k.addNode(o.Fault, o.At, "it says that it runs a subnet manager, whose state cannot be read: %s", o.message())
		}
	}
	for i := 1; i < len(masters); i++ {
		k.addPair(DuplicateSM, masters[0], masters[i], "both subnet managers are master")
	}
}
