package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/pma"
)

func (a *app) routes(c *command) action {
	c.Long = `Print each LID that has an entry in a switch's forwarding table, with its way out
and the port or multicast group that owns it. Port 0 is the switch itself.

` + targetHelp + `
So is SWITCH.

If the table is whole but an owner could not be looked up, the exit status is 3.`
	c.Example = `  ibwire --sim fattree:8 routes leaf0
  ibwire --sim fattree:8 routes spine1 --multicast --json`
	multicast := c.Flags().Bool("multicast", false, "print the multicast table")
	return a.onFabric(func(ctx context.Context, client *fabric.Client) error {
		if *multicast {
			routes, err := client.MulticastRoutes(ctx, a.targets[0])
			return printRows(a, routes, err, "LID Out Groups", func(t *table, r fabric.MulticastRoute) {
				t.add(r.LID.String(), listCell(r.Ports), listCell(r.MGIDs))
			})
		}
		routes, err := client.LinearRoutes(ctx, a.targets[0])
		return printRows(a, routes, err, "LID Out Owner Port PortGUID", func(t *table, r fabric.LinearRoute) {
			var port, guid string
			if r.Owner != (fabric.Endpoint{}) {
				port, guid = fmt.Sprint(r.Owner.PortNum), r.Owner.PortGUID.String()
			}
			t.add(r.LID.String(), fmt.Sprint(r.PortNum), nodeName(r.Owner), port, guid)
		})
	})
}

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

func (a *app) partitions(c *command) action {
	c.Long = `List the members of each partition, from the P_Key tables of the ports themselves.
It needs no SM_Key. A P_Key is shown without its membership bit.

If a node or table could not be read, the exit status is 3.`
	c.Example = "  ibwire --sim fattree:8 partitions"
	return a.onFabric(func(ctx context.Context, client *fabric.Client) error {
		members, err := client.Partitions(ctx)
		return printRows(a, members, err, "PKey Membership Node Port LID PortGUID", func(t *table, m fabric.PartitionMember) {
			at := m.At
			t.add(m.PKey.String(), string(m.Membership), nodeName(at), fmt.Sprint(at.PortNum), cellOf(at.LID), at.PortGUID.String())
		})
	})
}
