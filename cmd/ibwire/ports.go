package main

import (
	"context"
	"fmt"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/ibumad"
	"github.com/ibwire/ibwire/umad"
)

func (a *app) ports(c *command) action {
	c.Long = `List the local devices and ports, with the reason when one cannot be used.
With --sim or --ibsim, show the port that commands attach to.

The exit status is 1 if there is no port.`
	c.Example = `  ibwire ports
  ibwire --sim fattree:8 --from host5 ports --json`
	return func(ctx context.Context, _ []string) error {
		list := a.localPorts
		if a.flags.sim != "" || a.flags.ibsim {
			list = a.attachedPort
		}
		ports, err := list(ctx)
		if len(ports) > 0 {
			printTable(a, ports, "Device Port State Link Rate LID SMLID PortGUID GID Usable", addPort)
		}
		return err
	}
}

// portJSON is a local port. A simulated one lacks what only sysfs tells.
type portJSON struct {
	Device      string
	PortNum     mad.PortNum
	NodeGUID    mad.GUID
	PortGUID    mad.GUID
	GID         mad.GID
	LinkLayer   string
	PortState   mad.PortState
	LID         mad.LID
	LMC         uint8
	MasterSMLID mad.LID
	MasterSMSL  mad.SL
	Usable      bool
	Error       string `json:",omitzero"`
	*sysfsJSON
}

type sysfsJSON struct {
	PortPhysicalState smp.PhysState
	Width, Speed      string `json:",omitzero"`
	Gbps              float64
	CapabilityMask    uint32 // a number, as in PortInfo
	NodeType          smp.NodeType
	NodeDescription   string
	SystemImageGUID   mad.GUID
	Model             string
	FirmwareVersion   string
	HardwareVersion   string
	Path              string
	Warnings          []string `json:",omitzero"`
}

func addPort(t *table, p portJSON) {
	state, rate, usable := p.PortState.String(), "", "yes"
	if s := p.sysfsJSON; s != nil && p.PortState == mad.PortDown {
		state += "/" + s.PortPhysicalState.String()
	} else if s != nil {
		rate = s.Width + s.Speed
	}
	if !p.Usable {
		usable = "no: " + p.Error
	}
	t.add(p.Device, fmt.Sprint(p.PortNum), state, p.LinkLayer, rate, p.LID.String(), p.MasterSMLID.String(),
		p.PortGUID.String(), p.GID.String(), usable)
}

func (a *app) localPorts(ctx context.Context) (ports []portJSON, _ error) {
	if a.flags.pcap != "" {
		return nil, usagef("--pcap records traffic, and ports causes none")
	}
	devices, err := ibumad.Devices(ctx, a.localConfig())
	if err != nil {
		return nil, fmt.Errorf("%w\n%s", err, simHint)
	}
	if len(devices) == 0 {
		return nil, fmt.Errorf("this host has no RDMA device\n%s", simHint)
	}
	var unlisted error
	for _, d := range devices {
		for _, warning := range d.Warnings {
			a.diag.printf("warning: %s: %s", d.Name, warning)
		}
		if len(d.Ports) == 0 {
			unlisted = partialf("no port of %s could be read", d.Name)
		}
		for _, p := range d.Ports {
			for _, warning := range p.Warnings {
				a.diag.printf("warning: %v: %s", p, warning)
			}
			ports = append(ports, portJSON{
				Device: d.Name, PortNum: p.Port, NodeGUID: d.NodeGUID, PortGUID: p.GUID, GID: p.GID, LinkLayer: p.LinkLayer, PortState: p.State,
				LID: p.LID, LMC: p.LMC, MasterSMLID: p.SMLID, MasterSMSL: p.SMSL, Usable: p.Err == nil, Error: errorText(p.Err),
				sysfsJSON: &sysfsJSON{
					PortPhysicalState: p.PhysState, Width: cellOf(p.Width), Speed: cellOf(p.Speed), Gbps: p.Gbps, CapabilityMask: uint32(p.CapabilityMask),
					NodeType: d.NodeType, NodeDescription: d.NodeDescription, SystemImageGUID: d.SystemImageGUID, Model: d.Model,
					FirmwareVersion: d.FirmwareVersion, HardwareVersion: d.HardwareVersion, Path: p.Path,
					Warnings: append(p.Warnings, d.Warnings...),
				},
			})
		}
	}
	return ports, unlisted
}

func (a *app) attachedPort(ctx context.Context) ([]portJSON, error) {
	t, err := a.connect(ctx)
	if err != nil {
		return nil, err
	}
	p, err := t.Info(ctx)
	if err != nil {
		return nil, err
	}
	return []portJSON{{
		Device: p.Device, PortNum: p.Port, NodeGUID: p.NodeGUID, PortGUID: p.GUID, GID: firstGID(p), LinkLayer: "InfiniBand",
		PortState: p.State, LID: p.LID, LMC: p.LMC, MasterSMLID: p.SM.LID, MasterSMSL: p.SM.SL, Usable: true,
	}}, nil
}

func firstGID(p umad.LocalPort) mad.GID {
	if len(p.GIDs) == 0 {
		return mad.GID{}
	}
	return p.GIDs[0]
}
