package main

import (
	"context"
	"errors"
	"runtime/debug"
	"slices"
	"sync"

	"github.com/spf13/cobra"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/mellanox"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/smp"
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
	}
	cmd.RunE = a.runs(func(ctx context.Context, _ []string) error {
		if !cmd.Flags().Changed("no-firmware") {
			cfg.NoFirmware = a.flags.ibsim
		}
		return a.snapshot(ctx, &cfg)
	})
	cmd.Flags().BoolVar(&cfg.NoFirmware, "no-firmware", false, "send nothing in NVIDIA's vendor class (the default with --ibsim, where it can crash OpenSM)")
	cmd.Flags().BoolVar(&cfg.Routes, "routes", false, "also read every switch's unicast forwarding table")
	return cmd
}

func (a *app) snapshot(ctx context.Context, cfg *fabric.SnapshotConfig) error {
	if a.getenv("GOGC") == "" { // nearly all that is read is kept, and by default the heap would grow to twice that
		defer debug.SetGCPercent(debug.SetGCPercent(50))
	}
	_, client, err := a.connectFabric(ctx)
	if err != nil {
		return err
	}
	s, err := client.Snapshot(ctx, cfg)
	a.diag.endProgress()
	if s == nil {
		return err
	}
	if err == nil && a.partialInput != "" {
		cause := errors.New("it was taken of a simulation of a partial file")
		s.Omissions = append(s.Omissions, fabric.Omission{Part: fabric.PartFile, Fault: fabric.Unreadable, At: s.Local, Err: cause})
	}
	a.out.check(s.WriteJSON(a.out))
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
	if isTopology(s) {
		return a.simulate(s.Topology, cfg)
	}
	f, err := sim.FromSnapshot(s, cfg)
	if err != nil || cfg.NoSM {
		return f, err
	}
	warnIfAsked[smp.MulticastForwardingTable](a, f, path, "multicast routes")
	warnIfAsked[mellanox.AccessRegister](a, f, path, "sensor readings")
	if !slices.ContainsFunc(s.Nodes, func(n fabric.NodeSnapshot) bool { return n.LinearRoutes != nil }) {
		warnIfAsked[smp.LinearForwardingTable](a, f, path, "routes")
	}
	if !anyPort(s, func(p fabric.PortSnapshot) bool { return p.PortCounters != nil || p.PortCountersExtended != nil }) {
		warnIfAsked[pma.PortCounters](a, f, path, "counters")
	}
	if !anyPort(s, func(p fabric.PortSnapshot) bool { return p.PKeys != nil }) {
		warnIfAsked[smp.PKeyTable](a, f, path, "P_Keys")
	}
	return f, nil
}

// warnIfAsked keeps an answer that the simulator makes up from passing for the recorded fabric's.
func warnIfAsked[A any, P mad.Ptr[A]](a *app, f *sim.Fabric, path, what string) {
	warn := sync.OnceFunc(func() { a.diag.printf("warning: %s holds no %s, so these are the simulator's own", path, what) })
	_, _ = sim.Handle[A, P](f, 0, func(sim.Request, *A) error { // fails only for an attribute without a class
		warn()
		return errors.ErrUnsupported
	})
}

func anyPort(s *fabric.Snapshot, has func(fabric.PortSnapshot) bool) bool {
	return slices.ContainsFunc(s.Nodes, func(n fabric.NodeSnapshot) bool { return slices.ContainsFunc(n.Ports, has) })
}

// isTopology reports whether s holds no answer of any node.
func isTopology(s *fabric.Snapshot) bool {
	return !slices.ContainsFunc(s.Nodes, func(n fabric.NodeSnapshot) bool { return n.NodeInfo.BaseVersion != 0 }) &&
		!anyPort(s, func(p fabric.PortSnapshot) bool { return p.PortInfo != nil || p.PortCounters != nil })
}
