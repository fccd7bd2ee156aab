package subnet

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
	"github.com/ibwire/ibwire/umad"
)

var pathEndBits = sa.PathQuery{SGID: new(mad.GID), DGID: new(mad.GID), SLID: new(mad.LID), DLID: new(mad.LID)}.Template().Mask

// A pathEnd is one end of a path, with the LIDs and the GID that a query leaves open for it.
type pathEnd struct {
	port  *wire.Port
	pkeys wire.PKeyTable
	gid   mad.GID
	lid   mad.LID
	lids  int
}

// pathEnds returns the ends that a GID and a LID, either of which may be nil, allow.
func (m *Manager) pathEnds(asker *wire.Port, gid *mad.GID, lid *mad.LID) (ends []pathEnd, err error) {
	add := func(p *wire.Port) {
		if p == nil || !sees(asker, p) {
			return
		}
		end := pathEnd{p, p.PKeys(), p.GID(), p.LID, 1 << p.LMC}
		if gid != nil {
			end.gid = mad.NewGID(p.Prefix(), gid.GUID())
		}
		if lid != nil {
			end.lid, end.lids = *lid, 1
		}
		ends = append(ends, end)
	}
	switch {
	case gid != nil && lid != nil:
		if p, q := m.byGID(*gid), m.byLID(*lid); p == q {
			add(p)
		} else if p != nil && q != nil {
			return nil, sa.ErrInvalidRequest
		}
	case gid != nil:
		add(m.byGID(*gid))
	case lid != nil:
		add(m.byLID(*lid))
	default:
		for p := range m.subnet() {
			add(p)
		}
	}
	return ends, nil
}

// A pathSearch is a path query with its ends found. It runs without the fabric's lock.
type pathSearch struct {
	*view
	q                     sa.PathQuery
	sources, destinations []pathEnd
	group                 *sa.PathRecord // the one path to a multicast group
}

// newPathSearch takes the fabric's lock.
func (m *Manager) newPathSearch(req *sa.Request[sa.PathRecord]) (*pathSearch, error) {
	s := new(pathSearch)
	q := &s.q
	q.SetTemplate(req.Query)
	return s, m.serve(req.From, func(asker *wire.Port) (err error) {
		if !validSelections(q.MTU, q.Rate) {
			return sa.ErrInvalidRequest
		}
		if q.DGID != nil && q.DGID.IsMulticast() {
			s.group = m.multicastPath(asker, q)
			return nil
		}
		req.Query.Mask &^= pathEndBits
		s.view = m.view()
		if s.sources, err = m.pathEnds(asker, q.SGID, q.SLID); err == nil {
			s.destinations, err = m.pathEnds(asker, q.DGID, q.DLID)
		}
		return err
	})
}

// pathRecords takes the fabric's lock only to begin.
func (m *Manager) pathRecords(_ context.Context, req *sa.Request[sa.PathRecord], yield func(*sa.PathRecord) bool) error {
	s, err := m.newPathSearch(req)
	switch {
	case err != nil:
		return err
	case s.group != nil:
		yield(s.group)
		return nil
	case req.Method == mad.MethodGet:
		return s.firstPath(yield)
	// All pairs of a large subnet would take hours to find wanting, so each is taken to have a path.
	case int64(len(s.sources))*int64(len(s.destinations)) > int64(req.Limit):
		return sa.ErrNoResources
	}
	var r sa.PathRecord
	for _, src := range s.sources {
		for _, dst := range s.destinations {
			if !s.pathsBetween(&r, src, dst, &s.q, yield) {
				return nil
			}
		}
	}
	return nil
}

// maxPairsForGet bounds the search of a Get that names neither end.
const maxPairsForGet = 1 << 17

// firstPath yields one path, as a Get asks for any that fits.
func (s *pathSearch) firstPath(yield func(*sa.PathRecord) bool) error {
	s.q.NumbPath = nil
	first := func(r *sa.PathRecord) bool {
		yield(r)
		return false
	}
	var r sa.PathRecord
	for i, src := range s.sources {
		if i*len(s.destinations) > maxPairsForGet {
			return sa.ErrNoResources
		}
		for _, dst := range s.destinations {
			if !s.pathsBetween(&r, src, dst, &s.q, first) {
				return nil
			}
		}
	}
	return nil
}

// pathsBetween yields the paths between the LIDs of two ports, through r. Those that share neither
// LID with an earlier one come first, and are preferred.
func (v *view) pathsBetween(r *sa.PathRecord, src, dst pathEnd, q *sa.PathQuery, yield func(*sa.PathRecord) bool) bool {
	const overlapping = 2
	wanted := src.lids * dst.lids
	if q.NumbPath != nil {
		wanted = int(*q.NumbPath)
	}
	for _, preference := range [...]uint8{0, overlapping} {
		for s := 0; s < src.lids && wanted > 0; s++ {
			for d := 0; d < dst.lids && wanted > 0; d++ {
				if (s == d) != (preference == 0) {
					continue
				}
				*r = sa.PathRecord{SGID: src.gid, DGID: dst.gid, SLID: src.lid + mad.LID(s), DLID: dst.lid + mad.LID(d), Preference: preference}
				if !v.describePath(r, &src, &dst, q) {
					continue
				}
				if wanted--; !yield(r) {
					return false
				}
			}
		}
	}
	return true
}

// describePath completes r from the route between its LIDs, and reports whether that can meet q.
func (v *view) describePath(r *sa.PathRecord, from, to *pathEnd, q *sa.PathQuery) bool {
	if r.PKey = commonPKey(from.pkeys, to.pkeys, q.PKey); r.PKey == 0 {
		return false
	}
	src, dst := from.port, to.port
	mtu, slowest := mad.MTU4096, v.link(src)
	pass := func(p *wire.Port) {
		l := v.link(p)
		if mtu = min(mtu, l.mtu); l.gbps() < slowest.gbps() {
			slowest = l
		}
	}
	pass(src)
	pass(dst)
	if !v.follow(src, dst, r.DLID, func(out, in *wire.Port) { pass(out); pass(in) }) {
		return false
	}
	r.Reversible = v.follow(dst, src, r.SLID, func(_, _ *wire.Port) {})
	r.MTUSelector, r.RateSelector, r.PacketLifeTimeSelector = sa.SelectorExactly, sa.SelectorExactly, sa.SelectorExactly
	r.MTU, r.Rate = lowerTo(mtu, q.MTU), slowerThan(mad.LinkRate(slowest.width, slowest.speed), q.Rate)
	if src != dst {
		r.PacketLifeTime = lowerTo(wire.SubnetTimeout, q.PacketLifeTime)
	}
	// The fabric carries any value of these, so the asker gets what it asked for.
	echo(&r.PKey, q.PKey)
	echo(&r.SL, q.SL)
	echo(&r.RawTraffic, q.RawTraffic)
	echo(&r.FlowLabel, q.FlowLabel)
	echo(&r.HopLimit, q.HopLimit)
	echo(&r.TClass, q.TClass)
	return q.MTU.Allows(r.MTU) && r.MTU != 0 && q.Rate.Allows(r.Rate) && q.PacketLifeTime.Allows(r.PacketLifeTime) &&
		(r.Reversible || q.Reversible == nil || !*q.Reversible)
}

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

func (m *Manager) multicastPath(asker *wire.Port, q *sa.PathQuery) *sa.PathRecord {
	g := m.groups.find(*q.DGID)
	if g == nil || !asker.InPartition(g.PKey) {
		return nil
	}
	r := sa.PathRecord{
		DGID: g.MGID, DLID: g.MLID, NumbPath: 1, PKey: g.PKey, SL: g.SL,
		FlowLabel: g.FlowLabel, HopLimit: g.HopLimit, TClass: g.TClass,
		MTUSelector: sa.SelectorExactly, RateSelector: sa.SelectorExactly, PacketLifeTimeSelector: sa.SelectorExactly,
		MTU: g.MTU, Rate: g.Rate, PacketLifeTime: g.PacketLifeTime,
	}
	echo(&r.SGID, q.SGID)
	echo(&r.SLID, q.SLID)
	isSource := func(mb member) bool {
		return (q.SGID == nil || mb.gid.GUID() == q.SGID.GUID()) && (q.SLID == nil || mb.port.Owns(*q.SLID))
	}
	if q.SGID == nil && q.SLID == nil || slices.ContainsFunc(g.members, isSource) {
		return &r
	}
	return nil
}

// traceRecords yields the nodes along the one path that a query names. It takes the fabric's lock only
// to begin.
func (m *Manager) traceRecords(_ context.Context, req *sa.Request[sa.PathRecord], yield func(*sa.TraceRecord) bool) error {
	s, err := m.newPathSearch(req)
	if q := &s.q; !errors.Is(err, umad.ErrNoReply) && (q.SGID == nil && q.SLID == nil || q.DGID == nil && q.DLID == nil) {
		return sa.ErrInsufficientComponents
	}
	var dlid mad.LID
	if err == nil {
		err = s.firstPath(func(r *sa.PathRecord) bool { dlid = r.DLID; return false })
	}
	if err != nil || dlid == 0 {
		return cmp.Or[error](err, sa.ErrNoRecords)
	}
	in, dst := s.sources[0].port, s.destinations[0].port
	visit := func(out, next *wire.Port) {
		n := in.Node
		yield(&sa.TraceRecord{
			GIDPrefix: m.prefix, NodeType: n.Kind, NodeID: uint64(n.GUID), ChassisID: uint64(n.SystemGUID),
			EntryPortID: uint64(in.EndPort().GUID), ExitPortID: uint64(out.EndPort().GUID), EntryPort: in.Num, ExitPort: out.Num,
		})
		in = next
	}
	s.follow(in, dst, dlid, visit)
	visit(dst, nil)
	return nil
}
