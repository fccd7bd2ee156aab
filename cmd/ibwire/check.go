package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ibwire/ibwire/cluster"
	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/pma"
)

type checkFlags struct {
	fabric.CheckConfig
	since                   string
	tolerate, plans, expect []string
	strict, html, local     bool
}

func (a *app) check(c *command) action {
	c.Long = `Judge what is wrong with the fabric now, worst first. It changes nothing.

An Error is a present fault: an error counter that grows while check watches it
for a second, a link that is inactive or below what both ends support, a silent
node, a duplicate GUID or LID, a missing or second master SM, or a silent SA.
A Warning deserves a look: physical errors in the counters' totals, a link or
switch that falls short of its siblings, or mixed firmware.

With a TARGET it judges one node or host, and both ends of its cables. --local
does so for this host with no discovery, and also asks the SA.

The exit status is 3 if there is an Error, and with --strict also for a Warning.`
	c.Example = `  ibwire --sim fattree:8 check
  ibwire --sim fattree:8 check --interval 1s --routes
  ibwire --sim fattree:8 check leaf3
  ibwire check --local --expect ports=8,gbps=400
  ibwire check --since yesterday.snapshot
  ibwire check --plan cables.csv --html >fabric.html
  ibwire check --totals --tolerate LinkDownedCounter=2,PortXmitDiscards=100 --json`
	var f checkFlags
	c.Flags().StringSliceVar(&f.tolerate, "tolerate", nil, "accept error counters, or their growth, up to these `LIMITS`, each COUNTER=N")
	c.Flags().DurationVar(&f.Interval, "interval", 0, "judge only what happens in this `DURATION`, as in 30s")
	c.Flags().StringVar(&f.since, "since", "", "judge only what happened since the snapshot in `FILE`")
	c.Flags().BoolVar(&f.Totals, "totals", false, "take every error since the counters were last cleared for an Error, and do not wait")
	c.Flags().BoolVar(&f.strict, "strict", false, "exit with status 3 for a Warning too")
	c.Flags().BoolVar(&f.local, "local", false, "judge only this host's InfiniBand ports, or those of -C and -P")
	c.Flags().StringSliceVar(&f.expect, "expect", nil, "with --local, how many ports must be Active and how fast, as `ports=N,gbps=N`")
	c.Flags().BoolVar(&f.Routes, "routes", false, "also follow the forwarding tables, for black holes, loops and routes over dead links")
	c.Flags().BoolVar(&f.CreditLoops, "credit-loops", false, "as --routes, and also look for routes that can deadlock, assuming one VL")
	c.Flags().StringArrayVar(&f.plans, "plan", nil, "also compare the cabling with the CSV or topology in `FILE`; may be repeated")
	c.Flags().BoolVar(&f.html, "html", false, "print one self-contained page, with a picture of the fabric")
	return func(ctx context.Context, args []string) (err error) {
		switch {
		case c.given("interval") && c.given("since"):
			return usagef("--interval and --since each choose the earlier reading; give one of them")
		case f.Totals && (c.given("interval") || c.given("since")):
			return usagef("--totals takes one reading, and --interval and --since compare two; give one of them")
		case c.given("interval") && f.Interval <= 0:
			return usagef("--interval must be more than 0")
		case slices.Contains(f.plans, ""):
			return usagef("--plan is empty")
		case f.html && a.flags.json:
			return usagef("--html does not go with --json")
		case f.local && len(args) > 0:
			return usagef("give either a TARGET or --local")
		case c.given("expect") && (!f.local || len(f.expect) == 0):
			return usagef("--expect needs --local, and ports=N or gbps=N")
		case (f.local || len(args) > 0) && (f.Routes || f.CreditLoops || f.plans != nil || f.html):
			return usagef("--routes, --credit-loops, --plan and --html need the whole fabric, so no TARGET or --local")
		}
		if f.Tolerate, err = parseTolerated(f.tolerate); err != nil {
			return err
		}
		return a.checkFabric(ctx, &f)
	}
}

func parseTolerated(terms []string) (map[pma.Counter]uint64, error) {
	tolerated := map[pma.Counter]uint64{}
	for _, term := range terms {
		name, value, _ := strings.Cut(term, "=")
		var counter pma.Counter
		if err := counter.UnmarshalText([]byte(name)); err != nil {
			return nil, usagef("--tolerate: %w", err)
		}
		if !counter.IsError() {
			return nil, usagef("--tolerate: %v counts no errors, and is never a finding", counter)
		}
		limit, err := parseNumber("the limit of "+counter.String(), value, 64)
		if err != nil {
			return nil, err
		}
		tolerated[counter] = limit
	}
	return tolerated, nil
}

func (a *app) checkFabric(ctx context.Context, f *checkFlags) (err error) {
	if f.since != "" {
		if f.Since, err = readInput(a, f.since, fabric.ReadSnapshotFile); err != nil {
			return fmt.Errorf("--since: %w", err)
		}
		a.baseline = f.Since
	}
	plans := make([]*cluster.Plan, len(f.plans))
	for i, path := range f.plans {
		if plans[i], err = readInput(a, path, cluster.ReadPlanFile); err != nil {
			return fmt.Errorf("--plan: %w", err)
		}
		if t := plans[i].Topology; t != nil {
			t.ApplyNames(a.names)
		}
	}
	verdict, err := a.judge(ctx, f)
	if err != nil {
		return err
	}
	if a.replaying && f.Since == nil && !f.Totals {
		a.diag.printf("a replay's counters stand still, so only --since shows whether they grew")
		verdict.Watched = 0
	}
	if len(plans) > 0 {
		findings, err := cluster.CheckPlan(verdict.Snapshot.Topology, plans...)
		if err != nil {
			return fmt.Errorf("--plan: %w", err)
		}
		verdict.Add(findings...)
	}
	return a.reportVerdict(verdict, f)
}

// judge judges this host, a target or the whole fabric.
func (a *app) judge(ctx context.Context, f *checkFlags) (*fabric.Verdict, error) {
	if f.local {
		return a.judgeHost(ctx, f)
	}
	client, err := a.connectFabric(ctx)
	switch {
	case err != nil:
		return nil, err
	case len(a.targets) > 0:
		return client.JudgeAt(ctx, a.targets[0], &f.CheckConfig)
	}
	return client.Judge(ctx, &f.CheckConfig)
}

func (a *app) reportVerdict(v *fabric.Verdict, f *checkFlags) error {
	switch {
	case f.html:
		if a.partialInput != "" { // the page travels without the exit status
			v.Add(fabric.Finding{Fault: fabric.Unreadable, Severity: fabric.Error,
				Detail: "the result rests on " + a.partialInput + ", which is partial", Advice: "check again with a file that is whole"})
		}
		a.out.check(cluster.WriteHTML(a.out, v))
	case a.flags.json:
		printEach(a, v.Findings)
	default:
		a.printFindings(v.Findings)
	}
	if v.Count(fabric.Error) > 0 || f.strict && len(v.Findings) > 0 {
		return partialf("%v", v)
	}
	_ = a.out.flush() // so that on a terminal the summary comes last
	a.diag.printf("%v", v)
	return nil
}

// printFindings puts each end on a line of its own, for whoever looks for the cable.
func (a *app) printFindings(findings []fabric.Finding) {
	for _, f := range findings {
		a.out.linef("%s: %s: %s", f.Severity, f.Fault, f.Detail)
		a.out.linef("    %v", f.At)
		if f.Peer != (fabric.Endpoint{}) {
			a.out.linef("    %v", f.Peer)
		}
		a.out.linef("    try: %s", f.Advice)
	}
}
