package subnet

import (
	"fmt"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
	"github.com/ibwire/ibwire/umad"
)

// MaxLMC is the largest that PortInfo can hold.
const MaxLMC = 7

// A lidTable records whom the built-in SM has given each LID. A port that leaves keeps its own.
type lidTable struct {
	owners []*wire.Port // by LID
	given  []mad.LID    // by the ports' Index
	// next is where the search for a free range starts, for each LMC.
	next [MaxLMC + 1]int
}

func (t *lidTable) owner(lid mad.LID) *wire.Port {
	if int(lid) < len(t.owners) {
		return t.owners[lid]
	}
	return nil
}

func (t *lidTable) top() mad.LID { return mad.LID(max(len(t.owners), 1) - 1) }

// available reports whether p may have the LIDs that start at base.
func (t *lidTable) available(p *wire.Port, base int) bool {
	size := 1 << p.LMC
	if base == 0 || base%size != 0 || base+size-1 > wire.UnicastLIDs {
		return false
	}
	for _, owner := range t.owners[min(base, len(t.owners)):min(base+size, len(t.owners))] {
		if owner != nil && owner != p {
			return false
		}
	}
	return true
}

// keep records the LIDs that p has, and reports false if it may not have them.
func (t *lidTable) keep(p *wire.Port) bool {
	if !t.available(p, int(p.LID)) {
		return false
	}
	t.release(p)
	end := int(p.LID) + 1<<p.LMC
	for len(t.owners) < end {
		t.owners = append(t.owners, nil)
	}
	for lid := int(p.LID); lid < end; lid++ {
		t.owners[lid] = p
	}
	t.given[p.Index] = p.LID
	return true
}

func (t *lidTable) release(p *wire.Port) {
	for lid := t.given[p.Index]; t.owner(lid) == p; lid++ {
		t.owners[lid] = nil
	}
}

// assign makes sure that p has LIDs: the ones it has, the ones it was given before, or the next free.
func (t *lidTable) assign(p *wire.Port) error {
	if t.keep(p) {
		return nil
	}
	defer p.Notify(umad.EventLIDChange)
	if p.LID = t.given[p.Index]; t.keep(p) {
		return nil
	}
	for next := &t.next[p.LMC]; *next <= wire.UnicastLIDs; *next += 1 << p.LMC {
		if p.LID = mad.LID(*next); t.keep(p) {
			return nil
		}
	}
	p.LID = 0
	return fmt.Errorf("sim: no range of %d is left among the %d unicast LIDs for %v", 1<<p.LMC, wire.UnicastLIDs, p)
}

// assignLIDs keeps the topology's valid LIDs, and numbers the other ports in its order.
func (m *Manager) assignLIDs() error {
	for p := range m.fabric.EndPorts() {
		if p.Node.Switch == nil && m.lmc != 0 {
			p.LMC = m.lmc
		}
		if !p.NeedsLID() || !m.lids.keep(p) {
			p.LID = 0
		}
	}
	for p := range m.fabric.EndPorts() {
		if p.NeedsLID() || p == m.port {
			if err := m.lids.assign(p); err != nil {
				return err
			}
		}
	}
	return nil
}
