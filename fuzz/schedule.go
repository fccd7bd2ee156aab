package fuzz

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/transport/sim"
	"pgregory.net/rapid"
)

// A Schedule is a set of faults for a simulated fabric. None of them changes a packet's bytes, so an
// answer that arrives is true. The zero Schedule has none.
type Schedule struct {
	faults    sim.Faults
	rules     []sim.Rule
	incidents []incident
}

// Schedules generates fault schedules: loss, duplication, reordering and delay by chance, and bursts
// of them at chosen packets or segments. Given the topology of the fabric, it adds incidents in the
// first three seconds: a cable is pulled or a node is silent for a while, the SM moves, or the SA is
// busy or redirects. The topology may be nil, and must otherwise have no repeated GUID.
func Schedules(topology *fabric.Topology) *rapid.Generator[Schedule] {
	var links []fabric.Link
	if topology != nil {
		links = slices.Collect(topology.Links())
	}
	rules := rapid.SliceOfN(rapid.Custom(drawRule), 0, 3)
	incidents := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) incident {
		link := oneOf(t, links...)
		end := oneOf(t, link.A, link.B)
		node := &topology.Nodes[end.Node]
		return incident{
			kind: incidentKind(upTo(t, len(incidentKinds)-1)), after: drawDuration(t), lasts: time.Millisecond + drawDuration(t),
			node: node.GUID, port: end.Port, where: fmt.Sprintf("%q port %d", node.Description, end.Port),
		}
	}), 0, 3)
	return rapid.Custom(func(t *rapid.T) Schedule {
		s := Schedule{rules: rules.Draw(t, "")}
		if maybe(t) {
			chance := func() float64 { return oneOf(t, 0, 0.01, 0.05, 0.2, 0.5) }
			s.faults = sim.Faults{
				Loss: chance(), Duplicate: chance(), Reorder: chance(), Seed: unsigned[uint64](t, 16),
				Delay: oneOf(t, 0, 100*time.Microsecond, time.Millisecond, 30*time.Millisecond),
			}
		}
		if len(links) > 0 {
			s.incidents = incidents.Draw(t, "")
		}
		return s
	})
}

func drawDuration(t *rapid.T) time.Duration {
	return oneOf(t, 0, 150*time.Microsecond, 3*time.Millisecond, 40*time.Millisecond, 300*time.Millisecond, 1100*time.Millisecond, 3*time.Second)
}

func drawRule(t *rapid.T) sim.Rule {
	r := sim.Rule{Skip: upTo(t, 30), Count: 1 + upTo(t, 7)}
	if rarely(t) {
		r.Skip, r.Segment = 0, uint32(1+upTo(t, 19))
	}
	switch upTo(t, 2) {
	case 0:
		r.Drop = true
	case 1:
		r.Duplicate = true
	default:
		r.Delay = time.Millisecond + drawDuration(t)
	}
	return r
}

type incident struct {
	kind         incidentKind
	after, lasts time.Duration
	node         mad.GUID
	port         mad.PortNum
	where        string
}

type incidentKind int

// What an incident does to a fabric without a built-in SM, or to a port that is down, may be refused.
// That leaves one fault fewer, which is no error.
var incidentKinds = []struct {
	text       string
	begin, end func(*sim.Fabric, sim.Port) error
}{
	{"unplug", func(_ *sim.Fabric, p sim.Port) error { return p.Unplug() }, func(_ *sim.Fabric, p sim.Port) error { return p.Plug() }},
	{"silence", func(_ *sim.Fabric, p sim.Port) error { return p.SetSilent(true) }, func(_ *sim.Fabric, p sim.Port) error { return p.SetSilent(false) }},
	{"make the SA busy", func(f *sim.Fabric, _ sim.Port) error { return f.SetSABusy(1 << 20) }, func(f *sim.Fabric, _ sim.Port) error { return f.SetSABusy(0) }},
	{"move the SM to", (*sim.Fabric).MoveSM, nil},
	{"redirect the SA to", (*sim.Fabric).RedirectSA, nil},
}

const busySA incidentKind = 2

// Start puts the faults in force on f, in place of its sim.Faults. stop ends them and mends the
// fabric, except that the SM and SA stay where they have moved. Call it before f is closed; a second
// call does nothing.
func (s Schedule) Start(f *sim.Fabric) (stop func(), err error) {
	steps, err := s.steps(f)
	if err != nil {
		return nil, fmt.Errorf("fuzz: the schedule is for another topology: %w", err)
	}
	if err := f.SetFaults(s.faults); err != nil {
		return nil, err
	}
	var removals []func()
	var running sync.WaitGroup
	ctx, cancel := context.WithCancel(context.Background())
	stop = sync.OnceFunc(func() {
		cancel()
		for _, remove := range removals {
			remove()
		}
		_ = f.SetFaults(sim.Faults{}) // fails only if f is closed
		running.Wait()
	})
	for _, r := range s.rules {
		remove, err := f.AddRule(r)
		if err != nil {
			stop()
			return nil, err
		}
		removals = append(removals, remove)
	}
	// What is due at once must not race with the caller's first request.
	for ; len(steps) > 0 && steps[0].at == 0; steps = steps[1:] {
		_ = steps[0].do(f, steps[0].port)
	}
	start := time.Now()
	running.Go(func() {
		for _, step := range steps {
			select {
			case <-time.After(step.at - time.Since(start)):
			case <-ctx.Done():
			}
			if ctx.Err() == nil || step.mends {
				_ = step.do(f, step.port)
			}
		}
	})
	return stop, nil
}

type step struct {
	at    time.Duration
	do    func(*sim.Fabric, sim.Port) error
	port  sim.Port
	mends bool
}

func (s Schedule) steps(f *sim.Fabric) (steps []step, err error) {
	for _, in := range s.incidents {
		port, err := f.Port(in.node.String(), in.port)
		if err != nil {
			return nil, err
		}
		kind := incidentKinds[in.kind]
		steps = append(steps, step{in.after, kind.begin, port, false})
		if kind.end != nil {
			steps = append(steps, step{in.after + in.lasts, kind.end, port, true})
		}
	}
	slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(a.at, b.at) })
	return steps, nil
}

func (s Schedule) isZero() bool {
	return s.faults == sim.Faults{Seed: s.faults.Seed} && len(s.rules)+len(s.incidents) == 0
}

// GoString lists the faults, which is what rapid prints.
func (s Schedule) GoString() string {
	if s.isZero() {
		return "no faults"
	}
	var parts []string
	if text := s.faults.String(); text != "" {
		parts = append(parts, text)
	}
	for _, r := range s.rules {
		parts = append(parts, describeRule(r))
	}
	for _, in := range s.incidents {
		kind := incidentKinds[in.kind]
		text := fmt.Sprintf("at %v %s", in.after, kind.text)
		if in.kind != busySA {
			text += " " + in.where
		}
		if kind.end != nil {
			text += " for " + in.lasts.String()
		}
		parts = append(parts, text)
	}
	return strings.Join(parts, "; ")
}

func describeRule(r sim.Rule) string {
	which := fmt.Sprintf("packets %d to %d", r.Skip+1, r.Skip+r.Count)
	if r.Segment != 0 {
		which = fmt.Sprintf("the first %d of segment %d", r.Count, r.Segment)
	}
	switch {
	case r.Drop:
		return "drop " + which
	case r.Duplicate:
		return "duplicate " + which
	}
	return fmt.Sprintf("delay %s by %v", which, r.Delay)
}
