package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/transport/ibumad"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

func parseExpectation(terms []string) (expect fabric.Expectation, err error) {
	for _, term := range terms {
		switch name, value, _ := strings.Cut(term, "="); strings.ToLower(name) {
		case "ports":
			if expect.Ports, err = strconv.Atoi(value); err == nil && expect.Ports > 0 {
				continue
			}
		case "gbps":
			if expect.Gbps, err = strconv.ParseFloat(value, 64); err == nil && expect.Gbps > 0 {
				continue
			}
		}
		return expect, usagef("--expect: %q is not ports=N or gbps=N, with N above 0", term)
	}
	return expect, nil
}

func (a *app) judgeHost(ctx context.Context, f *checkFlags) (*fabric.Verdict, error) {
	expect, err := parseExpectation(f.expect)
	if err != nil {
		return nil, err
	}
	ports, err := a.connectAll(ctx)
	if err != nil {
		return nil, err
	}
	clients := make([]*fabric.Client, len(ports))
	for i, t := range ports {
		if clients[i], err = a.fabricClient(ctx, t, nil); err != nil { // they run at once, and a progress line is one client's
			return nil, err
		}
	}
	return fabric.JudgeHost(ctx, clients, expect, &f.CheckConfig)
}

// connectAll is connect for each InfiniBand port that the flags leave.
func (a *app) connectAll(ctx context.Context) ([]umad.Transport, error) {
	chosen, err := a.connect(ctx)
	if err != nil {
		return nil, err
	}
	own, err := chosen.Info(ctx)
	if err != nil {
		return nil, err
	}
	var opens []func() (umad.Transport, error)
	switch {
	case a.flags.sim != "" && a.flags.port == 0:
		for _, guid := range simulatedPorts(a.simulator, own) {
			opens = append(opens, func() (umad.Transport, error) { return a.openSimulated(guid) })
		}
	case a.flags.sim == "" && !a.flags.ibsim:
		devices, err := ibumad.Devices(ctx, a.localConfig())
		if err != nil {
			return nil, err
		}
		ports, err := infiniBandPorts(devices, own)
		if err != nil {
			return nil, err
		}
		for _, p := range ports {
			cfg := a.localConfig()
			cfg.Device, cfg.Port = p.Device, p.Port
			opens = append(opens, func() (umad.Transport, error) { return ibumad.Open(ctx, cfg) })
		}
	}
	if opens != nil && a.flags.pcap != "" {
		return nil, usagef("--pcap records one port, and this host has several; choose one")
	}
	all := []umad.Transport{chosen}
	for _, open := range opens {
		t, err := open()
		if err != nil {
			return nil, err
		}
		a.onClose(t.Close)
		all = append(all, t)
	}
	return all, nil
}

// infiniBandPorts lists the ports beside own. The planes and halves of one port share its GUID.
func infiniBandPorts(devices []ibumad.Device, own umad.LocalPort) (ports []ibumad.Port, _ error) {
	seen := map[mad.GUID]bool{0: true, own.GUID: true} // a virtual function has no GUID until it is put to use
	for _, d := range devices {
		for _, p := range d.Ports {
			switch {
			case p.LinkLayer == "InfiniBand" && !seen[p.GUID]:
				seen[p.GUID], ports = true, append(ports, p)
			case p.LinkLayer != "InfiniBand" && p.Device == own.Device && p.Port == own.Port:
				return nil, fmt.Errorf("%v is not an InfiniBand port", p)
			}
		}
	}
	return ports, nil
}

// simulatedPorts lists the other ports of the adapter that has own, and those of its host's other adapters.
func simulatedPorts(f *sim.Fabric, own umad.LocalPort) (guids []mad.GUID) {
	adapters, nodes := []mad.GUID{own.NodeGUID}, f.Topology().Nodes
	i := slices.IndexFunc(nodes, func(n fabric.Node) bool { return n.GUID == own.NodeGUID })
	for _, n := range nodes {
		if i >= 0 && n.HostName() != "" && n.HostName() == nodes[i].HostName() {
			adapters = append(adapters, n.GUID)
		}
	}
	for _, adapter := range adapters {
		for num := mad.PortNum(1); ; num++ {
			p, err := f.Port(adapter.String(), num)
			if err != nil { // it has no more
				break
			}
			if p.GUID() != own.GUID && !slices.Contains(guids, p.GUID()) {
				guids = append(guids, p.GUID())
			}
		}
	}
	return guids
}
