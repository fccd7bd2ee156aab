package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/umad"
)

type perfFlags struct {
	reset, fec bool
	interval   time.Duration
}

func (a *app) perfCommand() *cobra.Command {
	var f perfFlags
	cmd := &cobra.Command{
		Use:   "perf TARGET [PORT]",
		Short: "Read port counters",
		Long: `Read the counters of a port, each in the widest form that the port has.
PortXmitData and PortRcvData are in bytes.

` + targetHelp + `
Without PORT: the port of an adapter, or every port of a switch. Port 255 is the
sum of all.`,
		Example: `  ibwire --sim fattree:8 perf leaf0
  ibwire --sim fattree:8 perf host3 --json
  ibwire --sim fattree:8 perf leaf0 --interval 1s
  ibwire --sim fattree:8 perf leaf0 5 --reset`,
		Args:              takes(1, 2),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	cmd.RunE = a.runs(func(ctx context.Context, args []string) error {
		switch {
		case cmd.Flags().Changed("interval") && f.interval <= 0:
			return usagef("--interval must be more than 0")
		case f.interval > 0 && (f.reset || f.fec):
			return usagef("--interval goes with neither --reset nor --fec")
		}
		return a.perf(ctx, args, &f)
	})
	cmd.Flags().BoolVar(&f.reset, "reset", false, "clear the counters after reading them")
	cmd.Flags().BoolVar(&f.fec, "fec", false, "read the error correction counters instead")
	cmd.Flags().DurationVar(&f.interval, "interval", 0, "read twice, this `DURATION` apart, and print the growth per second")
	return cmd
}

// A reading is the counters of one port.
type reading struct {
	port     mad.PortNum
	counters pma.Counters
	time     time.Time
}

func (a *app) perf(ctx context.Context, args []string, f *perfFlags) error {
	target, err := parseTarget(args[0])
	if err != nil {
		return err
	}
	var ports []mad.PortNum
	if len(args) == 2 {
		n, err := parseNumber("PORT", args[1], 8)
		if err != nil {
			return err
		}
		ports = append(ports, mad.PortNum(n))
	}

	t, finder, err := a.connectFabric(ctx)
	if err != nil {
		return err
	}
	var addr umad.Addr
	if ports == nil {
		addr, ports, err = a.portsOf(ctx, t, finder, target)
	} else {
		addr, err = a.addressOf(ctx, t, finder, target)
	}
	if err != nil {
		return err
	}
	client, err := pma.NewClient(ctx, t, &pma.Config{Agent: a.briefAgent()})
	if err != nil {
		return err
	}
	a.onClose(client.Close)
	if f.fec {
		return a.perfFEC(ctx, t, finder, client, addr, ports, f.reset)
	}

	reader := &portReader{client: client, addr: addr, reset: f.reset}
	reader.countPorts = func() (uint8, error) { return a.countPorts(ctx, t, finder, fabric.Target{LID: addr.LID}) }
	readings, err := reader.read(ctx, ports)
	read := len(readings)
	if f.interval == 0 {
		a.printReadings(addr.LID, readings)
	} else if read > 0 {
		rates, laterErr := reader.ratesSince(ctx, readings, f.interval)
		a.printRates(addr.LID, rates)
		read, err = len(rates), errors.Join(err, laterErr)
	}
	if err != nil && read > 0 && len(ports) > 1 && ctx.Err() == nil {
		return partialf("%w\nread %d of %s", err, read, count(len(ports), "port"))
	}
	return err
}

// portsOf returns the ports that a target stands for.
func (a *app) portsOf(ctx context.Context, t umad.Transport, c *fabric.Client, target fabric.Target) (umad.Addr, []mad.PortNum, error) {
	var addr umad.Addr
	var err error
	if target.GUID != 0 || !target.GID.IsZero() { // the SA may spare a discovery
		if addr, err = a.addressOf(ctx, t, c, target); err == nil && addr.LID != 0 {
			target = fabric.Target{LID: addr.LID}
		}
	}
	var at fabric.Location
	if err == nil {
		at, err = a.resolve(ctx, c, target)
	}
	if errors.Is(err, errors.ErrUnsupported) {
		err = fmt.Errorf("%w\nwith a LID and a PORT, perf needs no subnet management", err)
	}
	if err == nil && addr.LID == 0 {
		addr, err = c.ResolveAddr(ctx, fabric.Target{LID: at.Endpoint.LID})
	}
	if err != nil || at.Endpoint.NodeType != smp.Switch {
		return addr, []mad.PortNum{at.Endpoint.PortNum}, err
	}
	client, err := a.smpClient(ctx, t)
	if err != nil {
		return addr, nil, err
	}
	info, err := smp.Get[smp.NodeInfo](ctx, client.WithMKey(at.MKey), at.Route, 0)
	ports := make([]mad.PortNum, info.NumPorts)
	for i := range ports {
		ports[i] = mad.PortNum(i + 1)
	}
	return addr, ports, err
}

func (a *app) countPorts(ctx context.Context, t umad.Transport, c *fabric.Client, target fabric.Target) (uint8, error) {
	var info smp.NodeInfo
	err := a.getSMP(ctx, t, c, target, 0, &info)
	return info.NumPorts, err
}

// A portReader reads the ports of one performance agent.
type portReader struct {
	client     *pma.Client
	addr       umad.Addr
	reset      bool
	countPorts func() (uint8, error) // asked only if the agent cannot add up its ports
}

// read goes on past a port that is refused, but not past silence. It clears
// only what it has read, so no count is lost unseen.
func (r *portReader) read(ctx context.Context, ports []mad.PortNum) (readings []reading, _ error) {
	var errs []error
	for _, port := range ports {
		counters, covered, err := r.readPort(ctx, port)
		if err == nil {
			readings = append(readings, reading{port, counters, time.Now()})
		}
		for i := 0; r.reset && err == nil && i < len(covered); i++ {
			err = r.client.Reset(ctx, r.addr, covered[i])
		}
		if err != nil {
			errs = append(errs, err)
			if _, refused := errors.AsType[mad.StatusError](err); !refused {
				break
			}
		}
	}
	return readings, errors.Join(errs...)
}

// readPort also returns the ports that it asked about.
func (r *portReader) readPort(ctx context.Context, port mad.PortNum) (_ pma.Counters, covered []mad.PortNum, _ error) {
	counters, err := r.client.Counters(ctx, r.addr, port)
	if port != pma.AllPorts || !errors.Is(err, errors.ErrUnsupported) {
		return counters, []mad.PortNum{port}, err
	}
	n, err := r.countPorts()
	if err != nil {
		return counters, nil, fmt.Errorf("the agent cannot select all ports at once, and their number is unknown: %w", err)
	}
	for i := range n {
		covered = append(covered, mad.PortNum(i+1))
	}
	counters, err = r.client.Total(ctx, r.addr, n)
	return counters, covered, err
}

// trafficCounters have a column each in a table of ports.
var trafficCounters = []pma.Counter{pma.PortXmitData, pma.PortRcvData, pma.PortXmitPkts, pma.PortRcvPkts, pma.PortXmitWait}

func (a *app) printReadings(lid mad.LID, readings []reading) {
	switch {
	case a.flags.json:
		for _, r := range readings {
			counters, err := r.counters.MarshalJSON()
			if a.out.check(err); err == nil {
				fmt.Fprintf(a.out, "{\"LID\":%d,\"PortNum\":%d,%s\n", lid, r.port, counters[1:])
			}
		}
	case len(readings) == 1:
		r := readings[0]
		t := newTable("Counter", fmt.Sprintf("LID %d port %d", lid, r.port))
		for counter := range r.counters.All() {
			t.add(counter.String(), counterText(r.counters, counter))
		}
		a.out.table(t)
	case len(readings) > 1:
		heading := []string{"Port"}
		for _, counter := range trafficCounters {
			heading = append(heading, counter.String())
		}
		t := newTable(append(heading, "Errors")...)
		for _, r := range readings {
			cells := []string{fmt.Sprint(r.port)}
			for _, counter := range trafficCounters {
				cells = append(cells, counterText(r.counters, counter))
			}
			t.add(append(cells, errorCounters(&r.counters))...)
		}
		a.out.table(t)
	}
}

// counterText is empty for a counter that the port lacks.
func counterText(c pma.Counters, counter pma.Counter) string {
	value, ok := c.Value(counter)
	switch {
	case !ok:
		return ""
	case c.Saturated(counter):
		return fmt.Sprint(value, " (saturated)")
	}
	return strconv.FormatUint(value, 10)
}

// errorCounters lists the error counters that are not zero.
func errorCounters(c *pma.Counters) string {
	if c == nil {
		return "unread"
	}
	var text string
	for counter, value := range c.All() {
		if counter.IsError() && value > 0 {
			text += fmt.Sprintf(", %v=%s", counter, counterText(*c, counter))
		}
	}
	if text == "" {
		return "none"
	}
	return text[2:]
}
