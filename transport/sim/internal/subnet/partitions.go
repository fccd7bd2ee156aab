package subnet

import (
	"fmt"
	"slices"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
)

// A Partition has the fields of sim.Partition, which explains them.
type Partition struct {
	PKey          mad.PKey
	Full, Limited []mad.GUID
}

// commonPKey returns a's entry for the lowest partition in which it can reach b, or 0. If want is
// not nil, no other partition will do.
func commonPKey(a, b wire.PKeyTable, want *mad.PKey) (best mad.PKey) {
	for _, entry := range a {
		if _, ok := b.Accepting(entry); ok && (want == nil || want.Partition() == entry.Partition()) &&
			(best == 0 || entry.Partition() < best.Partition()) {
			best = entry
		}
	}
	return best
}

// sees reports whether the SA may tell p about other.
func sees(p, other *wire.Port) bool {
	return p == other || commonPKey(p.PKeys(), other.PKeys(), nil) != 0
}

// planPartitions works out the table of each port that the configuration names, and of the rest.
func (m *Manager) planPartitions(partitions []Partition) error {
	const fullMember = 0x8000
	m.otherPKeys = wire.DefaultPKeys
	m.pkeyPlan = map[*wire.Port]wire.PKeyTable{}
	isDefault := func(part Partition) bool { return part.PKey.Partition() == mad.DefaultPKey.Partition() }
	if slices.ContainsFunc(partitions, isDefault) {
		m.otherPKeys = wire.PKeyTable{mad.DefaultPKey.Partition()}
	}
	for _, part := range partitions {
		if part.PKey.Partition() == 0 {
			return fmt.Errorf("sim: partition %v is invalid: its low 15 bits are 0", part.PKey)
		}
		for i, guid := range slices.Concat(part.Full, part.Limited) {
			pkey := part.PKey.Partition()
			if i < len(part.Full) {
				pkey |= fullMember
			}
			if err := m.planMember(guid, pkey); err != nil {
				return fmt.Errorf("%w, a member of partition %v", err, part.PKey)
			}
		}
	}
	return nil
}

func (m *Manager) planMember(guid mad.GUID, pkey mad.PKey) error {
	p, err := m.fabric.PortByGUID(guid)
	if err != nil {
		return err
	}
	table := m.pkeyPlan[p]
	if table == nil {
		table = slices.Clone(m.otherPKeys)
	}
	if i := slices.IndexFunc(table, func(e mad.PKey) bool { return e.Partition() == pkey.Partition() }); i >= 0 {
		table[i] |= pkey
	} else if table = append(table, pkey); len(table) > p.PKeyCap() {
		return fmt.Errorf("sim: no room among the %d P_Keys of %v", p.PKeyCap(), p)
	}
	m.pkeyPlan[p] = table
	return nil
}

// plannedPKeys returns the table that p should have. Everyone must be able to reach the SA, so its
// port is a full member of the default partition.
func (m *Manager) plannedPKeys(p *wire.Port) wire.PKeyTable {
	table := m.pkeyPlan[p]
	if table == nil {
		table = m.otherPKeys
	}
	if p == m.port && table[0] != mad.DefaultPKey {
		table = slices.Concat(wire.DefaultPKeys, table[1:])
	}
	return table
}
