package main

import (
	"context"
	"fmt"

	"github.com/ibwire/ibwire/fabric"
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
