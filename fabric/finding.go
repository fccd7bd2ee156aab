package fabric

import (
	"fmt"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
)

// A Severity says whether a finding should stop work.
type Severity string

// The severities.
const (
	Error   Severity = "Error"   // a present fault, or a part of the fabric that could not be seen
	Warning Severity = "Warning" // it deserves a look, but nothing shows that it does harm now
)

// The faults of routes, of comparisons and of hosts.
const (
	BlackHole     Fault = "BlackHole"     // a switch has no entry for a LID in use, or sends it to a port that does not own it
	RoutingLoop   Fault = "RoutingLoop"   // switches pass a LID around in a circle
	DeadRoute     Fault = "DeadRoute"     // a switch sends a LID over a link that is not Active
	CreditLoop    Fault = "CreditLoop"    // routes can deadlock on one VL; see [Topology.CreditLoop]
	Recabled      Fault = "Recabled"      // a cable joins other ports than in the earlier reading
	MissingUplink Fault = "MissingUplink" // a switch has fewer cables to the tier above than its siblings
	MixedFirmware Fault = "MixedFirmware" // boards of one model run different firmware
	TooFewPorts   Fault = "TooFewPorts"   // fewer of a host's ports are Active and fast enough than [JudgeHost] expects
	Unseen        Fault = "Unseen"        // a host's port cannot look at its own cable, as a virtual function cannot
)

// advice says what to try for each fault, unless the rule knows better.
var advice = map[Fault]string{
	Silent:        "see whether the node has hung, or needs an M_Key",
	Unreadable:    "ask the node by itself, with ibwire perf or smp, to see why",
	TooFar:        "check the far part from a port that is nearer to it",
	Unstable:      "wait until the recabling is over, or look for a link that flaps",
	DuplicateGUID: "take one of the two off the fabric, and burn its own GUID into it",
	DuplicateLID:  "have the subnet manager sweep, and look for a second one",
	Narrow:        "reseat the cable and reset the port; replace the cable if that does not help",
	Slow:          "see what the cable is rated for and what the ports enable, then reset the port",
	Inactive:      "see that the cable is in, both ends have power, and a subnet manager runs",
	NoMasterSM:    "start a subnet manager, or read its log",
	DuplicateSM:   "give both the same SM_Key, or stop one",
	SilentSA:      "read the subnet manager's log, and restart it if it has hung",
	BlackHole:     "have the subnet manager reroute, and read its log",
	RoutingLoop:   "have the subnet manager reroute, and read its log",
	Recabled:      "move the cable back, or take a new snapshot if this is meant",
	MissingUplink: "look for the port that is down, with ibwire links",
	MixedFirmware: "list the versions with ibwire hardware, and bring the boards to one",
	TooFewPorts:   "see which are down, slow or missing, with ibwire ports",
	Unseen:        "run the check on the physical host too",
	CreditLoop:    "route with updn or ftree, unless the subnet manager spreads these routes over several VLs",
	DeadRoute:     "bring the link up, or have the subnet manager reroute",
}

// A Finding is one thing that is wrong with a fabric.
type Finding struct {
	Fault    Fault
	Severity Severity
	// At is the port or node at fault. Peer is the other end of its cable, or what it shares a GUID or LID with.
	At   Endpoint
	Peer Endpoint `json:",omitzero"`
	// Detail says what is wrong, and Advice what to try. They are for people, and their wording may change.
	Detail string
	Advice string
	// What a cable runs at, and for a Narrow or Slow one what it could.
	Width     mad.Width `json:",omitzero"`
	Speed     mad.Speed `json:",omitzero"`
	BestWidth mad.Width `json:",omitzero"`
	BestSpeed mad.Speed `json:",omitzero"`
	// With ErrorCounters, the counters of each end that has errors.
	Counters     *pma.Counters `json:",omitempty"`
	PeerCounters *pma.Counters `json:",omitempty"`
	// Unless totals alone were judged, how much those counters grew, and in how many seconds, if that is known.
	Growth     *pma.Counters `json:",omitempty"`
	PeerGrowth *pma.Counters `json:",omitempty"`
	Seconds    float64       `json:",omitzero"`
	// With a fault of the forwarding tables, the lowest LID whose route breaks here, and how many do.
	DLID     mad.LID `json:",omitzero"`
	NumDLIDs int     `json:",omitzero"`
}

func newFinding(fault Fault, severity Severity, at Endpoint, detail string) Finding {
	return Finding{Fault: fault, Severity: severity, At: at, Detail: mad.Printable(detail), Advice: advice[fault]}
}

// String returns one line that is safe to print.
func (f Finding) String() string {
	if f.Peer == (Endpoint{}) {
		return fmt.Sprintf("%s: %s: %v: %s", f.Severity, f.Fault, f.At, f.Detail)
	}
	return fmt.Sprintf("%s: %s: %v and %v: %s", f.Severity, f.Fault, f.At, f.Peer, f.Detail)
}
