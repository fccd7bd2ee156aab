package fabric

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/ibwire/ibwire/mad"
)

// A rule looks for one kind of fault in a snapshot. It sends nothing.
type rule struct {
	name     string
	severity Severity // of its findings, unless it gives one another
	when     func(*judge) bool
	run      func(*judge)
}

// rules is all that is judged. Findings come in this order, so a cause stands before what may follow
// from it: a black hole, for one, silences the SA or a node's counters.
var rules = []rule{
	{"GUIDs", Error, always, (*judge).checkGUIDs},
	{"discovery", Error, always, (*judge).checkFailures},
	{"LIDs", Error, always, (*judge).checkLIDs},
	{"routes", Error, func(k *judge) bool { return k.cfg.judgesRoutes() }, (*judge).checkRoutes},
	{"managers", Error, wholeFabric, (*judge).checkManagers},
	{"own port", Error, func(k *judge) bool { return !wholeFabric(k) }, (*judge).checkOwnPort},
	{"links", Error, always, (*judge).checkLinks},
	{"moved cables", Error, overTime, (*judge).checkMovedCables},
	{"slower links", Error, overTime, (*judge).checkSlowerLinks},
	{"lost cables", Error, overTime, (*judge).checkLostCables},
	{"error counters", Error, always, (*judge).checkErrorCounters},
	{"unread counters", Error, always, (*judge).checkUnreadCounters},
	{"vanished links", Error, func(k *judge) bool { return !wholeFabric(k) && k.cfg.judgesGrowthOnly() }, (*judge).checkVanishedLinks},
	{"credit loops", Error, func(k *judge) bool { return k.cfg.CreditLoops }, (*judge).checkCreditLoops},
	{"sibling links", Warning, inATree, (*judge).checkSiblingLinks},
	{"uplinks", Warning, inATree, (*judge).checkUplinks},
	{"firmware", Warning, bySiblings, (*judge).checkFirmware},
}

func always(*judge) bool        { return true }
func overTime(k *judge) bool    { return k.before != nil }
func wholeFabric(k *judge) bool { return k.focus.ports == nil }
func bySiblings(k *judge) bool  { return wholeFabric(k) && !k.cfg.Totals }
func inATree(k *judge) bool     { return bySiblings(k) && k.kinds() != nil }

// Judge judges a snapshot as [Client.Judge] would judge the fabric, and sends nothing. A nil cfg means
// the defaults.
//
// before stands for the first of the Client's two readings, and shows how much the counters grew. It may
// be nil, unless cfg has an Interval. What s lacks, such as a port's counters, is a finding. It is an
// error if s is only a topology, or has none of the forwarding tables that cfg asks to judge.
func (s *Snapshot) Judge(ctx context.Context, before *Snapshot, cfg *CheckConfig) (*Verdict, error) {
	cfg = cmp.Or(cfg, new(CheckConfig))
	if err := errors.Join(s.Validate(), cfg.validate()); err != nil {
		return nil, err
	}
	switch {
	case !s.HasAnswers() || s.lacksStates():
		return nil, errNoStates
	case cfg.judgesRoutes() && !s.hasRoutes():
		return nil, errNoRoutes
	case before == nil && cfg.Interval > 0:
		return nil, errors.New("fabric: CheckConfig.Interval takes two snapshots")
	case before != nil && (cfg.Since != nil || cfg.Totals):
		return nil, errors.New("fabric: there is an earlier snapshot beside CheckConfig.Since or Totals; give one")
	case before != nil:
		if err := before.Validate(); err != nil {
			return nil, err
		}
	}
	return newJudge(ctx, s, cfg, focus{}).apply(before, rules...)
}

var errNoStates = errors.New("fabric: the snapshot holds no port states, as a topology file does not")

func (s *Snapshot) lacksStates() bool {
	return s.Topology.Port(s.Local).State == 0 && len(s.Topology.Failures) == 0
}

// A judge holds the facts that the rules share, and what they have found.
type judge struct {
	ctx   context.Context // a slow rule returns early once it is done
	cfg   *CheckConfig
	s     *Snapshot
	t     *Topology // of s
	focus focus

	owners map[mad.LID]End // see lidOwners
	shared map[End]End
	failed map[NodeID]bool // discovery failed on the node as a whole
	kinds  func() []kind   // see Topology.kinds
	// before is the earlier snapshot, if there is one. was leads from the present to it, and is leads back.
	before  *Snapshot
	was, is match

	verdict  *Verdict
	reported map[faultAt]bool
	severity Severity        // of the rule that is running
	found    []placedFinding // by that rule
}

type faultAt struct {
	fault Fault
	at    End
}

type placedFinding struct {
	at     End
	weight [2]float64 // the heavier comes first
	Finding
}

func newJudge(ctx context.Context, s *Snapshot, cfg *CheckConfig, within focus) *judge {
	t := s.Topology
	k := &judge{
		ctx: ctx, cfg: cfg, s: s, t: t, focus: within, failed: map[NodeID]bool{},
		kinds: sync.OnceValue(t.kinds), verdict: &Verdict{Snapshot: s}, reported: map[faultAt]bool{},
	}
	k.owners, k.shared = t.lidOwners(anyPort)
	for _, f := range t.Failures {
		if f.At.Port == 0 && f.Fault != DuplicateGUID {
			k.failed[f.At.Node] = true
		}
	}
	return k
}

// apply runs rules, and gives the verdict. The earlier snapshot is before, or else the config's, if any.
func (k *judge) apply(before *Snapshot, rules ...rule) (*Verdict, error) {
	if k.before = cmp.Or(before, k.cfg.Since); k.before != nil {
		if k.was, k.is = matchNodes(k.t, k.before.Topology); len(k.was.nodes) == 0 {
			return nil, errors.New("fabric: the earlier snapshot has no node in common with this fabric")
		}
	}
	v := k.verdict
	for _, r := range rules {
		if k.found, k.severity = nil, r.severity; r.when(k) {
			r.run(k)
		}
		slices.SortStableFunc(k.found, func(a, b placedFinding) int {
			return cmp.Or(slices.Compare(b.weight[:], a.weight[:]), a.at.compare(b.at))
		})
		for _, f := range k.found {
			if k.focus.has(f.at) {
				v.Findings = append(v.Findings, f.Finding)
			}
		}
	}
	if k.ctx.Err() != nil {
		return nil, context.Cause(k.ctx)
	}
	for id := range k.t.Nodes {
		if k.focus.has(End{Node: NodeID(id)}) {
			v.Nodes++
		}
	}
	for l := range k.t.Links() {
		if k.focus.has(l.A) {
			v.Links++
		}
	}
	v.Add() // sorts them by severity
	return v, nil
}

// addNode adds a finding about a node or port alone. The result may be changed until the next is added.
func (k *judge) addNode(fault Fault, at End, format string, args ...any) *placedFinding {
	f := newFinding(fault, k.severity, k.t.Endpoint(at), fmt.Sprintf(format, args...))
	k.found, k.reported[faultAt{fault, at}] = append(k.found, placedFinding{at: at, Finding: f}), true
	return &k.found[len(k.found)-1]
}

// add is addNode for a finding that is also about the cable on the port, if there is or was one.
func (k *judge) add(fault Fault, at End, format string, args ...any) *placedFinding {
	f := k.addNode(fault, at, format, args...)
	if p := k.t.Port(at); p.Linked() {
		f.Peer, f.Width, f.Speed = k.t.Endpoint(p.Peer), p.Width, p.Speed
	} else if peer, lost := k.lostPeer(at); lost {
		f.Peer = k.before.Topology.Endpoint(peer)
	}
	return f
}

// addPair is addNode for two that should not be alike.
func (k *judge) addPair(fault Fault, at, other End, format string, args ...any) {
	if !k.focus.has(at) {
		at, other = other, at
	}
	k.addNode(fault, at, format, args...).Peer = k.t.Endpoint(other)
}

// omissions returns those of one part.
func (s *Snapshot) omissions(part Part) []Omission {
	return slices.DeleteFunc(slices.Clone(s.Omissions), func(o Omission) bool { return o.Part != part })
}
