// Package wire is the simulator's lowest layer: nodes, ports and cables, the clock, and the delivery of
// packets with their faults. It reaches the layers above only through [Observer], [Driver] and [Router].
//
// Unless a function says otherwise, its caller holds the [Fabric]'s lock.
package wire

import (
	"fmt"
	"log/slog"
	"sync"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

// A Fabric is a subnet's hardware. Its lock guards the nodes, and all the state that the packages
// above keep about them: one lock costs less than handing a packet from node to node would.
type Fabric struct {
	sync.Mutex
	Log   *slog.Logger // may be nil
	Clock Clock
	// Observer is set before the first packet is sent.
	Observer Observer
	// Router is nil until the built-in SM has routed the fabric.
	Router Router
	// TrafficUncounted keeps packets out of the data and packet counters.
	TrafficUncounted bool
	// Default, if set, is the port that GUID 0 stands for.
	Default *Port

	Nodes    []*Node
	Switches []*Node
	NumPorts int                // on all nodes together
	byGUID   map[mad.GUID]*Port // see GUIDIndex
	revision uint64

	Closed     bool
	stopTimers chan struct{}
	timersDone sync.WaitGroup

	arrivals Queue[*Frame]
	delayed  int
	Frames   Pool[Frame]

	faults      Faults
	history     history
	rules       []*Rule
	rulesAdded  uint64
	chanceRules int     // rules that have a Probability
	crossed     []*Port // the ports that the present frame left by, if there are rules
}

// An Observer is the firmware of all nodes. It is called with the fabric locked.
type Observer interface {
	// Arrive takes ownership of a frame that has reached its node.
	Arrive(fr *Frame)
	// SwitchRefused is told of a frame that a switch's port dropped for its P_Key.
	SwitchRefused(at *Port, fr *Frame)
	// LinkChanged is told that the port's link has gone down, come up, or both.
	LinkChanged(p *Port)
}

// A Driver is the software on an end port. It is called with the fabric locked.
type Driver interface {
	// Notify passes on an event that is not fatal.
	Notify(kind umad.EventKind)
	// Intercept is offered a frame before the node's own agents are, and Deliver after they have
	// declined it. Each reports whether it took ownership.
	Intercept(fr *Frame) bool
	Deliver(fr *Frame) bool
}

// ErrClosed is the result of a change to a fabric that has been closed.
var ErrClosed = fmt.Errorf("sim: the fabric is %w", umad.ErrClosed)

// New builds a topology that has passed [CheckTopology], with its links in Initialize.
func New(t *fabric.Topology, keepLIDs bool, log *slog.Logger) *Fabric {
	f := &Fabric{Log: log, Clock: newClock(), stopTimers: make(chan struct{})}
	f.build(t, keepLIDs)
	f.timersDone.Go(f.runTimers)
	return f
}

// Close refuses further changes and stops the clock. Call it once, without the lock.
func (f *Fabric) Close() {
	f.Lock()
	f.Closed = true
	f.Unlock()
	close(f.stopTimers)
	f.timersDone.Wait()
	f.Clock.alarm.Stop()
}

// Change runs fn with the fabric locked, and delivers the packets that it causes.
func (f *Fabric) Change(fn func() error) error {
	f.Lock()
	defer f.Unlock()
	if f.Closed {
		return ErrClosed
	}
	err := fn()
	f.Flush()
	return err
}

// Revise notes a change to a link, an MTU or a forwarding table, after which a path may be different.
func (f *Fabric) Revise() { f.revision++ }

// Revision rises with each call of Revise.
func (f *Fabric) Revision() uint64 { return f.revision }
