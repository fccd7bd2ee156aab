package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ibwire/ibwire/fabric"
)

func (a *app) hardware(c *command) action {
	c.Long = `Read the firmware version, PSID, uptime and sensors of one NVIDIA (Mellanox) node,
or of all. The table has the chip's temperature; --json has every sensor. What a
node does not offer is left out.

` + targetHelp + `

If anything could not be read, the exit status is 3.`
	c.Example = `  ibwire --sim fattree:8 hardware leaf0
  ibwire --sim fattree:8 hardware --json`
	return a.onFabric(func(ctx context.Context, client *fabric.Client) error {
		nodes, err := a.readHardware(ctx, client)
		rows := make([]hardwareJSON, len(nodes))
		for i, h := range nodes {
			rows[i] = newHardwareJSON(h)
		}
		return printRows(a, rows, err, "Node LID Firmware PSID Uptime Celsius RPM Watts Notes", addHardware)
	})
}

// readHardware reads every node, one node, or each adapter of a host.
func (a *app) readHardware(ctx context.Context, c *fabric.Client) (nodes []fabric.Hardware, err error) {
	if len(a.targets) == 0 {
		t, missing := c.Discover(ctx)
		if t == nil {
			return nil, missing
		}
		if nodes, err = c.Hardware(ctx, t); nodes == nil {
			return nil, err
		}
		return nodes, errors.Join(missing, err)
	}
	target := a.targets[0]
	if target.Name == "" {
		h, err := c.HardwareAt(ctx, target)
		return []fabric.Hardware{h}, err
	}
	ports, err := c.ResolveAll(ctx, target)
	adapters := slices.CompactFunc(ports, func(a, b fabric.Location) bool { return a.Endpoint.NodeGUID == b.Endpoint.NodeGUID })
	for _, at := range adapters {
		h, failure := c.HardwareAt(ctx, fabric.Target{Route: at.Route})
		if failure != nil && h.GeneralInfo == nil {
			if len(adapters) == 1 || ctx.Err() != nil {
				return nil, failure
			}
			h, failure = fabric.Hardware{At: at.Endpoint, Err: failure}, fmt.Errorf("%w: %w", fabric.ErrPartial, failure)
		}
		nodes, err = append(nodes, h), errors.Join(err, failure)
	}
	return nodes, err
}

// hardwareJSON is one node.
type hardwareJSON struct {
	At            fabric.Endpoint
	Firmware      string               `json:",omitempty"`
	PSID          string               `json:",omitempty"`
	UptimeSeconds *uint32              `json:",omitempty"`
	Temperatures  []fabric.Temperature `json:",omitempty"`
	Fans          []fabric.Fan         `json:",omitempty"`
	PowerSupplies []fabric.PowerSupply `json:",omitempty"`
	Error         string               `json:",omitempty"`
}

func newHardwareJSON(h fabric.Hardware) hardwareJSON {
	j := hardwareJSON{At: h.At, Temperatures: h.Temperatures, Fans: h.Fans, PowerSupplies: h.PowerSupplies, Error: errorText(h.Err)}
	if h.GeneralInfo != nil {
		j.Firmware, j.PSID = h.GeneralInfo.Firmware().String(), h.GeneralInfo.PSID.String()
		if h.GeneralInfo.Uptime != 0 || j.PSID != "" { // or else only the version is known, as from a .db_csv
			j.UptimeSeconds = &h.GeneralInfo.Uptime
		}
	}
	return j
}

func addHardware(t *table, h hardwareJSON) {
	var celsius string
	if len(h.Temperatures) > 0 && h.Temperatures[0].Sensor == 0 {
		celsius = fmt.Sprint(h.Temperatures[0].Celsius)
	}
	var watts uint32
	for _, s := range h.PowerSupplies {
		watts += s.Watts
	}
	t.add(nodeName(h.At), cellOf(h.At.LID), h.Firmware, h.PSID, uptimeText(h.UptimeSeconds),
		celsius, speedRange(h.Fans), cellOf(watts), h.notes())
}

func uptimeText(seconds *uint32) string {
	const day = 24 * 60 * 60
	switch {
	case seconds == nil:
		return ""
	case *seconds < day:
		return (time.Duration(*seconds) * time.Second).String()
	}
	return fmt.Sprintf("%dd%dh", *seconds/day, *seconds%day/3600)
}

func speedRange(fans []fabric.Fan) string {
	if len(fans) == 0 {
		return ""
	}
	byRPM := func(a, b fabric.Fan) int { return cmp.Compare(a.RPM, b.RPM) }
	least, most := slices.MinFunc(fans, byRPM).RPM, slices.MaxFunc(fans, byRPM).RPM
	if least == most {
		return fmt.Sprint(least)
	}
	return fmt.Sprintf("%d-%d", least, most)
}

func (h hardwareJSON) notes() string {
	var notes []string
	for _, f := range h.Fans {
		if f.TooSlow {
			notes = append(notes, fmt.Sprintf("fan %d is too slow", f.Tachometer))
		}
		if f.TooFast {
			notes = append(notes, fmt.Sprintf("fan %d is too fast", f.Tachometer))
		}
	}
	for _, s := range h.PowerSupplies {
		if !s.OK {
			notes = append(notes, fmt.Sprintf("power supply %d is absent or failed", s.Index))
		} else if s.FanOK != nil && !*s.FanOK {
			notes = append(notes, fmt.Sprintf("the fan of power supply %d has failed", s.Index))
		}
	}
	if h.Error != "" || h.Firmware == "" {
		notes = append(notes, cmp.Or(h.Error, "not offered"))
	}
	return strings.Join(notes, "; ")
}
