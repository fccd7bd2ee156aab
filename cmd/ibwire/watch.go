package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/umad"
)

// subscribeInterval is how often watch tries again to subscribe.
const subscribeInterval = 5 * time.Second

func (a *app) watch(c *command) action {
	c.Long = `Print the events of the local port and the traps that the subnet administrator
reports, until interrupted. OpenSM reports the security traps, 256 to 259, even
without IBWIRE_SM_KEY; the M_Key in trap 256 is never shown.

If the SA cannot be subscribed to, watch says so, goes on with port events and
tries again every 5 s. When the adapter is reset or removed, it waits for the
port and then prints a Gap. The exit status is 3 if traps or events may have been
missed.`
	c.Example = `  ibwire watch
  ibwire --sim fattree:8 watch --flap host9 --count 4`
	w := &watcher{app: a}
	c.Flags().IntVarP(&w.limit, "count", "c", 0, "stop after `N` events (default: never)")
	flap := c.flapFlag()
	return func(ctx context.Context, _ []string) error {
		switch {
		case w.limit < 0:
			return usagef("--count must not be negative")
		case *flap != "" && a.flags.sim == "":
			return usagef("--flap needs --sim")
		}
		client, err := a.connectSA(ctx)
		if err != nil {
			return err
		}
		if err := a.startFlapping(ctx, *flap); err != nil {
			return err
		}
		if a.simulator != nil && *flap == "" {
			a.diag.printf("nothing happens in a simulated fabric by itself; try --flap NODE")
		}
		return w.run(ctx, client)
	}
}

// eventJSON is an event of the local port, a trap, or a gap in the traps.
type eventJSON struct {
	Time     time.Time
	Kind     string         // "Port", "Trap" or "Gap"
	Event    string         `json:",omitzero"`
	Severity *umad.Severity `json:",omitzero"`
	PortNum  *mad.PortNum   `json:",omitzero"`
	QP       *mad.QPN       `json:",omitzero"`
	Missed   int            `json:",omitzero"`
	Notice   *mad.Notice    `json:",omitzero"`
	Details  mad.Attribute  `json:",omitzero"`

	text string
}

func portEvent(e umad.Event) eventJSON {
	j := eventJSON{Kind: "Port", Event: e.Kind.String(), Severity: new(e.Kind.Severity()), PortNum: &e.Port, Missed: e.Missed, text: e.String()}
	if e.Kind.Scope() == umad.ScopeQP {
		j.QP = &e.QP
	}
	if e.Missed > 0 {
		j.text += fmt.Sprintf(", after %d that were missed", e.Missed)
	}
	return j
}

func trapEvent(e sa.Event) eventJSON {
	if e.Gap {
		return eventJSON{Kind: "Gap", text: "traps may have been missed"}
	}
	n := &e.Notice
	j := eventJSON{Kind: "Trap", Notice: n, Details: smp.Details(n)}
	switch {
	case j.Details != nil:
		j.Event = smp.TrapName(n.TrapNumber)
		j.text = fmt.Sprintf("%d %s from LID %v: %s", n.TrapNumber, j.Event, n.IssuerLID, fieldsInLine(j.Details, func(mad.Field) bool { return true }))
	case n.IsGeneric:
		j.text = fmt.Sprintf("%d (%v) from LID %v", n.TrapNumber, n.Type, n.IssuerLID)
	default:
		j.text = fmt.Sprintf("of vendor %v (%v) from LID %v", mad.OUI(n.ProducerType), n.Type, n.IssuerLID)
	}
	return j
}

// A watcher prints the two streams of events.
type watcher struct {
	*app
	limit int
	stop  context.CancelCauseFunc // with nil if nothing is wrong

	mu      sync.Mutex
	printed int
	missed  bool
}

func (w *watcher) run(parent context.Context, client *sa.Client) error {
	var ctx context.Context
	ctx, w.stop = context.WithCancelCause(parent)
	portEvents := w.port.Events(ctx)
	var ports sync.WaitGroup
	ports.Go(func() { follow(ctx, w, portEvents, portEvent) })
	unheard := w.followTraps(ctx, client)
	ports.Wait()
	switch err := context.Cause(ctx); {
	case parent.Err() == nil && !errors.Is(err, context.Canceled):
		return err
	case unheard || w.missed:
		return partialf("some traps or events may have been missed")
	}
	return nil
}

// follow prints the events of a source. Its last pair holds an error, which ends the other source too.
func follow[E any](ctx context.Context, w *watcher, source iter.Seq2[E, error], convert func(E) eventJSON) {
	for e, err := range source {
		if err != nil {
			w.stop(err)
			return
		}
		w.print(ctx, convert(e), time.Now())
	}
}

// followTraps subscribes, if need be again and again, and prints the traps.
// It reports whether there may have been a time with an SA but no subscription.
func (w *watcher) followTraps(ctx context.Context, client *sa.Client) (unheard bool) {
	for first := true; ; first = false {
		port, err := w.port.Info(ctx)
		hasSM := err == nil && port.SM != umad.Addr{}
		var subscription *sa.Subscription
		if hasSM {
			subscription, err = client.Subscribe(ctx, sa.Interest{Vendor: true})
			unheard = err != nil || !first
		}
		switch {
		case ctx.Err() != nil:
			return unheard
		case subscription != nil:
			w.diag.printf("watching port events and traps")
			follow(ctx, w, subscription.Events(ctx), trapEvent)
			return unheard
		case err == nil:
			err = errors.New("the port knows of no subnet manager")
		}
		if first {
			w.diag.printf("watching port events, but no traps for now: %v", err)
		}
		if pause(ctx, subscribeInterval) != nil {
			return unheard
		}
	}
}

func (w *watcher) print(ctx context.Context, e eventJSON, now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if ctx.Err() != nil {
		return
	}
	if e.Time = now; w.flags.json {
		w.out.json(e)
	} else {
		w.out.linef("%s  %-4s  %s", e.Time.Format("2006-01-02 15:04:05.000"), e.Kind, e.text)
	}
	_ = w.out.flush() // a failure cancels ctx
	w.missed = w.missed || e.Missed > 0 || e.Kind == "Gap"
	if w.printed++; w.printed == w.limit {
		w.stop(nil)
	}
}
