package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/internal/prose"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/umad"
)

// A perfRun is one run of perf, on the ports behind one LID.
type perfRun struct {
	*app
	reset, fec bool
	interval   time.Duration
	ports      []mad.PortNum

	at     fabric.Endpoint // if it is one of a host's ports
	addr   umad.Addr
	client *pma.Client
	locate func() (fabric.Location, error) // sends SMPs, so it is called only when needed
	subnet *smp.Client                     // for --fec

	readings []reading
	err      error // of all that went wrong so far
}

// A reading is the counters of one port, or with seconds their growth in that time.
type reading struct {
	port     mad.PortNum
	covers   []mad.PortNum // the ports whose counters it shows in full, which --reset may clear
	counters pma.Counters
	fec      pma.FECCounters
	time     time.Time
	seconds  float64
	wasReset bool // someone cleared a counter in those seconds
}

func (a *app) perf(c *command) action {
	c.Long = `Read the counters of a port, each in the widest form that the port has.
PortXmitData and PortRcvData are in bytes.

` + targetHelp + `
Without PORT: the port of an adapter, or every port of a switch or host. Port 255
is the sum of all.`
	c.Example = `  ibwire --sim fattree:8 perf leaf0
  ibwire --sim fattree:8 perf host3 --json
  ibwire --sim fattree:8 perf leaf0 --interval 1s
  ibwire --sim fattree:8 perf leaf0 5 --reset`
	r := &perfRun{app: a}
	c.Flags().BoolVar(&r.reset, "reset", false, "clear the counters once all of them have been printed")
	c.Flags().BoolVar(&r.fec, "fec", false, "read the error correction counters instead")
	c.Flags().DurationVar(&r.interval, "interval", 0, "read twice, this `DURATION` apart, and print the growth per second")
	return func(ctx context.Context, args []string) error {
		switch {
		case c.given("interval") && r.interval <= 0:
			return usagef("--interval must be more than 0")
		case r.interval > 0 && (r.reset || r.fec):
			return usagef("--interval goes with neither --reset nor --fec")
		case len(args) == 2:
			n, err := parseNumber("PORT", args[1], 8)
			if err != nil {
				return err
			}
			r.ports = []mad.PortNum{mad.PortNum(n)}
		}
		finder, err := a.connectFabric(ctx)
		if err != nil {
			return err
		}
		if a.replaying && r.interval > 0 { // rates of 0 would pass for an idle port
			return usagef("a replay's counters stand still; leave out --interval")
		}
		switch runs, err := r.findAll(ctx, finder, a.targets[0]); {
		case runs != nil:
			return r.runAll(ctx, runs, err)
		case errors.Is(err, errors.ErrUnsupported):
			return fmt.Errorf("%w\nwith a LID and a PORT, perf needs no subnet management", err)
		default:
			return err
		}
	}
}

// findAll returns a run for each port of a host, and otherwise one. With runs, an error says that the
// host may have more, or which of its ports cannot be asked.
func (r *perfRun) findAll(ctx context.Context, finder *fabric.Client, target fabric.Target) (runs []*perfRun, err error) {
	var ports []fabric.Location
	switch {
	case r.reset && target.LID == 0: // a LID is printed as itself, so whoever answers to it is the node that was meant
		ports, err = finder.ResolveForChange(ctx, target)
		// Only the SA can find an alias GUID, or any GUID for a port that cannot send SMPs.
		if target.Name == "" && (errors.Is(err, fabric.ErrNotFound) || errors.Is(err, errors.ErrUnsupported)) {
			err = nil
		} else if err != nil {
			err = fmt.Errorf("nothing was cleared: %w", err)
		}
	case target.Name != "":
		ports, err = finder.ResolveAll(ctx, target)
	}
	switch {
	case ports == nil && err == nil:
		if err := r.find(ctx, finder, target); err != nil {
			return nil, err
		}
		return []*perfRun{r}, nil
	case len(ports) > 1 && r.ports != nil:
		return nil, usagef("%v is a host with %d ports; with PORT, name one of its adapters", target, len(ports))
	}
	for _, port := range ports {
		run := *r
		run.at = port.Endpoint
		switch failure := run.find(ctx, finder, fabric.Target{Route: port.Route}); {
		case failure == nil:
			runs = append(runs, &run)
		case r.reset:
			return nil, failure
		default:
			err = errors.Join(err, failure)
		}
	}
	return runs, err
}

// find fills in the address, and the ports if none was given.
func (r *perfRun) find(ctx context.Context, finder *fabric.Client, target fabric.Target) (err error) {
	r.locate = sync.OnceValues(func() (fabric.Location, error) { return finder.Resolve(ctx, fabric.Target{LID: r.addr.LID}) })
	if r.addr, err = finder.ResolveAddr(ctx, target); err != nil || r.ports != nil {
		return err
	}
	at, err := r.locate()
	if r.ports = at.Ports(); err == nil && r.ports == nil {
		return fmt.Errorf("%v says that it has %s; give a PORT", at.Endpoint, prose.Count(int(at.NumPorts), "port"))
	}
	return err
}

// runAll has the ports of a host share one interval. unseen says why there may be more of them.
func (r *perfRun) runAll(ctx context.Context, runs []*perfRun, unseen error) error {
	r.diag.endProgress()
	client, err := pma.NewClient(ctx, r.port, &pma.Config{Agent: r.briefAgent()})
	if err != nil {
		return err
	}
	r.onClose(client.Close)
	for _, run := range runs {
		run.client = client.WithKey(r.classKey(mad.ClassPerf, run.addr, 0))
		run.read(ctx, run.ports)
	}
	if r.interval > 0 && slices.ContainsFunc(runs, func(run *perfRun) bool { return run.readings != nil }) {
		if err := pause(ctx, r.interval); err != nil {
			return err
		}
	}
	errs := make([]error, len(runs))
	for i, run := range runs {
		if (len(runs) > 1 || unseen != nil) && !r.flags.json {
			r.out.linef("%v:", run.at)
		}
		errs[i] = run.finish(ctx)
	}
	if err = errors.Join(append(errs, unseen)...); err != nil && slices.Contains(errs, nil) && ctx.Err() == nil {
		return partialf("%w", err)
	}
	return err
}

// eachPort goes on past a port that is refused, but not past silence.
func (r *perfRun) eachPort(ports []mad.PortNum, do func(mad.PortNum) error) {
	for _, port := range ports {
		err := do(port)
		r.err = errors.Join(r.err, err)
		if _, refused := errors.AsType[mad.StatusError](err); err != nil && !refused {
			return
		}
	}
}

func (r *perfRun) read(ctx context.Context, ports []mad.PortNum) {
	r.readings = nil
	r.eachPort(ports, func(port mad.PortNum) (err error) {
		p := reading{port: port, covers: []mad.PortNum{port}}
		if r.fec {
			err = r.readFEC(ctx, &p)
		} else {
			err = r.readCounters(ctx, &p)
		}
		if p.time = time.Now(); err == nil {
			r.readings = append(r.readings, p)
		}
		return err
	})
}

func (r *perfRun) readCounters(ctx context.Context, p *reading) (err error) {
	if p.counters, err = r.client.Counters(ctx, r.addr, p.port); p.port != pma.AllPorts || !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	at, err := r.locate()
	if err != nil {
		return fmt.Errorf("the agent cannot select all ports at once, and their number is unknown: %w", err)
	}
	p.covers = nil
	for i := range mad.PortNum(at.NumPorts) {
		p.covers = append(p.covers, i+1)
	}
	p.counters, err = r.client.Total(ctx, r.addr, at.NumPorts)
	return err
}

func (r *perfRun) readFEC(ctx context.Context, p *reading) (err error) {
	// Without a way to send SMPs, the agents that have only one layout can still be read.
	at, noSubnet := r.locate()
	if noSubnet == nil && r.subnet == nil {
		if r.subnet, noSubnet = smp.NewClient(ctx, r.port, &smp.Config{Agent: r.briefAgent(), MKey: at.MKey}); noSubnet == nil {
			r.onClose(r.subnet.Close)
		}
	}
	switch p.fec, err = r.client.FECCounters(ctx, r.addr, p.port, r.subnet, at.Route); {
	case errors.Is(err, pma.ErrFECLayout):
		p.covers = nil
	case err != nil:
		return errors.Join(err, noSubnet)
	}
	return nil
}

// finish prints the readings, or else their growth, and serves --reset.
func (r *perfRun) finish(ctx context.Context) error {
	if r.interval > 0 {
		r.readGrowth(ctx)
	}
	r.print()
	var shown, unsettled []mad.PortNum
	for _, p := range r.readings {
		if shown = append(shown, p.covers...); p.covers == nil {
			unsettled = append(unsettled, p.port)
		}
	}
	if r.reset {
		r.clear(ctx, shown)
	}
	if unsettled != nil {
		r.err = errors.Join(r.err, fmt.Errorf(
			"the FECModeActive of port %s does not settle the layout, so only two counters are shown and none is cleared\n"+
				"if you know the layout: ibwire get perf PortExtendedSpeedsCountersRSFEC %v PortSelect=%d",
			listCell(unsettled), r.addr.LID, unsettled[0]))
	}
	switch {
	case r.err == nil || r.readings == nil || len(r.ports) == 1 && unsettled == nil || ctx.Err() != nil:
		return r.err
	case len(r.readings) < len(r.ports):
		return partialf("%w\nread %d of %s", r.err, len(r.readings), prose.Count(len(r.ports), "port"))
	}
	return partialf("%w", r.err)
}

// readGrowth reads again the ports that answered.
func (r *perfRun) readGrowth(ctx context.Context) {
	var ports []mad.PortNum
	earlier := r.readings
	for _, p := range earlier {
		ports = append(ports, p.port)
	}
	r.read(ctx, ports)
	for i := range r.readings {
		now := &r.readings[i]
		then := earlier[slices.Index(ports, now.port)]
		now.seconds = now.time.Sub(then.time).Seconds()
		if now.counters, now.wasReset = now.counters.Since(then.counters); now.wasReset {
			r.diag.printf("warning: counters of port %d were reset meanwhile, so its rates may be too low", now.port)
		}
	}
}

// clear waits until the output has been written, so that no count is lost unseen.
func (r *perfRun) clear(ctx context.Context, ports []mad.PortNum) {
	if r.out.flush() != nil {
		r.err = errors.Join(r.err, fmt.Errorf("no counter of LID %v was cleared, as their values could not be written out", r.addr.LID))
		return
	}
	r.eachPort(ports, func(port mad.PortNum) error {
		if r.fec {
			all := pma.PortExtendedSpeedsCounters{PortSelect: port, CounterSelect: math.MaxUint64}
			return r.client.Do(ctx, mad.MethodSet, r.addr, 0, &all)
		}
		return r.client.Reset(ctx, r.addr, port)
	})
}
