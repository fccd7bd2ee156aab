// Package localport is what the clients know of their own port: its LID, SM, state and tables.
//
// Reading a real port costs firmware commands: on mlx5 about 25, and 128 more for the P_Key table.
// So a [View] keeps the last reading, and leaves the tables out until a client needs them.
package localport

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

// MaxAge bounds the life of a change that raises no event, such as a new SM on mlx5. A reading that
// has lain unused for this long is dropped. One in steady use is proved by the requests that it serves.
const MaxAge = 5 * time.Second

// A Source is how a [View] reads its port.
type Source struct {
	// Addresses, if set, is a cheaper Info that leaves out the P_Keys, and every GID but the first.
	Addresses func(context.Context) (umad.LocalPort, error)
	// Events, if set, counts the port's events so far.
	Events func() uint64
	// Opened, if set, is what Addresses gave as the port was opened. It needs Events.
	Opened *umad.LocalPort
}

// A View is the state of one port. It reads the port again after an event, after a pause, and when a
// client finds that the last reading will not do. It is safe for concurrent use, and runs no goroutine.
type View struct {
	transport  umad.Transport
	source     Source
	needTables atomic.Bool
	last       atomic.Pointer[Reading]
	reads      atomic.Uint64 // that have begun
	turn       chan struct{} // held by whoever is reading
}

// An Owner is embedded in a transport, so that all of the transport's clients share one View.
type Owner struct{ view *View }

func (o Owner) ownView() *View { return o.view }

// Own returns the Owner for t to embed. t must be a pointer.
func Own(t umad.Transport, s Source) Owner {
	v := &View{transport: t, source: s, turn: make(chan struct{}, 1)}
	if s.Opened != nil {
		r := &Reading{LocalPort: *s.Opened, at: time.Now()}
		r.events.Store(&eventCount{now: s.Events})
		v.last.Store(r)
	}
	return Owner{v}
}

// Of returns t's own View. Any other transport gets a new one on its Info, and so does a wrapper,
// since it may tell of the port differently.
func Of(t umad.Transport) *View {
	if o, ok := t.(interface{ ownView() *View }); ok && o.ownView().transport == t {
		return o.ownView()
	}
	return Own(t, Source{}).view
}

type readingKey struct{}

// Announce is called first in a transport's Info, with the count of its events. So a View that calls Info
// through a wrapper, which hides the [Owner] but passes on ctx, still learns when its reading is out of date.
func Announce(ctx context.Context, events func() uint64) {
	if r, ok := ctx.Value(readingKey{}).(*Reading); ok && events != nil {
		for count := (&eventCount{now: events, before: events()}); !r.events.CompareAndSwap(count.next, count); {
			count.next = r.events.Load()
		}
	}
}

// Get returns the last reading if it is current and suits the caller. Otherwise it returns one that was
// begun after the call, whether that suits or not. Callers that wait together share it.
func (v *View) Get(ctx context.Context, suits func(*Reading) bool) *Reading {
	begun := v.reads.Load()
	if r := v.last.Load(); r.isCurrent() && suits(r) {
		return r
	}
	select {
	case v.turn <- struct{}{}:
		defer func() { <-v.turn }()
	case <-ctx.Done():
		return &Reading{Err: ctx.Err()}
	}
	if r := v.last.Load(); r.isCurrent() && (suits(r) || r.serial > begun && (r.hasTables || !v.needTables.Load())) {
		return r
	}
	r := &Reading{at: time.Now(), serial: v.reads.Add(1)}
	ctx = context.WithValue(ctx, readingKey{}, r)
	Announce(ctx, v.source.Events)
	read := v.source.Addresses
	if read == nil || v.needTables.Load() {
		read, r.hasTables = v.transport.Info, true
	}
	if r.LocalPort, r.Err = read(ctx); r.Err == nil || ctx.Err() == nil {
		v.last.Store(r)
	}
	return r
}

// Since returns a reading that is newer than old, for a request that has failed under old.
func (v *View) Since(ctx context.Context, old *Reading) *Reading {
	return v.Get(ctx, func(r *Reading) bool { return r != old })
}

// Current returns the last reading, unless an event or a pause calls for a new one. That may be a
// failure up to [MaxAge] old, so a caller that cannot do without the port uses Get.
func (v *View) Current(ctx context.Context) *Reading {
	return v.Get(ctx, func(*Reading) bool { return true })
}

// Tables is Current with the P_Key and GID tables. All later readings have them too.
func (v *View) Tables(ctx context.Context) *Reading {
	if !v.needTables.Load() {
		v.needTables.Store(true)
	}
	return v.Get(ctx, func(r *Reading) bool { return r.hasTables })
}

// Recent is Tables for a caller that would not notice a stale reading by a failure. So steady use does not
// prove the last one, and with a transport that counts no events the port is always read.
func (v *View) Recent(ctx context.Context, suits func(*Reading) bool) *Reading {
	v.needTables.Store(true)
	return v.Get(ctx, func(r *Reading) bool { return r.hasTables && r.events.Load() != nil && r.Age() <= MaxAge && suits(r) })
}

// CanReach returns an error if the port is down and lid is not its own. It looks again before it refuses.
// A port that has a link and only awaits the SM gets its chance: it may be up by the next try.
func (v *View) CanReach(ctx context.Context, lid mad.LID) error {
	reaches := func(r *Reading) bool { return r.State != mad.PortDown || lid.IsUnicast() && lid>>r.LMC == r.LID>>r.LMC }
	if r := v.Get(ctx, reaches); !reaches(r) {
		return r.Below(mad.PortInit)
	}
	return nil
}
