package sim

import (
	"slices"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
)

// subnetTimeout is the lifetime of a packet, 4.096 µs << 18 or about a second, as OpenSM has it.
const subnetTimeout = 18

var pathEndBits = sa.PathQuery{SGID: new(mad.GID), DGID: new(mad.GID), SLID: new(mad.LID), DLID: new(mad.LID)}.Template().Mask

// follow calls visit with the port by which each hop of a route leaves, and reports whether the route
// reaches dst. Unlike a packet it moves no counter, and takes a link's state from the last sweep.
func (m *manager) follow(src, dst *port, dlid mad.LID, visit func(out *port)) bool {
	at := src
	for hops := 0; at.endPort() != dst; hops++ {
		out := at
		if sw := at.node.sw; sw != nil {
			out = at.node.port(m.fabric.nextHop(sw, dlid))
		} else if hops > 0 {
			return false
		}
		if out == nil || out.swept == nil || hops == maxRoutedHops {
			return false
		}
		visit(out)
		at = out.swept
	}
	return true
}

// A pathEnd is one end of a path, with the LIDs and the GID that a query leaves open for it.
type pathEnd struct {
	port *port
	gid  mad.GID
	lid  mad.LID
	lids int
}

// pathEnds returns the ends that a GID and a LID, either of which may be nil, allow.
func (m *manager) pathEnds(asker *port, gid *mad.GID, lid *mad.LID) (ends []pathEnd, err error) {
	add := func(p *port) {
		if p == nil || !asker.sees(p) {
			return
		}
		end := pathEnd{p, p.gid(), p.lid, 1 << p.lmc}
		if gid != nil {
			end.gid = mad.NewGID(p.prefix(), gid.GUID())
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

func (m *manager) pathRecords(asker *port, req *sa.Request[sa.PathRecord], yield func(*sa.PathRecord) bool) error {
	var q sa.PathQuery
	q.SetTemplate(req.Query)
	if !validSelections(q.MTU, q.Rate) {
		return sa.ErrInvalidRequest
	}
	if q.DGID != nil && q.DGID.IsMulticast() {
		m.multicastPath(asker, &q, yield)
		return nil
	}
	req.Query.Mask &^= pathEndBits
	sources, err := m.pathEnds(asker, q.SGID, q.SLID)
	if err != nil {
		return err
	}
	destinations, err := m.pathEnds(asker, q.DGID, q.DLID)
	if err != nil {
		return err
	}
	// All pairs of a large subnet would take hours to find wanting, so each is taken to have a path.
	if req.Method != mad.MethodGet && int64(len(sources))*int64(len(destinations)) > int64(req.Limit) {
		return sa.ErrNoResources
	}
	if req.Method == mad.MethodGet {
		return m.firstPath(sources, destinations, &q, yield)
	}
	var r sa.PathRecord
	for _, src := range sources {
		for _, dst := range destinations {
			if !m.pathsBetween(&r, src, dst, &q, yield) {
				return nil
			}
		}
	}
	return nil
}

// maxPairsForGet bounds the search of a Get that names neither end.
const maxPairsForGet = 1 << 17

// firstPath yields one path, as a Get asks for any that fits.
func (m *manager) firstPath(sources, destinations []pathEnd, q *sa.PathQuery, yield func(*sa.PathRecord) bool) error {
	q.NumbPath = nil
	first := func(r *sa.PathRecord) bool {
		yield(r)
		return false
	}
	var r sa.PathRecord
	for i, src := range sources {
		if i*len(destinations) > maxPairsForGet {
			return sa.ErrNoResources
		}
		for _, dst := range destinations {
			if !m.pathsBetween(&r, src, dst, q, first) {
				return nil
			}
		}
	}
	return nil
}

// pathsBetween yields the paths between the LIDs of two ports, through r. Those that share neither
// LID with an earlier one come first, and are preferred.
func (m *manager) pathsBetween(r *sa.PathRecord, src, dst pathEnd, q *sa.PathQuery, yield func(*sa.PathRecord) bool) bool {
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
				if !m.describePath(r, src.port, dst.port, q) {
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
func (m *manager) describePath(r *sa.PathRecord, src, dst *port, q *sa.PathQuery) bool {
	if r.PKey = commonPKey(src, dst, q.PKey); r.PKey == 0 {
		return false
	}
	mtu, slowest := mad.MTU4096, src
	pass := func(p *port) {
		if mtu = min(mtu, p.mtu()); p.gbps() < slowest.gbps() {
			slowest = p
		}
	}
	pass(src)
	pass(dst)
	if !m.follow(src, dst, r.DLID, func(out *port) { pass(out); pass(out.swept) }) {
		return false
	}
	r.Reversible = m.follow(dst, src, r.SLID, func(*port) {})
	r.MTUSelector, r.RateSelector, r.PacketLifeTimeSelector = sa.SelectorExactly, sa.SelectorExactly, sa.SelectorExactly
	r.MTU, r.Rate = lowerTo(mtu, q.MTU), slowerThan(slowest.rate(), q.Rate)
	if src != dst {
		r.PacketLifeTime = lowerTo(subnetTimeout, q.PacketLifeTime)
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

func (m *manager) multicastPath(asker *port, q *sa.PathQuery, yield func(*sa.PathRecord) bool) {
	g := m.groups.find(*q.DGID)
	if g == nil || !asker.inPartition(g.PKey) {
		return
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
		return (q.SGID == nil || mb.gid.GUID() == q.SGID.GUID()) && (q.SLID == nil || mb.port.owns(*q.SLID))
	}
	if q.SGID == nil && q.SLID == nil || slices.ContainsFunc(g.members, isSource) {
		yield(&r)
	}
}

// traceRecords yields the nodes along the one path that a query names.
func (m *manager) traceRecords(asker *port, req *sa.Request[sa.PathRecord], yield func(*sa.TraceRecord) bool) error {
	var q sa.PathQuery
	q.SetTemplate(req.Query)
	if q.SGID == nil && q.SLID == nil || q.DGID == nil && q.DLID == nil {
		return sa.ErrInsufficientComponents
	}
	var path sa.PathRecord
	one := *req
	one.Method = mad.MethodGet
	if err := m.pathRecords(asker, &one, func(r *sa.PathRecord) bool { path = *r; return false }); err != nil {
		return err
	}
	in, dst := m.byLID(path.SLID), m.byLID(path.DLID)
	if in == nil || dst == nil {
		return sa.ErrNoRecords
	}
	visit := func(out *port) {
		n := in.node
		yield(&sa.TraceRecord{
			GIDPrefix: m.prefix, NodeType: n.kind, NodeID: uint64(n.guid), ChassisID: uint64(n.systemGUID),
			EntryPortID: uint64(in.endPort().guid), ExitPortID: uint64(out.endPort().guid), EntryPort: in.num, ExitPort: out.num,
		})
		in = out.swept
	}
	m.follow(in, dst, path.DLID, visit)
	visit(dst)
	return nil
}
