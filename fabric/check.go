package fabric

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ibwire/ibwire/internal/roundtrip"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/umad"
)

// CheckConfig holds the options of [Client.Check].
type CheckConfig struct {
	// Tolerate gives the highest value of an error counter that is no finding; default 0. A saturated
	// counter is always one, as it can show no more errors.
	Tolerate map[pma.Counter]uint64
}

// A Finding is one thing that is wrong with a fabric.
type Finding struct {
	Fault Fault
	// At is the port or node at fault. Peer is the other end of its cable, or what it shares a GUID or LID with.
	At   Endpoint
	Peer Endpoint `json:",omitzero"`
	// Detail says what is wrong, for people. Its wording may change.
	Detail string
	// What a cable runs at, and for a Narrow or Slow one what it could.
	Width     mad.Width `json:",omitzero"`
	Speed     mad.Speed `json:",omitzero"`
	BestWidth mad.Width `json:",omitzero"`
	BestSpeed mad.Speed `json:",omitzero"`
	// With ErrorCounters, the counters of each end that has errors.
	Counters     *pma.Counters `json:",omitempty"`
	PeerCounters *pma.Counters `json:",omitempty"`
}

// String returns one line that is safe to print.
func (f Finding) String() string {
	if f.Peer == (Endpoint{}) {
		return fmt.Sprintf("%s: %v: %s", f.Fault, f.At, f.Detail)
	}
	return fmt.Sprintf("%s: %v and %v: %s", f.Fault, f.At, f.Peer, f.Detail)
}

// Check discovers the fabric, reads its error counters, and returns what is wrong, in a stable order.
// A healthy fabric has no findings. Whatever could not be read is a finding too, not an error, so an
// empty result vouches for the whole fabric. A nil cfg means the defaults.
//
// A link is Narrow or Slow if it runs below what both ends support and have enabled, or below what both
// support and at least half of the fabric's links reach.
func (c *Client) Check(ctx context.Context, cfg *CheckConfig) ([]Finding, error) {
	call := c.newCall(ctx)
	defer call.end()
	t, origin, err := call.discover(true)
	if err != nil {
		return nil, err
	}
	k := &checker{call: call, t: t, shared: t.sharedLIDs(), failed: map[NodeID]bool{}}
	if cfg != nil {
		k.tolerated = cfg.Tolerate
	}
	k.checkFailures()
	k.checkGUIDs()
	k.checkLIDs()
	k.checkLinks()
	if err := k.checkCounters(origin); err != nil {
		return nil, err
	}
	slices.SortStableFunc(k.found, func(a, b placedFinding) int { return a.at.compare(b.at) })
	var findings []Finding
	for _, f := range k.found {
		findings = append(findings, f.Finding)
	}
	return findings, nil
}

type checker struct {
	*call
	t         *Topology
	tolerated map[pma.Counter]uint64
	shared    map[End]End
	failed    map[NodeID]bool // already reported as a whole
	found     []placedFinding
}

type placedFinding struct {
	at End
	Finding
}

// add adds a finding about a node, a port, or the cable on it. The result is valid until the next call.
func (k *checker) add(fault Fault, at End, format string, args ...any) *Finding {
	f := Finding{Fault: fault, At: k.t.Endpoint(at), Detail: mad.Printable(fmt.Sprintf(format, args...))}
	if p := k.t.Port(at); p.Linked() {
		f.Peer, f.Width, f.Speed = k.t.Endpoint(p.Peer), p.Width, p.Speed
	}
	k.found = append(k.found, placedFinding{at, f})
	return &k.found[len(k.found)-1].Finding
}

func (k *checker) checkFailures() {
	for _, f := range k.t.Failures {
		switch {
		case f.Fault == DuplicateGUID && f.At.Port == 0: // checkGUIDs pairs them up
			continue
		case f.Fault == Silent && k.t.Port(f.At).State > mad.PortDown && f.At.Port != 0:
			k.add(f.Fault, f.At, "the link is up, but the node beyond it does not answer: %s", f.message())
		default:
			k.add(f.Fault, f.At, "%s", f.message())
		}
		k.failed[f.At.Node] = k.failed[f.At.Node] || f.At.Port == 0
	}
}

func (k *checker) addPair(fault Fault, at, other End, format string, args ...any) {
	f := k.add(fault, at, format, args...)
	f.Peer, f.Width, f.Speed = k.t.Endpoint(other), 0, 0
}

func (k *checker) checkGUIDs() {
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

func (k *checker) checkLIDs() {
	for e, p := range k.t.ports() {
		if other, ok := k.shared[e]; ok && (other.compare(e) < 0 || k.shared[other] != e) {
			k.addPair(DuplicateLID, other, e, "both answer to LID %v", max(p.LID, k.t.Port(other).LID))
		}
	}
}

func (k *checker) checkLinks() {
	for l := range k.t.Links() {
		a, b := k.t.Port(l.A), k.t.Port(l.B)
		if a.BestWidth != 0 {
			k.add(Narrow, l.A, "the link runs at %v, and both ends support %v", l.Width, a.BestWidth).BestWidth = a.BestWidth
		}
		if a.BestSpeed != 0 {
			k.add(Slow, l.A, "the link runs at %v, and both ends support %v", l.Speed, a.BestSpeed).BestSpeed = a.BestSpeed
		}
		if isInactive(a) || isInactive(b) {
			k.add(Inactive, l.A, "the ports are in states %s and %s, not Active: is a subnet manager running?", stateText(a), stateText(b))
		}
	}
}

func isInactive(p *Port) bool { return p.State != 0 && p.State != mad.PortActive }

func stateText(p *Port) string {
	if p.State == 0 {
		return "unknown"
	}
	return p.State.String()
}

// A suspect is a switch or an adapter's port, with a reading for each port that may have errors.
type suspect struct {
	at       End
	err      error
	readings []Reading
}

func (k *checker) checkCounters(origin End) error {
	if p := k.t.Port(origin); origin.Port != 0 && p.State != mad.PortActive {
		if !p.Linked() && !slices.ContainsFunc(k.t.Failures, func(f Failure) bool { return f.At == origin }) {
			k.add(Inactive, origin, "the local port is in state %s, so the fabric cannot be seen", stateText(p))
		}
		return nil // no request by LID can leave; the inactive link is a finding
	}
	var suspects []*suspect
	var lids []mad.LID
	for e := range k.t.ports() {
		if _, shared := k.shared[e]; e == k.t.addressed(e) && !shared && !k.failed[e.Node] && k.t.hasActiveLink(e) {
			s := &suspect{at: e}
			suspects, lids = append(suspects, s), append(lids, k.t.Port(e).LID)
			k.pool.add(&queue{jobs: 1, run: func(w *worker, _ int) { k.screen(w, s) }})
		}
	}
	k.findPaths(lids)
	if err := k.drain(); err != nil {
		return err
	}

	bad := map[End]*pma.Counters{}
	for _, s := range suspects {
		for _, r := range s.readings {
			if r.Err == nil && errorText(r.Counters, k.tolerated) != "" {
				bad[r.At] = r.Counters
			} else if s.err == nil {
				s.err = r.Err
			}
		}
		// Without a path, the silence of a node says nothing about it to a limited member.
		_, hasPath := k.finder.paths[k.t.Port(s.at).LID]
		if errors.Is(s.err, umad.ErrTimeout) && (hasPath || !errors.Is(s.err, roundtrip.ErrLimited)) {
			k.add(Silent, s.at, "it answers by directed route, but not for its counters: %v", s.err)
		} else if s.err != nil {
			k.add(Unreadable, s.at, "its counters cannot be read: %v", s.err)
		}
	}
	for e, p := range k.t.ports() {
		if bad[e] != nil {
			k.addErrors(e, bad[e], bad[p.Peer])
			delete(bad, p.Peer)
		}
	}
	return nil
}

// hasActiveLink reports whether a request by LID can enter an addressed port.
func (t *Topology) hasActiveLink(e End) bool {
	ports := t.Nodes[e.Node].Ports
	if e.Port != 0 {
		ports = ports[e.Port : e.Port+1]
	}
	return slices.ContainsFunc(ports, func(p Port) bool {
		return p.Linked() && p.State == mad.PortActive && t.Port(p.Peer).State == mad.PortActive
	})
}

func (k *checker) addErrors(at End, own, peer *pma.Counters) {
	details := []string{fmt.Sprintf("%s at %q", errorText(own, k.tolerated), k.t.Nodes[at.Node].label())}
	if peer != nil {
		details = append(details, fmt.Sprintf("%s at %q", errorText(peer, k.tolerated), k.t.Nodes[k.t.Port(at).Peer.Node].label()))
	}
	f := k.add(ErrorCounters, at, "%s", strings.Join(details, "; "))
	f.Counters, f.PeerCounters = own, peer
}

// screen spares most ports a full reading: one request shows that an adapter's port, or a whole switch
// that can sum its ports, has no errors at all.
func (k *checker) screen(w *worker, s *suspect) {
	n := &k.t.Nodes[s.at.Node]
	clean := false
	s.err = k.askPerf(w, k.t.Port(s.at).LID, func(perf *pma.Client, addr umad.Addr) error {
		port := s.at.Port
		if n.Type == smp.Switch {
			info, err := pma.Get[mad.ClassPortInfo](k.ctx, perf, addr, 0)
			if err != nil || info.CapabilityMask&pma.CapAllPortSelect == 0 {
				return err
			}
			port = pma.AllPorts
		}
		c, err := pma.Get[pma.PortCounters](k.ctx, perf, addr, port)
		clean = err == nil && !hasErrors(&c)
		if faultOf(err) == Unreadable {
			return nil // the ports may still answer one by one
		}
		return err
	})
	if s.err != nil || clean {
		return
	}
	s.readings = []Reading{{At: s.at}}
	if n.Type == smp.Switch {
		s.readings = make([]Reading, n.NumPorts())
		for i := range s.readings {
			s.readings[i].At = End{s.at.Node, mad.PortNum(i + 1)}
		}
	}
	k.queueReadings(k.t, k.shared, s.readings)
}

func hasErrors(c *pma.PortCounters) bool {
	wide := c.SymbolErrorCounter | c.PortRcvErrors | c.PortRcvRemotePhysicalErrors | c.PortRcvSwitchRelayErrors |
		c.PortXmitDiscards | c.QP1Dropped | c.VL15Dropped
	narrow := c.LinkErrorRecoveryCounter | c.LinkDownedCounter | c.PortXmitConstraintErrors | c.PortRcvConstraintErrors |
		c.LocalLinkIntegrityErrors | c.ExcessiveBufferOverrunErrors
	return wide != 0 || narrow != 0
}
