package subnet

import (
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
	byMGID      map[mad.GID]*group
	byPort      map[*wire.Port][]*member
	memberships int
	stale       bool // the switches' tables do not show the groups or the links as they are
}

type group struct {
	sa.MCMemberRecord                           // without the fields of a member
	members           ordered[mad.GUID, member] // a port's aliases are members of their own
	fullMembers       int
	permanent         bool
}

type member struct {
	group *group
	port  *wire.Port
	gid   mad.GID
	state sa.JoinState
	proxy bool // another port joined for it
}

func (mb *member) record() sa.MCMemberRecord {
	r := mb.group.MCMemberRecord
	r.PortGID, r.JoinState, r.ProxyJoin = mb.gid, mb.state, mb.proxy
	return r
}

// initialGroups has only the IPoIB broadcast group of the default partition, with OpenSM's values.
func initialGroups() groups {
	broadcast := &group{permanent: true, MCMemberRecord: sa.MCMemberRecord{
		MGID: mad.NewGID(0xff12_401b_ffff_0000, 0xffff_ffff), MLID: mad.MinMulticastLID, QKey: 0x0b1b, PKey: mad.DefaultPKey,
		MTUSelector: sa.SelectorExactly, RateSelector: sa.SelectorExactly, PacketLifeTimeSelector: sa.SelectorExactly,
		MTU: mad.MTU2048, Rate: mad.Rate10, PacketLifeTime: wire.SubnetTimeout, Scope: linkLocalScope,
	}}
	return groups{list: []*group{broadcast}, byMGID: map[mad.GID]*group{broadcast.MGID: broadcast}, byPort: map[*wire.Port][]*member{}}
}

// memberRecords yields each member to a trusted asker, and otherwise each group without its members.
// Like OpenSM it ignores PacketLifeTime, and compares ProxyJoin with the group's, which is false.
func (m *Manager) memberRecords(asker *wire.Port, req *sa.Request[sa.MCMemberRecord], yield func(*sa.MCMemberRecord) bool) error {
	var q sa.MCMemberQuery
	q.SetTemplate(req.Query)
	req.Query.Mask &^= sa.MCMemberQuery{PortGID: q.PortGID, JoinState: q.JoinState, ProxyJoin: q.ProxyJoin, PacketLifeTime: sa.Best[sa.LifeTime]()}.Template().Mask
	var r sa.MCMemberRecord
	for _, g := range m.groups.list {
		if !agrees(q.MGID, g.MGID) || !agrees(q.ProxyJoin, false) || !asker.InPartition(g.PKey) {
			continue
		}
		members := g.members.all()
		if q.PortGID != nil {
			members = g.members.only(q.PortGID.GUID())
		} else if !req.Trusted {
			members = slices.Values([]*member{{group: g}})
		}
		for mb := range members {
			if r = g.MCMemberRecord; req.Trusted {
				r = mb.record()
			}
			if agrees(q.JoinState, mb.state) && !yield(&r) {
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
	if q.PortGID.Prefix() != m.prefix {
		return q, nil, sa.ErrInvalidGID
	}
	if p = m.byGID(*q.PortGID); p == nil || !sees(asker, p) || *q.JoinState == 0 || !validSelections(q.MTU, q.Rate) {
		return q, nil, sa.ErrInvalidRequest
	}
	return q, p, nil
}

// mayChange reports whether asker may alter a membership: its own, or one made by proxy.
func (mb *member) mayChange(asker *wire.Port) bool {
	return asker == mb.port || mb.proxy && asker.InPartition(mb.group.PKey)
}

// join answers with all the port's JoinState bits, whoever on the port asked for them.
func (m *Manager) join(asker *wire.Port, req *sa.Request[sa.MCMemberRecord]) (none sa.MCMemberRecord, err error) {
	q, p, err := m.memberQuery(asker, req)
	if err != nil {
		return none, err
	}
	gs := &m.groups
	g := gs.byMGID[*q.MGID]
	isNew := g == nil
	if isNew {
		if g, err = m.newGroup(p, &q); err != nil {
			return none, err
		}
	}
	if !g.admits(p, &q) {
		return none, sa.ErrInvalidRequest
	}
	mb := g.members.get(q.PortGID.GUID())
	switch {
	case mb != nil && !mb.mayChange(asker):
		return none, sa.ErrInvalidRequest
	case mb != nil:
	case gs.memberships >= maxMemberships:
		return none, sa.ErrNoResources
	default:
		mb = &member{group: g, port: p, gid: *q.PortGID, proxy: asker != p}
		gs.addMember(mb)
	}
	if isNew {
		gs.list, gs.byMGID[g.MGID] = slices.Insert(gs.list, int(g.MLID-mad.MinMulticastLID), g), g
	}
	m.setJoinState(mb, mb.state|*q.JoinState)
	return mb.record(), nil
}

func (gs *groups) addMember(mb *member) {
	mb.group.members.add(mb.gid.GUID(), mb)
	gs.byPort[mb.port] = append(gs.byPort[mb.port], mb)
	gs.memberships++
	gs.stale = true
}

func (gs *groups) removeMember(mb *member) {
	mb.group.members.remove(mb.gid.GUID())
	gs.byPort[mb.port] = slices.DeleteFunc(gs.byPort[mb.port], func(other *member) bool { return other == mb })
	gs.memberships--
	gs.stale = true
}

// setJoinState removes a member that has no bits left, and a group with its last full member. As in
// OpenSM, traps 66 and 67 go by the first and the last full member even of a permanent group.
func (m *Manager) setJoinState(mb *member, state sa.JoinState) {
	gs, g := &m.groups, mb.group
	wasFull, isFull := mb.state&fullJoins != 0, state&fullJoins != 0
	if mb.state = state; state == 0 {
		gs.removeMember(mb)
	}
	switch {
	case isFull && !wasFull:
		if g.fullMembers++; g.fullMembers == 1 {
			m.announceGroup(smp.TrapGroupCreated, g)
		}
	case wasFull && !isFull:
		if g.fullMembers--; g.fullMembers == 0 {
			m.announceGroup(smp.TrapGroupDeleted, g)
		}
	}
	if g.fullMembers == 0 && !g.permanent {
		for other := range g.members.all() {
			gs.removeMember(other)
		}
		delete(gs.byMGID, g.MGID)
		gs.list = slices.DeleteFunc(gs.list, func(other *group) bool { return other == g })
	}
}

// admits reports whether p can carry the group's traffic, and the group is what q asks for.
func (g *group) admits(p *wire.Port, q *sa.MCMemberQuery) bool {
	return p.InPartition(g.PKey) && g.MTU <= p.MTU() && g.Rate.Gbps() <= p.Gbps() &&
		(q.PKey == nil || q.PKey.Partition() == g.PKey.Partition()) && q.MTU.Allows(g.MTU) && q.Rate.Allows(g.Rate) &&
		agrees(q.QKey, g.QKey) && agrees(q.TClass, g.TClass) && agrees(q.SL, g.SL) &&
		agrees(q.FlowLabel, g.FlowLabel) && agrees(q.HopLimit, g.HopLimit)
}

// newGroup returns the group that p would create, with the lowest free MLID, without listing it.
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
	for id := mad.GUID(g.MLID); g.MGID.IsZero() || m.groups.byMGID[g.MGID] != nil; id += 1 << 16 {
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
	var mb *member
	if g := m.groups.byMGID[*q.MGID]; g != nil {
		mb = g.members.get(q.PortGID.GUID())
	}
	if mb == nil || *q.JoinState&^mb.state != 0 || !mb.mayChange(asker) {
		return none, sa.ErrInvalidRequest
	}
	m.setJoinState(mb, mb.state&^*q.JoinState)
	return mb.record(), nil
}

func (m *Manager) leaveAllGroups(p *wire.Port) {
	for len(m.groups.byPort[p]) > 0 {
		m.setJoinState(m.groups.byPort[p][0], 0)
	}
}
