package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/pma"
)

func (a *app) checkCommand() *cobra.Command {
	var tolerate []string
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Find what is wrong with the fabric",
		Long: `Sweep the fabric for links that are slower or narrower than both ends support,
error counters, inactive links, silent nodes, and duplicate GUIDs or LIDs.
It changes nothing.

A healthy fabric has no findings. With any, the exit status is 3.`,
		Example: `  ibwire --sim fattree:8 check
  ibwire check --tolerate LinkDownedCounter=2,PortXmitDiscards=100 --json`,
		Args:              takes(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              a.runs(func(ctx context.Context, _ []string) error { return a.check(ctx, tolerate) }),
	}
	cmd.Flags().StringSliceVar(&tolerate, "tolerate", nil, "accept error counters up to these `LIMITS`, each COUNTER=N")
	return cmd
}

func (a *app) check(ctx context.Context, tolerate []string) error {
	cfg := &fabric.CheckConfig{Tolerate: map[pma.Counter]uint64{}}
	for _, term := range tolerate {
		name, value, _ := strings.Cut(term, "=")
		var counter pma.Counter
		if err := counter.UnmarshalText([]byte(name)); err != nil {
			return usagef("--tolerate: %w", err)
		}
		if !counter.IsError() {
			return usagef("--tolerate: %v counts no errors, and is never a finding", counter)
		}
		limit, err := parseNumber("the limit of "+counter.String(), value, 64)
		if err != nil {
			return err
		}
		cfg.Tolerate[counter] = limit
	}

	_, client, err := a.connectFabric(ctx)
	if err != nil {
		return err
	}
	findings, err := client.Check(ctx, cfg)
	a.diag.endProgress()
	if err != nil {
		return err
	}
	if len(findings) == 0 {
		a.diag.printf("no findings in %s and %s", count(a.progress.Nodes, "node"), count(a.progress.Links, "link"))
		return nil
	}
	if a.flags.json {
		printEach(a, findings)
	} else {
		a.printFindings(findings)
	}
	return partialf("%s", count(len(findings), "finding"))
}

// printFindings puts each end on a line of its own, for whoever looks for the cable.
func (a *app) printFindings(findings []fabric.Finding) {
	for _, f := range findings {
		a.out.linef("%s: %s", f.Fault, f.Detail)
		a.out.linef("    %v", f.At)
		if f.Peer != (fabric.Endpoint{}) {
			a.out.linef("    %v", f.Peer)
		}
	}
}
