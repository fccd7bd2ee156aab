package subnet

import (
	"slices"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
)

// Adopt takes the state that a snapshot has given the nodes for the SM's own work, and changes none of
// it. info is what the SM is to show of itself, or nil. With silent, the SA does not answer.
func (m *Manager) Adopt(info *smp.SMInfo, silent bool) {
	for p := range m.fabric.EndPorts() {
		if !slices.Equal(p.PKeys(), m.partitions.others) {
			m.partitions.given[p] = p.PKeys()
		}
		// A port without its LID has yet to join, and a link that is not active carries no route.
		m.of(p).managed = m.of(p).managed && p.LID == m.lids.given[p.Index]
		ports := p.PhysicalPorts()
		for i := range ports {
			if !isActive(&ports[i]) {
				m.of(&ports[i]).swept = nil
			}
		}
		if m.isRunning() {
			m.watchForSM(p)
		}
	}
	m.routes = m.findRoutes()
	m.fabric.Router = &router{routes: m.routes}
	m.fabric.Revise()

	m.silent = silent && m.isRunning()
	if info != nil {
		m.info = smp.SMInfo{Priority: info.Priority, SMState: info.SMState}
		m.info.ActCount = info.ActCount - m.ownInfo().ActCount
	}
}

func isActive(p *wire.Port) bool {
	return p.State == mad.PortActive && p.Peer != nil && p.Peer.State == mad.PortActive
}
