package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ibwire/ibwire/fabric"
)

func (a *app) routesCommand() *cobra.Command {
	var multicast bool
	cmd := &cobra.Command{
		Use:   "routes SWITCH",
		Short: "Print a switch's forwarding table",
		Long: `Print each LID that has an entry in a switch's forwarding table, with its way out
and the port or multicast group that owns it. Port 0 is the switch itself.

` + targetHelp + `
So is SWITCH.

If the table is whole but an owner could not be looked up, the exit status is 3.`,
		Example: `  ibwire --sim fattree:8 routes leaf0
  ibwire --sim fattree:8 routes spine1 --multicast --json`,
		Args:              takes(1, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              a.runs(func(ctx context.Context, args []string) error { return a.routes(ctx, args[0], multicast) }),
	}
	cmd.Flags().BoolVar(&multicast, "multicast", false, "print the multicast table")
	return cmd
}

func (a *app) routes(ctx context.Context, name string, multicast bool) error {
	target, err := parseTarget(name)
	if err != nil {
		return err
	}
	_, client, err := a.connectFabric(ctx)
	if err != nil {
		return err
	}
	if multicast {
		routes, err := client.MulticastRoutes(ctx, target)
		return printRows(a, routes, err, multicastRouteTable)
	}
	routes, err := client.LinearRoutes(ctx, target)
	return printRows(a, routes, err, linearRouteTable)
}

func linearRouteTable(routes []fabric.LinearRoute) *table {
	t := newTable("LID", "Out", "Owner", "Port", "PortGUID")
	for _, r := range routes {
		owner := make([]string, 3)
		if r.Owner != (fabric.Endpoint{}) {
			owner = []string{nodeName(r.Owner), fmt.Sprint(r.Owner.PortNum), r.Owner.PortGUID.String()}
		}
		t.add(append([]string{r.LID.String(), fmt.Sprint(r.PortNum)}, owner...)...)
	}
	return t
}

func multicastRouteTable(routes []fabric.MulticastRoute) *table {
	t := newTable("LID", "Out", "Groups")
	for _, r := range routes {
		t.add(r.LID.String(), listCell(r.Ports), listCell(r.MGIDs))
	}
	return t
}

// listCell has no blanks, so that it stays one column for awk.
func listCell[T any](values []T) string {
	texts := make([]string, len(values))
	for i, v := range values {
		texts[i] = fmt.Sprint(v)
	}
	return strings.Join(texts, ",")
}
