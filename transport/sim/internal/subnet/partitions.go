package subnet

import (
	"fmt"
	"maps"
	"slices"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
)

// A Partition has the fields of sim.Partition, which explains them.
type Partition struct {
	PKey          mad.PKey
	Full, Limited []mad.GUID
	Index0        bool
}

const fullMember mad.PKey = 0x8000

// A partitionPlan holds the P_Key table that each end port should have.
type partitionPlan struct {
	given  map[*wire.Port]wire.PKeyTable
	others wire.PKeyTable // of the ports that given leaves out
	// slots holds the partitions that earlier plans put at each index, whether or not the port is still in them.
	slots   map[*wire.Port]wire.PKeyTable
	pending bool // no sweep has written it yet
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

// sees reports whether the SA may tell p about other. As in OpenSM, a switch's external port is judged
// by its own table.
func sees(p, other *wire.Port) bool {
	p, other = p.Lead(), other.Lead()
	return p == other || commonPKey(p.PKeys(), other.PKeys(), nil) != 0
}

func indexOfPartition(table wire.PKeyTable, pkey mad.PKey) int {
	return slices.IndexFunc(table, func(entry mad.PKey) bool { return entry.Partition() == pkey.Partition() })
}

// SetPartitions implements sim.Fabric.SetPartitions.
func (m *Manager) SetPartitions(partitions []Partition) error {
	plan, err := planPartitions(m.fabric, partitions)
	if err != nil {
		return err
	}
	plan.keepIndices(&m.partitions)
	m.partitions = plan
	m.SubnetChanged()
	return nil
}

func planPartitions(f *wire.Fabric, partitions []Partition) (partitionPlan, error) {
	plan := partitionPlan{given: map[*wire.Port]wire.PKeyTable{}, others: wire.DefaultPKeys, pending: true}
	isDefault := func(part Partition) bool { return part.PKey.Partition() == mad.DefaultPKey.Partition() }
	if slices.ContainsFunc(partitions, isDefault) {
		plan.others = wire.PKeyTable{mad.DefaultPKey.Partition()}
	}
	hasIndex0 := map[*wire.Port]bool{}
	for _, part := range partitions {
		if part.PKey.Partition() == 0 {
			return plan, fmt.Errorf("sim: partition %v is invalid: its low 15 bits are 0", part.PKey)
		}
		for i, guid := range slices.Concat(part.Full, part.Limited) {
			pkey := part.PKey.Partition()
			if i < len(part.Full) {
				pkey |= fullMember
			}
			p, err := f.PortByGUID(guid)
			if err == nil {
				err = plan.add(p, pkey)
			}
			if err == nil && part.Index0 {
				err = plan.putFirst(p, pkey, hasIndex0)
			}
			if err != nil {
				return plan, fmt.Errorf("%w, a member of partition %v", err, part.PKey)
			}
		}
	}
	return plan, nil
}

func (plan *partitionPlan) add(p *wire.Port, pkey mad.PKey) error {
	table := plan.given[p]
	if table == nil {
		table = slices.Clone(plan.others)
	}
	if i := indexOfPartition(table, pkey); i >= 0 {
		table[i] |= pkey
	} else if table = append(table, pkey); len(table) > p.PKeyCap() {
		return fmt.Errorf("sim: no room among the %d P_Keys of %v", p.PKeyCap(), p)
	}
	plan.given[p] = table
	return nil
}

func (plan *partitionPlan) putFirst(p *wire.Port, pkey mad.PKey, hasIndex0 map[*wire.Port]bool) error {
	table := plan.given[p]
	i := indexOfPartition(table, pkey)
	if i != 0 && hasIndex0[p] {
		return fmt.Errorf("sim: partition %v already has index 0 of %v", table[0].Partition(), p)
	}
	entry := table[i]
	copy(table[1:], table[:i])
	table[0], hasIndex0[p] = entry, true
	return nil
}

// keepIndices rearranges the tables as OpenSM does, because a queue pair names its P_Key by index. Apart
// from index 0 a partition stays where old has it, and one that a port leaves keeps its slot empty.
func (plan *partitionPlan) keepIndices(old *partitionPlan) {
	plan.slots = maps.Clone(old.given)
	maps.Copy(plan.slots, old.slots)
	for p := range plan.slots {
		if plan.given[p] == nil {
			plan.given[p] = plan.others
		}
	}
	for p, wanted := range plan.given {
		slots := make(wire.PKeyTable, max(1, len(plan.slots[p])))
		copy(slots, plan.slots[p])
		if i := indexOfPartition(slots, wanted[0]); i > 0 {
			slots[i] = 0
		}
		for slots[0] = wanted[0]; slots[len(slots)-1] == 0; {
			slots = slots[:len(slots)-1]
		}
		for _, pkey := range wanted[1:] {
			switch {
			case indexOfPartition(slots, pkey) >= 0:
			case len(slots) < p.PKeyCap():
				slots = append(slots, pkey)
			default: // wanted fits the port, so some slot is free
				slots[slices.IndexFunc(slots, func(held mad.PKey) bool { return indexOfPartition(wanted, held) < 0 })] = pkey
			}
		}
		table := make(wire.PKeyTable, len(slots))
		for _, pkey := range wanted {
			table[indexOfPartition(slots, pkey)] = pkey
		}
		plan.given[p], plan.slots[p] = table, slots
	}
}

// partition writes an end port's P_Keys, and those of the switch ports that face it. Where the link is
// not active yet, it leaves the latter to activate.
func (m *Manager) partition(p *wire.Port) {
	table := m.partitions.given[p]
	if table == nil {
		table = m.partitions.others
	}
	// Everyone must be able to reach the SA, so its port is a full member of the default partition.
	if i := indexOfPartition(table, mad.DefaultPKey); p == m.port && i >= 0 {
		table = slices.Clone(table)
		table[i] = mad.DefaultPKey
	}
	p.SetPKeys(table)
	if p.Node.Switch != nil {
		return
	}
	planes := p.PhysicalPorts()
	for i := range planes {
		if far := m.of(&planes[i]).swept; far != nil && planes[i].State == mad.PortActive && far.Node.Switch != nil {
			m.partitionSwitchPort(far)
		}
	}
}

// partitionSwitchPort makes a cabled port of a switch enforce the partitions of the adapter or router
// that it faces. Between switches nothing is enforced.
func (m *Manager) partitionSwitchPort(p *wire.Port) {
	table, enforces := wire.DefaultPKeys, p.Peer.Node.Switch == nil
	if enforces {
		if table = p.Peer.Lead().PKeys(); slices.Contains(table, 0) {
			table = slices.DeleteFunc(slices.Clone(table), func(entry mad.PKey) bool { return entry == 0 })
		}
	}
	p.SetPKeys(table)
	p.EnforcesInbound, p.EnforcesOutbound = enforces, enforces
}
