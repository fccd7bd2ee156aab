package main

import (
	"context"
	"fmt"

	"github.com/ibwire/ibwire/fabric"
)

func (a *app) links(c *command) action {
	c.Long = `List the ports of one node, or of all: each port of a switch, up or down, and the
cabled ports of adapters and routers. It needs no subnet manager.

` + targetHelp + `

If a port or its peer could not be read, the exit status is 3.`
	c.Example = `  ibwire --sim fattree:8 links leaf0
  ibwire --sim fattree:8 links --json`
	return a.onFabric(func(ctx context.Context, client *fabric.Client) error {
		if len(a.targets) > 0 {
			return a.printLinks(client.LinksAt(ctx, a.targets[0]))
		}
		return a.printLinks(client.Links(ctx))
	})
}

func (a *app) printLinks(ports []fabric.PortStatus, err error) error {
	return printRows(a, ports, err, "Node LID Port State Physical Width Speed Peer LID Port", func(t *table, p fabric.PortStatus) {
		t.add(nodeName(p.At), cellOf(p.At.LID), cellOf(p.At.PortNum), cellOf(p.PortState), cellOf(p.PhysState),
			cellOutOf(p.Width, p.BestWidth), cellOutOf(p.Speed, p.BestSpeed),
			nodeName(p.Peer), cellOf(p.Peer.LID), cellOf(p.Peer.PortNum))
	})
}

// cellOutOf gives "1x/4x" for a link that runs below its best.
func cellOutOf[T comparable](v, best T) string {
	if best == *new(T) {
		return cellOf(v)
	}
	return fmt.Sprintf("%v/%v", v, best)
}
