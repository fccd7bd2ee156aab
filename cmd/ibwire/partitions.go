package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/ibwire/ibwire/fabric"
)

func (a *app) partitionsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "partitions",
		Short: "List each partition's full and limited members",
		Long: `List the members of each partition, from the P_Key tables of the ports themselves.
It needs no SM_Key. A P_Key is shown without its membership bit.

If a node or table could not be read, the exit status is 3.`,
		Example:           "  ibwire --sim fattree:8 partitions",
		Args:              takes(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              a.runs(a.partitions),
	}
}

func (a *app) partitions(ctx context.Context, _ []string) error {
	_, client, err := a.connectFabric(ctx)
	if err != nil {
		return err
	}
	members, err := client.Partitions(ctx)
	return printRows(a, members, err, partitionTable)
}

func partitionTable(members []fabric.PartitionMember) *table {
	t := newTable("PKey", "Membership", "Node", "Port", "LID", "PortGUID")
	for _, m := range members {
		t.add(m.PKey.String(), string(m.Membership), nodeName(m.At), fmt.Sprint(m.At.PortNum), cellOf(m.At.LID), m.At.PortGUID.String())
	}
	return t
}
