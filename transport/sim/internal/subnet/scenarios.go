package subnet

import (
	"fmt"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
	"github.com/ibwire/ibwire/umad"
)

// Move implements sim.Fabric.MoveSM. Call it without the fabric's lock.
func (m *Manager) Move(to *wire.Port) error {
	if err := m.beginMove(to); err != nil {
		return err
	}
	defer m.moving.Unlock()
	old, oldRedirected := m.sa, m.redirected
	inPlace := old != nil && (old.port == to || oldRedirected != nil && oldRedirected.port == to)
	if inPlace { // the port's SA methods must be free first
		old.stop()
		oldRedirected.stop()
	}
	server, err := m.startSA(to)
	if err != nil {
		return err
	}
	err = m.fabric.Change(func() error {
		m.sa, m.redirected, m.busy = server, nil, 0
		m.takeOver(to, old)
		return nil
	})
	old.stop()
	oldRedirected.stop()
	return err
}

// Redirect implements sim.Fabric.RedirectSA. Call it without the fabric's lock.
func (m *Manager) Redirect(to *wire.Port) (err error) {
	if err := m.beginMove(to); err != nil {
		return err
	}
	defer m.moving.Unlock()
	old := m.redirected
	if old != nil && old.port == to {
		return nil
	}
	var server *saServer
	if to != m.sa.port {
		if server, err = m.startSA(to); err != nil {
			return err
		}
	}
	defer old.stop()
	return m.fabric.Change(func() error {
		m.redirected = server
		return nil
	})
}

// beginMove checks that an SA may start on an end port, and takes the moving lock if so.
func (m *Manager) beginMove(to *wire.Port) error {
	m.moving.Lock()
	err := m.fabric.Change(func() error {
		if m.sa != nil && to.BestPlane().State == mad.PortDown {
			return fmt.Errorf("sim: %v is down", to)
		}
		return nil
	})
	if err != nil {
		m.moving.Unlock()
	}
	return err
}

// SetBusy makes the SA answer its next requests with the busy status.
func (m *Manager) SetBusy(requests int) { m.busy = requests }

// divert answers with busy or a redirect, if a scenario has asked for that of the SA on port p.
func (m *Manager) divert(p *wire.Port, resp *umad.Message) (err error) {
	m.fabric.Lock()
	defer m.fabric.Unlock()
	status := mad.StatusBusy
	switch {
	case m.redirected != nil && m.redirected.port != p:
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
