package sim

import (
	"fmt"
	"slices"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

// A Partition is a P_Key and the ports that the built-in SM gives it to.
type Partition struct {
	// PKey names the partition. Its membership bit is ignored.
	PKey mad.PKey
	// Full and Limited list the members, by port or node GUID as in [Fabric.Open]. Two limited
	// members cannot reach each other.
	Full, Limited []mad.GUID
}

const (
	pkeyBlockSize      = 32
	adapterPKeyCap     = 64
	switchPKeyCap      = 8
	enforcementPKeyCap = 64 // of a switch's external ports
)

var defaultPKeys = []mad.PKey{mad.DefaultPKey}

// pkeys returns the port's table without its trailing empty slots. The caller must not change it.
func (p *port) pkeys() []mad.PKey {
	if p.detail != nil && p.detail.pkeys != nil {
		return p.detail.pkeys
	}
	return defaultPKeys
}

func (p *port) pkeyCap() int {
	switch {
	case p.node.sw == nil:
		return adapterPKeyCap
	case p.num == 0:
		return switchPKeyCap
	}
	return enforcementPKeyCap
}

// setPKeys replaces the port's table, and retains table.
func (p *port) setPKeys(table []mad.PKey) {
	if table = trimZeros(table); !slices.Equal(table, p.pkeys()) {
		p.change().pkeys = table
		p.notify(umad.EventPKeyChange)
	}
}

func trimZeros[T comparable](s []T) []T {
	var zero T
	for len(s) > 0 && s[len(s)-1] == zero {
		s = s[:len(s)-1]
	}
	return s
}

// sendingPKey returns the table's entry for want: the same value, or else the same partition.
func (p *port) sendingPKey(want mad.PKey) (found mad.PKey, ok bool) {
	for _, entry := range p.pkeys() {
		if entry.Partition() == want.Partition() && want.Partition() != 0 && (!ok || entry == want) {
			found, ok = entry, true
		}
	}
	return found, ok
}

func (p *port) inPartition(pkey mad.PKey) bool {
	_, ok := p.sendingPKey(pkey)
	return ok
}

// acceptedPKey returns the entry that lets in a packet with the given P_Key.
func (p *port) acceptedPKey(pkey mad.PKey) (mad.PKey, bool) {
	for _, entry := range p.pkeys() {
		if entry.Partition() == pkey.Partition() && pkey.Partition() != 0 && (entry | pkey).IsFullMember() {
			return entry, true
		}
	}
	return 0, false
}

// commonPKey returns a's entry for the lowest partition in which it can reach b, or 0. If want is
// not nil, no other partition will do.
func commonPKey(a, b *port, want *mad.PKey) (best mad.PKey) {
	for _, entry := range a.pkeys() {
		if _, ok := b.acceptedPKey(entry); ok && (want == nil || want.Partition() == entry.Partition()) &&
			(best == 0 || entry.Partition() < best.Partition()) {
			best = entry
		}
	}
	return best
}

// sees reports whether the SA may tell p about other.
func (p *port) sees(other *port) bool { return p == other || commonPKey(p, other, nil) != 0 }

// planPartitions works out the table of each port that the configuration names, and of the rest.
func (m *manager) planPartitions(partitions []Partition) error {
	const fullMember = 0x8000
	m.otherPKeys = defaultPKeys
	m.pkeyPlan = map[*port][]mad.PKey{}
	isDefault := func(part Partition) bool { return part.PKey.Partition() == mad.DefaultPKey.Partition() }
	if slices.ContainsFunc(partitions, isDefault) {
		m.otherPKeys = []mad.PKey{mad.DefaultPKey.Partition()}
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

func (m *manager) planMember(guid mad.GUID, pkey mad.PKey) error {
	p, err := m.fabric.portByGUID(guid)
	if err != nil {
		return err
	}
	table := m.pkeyPlan[p]
	if table == nil {
		table = slices.Clone(m.otherPKeys)
	}
	if i := slices.IndexFunc(table, func(e mad.PKey) bool { return e.Partition() == pkey.Partition() }); i >= 0 {
		table[i] |= pkey
	} else if table = append(table, pkey); len(table) > p.pkeyCap() {
		return fmt.Errorf("sim: no room among the %d P_Keys of %v", p.pkeyCap(), p)
	}
	m.pkeyPlan[p] = table
	return nil
}

// plannedPKeys returns the table that p should have. Everyone must be able to reach the SA, so its
// port is a full member of the default partition.
func (m *manager) plannedPKeys(p *port) []mad.PKey {
	table := m.pkeyPlan[p]
	if table == nil {
		table = m.otherPKeys
	}
	if p == m.port && table[0] != mad.DefaultPKey {
		table = slices.Concat(defaultPKeys, table[1:])
	}
	return table
}
