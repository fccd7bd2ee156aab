package subnet

import (
	"context"
	"slices"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim/internal/device"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
	"github.com/ibwire/ibwire/umad"
)

const (
	maxSubscriptions = 1 << 16
	maxReportBacklog = 1 << 16 // for one subscription; later notices are dropped
)

type subscription struct {
	port *wire.Port
	addr umad.Addr
	info mad.InformInfo
	// trusted lets it have the security traps, which hold keys.
	trusted bool

	backlog wire.Queue[*mad.Notice]
	stop    context.CancelFunc // set while a goroutine sends the backlog
}

func (m *Manager) subscribe(asker *wire.Port, req *sa.Request[mad.InformInfo]) (mad.InformInfo, error) {
	asked := req.Query.Record
	info := asked
	info.Subscribe, info.QPN, info.Unknown = 1, req.From.QP, mad.Unknown{}
	same := func(s *subscription) bool {
		other := s.info
		other.RespTimeValue = info.RespTimeValue
		return s.port == asker && other == info
	}
	exists := slices.ContainsFunc(m.subscriptions, same)
	switch {
	case asked.Subscribe > 1 || asked.Subscribe == 0 && !exists:
		return asked, sa.ErrInvalidRequest
	case asked.Subscribe == 0:
		m.dropSubscriptions(same)
	case !req.Trusted && info.IsGeneric != 0 && info.TrapNumber >= smp.TrapBadMKey && info.TrapNumber <= smp.TrapSwitchBadPKey:
		return asked, sa.ErrInvalidRequest
	case exists:
	case !info.GID.IsZero() && (m.byGID(info.GID) == nil || !sees(asker, m.byGID(info.GID))):
		return asked, sa.ErrInvalidRequest
	case len(m.subscriptions) >= maxSubscriptions:
		return asked, sa.ErrNoResources
	default:
		m.subscriptions = append(m.subscriptions, &subscription{port: asker, addr: req.From, info: info, trusted: req.Trusted})
	}
	return asked, nil
}

func (m *Manager) dropSubscriptions(drop func(*subscription) bool) {
	m.subscriptions = slices.DeleteFunc(m.subscriptions, func(s *subscription) bool {
		if !drop(s) {
			return false
		}
		s.backlog = wire.Queue[*mad.Notice]{}
		if s.stop != nil {
			s.stop()
		}
		return true
	})
}

func (m *Manager) informInfoRecords(asker *wire.Port, req *sa.Request[sa.InformInfoRecord], yield func(*sa.InformInfoRecord) bool) error {
	counts := map[*wire.Port]uint16{}
	for _, s := range m.subscriptions {
		r := sa.InformInfoRecord{SubscriberGID: s.port.GID(), Enum: counts[s.port], InformInfo: s.info}
		counts[s.port]++
		if !req.Trusted {
			r.InformInfo.QPN = 0
		}
		if sees(asker, s.port) && !yield(&r) {
			break
		}
	}
	return nil
}

// wants reports whether a notice is of the kind and from the issuer that s asked about.
func (s *subscription) wants(n *mad.Notice) bool {
	in := &s.info
	fromIssuer := in.GID == n.IssuerGID
	if in.GID.IsZero() {
		fromIssuer = in.LIDRangeBegin == mad.PermissiveLID ||
			n.IssuerLID >= in.LIDRangeBegin && n.IssuerLID <= max(in.LIDRangeBegin, in.LIDRangeEnd)
	}
	return fromIssuer && (s.trusted || n.Type != mad.NoticeSecurity) && (in.IsGeneric != 0) == n.IsGeneric &&
		(in.Type == mad.AnyNoticeType || in.Type == n.Type) &&
		(in.TrapNumber == mad.AnyTrap || in.TrapNumber == n.TrapNumber) &&
		(in.ProducerType == mad.AnyProducer || in.ProducerType == n.ProducerType)
}

// announce reports that a port or a multicast group has come or gone.
func (m *Manager) announce(trap mad.Trap, gid mad.GID) {
	if len(m.subscriptions) == 0 {
		return
	}
	subject := m.fabric.GUIDIndex()[gid.GUID()]
	if subject == nil || gid.IsMulticast() {
		subject = m.port
	}
	n := device.Notice(trap, mad.ProducerClassManager, m.port.LID, &smp.GIDDetails{GID: gid})
	n.IssuerGID = m.port.GID()
	m.report(&n, subject)
}

// report queues a notice for the subscribers who want it and may know of its subject.
func (m *Manager) report(n *mad.Notice, subject *wire.Port) {
	for _, s := range m.subscriptions {
		if !s.wants(n) || !sees(s.port, subject) || s.backlog.Size >= maxReportBacklog {
			continue
		}
		s.backlog.Push(n)
		if s.stop == nil {
			var ctx context.Context
			ctx, s.stop = context.WithCancel(m.life)
			m.running.Go(func() { m.sendReports(ctx, s) })
		}
	}
}

// sendReports sends a subscription's backlog one Report at a time, which keeps it in order.
func (m *Manager) sendReports(ctx context.Context, s *subscription) {
	f := m.fabric
	for {
		f.Lock()
		if s.backlog.Size == 0 || ctx.Err() != nil {
			s.stop()
			s.stop = nil
			f.Unlock()
			return
		}
		n, server := s.backlog.Pop(), m.sa
		f.Unlock()
		if err := server.Report(ctx, s.addr, n); err != nil && f.Log != nil {
			f.Log.Debug("Report not acknowledged", "err", err)
		}
	}
}
