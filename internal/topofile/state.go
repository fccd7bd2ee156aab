package topofile

import (
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/mellanox"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/smp"
)

// Limits on a snapshot, beside those on its topology.
const (
	MaxSnapshotSize = 4 << 30 // bytes of a file
	MaxPKeys        = 4096    // of one port
	MaxRoutes       = 1 << 30 // entries of all forwarding tables together
	maxOmissions    = maxPorts
)

// The Parts of an omission that a reader adds. PartFile is the file's own, and no node's.
const (
	PartFile     = "File"
	PartCounters = "Counters"
)

// The Faults that a reader gives.
const (
	silent     = "Silent"
	unreadable = "Unreadable"
)

// A State is what a snapshot holds beside its topology. It and its parts mirror fabric's Snapshot.
type State struct {
	Time      time.Time
	Local     End
	Nodes     []NodeState // by NodeID
	Omissions []Omission
	// Imported says that the file is ibdiagnet's, and leaves the routes to nodes and the rates of links
	// to be worked out.
	Imported bool
}

// A NodeState is what a node answered.
type NodeState struct {
	Route        smp.Route
	NodeInfo     smp.NodeInfo
	SwitchInfo   *smp.SwitchInfo
	GeneralInfo  *mellanox.GeneralInfo
	LinearRoutes []mad.PortNum
	Ports        []PortState
}

// A PortState is what a node answered about one port.
type PortState struct {
	PortInfo             *smp.PortInfo
	MlnxExtPortInfo      *smp.MlnxExtPortInfo
	PKeys                []mad.PKey
	SMInfo               *smp.SMInfo
	PerfClassPortInfo    *mad.ClassPortInfo
	PortCounters         *pma.PortCounters
	PortCountersExtended *pma.PortCountersExtended
	CountersTime         time.Time
}

// An Omission is something that a snapshot lacks.
type Omission struct {
	Part, Fault string
	At          End
	Message     string
}
