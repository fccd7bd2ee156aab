package main

import (
	"context"
	"fmt"
	"time"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/internal/prose"
	"github.com/ibwire/ibwire/pma"
)

func (a *app) top(c *command) action {
	c.Long = `Read every port's counters twice, and list the ports where one grows fastest,
with the other end of each cable. PortXmitData finds hot links, and PortXmitWait
congestion. Data is in bytes.

A counter that has reached its maximum comes first, marked >=. If a port's value
cannot be told, as when its counter is unread or was reset, the exit status is 3.`
	c.Example = `  ibwire --sim fattree:8 top
  ibwire top --by PortXmitWait -n 5 --interval 10s`
	by := c.Flags().String("by", pma.PortXmitData.String(), "rank the ports by this `COUNTER`")
	most := c.Flags().IntP("number", "n", 10, "list at most `N` ports")
	interval := c.Flags().Duration("interval", time.Second, "watch for this `DURATION`")
	totals := c.Flags().Bool("totals", false, "rank by the totals since the counters were last cleared, and do not wait")
	return func(ctx context.Context, _ []string) error {
		var counter pma.Counter
		unit := "/s"
		switch err := counter.UnmarshalText([]byte(*by)); {
		case err != nil:
			return usagef("--by: %w", err)
		case counter > pma.PortMulticastRcvPkts:
			return usagef("--by: no counter has the number %d", counter)
		case *most <= 0:
			return usagef("-n must be more than 0")
		case *interval <= 0:
			return usagef("--interval must be more than 0")
		case *totals && c.given("interval"):
			return usagef("--totals takes one reading, and --interval compares two; give one of them")
		case *totals:
			*interval, unit = 0, ""
		}
		client, err := a.connectFabric(ctx)
		if err != nil {
			return err
		}
		if a.replaying && !*totals { // an empty list would pass for an idle fabric
			return usagef("a replay's counters stand still; add --totals")
		}
		top, err := client.Top(ctx, counter, *interval)
		heading := counter.String() + unit + " Node Port Peer PeerPort"
		return printRows(a, top[:min(len(top), *most)], err, heading, func(t *table, u fabric.Usage) {
			value := prose.Rate(u.Value)
			if u.Saturated {
				value = ">=" + value
			}
			t.add(value, nodeName(u.At), fmt.Sprint(u.At.PortNum), nodeName(u.Peer), cellOf(u.Peer.PortNum))
		})
	}
}
