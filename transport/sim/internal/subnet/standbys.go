package subnet

import (
	"time"

	"github.com/ibwire/ibwire/internal/rawmad"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
)

// A new SM gets a moment to finish starting. The pause doubles until it answers, and from then on is
// that of OpenSM's light sweep.
const (
	firstPollDelay = 10 * time.Millisecond
	pollInterval   = 10 * time.Second
)

// A standby is a port with IsSM set, other than the built-in SM's. That one asks it for SMInfo, and
// stays master whatever the answer.
type standby struct {
	m     *Manager
	port  *wire.Port
	info  *smp.SMInfo // its last answer, or nil
	pause time.Duration
	timer wire.Timer
	poll  *request
}

// watchForSM starts or ends the polling of an end port, as its IsSM bit says.
func (m *Manager) watchForSM(p *wire.Port) {
	switch {
	case p.Managers() == 0 || p == m.port || !m.of(p).managed:
		m.forgetStandby(p)
	case m.standbys[p] == nil:
		s := &standby{m: m, port: p, pause: firstPollDelay}
		s.timer.Owner, s.timer.Rank, m.standbys[p] = s, rankFor(p), s
		m.fabric.Clock.After(&s.timer, s.pause)
	}
}

func (m *Manager) forgetStandby(p *wire.Port) {
	if s := m.standbys[p]; s != nil {
		m.fabric.Clock.Stop(&s.timer)
		s.poll.cancel()
		delete(m.standbys, p)
	}
}

func (s *standby) Expire() {
	m := s.m
	header, _ := (&mad.SMHeader{MKey: m.mkeys.of(s.port)}).AppendBinary(nil) // any key fits
	get := encodeRequest(mad.ClassSM, mad.MethodGet, header, new(smp.SMInfo))
	s.poll = m.send(s.port, get, wire.Envelope{From: m.port, SLID: m.port.LID, DLID: s.port.LID}, s.polled)
}

func (s *standby) polled(answer rawmad.MAD) {
	s.pause = min(2*s.pause, pollInterval)
	if info := new(smp.SMInfo); answer != nil && answer.Status() == 0 && info.UnmarshalBinary(answer.Data()) == nil {
		s.info, s.pause = info, pollInterval
	}
	s.m.fabric.Clock.After(&s.timer, s.pause)
}

// SMInfo implements [device.Manager].
func (m *Manager) SMInfo(at *wire.Port, key mad.Key) (smp.SMInfo, bool) {
	info := m.ownInfo()
	if key == m.smKey {
		info.SMKey = m.smKey
	}
	return info, at == m.port && m.isRunning()
}

func (m *Manager) ownInfo() smp.SMInfo {
	info := m.info
	// A master's count keeps rising, which is how a standby knows that it lives.
	info.GUID, info.ActCount = m.port.GUID, info.ActCount+m.sweeps+uint32(m.fabric.Clock.Now()/time.Second)
	return info
}

// smInfoRecords shows no SM_Key to anyone, and a standby whatever its partitions, as OpenSM does.
func (m *Manager) smInfoRecords(p *wire.Port, out *output[sa.SMInfoRecord]) {
	if p == m.port && sees(out.asker, p) {
		out.add(sa.SMInfoRecord{LID: p.LID, SMInfo: m.ownInfo()})
	} else if s := m.standbys[p]; s != nil && s.info != nil {
		out.add(sa.SMInfoRecord{LID: p.LID, SMInfo: smp.SMInfo{GUID: s.info.GUID, ActCount: s.info.ActCount, Priority: s.info.Priority, SMState: s.info.SMState}})
	}
}
