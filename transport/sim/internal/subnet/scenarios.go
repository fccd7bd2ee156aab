package subnet

import (
	"errors"
	"fmt"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
	"github.com/ibwire/ibwire/umad"
)

var errStopped = errors.New("sim: the built-in SM is stopped; MoveSM starts it again")

// Move implements sim.Fabric.MoveSM. Call it without the fabric's lock.
func (m *Manager) Move(to *wire.Port) error {
	m.moving.Lock()
	defer m.moving.Unlock()
	if err := m.checkUp(to); err != nil {
		return err
	}
	old, oldRedirected := m.sa, m.redirected
	if old.isOn(to) || oldRedirected.isOn(to) { // the port's SA methods must be free first
		old.stop()
		oldRedirected.stop()
	}
	server, err := m.startSA(to)
	if err != nil {
		return err
	}
	err = m.fabric.Change(func() error {
		m.resign()
		m.takeOver(server)
		return nil
	})
	if err != nil {
		server.stop()
	}
	old.stop()
	oldRedirected.stop()
	return err
}

// Stop implements sim.Fabric.StopSM. Call it without the fabric's lock.
func (m *Manager) Stop() error {
	m.moving.Lock()
	defer m.moving.Unlock()
	defer m.sa.stop()
	defer m.redirected.stop()
	return m.fabric.Change(func() error {
		m.RouteGroups() // the switches keep their tables, so those must be written now
		m.resign()
		return nil
	})
}

// resign forgets all that only a running SM knows, and leaves the nodes as they are. The caller stops
// the two servers.
func (m *Manager) resign() {
	if !m.isRunning() {
		return
	}
	m.port.AddManagers(-1)
	m.fabric.Clock.Stop(&m.sweepTimer)
	for p := range m.standbys {
		m.forgetStandby(p)
	}
	for s := range m.subscriptions.subscribers.all() {
		m.dropSubscriber(s.port)
	}
	m.groups, m.services = groups{}, services{}
	m.sa, m.redirected, m.busy, m.silent = nil, nil, 0, false
}

// takeOver starts afresh, as a standby SM does, and tells every client to register again.
func (m *Manager) takeOver(server *saServer) {
	m.sa, m.port, m.info, m.isNew = server, server.port, smp.SMInfo{SMState: smp.SMMaster}, true
	m.port.AddManagers(+1)
	m.groups = initialGroups()
	m.sweep()
}

// Redirect implements sim.Fabric.RedirectSA. Call it without the fabric's lock.
func (m *Manager) Redirect(to *wire.Port) error {
	m.moving.Lock()
	defer m.moving.Unlock()
	err := m.checkUp(to)
	switch {
	case err != nil || m.redirected.isOn(to):
		return err
	case !m.isRunning():
		return errStopped
	}
	var server *saServer
	if !m.sa.isOn(to) {
		if server, err = m.startSA(to); err != nil {
			return err
		}
	}
	err = m.fabric.Change(func() error {
		m.redirected, server = server, m.redirected
		return nil
	})
	server.stop() // whichever of the two is not in use
	return err
}

// checkUp says why an SA cannot start on an end port. Only the first may start on one that is down.
func (m *Manager) checkUp(to *wire.Port) error {
	return m.fabric.Change(func() error {
		if m.sweeps > 0 && to.BestPlane().State == mad.PortDown {
			return fmt.Errorf("sim: %v is down", to)
		}
		return nil
	})
}

// SetBusy makes the SA answer its next requests with the busy status.
func (m *Manager) SetBusy(requests int) error {
	if !m.isRunning() {
		return errStopped
	}
	m.busy = requests
	return nil
}

// divert answers with busy or a redirect, if a scenario has asked for that of the SA on port p.
func (m *Manager) divert(p *wire.Port, resp *umad.Message) (err error) {
	m.fabric.Lock()
	defer m.fabric.Unlock()
	status := mad.StatusBusy
	switch {
	case m.silent, !m.sa.isOn(p) && !m.redirected.isOn(p): // it has yet to take over, or is about to stop
		return umad.ErrNoReply
	case m.redirected != nil && !m.redirected.isOn(p):
		status = mad.StatusRedirect
		to := mad.ClassPortInfo{
			BaseVersion: mad.BaseVersion, ClassVersion: resp.Header.ClassVersion,
			RedirectLID: m.redirected.port.LID, RedirectPKey: mad.DefaultPKey, RedirectQP: 1, RedirectQKey: mad.DefaultQKey,
		}
		if resp.Data, err = to.AppendBinary(resp.Data[:0]); err != nil {
			return err
		}
	case m.busy > 0:
		m.busy--
	default:
		return nil
	}
	resp.RMPP, resp.ClassHeader = false, resp.ClassHeader[:0]
	return mad.StatusError{Class: mad.ClassSA, Status: status}
}
