package subnet

import (
	"cmp"

	"github.com/ibwire/ibwire/internal/rawmad"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim/internal/device"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
)

// maxReportBacklog is for one subscriber. Later notices are dropped.
const maxReportBacklog = 1 << 16

type report struct {
	*subscription
	data *wire.MAD // shared by all the Reports of one notice
}

// TakeTrap implements [device.Manager].
func (m *Manager) TakeTrap(from *wire.Port, n *mad.Notice) bool {
	if !m.isRunning() || !m.port.Owns(from.SMLID) {
		return false
	}
	if !m.of(from).managed {
		return true
	}
	m.watchForSM(from)
	n.IssuerGID = from.GID()
	m.queueReports(n, func(p *wire.Port) bool { return sees(p, from) })
	// SubnetChanged follows trap 128, and its Reports should have the new routes.
	if n.TrapNumber != smp.TrapLinkStateChange {
		m.sendReports()
	}
	return true
}

// announcePort queues the notice that a port has come or gone.
func (m *Manager) announcePort(trap mad.Trap, subject *wire.Port) {
	m.announce(trap, subject.GID(), func(p *wire.Port) bool { return sees(p, subject) })
}

// announceGroup queues the notice that a multicast group has come or gone.
func (m *Manager) announceGroup(trap mad.Trap, g *group) {
	m.announce(trap, g.MGID, func(p *wire.Port) bool { return p.InPartition(g.PKey) })
}

func (m *Manager) announce(trap mad.Trap, gid mad.GID, mayKnow func(*wire.Port) bool) {
	if m.subscriptions.count > 0 {
		n := device.Notice(trap, mad.ProducerClassManager, m.port.LID, &smp.GIDDetails{GID: gid})
		n.IssuerGID = m.port.GID()
		m.queueReports(&n, mayKnow)
	}
}

// queueReports gives a notice to each subscription that wants it. Nothing leaves before sendReports.
func (m *Manager) queueReports(n *mad.Notice, mayKnow func(*wire.Port) bool) {
	var data *wire.MAD
	for s := range m.subscriptions.subscribers.all() {
		for sub := range s.subscriptions.all() {
			if !sub.wants(n) || !mayKnow(s.port) {
				continue
			}
			if s.backlog.Size >= maxReportBacklog {
				m.logDroppedReport(s, "too many Reports wait for the subscriber")
				continue
			}
			if data == nil {
				data = encodeRequest(mad.ClassSA, mad.MethodReport, nil, n)
			}
			if s.backlog.Push(report{sub, data}); !s.isDue && s.sending == nil {
				s.isDue = true
				m.subscriptions.due.Push(s)
			}
		}
	}
}

// sendReports starts the next Report of each subscriber that has none on its way. A Report that breaks
// a partition causes a trap, and so a call within this one.
func (m *Manager) sendReports() {
	for due := &m.subscriptions.due; due.Size > 0; {
		m.sendNextReport(due.Pop())
	}
}

func (m *Manager) sendNextReport(s *subscriber) {
	// While the Report is being put on the wire, a trap that it causes must not start another.
	s.sending, s.isDue = nil, true
	defer func() { s.isDue = false }()
	for s.sending == nil && s.backlog.Size > 0 {
		r := s.backlog.Pop()
		pkey, ok := m.port.PKeys().Sending(cmp.Or(r.addr.PKey, mad.DefaultPKey))
		if r.ended || !ok {
			continue
		}
		e := wire.Envelope{
			From: m.port, SLID: m.port.LID | mad.LID(r.addr.PathBits&(1<<m.port.LMC-1)), DLID: r.addr.LID,
			SrcQP: 1, DstQP: r.addr.QP, QKey: mad.DefaultQKey, PKey: pkey, SL: r.addr.SL, GRH: r.addr.GRH,
		}
		if r.addr.HasGRH() && !m.port.HasGID(e.GRH.LocalGID) { // it subscribed at a redirected SA
			e.GRH.LocalGID = m.port.GID()
		}
		s.sending = m.send(s.port, r.data, e, func(answer rawmad.MAD) {
			if answer == nil {
				m.logDroppedReport(s, "the subscriber does not answer")
			}
			m.sendNextReport(s)
		})
	}
}

func (m *Manager) logDroppedReport(s *subscriber, why string) {
	if log := m.fabric.Log; log != nil {
		log.Debug("Report dropped", "why", why, "to", s.port.String())
	}
}
