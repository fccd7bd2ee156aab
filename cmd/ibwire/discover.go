package main

import (
	"context"
	"errors"
	"slices"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/internal/prose"
)

func (a *app) discover(c *command) action {
	c.Long = `Find every node and cable by directed routes, which need no subnet manager, and
print them in ibnetdiscover's format and in a stable order. The output works as
a --sim file.

If part of the fabric could not be read, the output says which, and the exit
status is 3. It is also 3 if --diff finds a difference.`
	c.Example = `  ibwire --sim fattree:8 discover >fabric.topo
  ibwire --sim fattree:8 discover --diff fabric.topo
  ibwire --sim fattree:4 discover --dot | dot -Tsvg >fabric.svg
  ibwire --sim fattree:8 discover --slurm >topology.conf`
	dot := c.Flags().Bool("dot", false, "print a picture for Graphviz")
	slurm := c.Flags().Bool("slurm", false, "print Slurm's topology.conf, for its tree plugin")
	diff := c.Flags().String("diff", "", "print only what changed since the topology in `FILE`")
	return func(ctx context.Context, _ []string) (err error) {
		var before *fabric.Topology
		switch {
		case *dot && (a.flags.json || *diff != ""):
			return usagef("--dot goes with neither --json nor --diff")
		case *slurm && (a.flags.json || *diff != "" || *dot):
			return usagef("--slurm goes with none of --json, --diff and --dot")
		case *diff != "":
			if before, err = readInput(a, *diff, fabric.ReadFile); err != nil {
				return err
			}
			before.ApplyNames(a.names)
		}
		client, err := a.connectFabric(ctx)
		if err != nil {
			return err
		}
		t, err := a.discoverTopology(ctx, client)
		if t == nil {
			return err
		}

		var changes []fabric.Change
		switch {
		case before != nil:
			changes = fabric.Diff(before, t)
			printEach(a, changes)
		case *dot:
			a.out.check(t.WriteDOT(a.out))
		case *slurm:
			if err := a.printSlurm(t); err != nil {
				return err
			}
		case a.flags.json:
			a.out.check(t.WriteJSON(a.out))
		default:
			a.out.check(t.WriteText(a.out))
		}
		a.reportFailures(t)
		switch {
		case len(t.Failures) > 0:
			return partialf("the topology is partial: found %s, with %s",
				prose.Count(len(t.Nodes), "node"), prose.Count(len(t.Failures), "failure"))
		case len(changes) > 0:
			return partialf("%s from %s", prose.Count(len(changes), "difference"), *diff)
		}
		return nil
	}
}

// discoverTopology returns a topology, which with an error is partial, or nil.
func (a *app) discoverTopology(ctx context.Context, client *fabric.Client) (*fabric.Topology, error) {
	t, err := client.Discover(ctx)
	if err != nil || a.flags.sim == "" || a.partialInput != a.flags.sim {
		return t, err
	}
	// What is written of it travels without the exit status, and so must say that it is partial.
	local, err := a.port.Info(ctx)
	if err != nil {
		return nil, err
	}
	at := fabric.NodeID(slices.IndexFunc(t.Nodes, func(n fabric.Node) bool { return n.GUID == local.NodeGUID }))
	t.Failures = []fabric.Failure{{Fault: fabric.Unreadable, At: fabric.End{Node: at}, Err: errPartialSimulation}}
	return t, nil
}

var errPartialSimulation = errors.New("it was taken of a simulation of a partial file")

// mostFailuresShown keeps a dead rack from burying the rest of standard error.
// The result itself lists them all.
const mostFailuresShown = 20

func (a *app) reportFailures(t *fabric.Topology) {
	_ = a.out.flush() // so that on a terminal the failures come last
	for _, f := range t.Failures[:min(len(t.Failures), mostFailuresShown)] {
		a.diag.printf("%v", f)
	}
}
