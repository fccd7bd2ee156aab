package fabric

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// A Membership says whom a port may talk to in a partition.
type Membership string

// The memberships.
const (
	FullMember    Membership = "Full"    // every member
	LimitedMember Membership = "Limited" // full members only
	BothMember    Membership = "Both"    // the port has both forms of the P_Key
)

// A PartitionMember is one port in one partition.
type PartitionMember struct {
	// PKey is the partition's number, without the membership bit.
	PKey       mad.PKey
	Membership Membership
	// At is a port of an adapter or router, or port 0 of a switch.
	At Endpoint
}

// Partitions returns the members of each partition, by P_Key and then in the order of [Client.Discover].
// It reads the ports' own P_Key tables, so it shows what is in force, and needs neither an SA nor an SM_Key.
// If a node or table could not be read, the error wraps [ErrPartial].
func (c *Client) Partitions(ctx context.Context) ([]PartitionMember, error) {
	call := c.newCall(ctx)
	defer call.end()
	s, err := call.surveyWhole(call.readEndPortPKeys, call.confirmRoutes)
	if err != nil {
		return nil, err
	}
	var members []PartitionMember
	for e, p := range s.ports() {
		own := map[mad.PKey]Membership{}
		for _, pkey := range p.PKeys {
			own[pkey.Partition()] = own[pkey.Partition()].with(pkey)
		}
		delete(own, 0) // empty slots
		for pkey, membership := range own {
			members = append(members, PartitionMember{pkey, membership, s.Topology.Endpoint(e)})
		}
	}
	slices.SortStableFunc(members, func(a, b PartitionMember) int { return cmp.Compare(a.PKey, b.PKey) })
	return members, s.partial()
}

// with returns the membership of a port that also has pkey.
func (m Membership) with(pkey mad.PKey) Membership {
	switch {
	case pkey.IsFullMember() && (m == "" || m == FullMember):
		return FullMember
	case !pkey.IsFullMember() && (m == "" || m == LimitedMember):
		return LimitedMember
	}
	return BothMember
}

// readEndPortPKeys reads into s the tables that make a port a member, and not those by which a switch filters.
func (c *call) readEndPortPKeys(s *Snapshot) error {
	t := s.Topology
	return c.readPKeysOf(s, t.endPortsWhere(func(e End) bool { return e.Port == 0 || t.Port(e).Linked() || e == s.Local }))
}

// readPKeys reads into s the table of every port whose PortInfo shows it up, and of each switch's port 0.
func (c *call) readPKeys(s *Snapshot) error {
	return c.readPKeysOf(s, s.Topology.portsWhere(func(e End) bool {
		info := s.Port(e).PortInfo
		return info != nil && (e.Port == 0 || isUp(info))
	}))
}

// readPKeysOf reads the tables of those ports that have one, and keeps each up to its last P_Key.
func (c *call) readPKeysOf(s *Snapshot, ports []End) error {
	ports = slices.DeleteFunc(ports, func(e End) bool { return s.pkeyCap(e) == 0 })
	return c.readEach(s, ports, s.omitting(PartPKeys), func(at End, get getter) {
		size, modifier := s.pkeyCap(at), smp.PKeyModifier{}
		if size > maxPKeys {
			s.omit(PartPKeys, at, fmt.Errorf("%w: a table of %d P_Keys is above the limit of %d", mad.ErrMalformed, size, maxPKeys))
			return
		}
		if s.Topology.Nodes[at.Node].Type == smp.Switch {
			modifier.Port = at.Port
		}
		block, table := new(smp.PKeyTable), []mad.PKey{}
		for first := 0; first < size; first += len(block.PKeys) {
			if modifier.Block = uint16(first / len(block.PKeys)); !get(modifier.Pack(), block) {
				return
			}
			for i, pkey := range block.PKeys[:min(len(block.PKeys), size-first)] {
				if pkey != 0 {
					table = append(append(table, make([]mad.PKey, first+i-len(table))...), pkey)
				}
			}
		}
		s.Port(at).PKeys = table
	})
}

// pkeyCap returns the size of a port's P_Key table, or 0 if that is unknown.
func (s *Snapshot) pkeyCap(at End) int {
	switch n := &s.Nodes[at.Node]; {
	case n.NodeInfo.NodeType != smp.Switch || at.Port == 0:
		return int(n.NodeInfo.PartitionCap)
	case n.SwitchInfo != nil:
		return int(n.SwitchInfo.PartitionEnforcementCap)
	}
	return 0
}
