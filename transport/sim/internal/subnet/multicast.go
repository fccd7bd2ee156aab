package subnet

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
)

const (
	maxGroups      = wire.MulticastLIDs
	maxMemberships = 1 << 18
	linkLocalScope = 2
	fullJoins      = sa.JoinFullMember | sa.JoinSendOnlyFullMember
)

type groups struct {
	list        []*group // in order of MLID
	memberships int
	stale       bool // the switches' tables do not show the groups or the links as they are
}

type group struct {
	sa.MCMemberRecord // without the fields of a member
	members           []member
	permanent         bool
}

type member struct {
	port  *wire.Port
	gid   mad.GID
	state sa.JoinState
	proxy bool // another port joined for it
}

func (gs *groups) find(mgid mad.GID) *group {
	for _, g := range gs.list {
		if g.MGID == mgid {
			return g
		}
	}
	return nil
}

func (g *group) record(mb member) sa.MCMemberRecord {
	r := g.MCMemberRecord
	r.PortGID, r.JoinState, r.ProxyJoin = mb.gid, mb.state, mb.proxy
	return r
}

func (g *group) indexOf(gid mad.GID) int {
	return slices.IndexFunc(g.members, func(mb member) bool { return mb.gid.GUID() == gid.GUID() })
}

// resetGroups leaves only the IPoIB broadcast group of the default partition, with OpenSM's values.
func (m *Manager) resetGroups() {
	broadcast := &group{permanent: true, MCMemberRecord: sa.MCMemberRecord{
		MGID: mad.NewGID(0xff12_401b_ffff_0000, 0xffff_ffff), MLID: mad.MinMulticastLID, QKey: 0x0b1b, PKey: mad.DefaultPKey,
		MTUSelector: sa.SelectorExactly, RateSelector: sa.SelectorExactly, PacketLifeTimeSelector: sa.SelectorExactly,
		MTU: mad.MTU2048, Rate: mad.Rate10, PacketLifeTime: wire.SubnetTimeout, Scope: linkLocalScope,
	}}
	m.groups = groups{list: []*group{broadcast}, stale: true}
}

// memberRecords yields each member to a trusted asker, and otherwise each group without its members.
func (m *Manager) memberRecords(asker *wire.Port, req *sa.Request[sa.MCMemberRecord], yield func(*sa.MCMemberRecord) bool) error {
	var q sa.MCMemberQuery
	q.SetTemplate(req.Query)
	req.Query.Mask &^= sa.MCMemberQuery{PortGID: q.PortGID, JoinState: q.JoinState}.Template().Mask
	for _, g := range m.groups.list {
		if !asker.InPartition(g.PKey) {
			continue
		}
		members := g.members
		if !req.Trusted && q.PortGID == nil {
			members = []member{{}}
		}
		for _, mb := range members {
			if q.PortGID != nil && q.PortGID.GUID() != mb.gid.GUID() || !agrees(q.JoinState, mb.state) {
				continue
			}
			if !req.Trusted {
				mb = member{}
			}
			if !yield(new(g.record(mb))) {
				return nil
			}
		}
	}
	return nil
}

// memberQuery checks what a join and a leave have in common, and returns the port that it is about.
func (m *Manager) memberQuery(asker *wire.Port, req *sa.Request[sa.MCMemberRecord]) (q sa.MCMemberQuery, p *wire.Port, err error) {
	q.SetTemplate(req.Query)
	if q.MGID == nil || q.PortGID == nil || q.JoinState == nil {
		return q, nil, sa.ErrInsufficientComponents
	}
	if prefix := q.PortGID.Prefix(); prefix != m.prefix && prefix != mad.DefaultSubnetPrefix {
		return q, nil, sa.ErrInvalidGID
	}
	if p = m.byGID(*q.PortGID); p == nil || !sees(asker, p) || *q.JoinState == 0 || !validSelections(q.MTU, q.Rate) {
		return q, nil, sa.ErrInvalidRequest
	}
	return q, p, nil
}

// mayChange reports whether asker may alter a membership: its own, or one made by proxy.
func (g *group) mayChange(asker *wire.Port, mb member) bool {
	return asker == mb.port || mb.proxy && asker.InPartition(g.PKey)
}

func (m *Manager) join(asker *wire.Port, req *sa.Request[sa.MCMemberRecord]) (none sa.MCMemberRecord, err error) {
	q, p, err := m.memberQuery(asker, req)
	if err != nil {
		return none, err
	}
	g := m.groups.find(*q.MGID)
	isNew := g == nil
	if isNew {
		if g, err = m.newGroup(p, &q); err != nil {
			return none, err
		}
	}
	if !g.admits(p, &q) {
		return none, sa.ErrInvalidRequest
	}
	i := g.indexOf(*q.PortGID)
	switch {
	case i >= 0 && !g.mayChange(asker, g.members[i]):
		return none, sa.ErrInvalidRequest
	case i >= 0:
	case m.groups.memberships >= maxMemberships:
		return none, sa.ErrNoResources
	default:
		i = len(g.members)
		g.members = append(g.members, member{port: p, gid: *q.PortGID, proxy: asker != p})
		m.groups.memberships++
		m.groups.stale = true
	}
	g.members[i].state |= *q.JoinState
	if isNew {
		m.groups.list = append(m.groups.list, g)
		slices.SortFunc(m.groups.list, func(a, b *group) int { return cmp.Compare(a.MLID, b.MLID) })
		m.announce(smp.TrapGroupCreated, g.MGID)
	}
	return g.record(g.members[i]), nil
}

// admits reports whether p can carry the group's traffic, and the group is what q asks for.
func (g *group) admits(p *wire.Port, q *sa.MCMemberQuery) bool {
	return p.InPartition(g.PKey) && g.MTU <= p.MTU() && g.Rate.Gbps() <= p.Gbps() &&
		(q.PKey == nil || q.PKey.Partition() == g.PKey.Partition()) && q.MTU.Allows(g.MTU) && q.Rate.Allows(g.Rate) &&
		agrees(q.QKey, g.QKey) && agrees(q.TClass, g.TClass) && agrees(q.SL, g.SL) &&
		agrees(q.FlowLabel, g.FlowLabel) && agrees(q.HopLimit, g.HopLimit)
}

// newGroup returns the group that p would create, without listing it.
func (m *Manager) newGroup(p *wire.Port, q *sa.MCMemberQuery) (*group, error) {
	switch {
	case *q.JoinState&fullJoins == 0:
		return nil, sa.ErrInvalidRequest
	case q.QKey == nil || q.PKey == nil || q.SL == nil || q.FlowLabel == nil || q.TClass == nil:
		return nil, sa.ErrInsufficientComponents
	case !q.MGID.IsZero() && !mayRequest(*q.MGID):
		return nil, sa.ErrInvalidRequest
	case len(m.groups.list) >= maxGroups:
		return nil, sa.ErrNoResources
	}
	g := &group{MCMemberRecord: sa.MCMemberRecord{
		MGID: *q.MGID, MLID: mad.MinMulticastLID, QKey: *q.QKey, PKey: *q.PKey, SL: *q.SL, FlowLabel: *q.FlowLabel, TClass: *q.TClass,
		MTUSelector: sa.SelectorExactly, RateSelector: sa.SelectorExactly, PacketLifeTimeSelector: sa.SelectorExactly,
		MTU: lowerTo(p.MTU(), q.MTU), Rate: slowerThan(p.Rate(), q.Rate), PacketLifeTime: lowerTo(wire.SubnetTimeout, q.PacketLifeTime),
		Scope: linkLocalScope,
	}}
	if q.Rate != nil && q.Rate.Selector == sa.SelectorExactly {
		g.Rate = q.Rate.Value
	}
	echo(&g.HopLimit, q.HopLimit)
	echo(&g.Scope, q.Scope)
	for _, other := range m.groups.list {
		if other.MLID == g.MLID {
			g.MLID++
		}
	}
	// An MGID of the SA's choosing has the signature 0xa01b.
	for id := mad.GUID(g.MLID); g.MGID.IsZero() || m.groups.find(g.MGID) != nil; id += 1 << 16 {
		g.MGID = mad.NewGID(0xff10_a01b<<32|uint64(g.Scope)<<48|m.prefix>>32, mad.GUID(m.prefix<<32)|id)
	}
	return g, nil
}

// mayRequest reports whether a client may create a group with this MGID, by OpenSM's rules.
func mayRequest(mgid mad.GID) bool {
	const ipv4Signature, ipv6Signature, saSignature, reservedFlags = 0x401b, 0x601b, 0xa01b, 0xe0
	signature := binary.BigEndian.Uint16(mgid[2:])
	switch {
	case !mgid.IsMulticast():
		return false
	case signature == ipv4Signature || signature == ipv6Signature:
		return true
	}
	return mgid[1]&reservedFlags == 0 && (signature != saSignature || mgid[1]&0xf != linkLocalScope)
}

func (m *Manager) leave(asker *wire.Port, req *sa.Request[sa.MCMemberRecord]) (none sa.MCMemberRecord, err error) {
	q, _, err := m.memberQuery(asker, req)
	if err != nil {
		return none, err
	}
	g := m.groups.find(*q.MGID)
	if g == nil {
		return none, sa.ErrInvalidRequest
	}
	i := g.indexOf(*q.PortGID)
	if i < 0 || *q.JoinState&^g.members[i].state != 0 || !g.mayChange(asker, g.members[i]) {
		return none, sa.ErrInvalidRequest
	}
	g.members[i].state &^= *q.JoinState
	r := g.record(g.members[i])
	m.pruneGroup(g, func(mb member) bool { return mb.state == 0 })
	return r, nil
}

func (m *Manager) leaveAllGroups(p *wire.Port) {
	for _, g := range slices.Clone(m.groups.list) {
		m.pruneGroup(g, func(mb member) bool { return mb.port == p })
	}
}

// pruneGroup removes the members that have gone, and the group with its last full member.
func (m *Manager) pruneGroup(g *group, gone func(member) bool) {
	gs := &m.groups
	gs.memberships -= len(g.members)
	g.members = slices.DeleteFunc(g.members, gone)
	gs.stale = true
	if g.permanent || slices.ContainsFunc(g.members, func(mb member) bool { return mb.state&fullJoins != 0 }) {
		gs.memberships += len(g.members)
		return
	}
	gs.list = slices.DeleteFunc(gs.list, func(other *group) bool { return other == g })
	m.announce(smp.TrapGroupDeleted, g.MGID)
}

// RouteGroups brings the switches' multicast tables up to date. The unicast routes from a group's
// members to its first member form a tree, and that is the group's.
func (m *Manager) RouteGroups() {
	if !m.groups.stale {
		return
	}
	m.groups.stale = false
	for _, n := range m.fabric.Switches {
		if n.Switch.Table.Routed {
			m.agents.ClearMulticast(n)
		}
	}
	for _, g := range m.groups.list {
		for _, mb := range g.members {
			root := g.members[0].port
			m.agents.ForwardGroup(mb.port, g.MLID)
			m.view().follow(mb.port, root, root.LID, func(out, in *wire.Port) {
				m.agents.ForwardGroup(out, g.MLID)
				m.agents.ForwardGroup(in, g.MLID)
			})
		}
	}
}
