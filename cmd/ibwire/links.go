package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/ibwire/ibwire/fabric"
)

func (a *app) linksCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "links [TARGET]",
		Short: "List ports with their peers, states, widths and speeds",
		Long: `List the ports of one node, or of all: each port of a switch, up or down, and the
cabled ports of adapters and routers. It needs no subnet manager.

` + targetHelp + `

If a port or its peer could not be read, the exit status is 3.`,
		Example: `  ibwire --sim fattree:8 links leaf0
  ibwire --sim fattree:8 links --json`,
		Args:              takes(0, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              a.runs(a.links),
	}
}

func (a *app) links(ctx context.Context, args []string) error {
	read := func(c *fabric.Client) ([]fabric.PortStatus, error) { return c.Links(ctx) }
	if len(args) > 0 {
		target, err := parseTarget(args[0])
		if err != nil {
			return err
		}
		read = func(c *fabric.Client) ([]fabric.PortStatus, error) { return c.LinksAt(ctx, target) }
	}
	_, client, err := a.connectFabric(ctx)
	if err != nil {
		return err
	}
	ports, err := read(client)
	return printRows(a, ports, err, portStatusTable)
}

func portStatusTable(ports []fabric.PortStatus) *table {
	t := newTable("Node", "LID", "Port", "State", "Physical", "Width", "Speed", "Peer", "LID", "Port")
	for _, p := range ports {
		var peer string
		if p.Peer != (fabric.Endpoint{}) {
			peer = nodeName(p.Peer)
		}
		t.add(nodeName(p.At), cellOf(p.At.LID), cellOf(p.At.PortNum), cellOf(p.PortState), cellOf(p.PhysState),
			cellOutOf(p.Width, p.BestWidth), cellOutOf(p.Speed, p.BestSpeed), peer, cellOf(p.Peer.LID), cellOf(p.Peer.PortNum))
	}
	return t
}

// cellOf leaves the cell of an unknown value empty.
func cellOf[T comparable](v T) string {
	if v == *new(T) {
		return ""
	}
	return fmt.Sprint(v)
}

// cellOutOf gives "1x/4x" for a link that runs below its best.
func cellOutOf[T comparable](v, best T) string {
	if best == *new(T) {
		return cellOf(v)
	}
	return fmt.Sprintf("%v/%v", v, best)
}

// printRows prints the result of a library call, whole or partial, and returns the command's error.
func printRows[T any](a *app, rows []T, err error, asTable func([]T) *table) error {
	a.diag.endProgress()
	switch {
	case errors.Is(err, fabric.ErrPartial):
		err = statusError{exitPartial, err}
	case err != nil:
		return err
	}
	if a.flags.json {
		printEach(a, rows)
	} else {
		a.out.table(asTable(rows))
	}
	return err
}
