package fabric

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
)

// CheckConfig holds the options of [Client.Check].
type CheckConfig struct {
	// Tolerate gives the highest value of an error counter that is no finding; default 0. A saturated
	// counter is always one, as it can show no more errors.
	Tolerate map[pma.Counter]uint64

	// Counters are totals since they were last cleared, which on most fabrics is long ago. With one of
	// the following, Check judges only how much they grew, and Tolerate applies to that. It also knows
	// both ends of a cable that has gone down meanwhile.

	// Interval has Check read the fabric twice, this long apart.
	Interval time.Duration
	// Since is an earlier state of the same fabric. A port whose counters it lacks is judged by its totals.
	Since *Snapshot

	// Routes also reads the forwarding tables, and judges them as [Snapshot.CheckRoutes] does.
	Routes bool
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
	// With [CheckConfig.Interval] or Since, how much those counters grew, and in how many seconds, if that is known.
	Growth     *pma.Counters `json:",omitempty"`
	PeerGrowth *pma.Counters `json:",omitempty"`
	Seconds    float64       `json:",omitzero"`
	// With a fault of the forwarding tables, the lowest LID whose route breaks here, and how many do.
	DLID     mad.LID `json:",omitzero"`
	NumDLIDs int     `json:",omitzero"`
}

// String returns one line that is safe to print.
func (f Finding) String() string {
	if f.Peer == (Endpoint{}) {
		return fmt.Sprintf("%s: %v: %s", f.Fault, f.At, f.Detail)
	}
	return fmt.Sprintf("%s: %v and %v: %s", f.Fault, f.At, f.Peer, f.Detail)
}

// Check discovers the fabric, reads its error counters, asks its subnet managers and SA, and returns what
// is wrong, in a stable order. A healthy fabric has no findings. Whatever could not be read is a finding
// too, not an error. A nil cfg means the defaults.
//
// An empty result vouches only for the nodes and links that are there. It takes [CheckConfig.Since] to
// miss those that are gone, and [CheckConfig.Routes] to judge the paths between them.
//
// A link is Narrow or Slow if it runs below what both ends support and have enabled, or below what both
// support and at least half of the fabric's links reach.
func (c *Client) Check(ctx context.Context, cfg *CheckConfig) ([]Finding, error) {
	k := &checker{call: c.newCall(ctx), failed: map[NodeID]bool{}, unanswered: map[End]bool{}}
	defer k.end()
	if cfg != nil {
		k.cfg = *cfg
	}
	if err := k.read(); err != nil {
		return nil, err
	}
	k.checkFailures()
	k.checkGUIDs()
	k.checkLIDs()
	k.checkLinks()
	k.checkManagers()
	k.checkCounters()
	if err := k.checkRoutes(); err != nil {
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
	cfg     CheckConfig
	s       *Snapshot
	t       *Topology // of s
	earlier *baseline // nil if totals are judged
	shared  map[End]End
	failed  map[NodeID]bool // discovery failed on the node as a whole
	found   []placedFinding

	unanswered map[End]bool // ports, not of switches, that gave no answer about their counters
}

// read asks the fabric all that is to be judged.
func (k *checker) read() (err error) {
	since := k.cfg.Since
	switch {
	case k.cfg.Interval < 0:
		return errors.New("fabric: CheckConfig.Interval is negative")
	case k.cfg.Interval > 0 && since != nil:
		return errors.New("fabric: CheckConfig has both Interval and Since; give one")
	case since != nil:
		err = since.checkAsBaseline()
	case k.cfg.Interval > 0:
		since, err = k.readAndWait()
	}
	if err == nil {
		err = k.readState()
	}
	if err == nil {
		err = k.readManagers(k.s)
	}
	if err == nil {
		err = k.readCountersIf(k.s, k.hasReadableCounters, true)
	}
	if err == nil && since != nil {
		k.earlier, err = newBaseline(since, k.s)
	}
	return err
}

func (k *checker) readState() (err error) {
	if k.s, err = k.survey(); err != nil {
		return err
	}
	k.t, k.shared = k.s.Topology, k.s.Topology.sharedLIDs()
	clear(k.failed)
	for _, f := range k.t.Failures {
		if f.At.Port == 0 && f.Fault != DuplicateGUID {
			k.failed[f.At.Node] = true
		}
	}
	return nil
}

// readAndWait returns the first of the two readings.
func (k *checker) readAndWait() (*Snapshot, error) {
	if err := k.readState(); err != nil {
		return nil, err
	}
	if err := k.readCountersIf(k.s, k.hasReadableCounters, false); err != nil {
		return nil, err
	}
	k.report()
	select {
	case <-time.After(k.cfg.Interval):
	case <-k.ctx.Done():
	}
	k.finder = nil // the SA may have come or gone
	return k.s, context.Cause(k.ctx)
}

// hasReadableCounters is false where another finding already says why they cannot be read.
func (k *checker) hasReadableCounters(addressed End) bool {
	_, shared := k.shared[addressed]
	return !shared && !k.failed[addressed.Node] && k.t.hasActiveLink(addressed) && k.s.canSendByLID()
}

func (s *Snapshot) canSendByLID() bool {
	if s.Local.Port == 0 {
		return s.Topology.Port(s.Local).LID.IsUnicast()
	}
	return s.Topology.Port(s.Local).State == mad.PortActive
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
	}
	if k.t.localLinkDown(k.s.Local) != nil {
		k.add(Inactive, k.s.Local, "the local port is in state Down, so the fabric cannot be seen")
	}
}

func (k *checker) addPair(fault Fault, at, other End, format string, args ...any) {
	f := k.add(fault, at, format, args...)
	f.Peer, f.Width, f.Speed = k.t.Endpoint(other), 0, 0
}

// addNode adds a finding that is not about the cable on the port.
func (k *checker) addNode(fault Fault, at End, format string, args ...any) {
	f := k.add(fault, at, format, args...)
	f.Peer, f.Width, f.Speed = Endpoint{}, 0, 0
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

func (k *checker) checkRoutes() error {
	if !k.cfg.Routes {
		return nil
	}
	if err := k.readRoutes(k.s); err != nil {
		return err
	}
	found, err := k.s.routeFindings(k.ctx, k.failed, k.lostCable)
	k.found = append(k.found, found...)
	return err
}

func isInactive(p *Port) bool { return p.State != 0 && p.State != mad.PortActive }

func stateText(p *Port) string {
	if p.State == 0 {
		return "unknown"
	}
	return p.State.String()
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
