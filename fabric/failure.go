package fabric

import (
	"errors"
	"fmt"

	"github.com/ibwire/ibwire/internal/prose"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// ErrPartial is wrapped by the error that accompanies an incomplete result. The result is still
// returned, and is right as far as it goes.
var ErrPartial = errors.New("partial result")

// A Fault is a kind of thing that is wrong with a fabric. Later releases may add more.
//
// One ErrorCounters finding covers both ends of a cable. An unknown node that is Silent is reported
// at each port that leads to it. For DuplicateLID, LMC ranges count, and the planes of one adapter
// do not. Replacing a node moves no cable, and so is not Recabled.
type Fault string

// The faults. The first five also occur in a [Failure].
const (
	Silent        Fault = "Silent"        // a node, or whatever is behind a port that is up, did not answer
	Unreadable    Fault = "Unreadable"    // a node refused a query or gave a bad answer, or cannot be addressed
	TooFar        Fault = "TooFar"        // a port leads beyond the 63 hops of a directed route
	Unstable      Fault = "Unstable"      // cabling kept changing while it was read
	DuplicateGUID Fault = "DuplicateGUID" // two nodes or ports have one GUID
	DuplicateLID  Fault = "DuplicateLID"  // two ports answer to one LID
	Narrow        Fault = "Narrow"        // a link has fewer lanes than both ends support
	Slow          Fault = "Slow"          // a link's lanes are slower than both ends support
	Inactive      Fault = "Inactive"      // a link is up, but an end is not in state Active; or it has gone down
	ErrorCounters Fault = "ErrorCounters" // a port has counted errors
	NoMasterSM    Fault = "NoMasterSM"    // no subnet manager is master
	DuplicateSM   Fault = "DuplicateSM"   // two subnet managers are both master
	SilentSA      Fault = "SilentSA"      // there is a master, but the subnet administrator does not answer
)

// A Failure is something that discovery could not read, or cannot vouch for.
type Failure struct {
	Fault Fault
	// At is the port that could not be read or followed. Port 0 stands for the node as a whole.
	At End
	// Route is the directed route that was tried, from where discovery started.
	Route smp.Route
	// Err is the cause. In a topology from a file, only its text is left.
	Err error
}

// String returns one line that is safe to print.
func (f Failure) String() string {
	return fmt.Sprintf("%s on route %v: %s", mad.Printable(string(f.Fault)), f.Route, mad.Printable(f.message()))
}

func (f Failure) message() string {
	if f.Err == nil {
		return "no cause given"
	}
	s := f.Err.Error()
	return s[:min(len(s), maxText)]
}

// partial returns the error that goes with t: nil if t is whole.
func (t *Topology) partial() error {
	if len(t.Failures) == 0 {
		return nil
	}
	first := t.Failures[0]
	return fmt.Errorf("%w: %s, the first at %v: %v", ErrPartial, prose.Count(len(t.Failures), "failure"), t.Endpoint(first.At), first)
}
