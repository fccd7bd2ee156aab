package main

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/transport/sim"
)

func (a *app) snapshotCommand() *cobra.Command {
	var cfg fabric.SnapshotConfig
	cmd := &cobra.Command{
		Use:   "snapshot",
		Short: "Print the whole state of the fabric",
		Long: `Read the topology, every port's settings, counters and P_Keys, the subnet
managers and the firmware, and print them as one JSON object a line, with no
M_Key or SM_Key. The output works as a --sim file, and for check --since.

If part of the fabric could not be read, the output says which, and the exit
status is 3.`,
		Example: `  ibwire --sim fattree:8 snapshot --routes >fabric.snapshot
  ibwire --sim fabric.snapshot check`,
		Args:              takes(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              a.runs(func(ctx context.Context, _ []string) error { return a.snapshot(ctx, &cfg) }),
	}
	cmd.Flags().BoolVar(&cfg.Routes, "routes", false, "also read every switch's unicast forwarding table")
	return cmd
}

func (a *app) snapshot(ctx context.Context, cfg *fabric.SnapshotConfig) error {
	_, client, err := a.connectFabric(ctx)
	if err != nil {
		return err
	}
	s, err := client.Snapshot(ctx, cfg)
	a.diag.endProgress()
	if s == nil {
		return err
	}
	a.out.check(s.Write(a.out))
	_ = a.out.flush() // so that on a terminal the failures come last
	t := s.Topology
	for _, f := range t.Failures[:min(len(t.Failures), mostFailuresShown)] {
		a.diag.printf("%v", f)
	}
	for _, o := range s.Omissions[:min(len(s.Omissions), mostFailuresShown)] {
		a.diag.printf("%v: %v", t.Endpoint(o.At), o)
	}
	if err != nil {
		return partialf("the snapshot is partial: it has %s, with %s and %s",
			count(len(t.Nodes), "node"), count(len(t.Failures), "failure"), count(len(s.Omissions), "omission"))
	}
	return nil
}

// simulateFile starts the simulator from a topology, a snapshot or a .db_csv. A file that says it is
// partial has the command's result count as partial too.
func (a *app) simulateFile(path string, cfg *sim.Config) (*sim.Fabric, error) {
	s, err := fabric.ReadSnapshotFile(path)
	if errors.Is(err, fabric.ErrPartial) {
		a.diag.printf("warning: %v", err)
		a.partialInput, err = path, nil
	}
	if err != nil {
		return nil, err
	}
	s.Topology.ApplyNames(a.names)
	if !slices.ContainsFunc(s.Nodes, hasAnswers) {
		return a.simulate(s.Topology, cfg)
	}
	return sim.FromSnapshot(s, cfg)
}

func hasAnswers(n fabric.NodeSnapshot) bool {
	return n.NodeInfo.BaseVersion != 0 || slices.ContainsFunc(n.Ports, func(p fabric.PortSnapshot) bool { return p.PortInfo != nil })
}
