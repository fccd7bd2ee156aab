package main

import (
	"context"
	"fmt"

	"github.com/ibwire/ibwire/fabric"
)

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
