package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/ibwire/ibwire/cluster"
	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/internal/prose"
)

func (a *app) hosts(c *command) action {
	c.Long = `List each host and its cabled ports. A host's name is the first word of its
adapters' descriptions, or of their names in --node-name-map.

If part of the fabric could not be read, the exit status is 3.`
	c.Example = `  ibwire --sim fattree:8 hosts`
	return a.onFabric(func(ctx context.Context, client *fabric.Client) error {
		topology, err := a.discoverTopology(ctx, client)
		if topology == nil {
			return err
		}
		return printRows(a, a.namedHosts(topology), err, "Host Adapter Port LID Peer Port", func(t *table, h cluster.Host) {
			for _, p := range h.Ports {
				t.add(h.Name, nodeName(p.At), cellOf(p.At.PortNum), cellOf(p.At.LID), nodeName(p.Peer), cellOf(p.Peer.PortNum))
			}
		})
	})
}

// namedHosts warns of the adapters that are in none.
func (a *app) namedHosts(t *fabric.Topology) []cluster.Host {
	hosts, unnamed := cluster.Hosts(t)
	inHosts := 0
	for _, id := range unnamed {
		if t.Nodes[id].IsHost() {
			inHosts++
		}
	}
	switch builtIn := prose.Count(len(unnamed)-inHosts, "aggregation node"); {
	case inHosts > 0:
		a.diag.printf("warning: left out %s with a factory description or localhost, which --node-name-map can name, and %s",
			prose.Count(inHosts, "adapter"), builtIn)
	case len(unnamed) > 0:
		a.diag.printf("left out %s", builtIn)
	}
	return hosts
}

func (a *app) switches(c *command) action {
	c.Long = `List each switch and its place, worked out from the cabling. Tier 1 is the leaves.

If part of the fabric could not be read, the exit status is 3.`
	c.Example = `  ibwire --sim fattree:8 switches`
	return a.onFabric(func(ctx context.Context, client *fabric.Client) error {
		topology, err := a.discoverTopology(ctx, client)
		if topology == nil {
			return err
		}
		switches, regular := cluster.Switches(topology)
		if !regular && len(switches) > 0 {
			a.diag.printf("warning: the fabric is no tree, so a tier is only the distance from the nearest host")
		}
		return printRows(a, switches, err, "Switch GUID LID Tier Uplinks Downlinks", func(t *table, s cluster.Switch) {
			t.add(nodeName(s.At), cellOf(s.At.NodeGUID), cellOf(s.At.LID), cellOf(s.Tier), fmt.Sprint(s.Uplinks), fmt.Sprint(s.Downlinks))
		})
	})
}

// printSlurm leaves it to its caller to report that t is partial.
func (a *app) printSlurm(t *fabric.Topology) error {
	_ = a.namedHosts(t) // for its warning
	leftOut, err := cluster.WriteSlurm(a.out, t)
	if len(leftOut) > 0 {
		a.diag.printf("warning: left out %s that Slurm cannot name or that no switch serves, such as %q", prose.Count(len(leftOut), "host"), leftOut[0])
	}
	if errors.Is(err, fabric.ErrPartial) {
		return nil
	}
	return err
}
