package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/pma"
)

func (a *app) trace(c *command) action {
	c.Long = `Follow the switches' forwarding tables from SOURCE to TARGET, and print each
cable with its width, speed and the error counters of both ends.

` + targetHelp + `
So is SOURCE.

If the path breaks, the hops up to there are printed and the exit status is 1.
If only some counters could not be read, it is 3.`
	c.Example = `  ibwire --sim fattree:8 trace host0 host31
  ibwire --sim fattree:8 trace dr:0 9 --json`
	return a.onFabric(func(ctx context.Context, client *fabric.Client) error {
		source, target := a.targets[0], a.targets[1]
		hops, err := client.Trace(ctx, source, target)
		if len(hops) > 0 { // also of a path that breaks
			printTable(a, hops, "Hop From LID Port To LID Port Width Speed Errors", addHop)
		} else if err == nil {
			a.diag.printf("no hops: %v and %v are the same port", source, target)
		}
		return markPartial(err)
	})
}

func addHop(t *table, h fabric.Hop) {
	var errs []string
	note := func(side string, counters *pma.Counters) {
		if counters == nil {
			errs = append(errs, side+": unread")
		} else if text := (&reading{counters: *counters}).errorsText(); text != "" {
			errs = append(errs, side+": "+text)
		}
	}
	note("from", h.FromCounters)
	note("to", h.ToCounters)
	t.add(fmt.Sprint(len(t.rows)), nodeName(h.From), h.From.LID.String(), fmt.Sprint(h.From.PortNum),
		nodeName(h.To), h.To.LID.String(), fmt.Sprint(h.To.PortNum),
		h.Width.String(), h.Speed.String(), cmp.Or(strings.Join(errs, "; "), "none"))
}
