package localport

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

// A Reading is the port at one time. Nobody may change it.
type Reading struct {
	umad.LocalPort
	Err error // why the port could not be read

	at        time.Time
	serial    uint64
	events    atomic.Pointer[eventCount] // one for each port that was asked, or nil if the transport counts none
	hasTables bool
	usedAtAge atomic.Int64
}

type eventCount struct {
	now    func() uint64
	before uint64 // the port was read
	next   *eventCount
}

// Age returns how long ago r was read.
func (r *Reading) Age() time.Duration { return time.Since(r.at) }

func (r *Reading) isCurrent() bool {
	if r == nil {
		return false
	}
	for events := r.events.Load(); events != nil; events = events.next {
		if events.now() != events.before {
			return false
		}
	}
	age := r.Age()
	idle := age - time.Duration(r.usedAtAge.Load())
	if idle >= MaxAge {
		return false
	}
	// Use proves nothing of a failed reading. The word is written rarely, since all clients share it.
	if idle > time.Second && r.Err == nil {
		r.usedAtAge.Store(int64(age))
	}
	return true
}

// ErrLimited is a cause of silence that lies with the local port, and not with the peer.
var ErrLimited = errors.New("the local port is only a limited member")

// Below returns an error that wraps [umad.ErrPortDown] if the port is known to be
// below a state. A switch's own port 0 has no link, so its state says nothing.
func (r *Reading) Below(state mad.PortState) error {
	if r.Err != nil || r.Port == 0 || r.State == mad.PortNoChange || r.State >= state {
		return nil
	}
	return NotUp(fmt.Sprintf("port %d of %s", r.Port, mad.Printable(r.Device)), r.State)
}

// NotUp returns the error for a local port, named which, that is in a state below Active.
func NotUp(which string, state mad.PortState) error {
	if state == mad.PortDown {
		return notUp(fmt.Sprintf("the local port (%s) is down: it has no link", which))
	}
	return notUp(fmt.Sprintf("the local port (%s) is in state %v: no subnet manager has brought it up", which, state))
}

type notUp string

func (e notUp) Error() string { return string(e) }
func (notUp) Unwrap() error   { return umad.ErrPortDown }

// Limited returns an error that wraps [ErrLimited] if what is sent under pkey
// leaves as from a limited member. Zero stands for the default partition.
func (r *Reading) Limited(pkey mad.PKey) error {
	if pkey == 0 {
		pkey = mad.DefaultPKey
	}
	// A transport sends the same value if the table has it, or else the same partition.
	limited := pkey.Partition()
	if !slices.Contains(r.PKeys, limited) || pkey != limited && slices.Contains(r.PKeys, pkey) {
		return nil
	}
	return fmt.Errorf("%w of partition %v, so only full members can answer it", ErrLimited, limited)
}

// WhySilent returns err, the failure of a request on QP1, with the cause that the
// local port shows, if any. pkeys are those that were tried.
func (r *Reading) WhySilent(err error, pkeys ...mad.PKey) error {
	cause := r.Below(mad.PortActive)
	for _, pkey := range pkeys {
		if cause == nil && errors.Is(err, umad.ErrTimeout) {
			cause = r.Limited(pkey)
		}
	}
	if cause == nil {
		return err
	}
	return fmt.Errorf("%w; %w", err, cause)
}

// PKeyChoices returns the P_Keys to try for a peer of which nothing is known, the
// likeliest first. A full member of the default partition reaches everyone by it.
// Anyone else tries index 0 first, which is what perfquery uses.
func (r *Reading) PKeyChoices() (choices [2]mad.PKey, n int) {
	limited := mad.DefaultPKey.Partition()
	switch {
	case len(r.PKeys) == 0, slices.Contains(r.PKeys, mad.DefaultPKey), r.PKeys[0].Partition() == 0, r.PKeys[0] == limited:
		return [2]mad.PKey{0}, 1
	case slices.Contains(r.PKeys, limited):
		return [2]mad.PKey{r.PKeys[0], 0}, 2
	}
	return [2]mad.PKey{r.PKeys[0]}, 1
}
