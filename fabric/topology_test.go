package fabric_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

func TestFatTreeSizes(t *testing.T) {
	for _, c := range []struct {
		radix        int
		cfg          fabric.FatTreeConfig
		nodes, links int
	}{
		{2, fabric.FatTreeConfig{}, 5, 4},
		{8, fabric.FatTreeConfig{}, 44, 64},
		{4, fabric.FatTreeConfig{Hosts: 9}, 9 + 5 + 6 + 4, 9 + 10 + 12},
		{20, fabric.FatTreeConfig{Levels: 3}, 2500, 6000},
		{56, fabric.FatTreeConfig{Levels: 3}, 47824, 131712},
	} {
		topo := must(fabric.FatTree(c.radix, &c.cfg))
		if links := len(slices.Collect(topo.Links())); len(topo.Nodes) != c.nodes || links != c.links || topo.Validate() != nil {
			t.Errorf("radix %d %+v: %d nodes, %d links, %v", c.radix, c.cfg, len(topo.Nodes), links, topo.Validate())
		}
	}
}

func TestFatTreeRefuses(t *testing.T) {
	for _, c := range []struct {
		radix int
		cfg   fabric.FatTreeConfig
		cause string
	}{
		{0, fabric.FatTreeConfig{}, "even number"},
		{7, fabric.FatTreeConfig{}, "even number"},
		{256, fabric.FatTreeConfig{}, "even number"},
		{4, fabric.FatTreeConfig{Levels: 4}, "2 or 3 levels"},
		{4, fabric.FatTreeConfig{Hosts: 17}, "1 to 16 hosts"},
		{4, fabric.FatTreeConfig{Hosts: -1}, "1 to 8 hosts"},
		{58, fabric.FatTreeConfig{Levels: 3}, "49151 unicast LIDs"},
		{254, fabric.FatTreeConfig{Levels: 3}, "49151 unicast LIDs"},
	} {
		if _, err := fabric.FatTree(c.radix, &c.cfg); err == nil || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("radix %d %+v: got %v, want %q", c.radix, c.cfg, err, c.cause)
		}
	}
}

func TestConnectRefuses(t *testing.T) {
	topo := new(fabric.Topology)
	sw := topo.Add(smp.Switch, "sw", 4)
	cable(topo, sw, 1, sw, 2)
	for cause, to := range map[string]fabric.End{
		"no node": end(1, 1), "no port 0": end(sw, 0), "no port 5": end(sw, 5), "already": end(sw, 2), "itself": end(sw, 3),
	} {
		if err := topo.Connect(fabric.Link{A: end(sw, 3), B: to}); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}

func TestValidate(t *testing.T) {
	for cause, spoil := range map[string]func(*fabric.Topology){
		"no nodes":        func(t *fabric.Topology) { t.Nodes = nil },
		"node type":       func(t *fabric.Topology) { t.Nodes[0].Type = 9 },
		"0 ports":         func(t *fabric.Topology) { t.Nodes[0].Ports = nil },
		"255 ports":       func(t *fabric.Topology) { t.Add(smp.Switch, "", 255) },
		"LMC 8":           func(t *fabric.Topology) { t.Nodes[0].Ports[1].LMC = 8 },
		"cannot be":       func(t *fabric.Topology) { t.Nodes[0].Ports[1].Peer.Node = -1 },
		"to port 1":       func(t *fabric.Topology) { t.Nodes[0].Ports[0].Peer = end(1, 1) },
		"not cabled back": func(t *fabric.Topology) { t.Nodes[0].Ports[1].Peer = fabric.End{} },
		"no port of":      func(t *fabric.Topology) { t.Failures = []fabric.Failure{{Fault: fabric.Silent, At: end(9, 0)}} },
	} {
		topo := must(fabric.FatTree(2, nil))
		spoil(topo)
		if err := topo.Validate(); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}

func TestDiff(t *testing.T) {
	build := func(after bool) *fabric.Topology {
		topo := new(fabric.Topology)
		sw := topo.Add(smp.Switch, "sw", 8)
		for i, name := range []string{"same", "moved", "slowed", "unknown rate", "replaced"} {
			port := mad.PortNum(i + 1)
			if after && name == "moved" {
				port = 8
			}
			cable(topo, sw, port, topo.Add(smp.CA, name, 1), 1)
		}
		if after {
			topo.Nodes[sw].Description, topo.Nodes[1].Ports[1].LID = "renamed", 9
			topo.Port(end(sw, 3)).Speed, topo.Port(end(sw, 4)).Width = mad.SpeedFDR, 0
			topo.Nodes[5].GUID, topo.Nodes[5].Ports[1].GUID = 0x77, 0x78
			topo.Failures = []fabric.Failure{{Fault: fabric.Silent}}
		}
		return topo
	}
	var got []string
	for _, c := range fabric.Diff(build(false), build(true)) {
		got = append(got, c.String())
	}
	want := []string{
		`NodeRenamed: "renamed" (0x0200000000000100): "sw" is now "renamed"`,
		`NodeRemoved: "replaced" (0x0200000000000600) (unsure: discovery was partial)`,
		`NodeAdded: "replaced" (0x0000000000000077)`,
		`LinkRemoved: "sw" (0x0200000000000100) port 2 to "moved" (0x0200000000000300) port 1, 4xEDR (unsure: discovery was partial)`,
		`LinkChanged: "renamed" (0x0200000000000100) port 3 to "slowed" (0x0200000000000400) port 1: 4xEDR is now 4xFDR`,
		`LinkRemoved: "sw" (0x0200000000000100) port 5 to "replaced" (0x0200000000000600) port 1, 4xEDR (unsure: discovery was partial)`,
		`LinkAdded: "renamed" (0x0200000000000100) port 5 to "replaced" (0x0000000000000077) port 1, 4xEDR`,
		`LinkAdded: "renamed" (0x0200000000000100) port 8 to "moved" (0x0200000000000300) port 1, 4xEDR`,
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestDiffAllowsForMappedNames(t *testing.T) {
	live, saved := must(fabric.FatTree(2, nil)), must(fabric.FatTree(2, nil))
	saved.Nodes[0].Description = "login" // as ibnetdiscover --node-name-map writes it
	if len(fabric.Diff(saved, live)) != 1 {
		t.Error("without the map, the name is a change")
	}
	live.ApplyNames(fabric.Names{live.Nodes[0].GUID: "login"})
	noChanges(t, saved, live)
}
