package fabric

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// SnapshotConfig holds the options of [Client.Snapshot].
type SnapshotConfig struct {
	// Routes adds every switch's unicast forwarding table, which takes a request for each 64 LIDs of
	// each switch.
	Routes bool
	// NoFirmware sends nothing in NVIDIA's vendor class, and so leaves out firmware and temperatures.
	NoFirmware bool
}

// Snapshot reads the fabric's state: its topology, as [Client.Discover] does, and then the subnet managers,
// counters, FEC modes, P_Keys, firmware and temperatures. A nil cfg means the defaults.
//
// If any part could not be read, the snapshot says which, and the error wraps [ErrPartial]. With any other
// error, as when the local link is down, the snapshot is nil.
func (c *Client) Snapshot(ctx context.Context, cfg *SnapshotConfig) (*Snapshot, error) {
	call := c.newCall(ctx)
	defer call.end()
	stages := []stage{
		call.readMissingPortInfo, call.readManagers, call.readSA,
		call.readCounters, call.readDetailCounters, call.readFECModes, call.readPKeys,
	}
	if cfg == nil || !cfg.NoFirmware {
		stages = append(stages, call.readFirmware)
	}
	if cfg != nil && cfg.Routes {
		stages = append(stages, call.readRoutes)
	}
	s, err := call.surveyWhole(append(stages, call.confirmRoutes)...)
	if err != nil {
		return nil, err
	}
	return s, s.partial()
}

// A stage reads one part into a snapshot. Its error is one that ended the call.
type stage func(*Snapshot) error

// surveyWhole is survey, and then stages, for a job that is pointless while the local link is down.
func (c *call) surveyWhole(stages ...stage) (*Snapshot, error) {
	s, err := c.survey()
	if err != nil {
		return nil, err
	}
	if err := s.Topology.localLinkDown(s.Local); err != nil {
		return nil, fmt.Errorf("fabric: %w, so the fabric cannot be seen", err)
	}
	return s, s.read(stages...)
}

func (s *Snapshot) read(stages ...stage) error {
	for _, read := range stages {
		if err := read(s); err != nil {
			return err
		}
	}
	slices.SortStableFunc(s.Omissions, func(a, b Omission) int { return a.At.compare(b.At) })
	return nil
}

func (s *Snapshot) omit(part Part, at End, cause error) {
	s.Omissions = append(s.Omissions, Omission{part, cmp.Or(faultOf(cause), Unreadable), at, cause})
}

// omitting returns a function that notes a part as missing.
func (s *Snapshot) omitting(part Part) func(End, error) {
	return func(at End, cause error) { s.omit(part, at, cause) }
}

// A getter reads an attribute through one port's route, and reports whether it could.
type getter func(modifier uint32, attr mad.Attribute) bool

// readEach runs read for each of ports, which are in order, many at a time. It calls failed for each request
// that fails, and for the ports that are left when a node is given up.
func (c *call) readEach(s *Snapshot, ports []End, failed func(End, error), read func(End, getter)) error {
	jobs, err := c.newSMPPool()
	if err != nil {
		return err
	}
	for len(ports) > 0 {
		q := new(queue)
		for q.jobs < len(ports) && ports[q.jobs].Node == ports[0].Node {
			q.jobs++
		}
		own := ports[:q.jobs]
		q.run = func(number int) {
			to := c.wayTo(s, own[number])
			read(own[number], func(modifier uint32, attr mad.Attribute) bool {
				err := jobs.get(to, modifier, attr)
				if err != nil && c.survives(err) {
					failed(own[number], err)
				}
				return err == nil
			})
		}
		q.abandoned = func() {
			for _, at := range own[q.next:] {
				failed(at, errNodeIsSilent)
			}
		}
		jobs.add(q)
		ports = ports[len(own):]
	}
	return jobs.drain()
}

// readMissingPortInfo asks again about the ports at which discovery failed and lists no failure, as it
// found their cables from the other end.
func (c *call) readMissingPortInfo(s *Snapshot) error {
	failed := map[End]bool{}
	for _, f := range s.Topology.Failures {
		failed[f.At] = failed[f.At] || f.Fault != DuplicateGUID
	}
	missing := s.Topology.portsWhere(func(e End) bool {
		return s.Port(e).PortInfo == nil && s.Topology.Port(e).Linked() && !failed[e] && !failed[End{Node: e.Node}]
	})
	return c.readEach(s, missing, s.omitting(PartPortInfo), func(at End, get getter) {
		if info := new(smp.PortInfo); get(portModifier(at.Port, s.Nodes[at.Node].Ports[0].PortInfo), info) {
			s.Port(at).PortInfo, s.Topology.Port(at).State = info, info.PortState
		}
	})
}

var (
	errLocalPortInactive = errors.New("not asked, as no subnet manager has brought the local port up")
	errNoVendorAnswer    = errors.New("not asked, as it runs a subnet manager and no other node answers the vendor class")
)

// readFirmware reads into s the GeneralInfo and temperatures of every node that offers them.
//
// Nodes that run a subnet manager are asked only once another has answered. Under the C ibsim none does,
// and a request to OpenSM's node crashes OpenSM.
func (c *call) readFirmware(s *Snapshot) error {
	var whyNot error
	if !s.canSendByLID() { // asking would end the call
		whyNot = errLocalPortInactive
	}
	for _, runsSM := range []bool{false, true} {
		nodes := s.Topology.nodesWhere(func(id NodeID) bool { return s.Topology.hasVendorClass(id) && s.Nodes[id].runsSM() == runsSM })
		if whyNot != nil {
			for _, id := range nodes {
				s.omit(PartFirmware, s.Topology.portToAsk(id, nil), whyNot)
			}
			continue
		}
		all, err := c.readHardware(s.Topology, nodes, true)
		if err != nil {
			return err
		}
		answered := func(h Hardware) bool { return h.Err == nil || h.GeneralInfo != nil || faultOf(h.Err) == Unreadable }
		if !slices.ContainsFunc(all, answered) {
			whyNot = errNoVendorAnswer
		}
		for i, h := range all {
			n, at := &s.Nodes[nodes[i]], End{nodes[i], h.At.PortNum}
			switch n.GeneralInfo, n.Temperatures = h.GeneralInfo, h.Temperatures; {
			case h.Err != nil && h.GeneralInfo == nil:
				s.omit(PartFirmware, at, h.Err)
			case h.Err != nil && h.Temperatures == nil:
				s.omit(PartSensors, at, h.Err)
			}
		}
	}
	return nil
}

var (
	errNoSwitchInfo  = fmt.Errorf("%w: the switch gave no SwitchInfo, so the table's length is unknown", mad.ErrMalformed)
	errNoLinearTable = errors.New("the switch has no linear forwarding table")
)

// readRoutes reads into s the unicast forwarding table of every switch, whole or not at all.
func (c *call) readRoutes(s *Snapshot) error {
	entries := 0
	for i := range s.Nodes {
		entries += s.Nodes[i].linearTableSize()
	}
	if entries > maxRoutes {
		return fmt.Errorf("fabric: the forwarding tables are above the limit of %d entries", maxRoutes)
	}
	switches := s.Topology.portsWhere(func(e End) bool { return e.Port == 0 })
	return c.readEach(s, switches, s.omitting(PartRoutes), func(at End, get getter) {
		switch n := &s.Nodes[at.Node]; {
		case n.SwitchInfo == nil:
			s.omit(PartRoutes, at, errNoSwitchInfo)
		case n.linearTableSize() == 0:
			s.omit(PartRoutes, at, errNoLinearTable)
		default:
			table, block := make([]mad.PortNum, n.linearTableSize()), new(smp.LinearForwardingTable)
			for first := 0; first < len(table); first += copy(table[first:], block.Ports[:]) {
				if !get(uint32(first/len(block.Ports)), block) {
					return
				}
			}
			n.LinearRoutes = table
		}
	})
}

func (n *NodeSnapshot) linearTableSize() int {
	if n.SwitchInfo == nil {
		return 0
	}
	return min(int(min(n.SwitchInfo.LinearFDBTop, mad.MaxUnicastLID))+1, int(n.SwitchInfo.LinearFDBCap))
}
