package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
)

func (a *app) changePort(c *command) action {
	c.Long = `Change one port of a node, and print it as it reads back, with both ends of its
cable. A reset takes the link down and has it train again.

` + targetHelp + `

If a part of the fabric does not answer, it may hide a node with the same name or
LID, so TARGET must then be a GUID or a directed route.

Without --force, it refuses to cut off more than the one host on the cable, or the
port itself. To take an adapter off the fabric, disable the switch's end of its
cable. If a forced change cannot be read back, the exit status is 3.`
	c.Example = `  ibwire --sim fattree:8 port leaf1 2 disable
  ibwire --sim fattree:8 port spine0 3 reset --json`
	actions := []string{string(fabric.EnablePort), string(fabric.DisablePort), string(fabric.ResetPort)}
	c.ValidArgsFunction = offerAt(2, actions...)
	var cfg fabric.ChangePortConfig
	c.Flags().BoolVar(&cfg.Force, "force", false, "change the port even if that cuts a part of the fabric off")
	c.Flags().DurationVar(&cfg.Wait, "wait", 5*time.Second, "after enable or reset, wait up to this `DURATION` for the link")
	return func(ctx context.Context, args []string) error {
		port, err := parseNumber("PORT", args[1], 8)
		change := strings.ToLower(args[2])
		switch {
		case err != nil || port == 0 || port == 255:
			return usagef("PORT is %q; want a number from 1 to 254", args[1])
		case !slices.Contains(actions, change):
			return usagef("the action is %q; want enable, disable or reset", args[2])
		case cfg.Wait < 0:
			return usagef("--wait must not be negative")
		}
		client, err := a.connectFabric(ctx)
		if err != nil {
			return err
		}
		status, err := client.ChangePort(ctx, a.targets[0], mad.PortNum(port), fabric.PortAction(change), &cfg)
		switch {
		case errors.Is(err, fabric.ErrOnlyWay):
			err = fmt.Errorf("%w\nto take a host off, change the switch's end of its cable; otherwise add --force", err)
		case errors.Is(err, context.Canceled):
			a.diag.printf("the port may have been changed; 'ibwire links' shows its state")
		}
		return a.printLinks([]fabric.PortStatus{status}, err)
	}
}
