package fabric

import (
	"errors"
	"fmt"
	"iter"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/ibwire/ibwire/internal/prose"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/mellanox"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/smp"
)

// Limits on a snapshot, beside those on its topology.
const (
	maxSnapshotSize = 4 << 30 // bytes of a file
	maxPKeys        = 4096    // of one port
	maxRoutes       = 1 << 30 // entries of all forwarding tables together
	maxCelsius      = 4096    // beyond what a sensor's register holds
)

// A Snapshot is a fabric's state as one port saw it: the topology, and what each node answered. It holds
// no M_Key or SM_Key. Any number of goroutines may read a Snapshot that none is changing.
type Snapshot struct {
	// Time is when the reading began, or zero if that is unknown.
	Time     time.Time
	Topology *Topology
	// Local is the port from which the fabric was read.
	Local End
	// Nodes is indexed like Topology.Nodes.
	Nodes []NodeSnapshot
	// Omissions lists what could not be read after discovery. A snapshot that has any, or whose topology
	// has Failures, is partial.
	Omissions []Omission
}

// A NodeSnapshot is what a node answered. A nil field was not asked for, does not apply, or could not be read.
type NodeSnapshot struct {
	// Route is a directed route to the node from Snapshot.Local, or the zero Route if a file shows none.
	Route      smp.Route
	NodeInfo   smp.NodeInfo
	SwitchInfo *smp.SwitchInfo
	// GeneralInfo holds the firmware of a Mellanox or NVIDIA device.
	GeneralInfo *mellanox.GeneralInfo
	// Temperatures holds the readings of such a device's sensors.
	Temperatures []Temperature
	// LinearRoutes is a switch's unicast forwarding table, indexed by LID up to LinearFDBTop.
	LinearRoutes []mad.PortNum
	// Ports is indexed by port number, like Node.Ports.
	Ports []PortSnapshot
}

// A PortSnapshot is what a node answered about one port. A nil field was not asked for, does not apply,
// or could not be read.
type PortSnapshot struct {
	PortInfo *smp.PortInfo
	// MlnxExtPortInfo is read only where it may tell FDR10 from QDR.
	MlnxExtPortInfo *smp.MlnxExtPortInfo
	// PortInfoExtended holds the link's FEC mode.
	PortInfoExtended *smp.PortInfoExtended
	// PKeys is the port's P_Key table without its trailing empty entries.
	PKeys []mad.PKey
	// SMInfo is set where a subnet manager runs.
	SMInfo *smp.SMInfo
	// PerfClassPortInfo says which counters are valid. A switch has it on port 0, for all of its ports.
	PerfClassPortInfo *mad.ClassPortInfo
	// The counters in both widths, and when they were read. [Snapshot.Counters] joins them.
	PortCounters         *pma.PortCounters
	PortCountersExtended *pma.PortCountersExtended
	CountersTime         time.Time
	// The detail counters, which split errors and discards by cause. The OptionMask of PortSamplesControl
	// says which of them the port counts.
	PortRcvErrorDetails    *pma.PortRcvErrorDetails
	PortXmitDiscardDetails *pma.PortXmitDiscardDetails
	PortSamplesControl     *pma.PortSamplesControl
	// Unknown lists the fields above whose 0 is no reading, such as "PortRcvErrorDetails.PortLoopingErrors":
	// the port does not count them, or the file gave no value.
	Unknown []string
}

// A Part is one of the things that a snapshot reads after discovery. Later releases may add more.
type Part string

// The parts.
const (
	PartPortInfo Part = "PortInfo" // of a switch's port whose cable was found from its other end
	PartCounters Part = "Counters"
	PartPKeys    Part = "PKeys"
	PartSM       Part = "SM" // the SMInfo of a port that says it runs a subnet manager
	PartSA       Part = "SA" // any answer from the SA; At is the local port, which names it
	PartFirmware Part = "Firmware"
	PartRoutes   Part = "Routes"
	PartDetails  Part = "Details" // a port's detail counters or FEC mode
	PartSensors  Part = "Sensors"
	PartFile     Part = "File" // what the file that was read lacks, such as rows of a .db_csv; At is the local port
)

// An Omission is a part of a port or node that a snapshot lacks.
type Omission struct {
	Part Part
	// Fault is Silent or Unreadable.
	Fault Fault
	// At is the port. Port 0 stands for all of a switch.
	At End
	// Err is the cause. In a snapshot from a file, only its text is left.
	Err error
}

// String returns one line that is safe to print.
func (o Omission) String() string {
	return mad.Printable(fmt.Sprintf("%s: %s: %s", o.Part, o.Fault, o.message()))
}

func (o Omission) message() string { return Failure{Err: o.Err}.message() }

// newSnapshot returns a snapshot with room for every node and port of t.
func newSnapshot(t *Topology) *Snapshot {
	s := &Snapshot{Topology: t, Nodes: make([]NodeSnapshot, len(t.Nodes))}
	for i := range s.Nodes {
		s.Nodes[i].Ports = make([]PortSnapshot, len(t.Nodes[i].Ports))
	}
	return s
}

// Port returns the port at e. It panics if there is none.
func (s *Snapshot) Port(e End) *PortSnapshot { return &s.Nodes[e.Node].Ports[e.Port] }

func (s *Snapshot) ports() iter.Seq2[End, *PortSnapshot] {
	return func(yield func(End, *PortSnapshot) bool) {
		for i := range s.Nodes {
			for num := range s.Nodes[i].Ports {
				if !yield(End{NodeID(i), mad.PortNum(num)}, &s.Nodes[i].Ports[num]) {
					return
				}
			}
		}
	}
}

// HasAnswers reports whether s holds what any node answered. It is false for one that was read from a topology's file.
func (s *Snapshot) HasAnswers() bool {
	return slices.ContainsFunc(s.Nodes, func(n NodeSnapshot) bool {
		return n.NodeInfo.BaseVersion != 0 || slices.ContainsFunc(n.Ports, func(p PortSnapshot) bool { return !p.isEmpty() })
	})
}

// Counters returns the best form of each counter of the port at e, and whether any was read.
func (s *Snapshot) Counters(e End) (pma.Counters, bool) {
	p := s.Port(e)
	info := s.Port(s.Topology.addressed(e)).PerfClassPortInfo
	all := pma.NewCounters(info, p.PortCounters, p.PortCountersExtended)
	for _, name := range p.Unknown {
		if c, ok := counterNamed(name); ok && !all.Saturated(c) { // or else the narrow form has it
			all = all.Without(c)
		}
	}
	return all, p.PortCounters != nil || p.PortCountersExtended != nil
}

// counterNamed returns the counter that an entry of PortSnapshot.Unknown stands for, if it is one.
func counterNamed(unknown string) (c pma.Counter, ok bool) {
	attribute, field, _ := strings.Cut(unknown, ".")
	return c, strings.HasPrefix(attribute, "PortCounters") && c.UnmarshalText([]byte(field)) == nil
}

func (p *PortSnapshot) isEmpty() bool { return reflect.ValueOf(p).Elem().IsZero() }

// routeTo returns the route by which to ask about a port. An adapter answers for the port it is asked through.
func (s *Snapshot) routeTo(e End) smp.Route {
	n, p := &s.Nodes[e.Node], s.Topology.Port(e)
	if n.NodeInfo.NodeType == smp.Switch || e.Port == n.NodeInfo.LocalPortNum || !p.Linked() {
		return n.Route
	}
	return s.Nodes[p.Peer.Node].Route.Append(p.Peer.Port)
}

// Validate reports the first fault in the structure of a snapshot that was built or edited by hand: a
// topology that fails [Topology.Validate], nodes or ports that are not the topology's, or a forwarding
// table that no switch can have.
func (s *Snapshot) Validate() error {
	t := s.Topology
	if t == nil {
		return errors.New("fabric: the snapshot has no topology")
	}
	if err := t.Validate(); err != nil {
		return err
	}
	if len(s.Nodes) != len(t.Nodes) {
		return fmt.Errorf("fabric: the snapshot has %s, and its topology %d", prose.Count(len(s.Nodes), "node"), len(t.Nodes))
	}
	if !t.has(s.Local) || s.Local.Port == 0 && t.Nodes[s.Local.Node].Type != smp.Switch {
		return errors.New("fabric: the snapshot's local port is not in its topology")
	}
	routes := 0
	for i := range s.Nodes {
		if routes += len(s.Nodes[i].LinearRoutes); routes > maxRoutes {
			return fmt.Errorf("fabric: %w", errTooManyRoutes)
		}
		if err := s.Nodes[i].validate(&t.Nodes[i]); err != nil {
			return fmt.Errorf("fabric: the snapshot of %v %w", t.Endpoint(End{Node: NodeID(i)}), err)
		}
	}
	if len(s.Omissions) > maxPorts {
		return fmt.Errorf("fabric: %w", errTooManyOmissions)
	}
	for _, o := range s.Omissions {
		if o.Part == "" || o.Fault == "" || max(len(o.Part), len(o.Fault)) > maxText || !t.has(o.At) {
			return fmt.Errorf("fabric: the snapshot's omission %q has no valid Part, Fault, or port of its topology", o)
		}
	}
	return nil
}

var (
	errTooManyRoutes    = fmt.Errorf("more than the limit of %d forwarding entries", maxRoutes)
	errTooManyOmissions = fmt.Errorf("more than the limit of %d omissions", maxPorts)
)

func (n *NodeSnapshot) validate(of *Node) error {
	switch {
	case len(n.Ports) != len(of.Ports):
		return fmt.Errorf("has %s, not %d", prose.Count(len(n.Ports)-1, "port"), of.NumPorts())
	case n.NodeInfo.NodeGUID != of.GUID || n.NodeInfo.NodeType != of.Type || int(n.NodeInfo.NumPorts) != of.NumPorts():
		return errors.New("has a NodeInfo with another GUID, type or number of ports")
	case of.Type != smp.Switch && (n.SwitchInfo != nil || n.LinearRoutes != nil):
		return errors.New("has what only a switch has")
	case n.Route.Validate() != nil:
		return fmt.Errorf("has a bad route: %w", n.Route.Validate())
	case len(n.LinearRoutes) > int(mad.MaxUnicastLID)+1:
		return errors.New("has routes beyond the unicast LIDs")
	case slices.ContainsFunc(n.Temperatures, Temperature.isImpossible):
		return errors.New("has a temperature that no sensor can give")
	}
	for num := range n.Ports {
		if len(n.Ports[num].PKeys) > maxPKeys {
			return fmt.Errorf("has more than %d P_Keys on port %d", maxPKeys, num)
		}
	}
	return nil
}

func (t Temperature) isImpossible() bool {
	return !(math.Abs(t.Celsius) < maxCelsius) || strings.ContainsFunc(t.Name, func(r rune) bool { return !unicode.IsPrint(r) })
}

// partial returns the error that goes with s: nil if s is whole.
func (s *Snapshot) partial() error {
	if err := s.partialTopology(); err != nil || len(s.Omissions) == 0 {
		return err
	}
	first := s.Omissions[0]
	return fmt.Errorf("%w: %s, the first at %v: %v", ErrPartial, prose.Count(len(s.Omissions), "omission"), s.Topology.Endpoint(first.At), first)
}

// partialTopology is partial for the topology alone.
func (s *Snapshot) partialTopology() error {
	for _, o := range s.Omissions {
		if o.Part == PartFile {
			return fmt.Errorf("%w: %s", ErrPartial, mad.Printable(o.message()))
		}
	}
	return s.Topology.partial()
}
