package subnet

import (
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
	"github.com/ibwire/ibwire/umad"
)

const maxSubscriptions = 1 << 16

type subscriptions struct {
	subscribers ordered[*wire.Port, subscriber]
	count       int
	due         wire.Queue[*subscriber] // those that have a Report to send and none on its way
}

// A subscriber is a port that has subscriptions. Its Reports leave one at a time, which keeps them in
// the order of their notices.
type subscriber struct {
	port          *wire.Port
	subscriptions ordered[subscriptionKey, subscription]

	backlog wire.Queue[report]
	sending *request // for the Report that has left the backlog, or nil
	isDue   bool
}

type subscription struct {
	addr  umad.Addr
	info  mad.InformInfo
	ended bool // Reports in the backlog may still point to it
}

// A subscriptionKey is all that OpenSM wants repeated to end a subscription.
type subscriptionKey subscription

func keyOf(from umad.Addr, info mad.InformInfo) subscriptionKey {
	info.Subscribe, info.Unknown = 0, mad.Unknown{}
	if !info.GID.IsZero() {
		info.LIDRangeBegin, info.LIDRangeEnd = 0, 0
	}
	return subscriptionKey{addr: from, info: info}
}

// setInformInfo lets only a trusted asker name a security trap. Like OpenSM it gives them to anyone
// who subscribes to all traps.
func (m *Manager) setInformInfo(asker *wire.Port, req *sa.Request[mad.InformInfo]) (mad.InformInfo, error) {
	switch info := req.Query.Record; {
	case info.Subscribe > 1, !req.Trusted && info.IsGeneric != 0 && info.TrapNumber >= smp.TrapBadMKey && info.TrapNumber <= smp.TrapSwitchBadPKey:
		return info, sa.ErrInvalidRequest
	case info.Subscribe == 0:
		return info, m.unsubscribe(asker, keyOf(req.From, info))
	default:
		return info, m.subscribe(asker, req.From, info)
	}
}

func (m *Manager) subscribe(asker *wire.Port, from umad.Addr, info mad.InformInfo) error {
	if !m.seesIssuers(asker, &info) {
		return sa.ErrInvalidRequest
	}
	info.QPN, info.Unknown = from.QP, mad.Unknown{}
	all, key := &m.subscriptions, keyOf(from, info)
	s := all.subscribers.get(asker)
	if s == nil || s.subscriptions.get(key) == nil {
		if all.count >= maxSubscriptions {
			return sa.ErrNoResources
		}
		if s == nil {
			s = &subscriber{port: asker}
			all.subscribers.add(asker, s)
		}
		s.subscriptions.add(key, &subscription{addr: from, info: info})
		all.count++
	}
	// The asker may have replaced a process that died, and should not wait out that one's timeout.
	if s.sending != nil {
		s.sending.try()
	}
	return nil
}

// seesIssuers reports whether asker may know of every port that info names.
func (m *Manager) seesIssuers(asker *wire.Port, info *mad.InformInfo) bool {
	switch {
	case !info.GID.IsZero():
		p := m.byGID(info.GID)
		return p != nil && sees(asker, p)
	case info.LIDRangeBegin == mad.PermissiveLID:
		return true
	}
	for lid := info.LIDRangeBegin; lid <= min(max(info.LIDRangeBegin, info.LIDRangeEnd), m.lids.top()); lid++ {
		if p := m.byLID(lid); p != nil && !sees(asker, p) {
			return false
		}
	}
	return info.LIDRangeBegin <= m.lids.top()
}

func (m *Manager) unsubscribe(asker *wire.Port, key subscriptionKey) error {
	s := m.subscriptions.subscribers.get(asker)
	if s == nil || s.subscriptions.get(key) == nil {
		return sa.ErrInvalidRequest
	}
	s.subscriptions.get(key).ended = true
	s.subscriptions.remove(key)
	if m.subscriptions.count--; s.subscriptions.len() == 0 {
		m.dropSubscriber(asker)
	}
	return nil
}

// dropSubscriber ends any subscriptions of a port, and the Reports that wait for it.
func (m *Manager) dropSubscriber(p *wire.Port) {
	if s := m.subscriptions.subscribers.get(p); s != nil {
		m.subscriptions.subscribers.remove(p)
		m.subscriptions.count -= s.subscriptions.len()
		s.sending.cancel()
		s.backlog = wire.Queue[report]{}
	}
}

// informInfoRecords applies only SubscriberGID and Enum, which is always 0, as OpenSM does.
func (m *Manager) informInfoRecords(asker *wire.Port, req *sa.Request[sa.InformInfoRecord], yield func(*sa.InformInfoRecord) bool) error {
	var q sa.InformInfoQuery
	q.SetTemplate(req.Query)
	req.Query.Mask = sa.InformInfoQuery{SubscriberGID: q.SubscriberGID, Enum: q.Enum}.Template().Mask
	subscribers := m.subscriptions.subscribers.all()
	if q.SubscriberGID != nil {
		subscribers = m.subscriptions.subscribers.only(m.byGID(*q.SubscriberGID))
	}
	var r sa.InformInfoRecord
	for s := range subscribers {
		if !sees(asker, s.port) {
			continue
		}
		for sub := range s.subscriptions.all() {
			if r.SubscriberGID, r.InformInfo = s.port.GID(), sub.info; !req.Trusted {
				r.InformInfo.QPN = 0
			}
			if !yield(&r) {
				return nil
			}
		}
	}
	return nil
}

// wants reports whether a notice is of the kind and from the issuer that s asked about.
func (s *subscription) wants(n *mad.Notice) bool {
	in := &s.info
	fromIssuer := in.GID == n.IssuerGID
	if in.GID.IsZero() {
		fromIssuer = in.LIDRangeBegin == mad.PermissiveLID || n.IssuerLID >= in.LIDRangeBegin && n.IssuerLID <= in.LIDRangeEnd
	}
	return fromIssuer && (in.IsGeneric != 0) == n.IsGeneric &&
		(in.Type == mad.AnyNoticeType || in.Type == n.Type) &&
		(in.TrapNumber == mad.AnyTrap || in.TrapNumber == n.TrapNumber) &&
		(in.ProducerType == mad.AnyProducer || in.ProducerType == n.ProducerType)
}
