package main

import (
	"context"
	"runtime/debug"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/internal/prose"
)

func (a *app) snapshot(c *command) action {
	c.Long = `Read the topology, every port's settings, counters and P_Keys, the subnet
managers, firmware and temperatures, and print them as one JSON object a line,
with no M_Key or SM_Key. The output works as a --sim file, and for check --since.

If part of the fabric could not be read, the output says which, and the exit
status is 3.`
	c.Example = `  ibwire --sim fattree:8 snapshot --routes >fabric.snapshot
  ibwire --sim fabric.snapshot check`
	var cfg fabric.SnapshotConfig
	c.Flags().BoolVar(&cfg.NoFirmware, "no-firmware", false, "send nothing in NVIDIA's vendor class (the default with --ibsim, whose nodes do not answer it)")
	c.Flags().BoolVar(&cfg.Routes, "routes", false, "also read every switch's unicast forwarding table")
	return func(ctx context.Context, _ []string) error {
		if !c.given("no-firmware") {
			cfg.NoFirmware = a.flags.ibsim
		}
		if a.getenv("GOGC") == "" { // nearly all that is read is kept, and by default the heap would grow to twice that
			defer debug.SetGCPercent(debug.SetGCPercent(50))
		}
		client, err := a.connectFabric(ctx)
		if err != nil {
			return err
		}
		s, err := client.Snapshot(ctx, &cfg)
		if s == nil {
			return err
		}
		if err == nil && a.partialInput != "" {
			s.Omissions = append(s.Omissions,
				fabric.Omission{Part: fabric.PartFile, Fault: fabric.Unreadable, At: s.Local, Err: errPartialSimulation})
		}
		a.out.check(s.WriteJSON(a.out))
		t := s.Topology
		a.reportFailures(t)
		for _, o := range s.Omissions[:min(len(s.Omissions), mostFailuresShown)] {
			a.diag.printf("%v: %v", t.Endpoint(o.At), o)
		}
		if err != nil {
			return partialf("the snapshot is partial: it has %s, with %s and %s",
				prose.Count(len(t.Nodes), "node"), prose.Count(len(t.Failures), "failure"), prose.Count(len(s.Omissions), "omission"))
		}
		return nil
	}
}
