package fabric

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ibwire/ibwire/internal/topofile"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// SnapshotConfig holds the options of [Client.Snapshot].
type SnapshotConfig struct {
	// Routes adds every switch's unicast forwarding table, which takes a request for each 64 LIDs of
	// each switch.
	Routes bool
}

// Snapshot reads the fabric's state: its topology, as [Client.Discover] does, and then the subnet managers,
// counters, P_Keys and firmware. A nil cfg means the defaults.
//
// If any part could not be read, the snapshot says which, and the error wraps [ErrPartial]. With any other
// error, as when the local link is down, the snapshot is nil.
func (c *Client) Snapshot(ctx context.Context, cfg *SnapshotConfig) (*Snapshot, error) {
	call := c.newCall(ctx)
	defer call.end()
	s, err := call.survey()
	if err != nil {
		return nil, err
	}
	if err := s.Topology.localLinkDown(s.Local); err != nil {
		return nil, fmt.Errorf("fabric: %w, so the fabric cannot be seen", err)
	}
	stages := []func(*Snapshot) error{call.readManagers, call.readCounters, call.readPKeys}
	if cfg != nil && cfg.Routes {
		stages = append(stages, call.readRoutes)
	}
	for _, read := range stages {
		if err := read(s); err != nil {
			return nil, err
		}
	}
	for _, p := range s.ports() {
		if p.PortInfo != nil {
			p.PortInfo.MKey = 0
		}
	}
	slices.SortStableFunc(s.Omissions, func(a, b Omission) int { return a.At.compare(b.At) })
	return s, s.partial()
}

// omit notes that a part could not be read, unless the error ends the call.
func (c *call) omit(s *Snapshot, part Part, at End, err error) {
	if c.survives(err) {
		s.Omissions = append(s.Omissions, Omission{part, faultOf(err), at, err})
	}
}

// readPKeys reads into s the table of every port whose PortInfo shows it up, and of each switch's port 0.
func (c *call) readPKeys(s *Snapshot) error {
	jobs, err := c.newSMPPool()
	if err != nil {
		return err
	}
	defer jobs.close()
	for i := range s.Nodes {
		var ports []End
		for num, p := range s.Nodes[i].Ports {
			if at := (End{NodeID(i), mad.PortNum(num)}); p.PortInfo != nil && (num == 0 || isUp(p.PortInfo)) && s.pkeyCap(at) > 0 {
				ports = append(ports, at)
			}
		}
		started := 0
		jobs.add(&queue{
			jobs: len(ports),
			run: func(j *job, number int) {
				started++
				readPKeyTable(jobs, j, s, ports[number])
			},
			abandoned: func() {
				for _, at := range ports[started:] {
					c.omit(s, PartPKeys, at, errNodeIsSilent)
				}
			},
		})
	}
	return jobs.drain()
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

func readPKeyTable(jobs *smpPool, j *job, s *Snapshot, at End) {
	size := s.pkeyCap(at)
	if size > maxPKeys {
		jobs.call.omit(s, PartPKeys, at, fmt.Errorf("%w: a table of %d P_Keys is above the limit of %d", mad.ErrMalformed, size, maxPKeys))
		return
	}
	var port uint32
	if s.Topology.Nodes[at.Node].Type == smp.Switch {
		port = uint32(at.Port)
	}
	var (
		block  smp.PKeyTable
		number int
		next   func(error)
	)
	to, table := jobs.call.wayTo(s, at), []mad.PKey{}
	next = func(err error) {
		if err != nil {
			jobs.call.omit(s, PartPKeys, at, err)
			return
		}
		first := number * len(block.PKeys)
		for i, pkey := range block.PKeys[:min(len(block.PKeys), size-first)] {
			if pkey != 0 {
				table = append(append(table, make([]mad.PKey, first+i-len(table))...), pkey)
			}
		}
		if number++; number*len(block.PKeys) >= size {
			s.Port(at).PKeys = table
			return
		}
		jobs.get(j, to, port<<16|uint32(number), &block, next)
	}
	jobs.get(j, to, port<<16, &block, next)
}

var (
	errNoSwitchInfo  = fmt.Errorf("%w: the switch gave no SwitchInfo, so the table's length is unknown", mad.ErrMalformed)
	errNoLinearTable = errors.New("the switch has no linear forwarding table")
)

// readRoutes reads into s the unicast forwarding table of every switch, whole or not at all.
func (c *call) readRoutes(s *Snapshot) error {
	jobs, err := c.newSMPPool()
	if err != nil {
		return err
	}
	defer jobs.close()
	entries := 0
	for i := range s.Nodes {
		switch n, at := &s.Nodes[i], (End{Node: NodeID(i)}); {
		case n.NodeInfo.NodeType != smp.Switch:
		case n.SwitchInfo == nil:
			c.omit(s, PartRoutes, at, errNoSwitchInfo)
		case n.SwitchInfo.LinearFDBCap == 0:
			c.omit(s, PartRoutes, at, errNoLinearTable)
		default:
			size := min(int(min(n.SwitchInfo.LinearFDBTop, mad.MaxUnicastLID))+1, int(n.SwitchInfo.LinearFDBCap))
			if entries += size; entries > topofile.MaxRoutes {
				return errors.New("fabric: the forwarding tables are above the limit of 1,073,741,824 entries")
			}
			queueLinearRoutes(jobs, s, at, size)
		}
	}
	return jobs.drain()
}

func queueLinearRoutes(jobs *smpPool, s *Snapshot, at End, size int) {
	const blockSize = len(smp.LinearForwardingTable{}.Ports)
	var (
		table  []mad.PortNum
		to     *way
		failed bool
	)
	left := (size + blockSize - 1) / blockSize
	jobs.add(&queue{jobs: left, run: func(j *job, number int) {
		if failed {
			return
		}
		if number == 0 {
			table, to = make([]mad.PortNum, size), jobs.call.wayTo(s, at)
		}
		block := new(smp.LinearForwardingTable)
		jobs.get(j, to, uint32(number), block, func(err error) {
			switch {
			case failed:
			case err != nil:
				failed = true
				jobs.call.omit(s, PartRoutes, at, err)
			default:
				copy(table[number*blockSize:], block.Ports[:])
				if left--; left == 0 {
					s.Nodes[at.Node].LinearRoutes = table
				}
			}
		})
	}})
}
