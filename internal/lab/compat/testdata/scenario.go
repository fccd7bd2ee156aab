// This file is added to cmd/ibwire when package compat builds it. It stages what
// no flag can: faults, events and local devices. Without SCENARIO in the
// environment it does nothing, and the program starts as usual.
//
// The lines of earlier releases name these scenarios, so each keeps its meaning.

package main

import (
	"bytes"
	"context"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

func init() {
	name := os.Getenv("SCENARIO")
	if name == "" {
		return
	}
	// A line that waits for output in vain ends here, and is found to lack its keys.
	ctx, interrupt := context.WithTimeout(context.Background(), 20*time.Second)
	// The program is never shown the host's own devices.
	host := staged(os.MkdirTemp("", "host"))
	p := process{args: os.Args[1:], getenv: os.Getenv, stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, sysDir: host, devDir: host}
	if until := os.Getenv("UNTIL"); until != "" {
		p.stdout = &awaitedLine{text: []byte(until), interrupt: interrupt}
	}
	stageDevices(name, host)
	p.simulate = func(t *fabric.Topology, cfg *sim.Config) (*sim.Fabric, error) {
		stageTopology(name, t, cfg)
		f, err := sim.New(t, cfg)
		if err == nil {
			stageFabric(name, f)
		}
		return f, err
	}
	os.Exit(run(ctx, p))
}

func staged[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// An awaitedLine prints only the first line that holds its text, and then presses Ctrl-C.
type awaitedLine struct {
	text      []byte
	interrupt func()
	seen      bool
}

func (a *awaitedLine) Write(b []byte) (int, error) {
	for line := range bytes.Lines(b) {
		if !a.seen && bytes.Contains(line, a.text) {
			a.seen = true
			staged(os.Stdout.Write(line))
			a.interrupt()
		}
	}
	return len(b), nil
}

// stageDevices fills sysfs. Any other scenario, such as no-device, leaves it empty.
func stageDevices(scenario, sysfs string) {
	files := map[string]string{
		"mlx5_0/node_type": "1: CA", "mlx5_0/node_guid": "0002:c903:0000:0010", "mlx5_0/sys_image_guid": "0002:c903:0000:0010",
		"mlx5_0/node_desc": "n1", "mlx5_0/fw_ver": "20.1", "mlx5_0/ports/1/state": "4: ACTIVE", "mlx5_0/ports/1/phys_state": "5: LinkUp",
		"mlx5_0/ports/1/rate": "200 Gb/sec (4X HDR)", "mlx5_0/ports/1/link_layer": "InfiniBand", "mlx5_0/ports/1/lid": "0x7",
		"mlx5_0/ports/1/sm_lid": "0x1", "mlx5_0/ports/1/lid_mask_count": "0", "mlx5_0/ports/1/sm_sl": "0",
		"mlx5_0/ports/1/cap_mask": "0x00010000", "mlx5_0/ports/1/gids/0": "fe80:0000:0000:0000:0002:c903:0000:0011",
	}
	switch scenario {
	case "device":
	case "damaged-device":
		files["mlx5_0/ports/1/sm_sl"], files["mlx5_1/node_type"] = "nonsense", "1: CA"
	default:
		return
	}
	for name, content := range files {
		path := filepath.Join(sysfs, "class/infiniband", name)
		staged(0, os.MkdirAll(filepath.Dir(path), 0o700))
		staged(0, os.WriteFile(path, []byte(content+"\n"), 0o600))
	}
}

// stageTopology changes a fat tree before it is simulated. Its first nodes are host0 and host1.
func stageTopology(scenario string, t *fabric.Topology, cfg *sim.Config) {
	switch scenario {
	case "no-sm":
		*cfg = sim.Config{NoSM: true}
	case "twins":
		t.Nodes[1].GUID = t.Nodes[0].GUID
	case "unusual":
		cfg.LMC, t.Nodes[1].Description = 1, "host\xff"
		for i := range t.Nodes {
			t.Nodes[i].EnhancedPort0 = t.Nodes[i].Type == smp.Switch
		}
	}
}

func stageFabric(scenario string, f *sim.Fabric) {
	port := func(node string) sim.Port { return staged(f.Port(node, 0)) }
	// Refusing takes no time, where dropping would need a timeout that a busy machine could trip.
	refuse := func(r sim.Rule) {
		r.Method, r.Corrupt = mad.MethodGetResp, func(b []byte) { b[5] = 0x1c }
		staged(f.AddRule(r))
	}
	// Events are repeated, ever more slowly, since nothing tells when the program has begun to listen.
	repeat := func(event func()) {
		go func() {
			for pause := 20 * time.Millisecond; ; pause += pause / 2 {
				time.Sleep(pause)
				event()
			}
		}()
	}
	switch scenario {
	case "bad-cable":
		staged(0, port("host1").Degrade(mad.Width1x, mad.SpeedSDR))
		staged(0, port("host1").SetCounter(pma.SymbolErrorCounter, math.MaxUint64))
		staged(0, port("host1").Peer().SetCounter(pma.PortRcvErrors, 3))
	case "few-errors":
		staged(0, port("host1").SetCounter(pma.PortRcvErrors, 3))
	case "silent":
		staged(0, port("host1").SetSilent(true))
	case "refused-counters":
		for _, s := range []*mad.Schema{new(pma.PortCounters).Schema(), new(pma.PortCountersExtended).Schema()} {
			portSelect := staged(s.Field("PortSelect"))
			refuse(sim.Rule{Class: mad.ClassPerf, AttributeID: s.ID, Match: func(b []byte) bool {
				return portSelect.Uint(b[mad.ClassPerf.DataOffset():]) == 2
			}})
		}
	case "refused-node":
		refuse(sim.Rule{Link: port("host1")})
	case "same-lid":
		lid := staged(new(smp.PortInfo).Schema().Field("LID"))
		staged(f.AddRule(sim.Rule{Link: port("host1"), Method: mad.MethodGetResp, AttributeID: new(smp.PortInfo).Schema().ID, Corrupt: func(b []byte) {
			staged(0, lid.SetUint(b[mad.ClassSM.DataOffset():], 1))
		}}))
	case "refused-ping":
		refuse(sim.Rule{Count: 1, Match: func(b []byte) bool { return mad.Class(b[1]).HasOUI() }})
	case "traps":
		host := port("host1")
		repeat(func() { _, _ = host.Unplug(), host.Plug() })
	case "qp-events":
		host := port("host0")
		repeat(func() { _ = host.Raise(umad.Event{Kind: umad.EventSQDrained, QP: 1}) })
	case "event-flood":
		host := port("host0")
		repeat(func() {
			for range 10000 {
				_ = host.Raise(umad.Event{Kind: umad.EventPKeyChange})
			}
		})
	case "restarting-sm":
		leaf := port("leaf0")
		repeat(func() { _ = f.MoveSM(leaf) })
	}
}
