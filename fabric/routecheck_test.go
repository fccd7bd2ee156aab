package fabric_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim"
)

var followingRoutes = &fabric.CheckConfig{Routes: true}

func routedSnapshot(t testing.TB, c *fabric.Client) *fabric.Snapshot {
	return must(c.Snapshot(t.Context(), &fabric.SnapshotConfig{Routes: true, NoFirmware: true}))
}

// In fattree:4, host0-7 have the LIDs 1-8, leaf0-3 9-12, and spine0-1 13 and 14. A leaf has its hosts on
// ports 1 and 2, and the spines on 3 and 4.
func TestCheckRoutesFindings(t *testing.T) {
	forward := func(r rig, sw string, first mad.LID, ports ...mad.PortNum) {
		r.do(r.port(sw, 0).SetLinearRoutes(first, ports...))
	}
	for name, c := range map[string]struct {
		spoil func(rig)
		want  []string
		says  string
	}{
		"healthy":         {func(rig) {}, nil, ""},
		"a missing entry": {func(r rig) { forward(r, "leaf2", 8, smp.NoPort) }, []string{"BlackHole leaf2[0]"}, `no route to LID 8 ("host7")`},
		"no such port":    {func(r rig) { forward(r, "leaf2", 8, 9) }, []string{"BlackHole leaf2[0]"}, "no route"},
		"port 0":          {func(r rig) { forward(r, "leaf2", 8, 0) }, []string{"BlackHole leaf2[0]"}, "no route"},
		"the wrong host":  {func(r rig) { forward(r, "leaf2", 8, 1) }, []string{"BlackHole leaf2[1] host4[1]"}, "wrong port"},
		"a loop": {
			func(r rig) { forward(r, "leaf2", 8, 3); forward(r, "spine0", 8, 3) },
			[]string{"RoutingLoop leaf2[3] spine0[3]", "Silent host7[1] leaf3[2]"}, `"leaf2", "spine0" form a loop`, // its counters take that way
		},
		"no route from spine to spine": {func(r rig) { forward(r, "spine0", 14, smp.NoPort) }, nil, ""},
		"an entry for an unused LID":   {func(r rig) { forward(r, "leaf2", 20, 1) }, nil, ""},
		"a cable that the SM has routed around": {
			func(r rig) { r.do(r.port("leaf2", 3).Unplug()); r.do(r.port("host7", 1).Unplug()) }, nil, "",
		},
	} {
		inFakeTime(t, name, func(t *testing.T) {
			r := newRig(t, must(fabric.FatTree(4, nil)), nil, nil)
			c.spoil(r)
			found := slices.DeleteFunc(must(r.Check(t.Context(), followingRoutes)), func(f fabric.Finding) bool { return f.Fault == fabric.ErrorCounters || f.Severity == fabric.Warning })
			wantRouteFindings(t, found, c.says, c.want...)
		})
	}
}

func wantRouteFindings(t *testing.T, found []fabric.Finding, says string, want ...string) {
	t.Helper()
	var got []string
	for _, f := range found {
		line := fmt.Sprint(f.Fault, " ", place(f.At))
		if f.Peer != (fabric.Endpoint{}) {
			line += " " + place(f.Peer)
		}
		got = append(got, line)
	}
	if !slices.Equal(got, want) || !strings.Contains(fmt.Sprint(found), says) {
		t.Errorf("got %q, want %q and the words %q\n%v", got, want, says, found)
	}
}

func TestDeadRouteIsOneFindingForACable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, must(fabric.FatTree(4, nil)), nil, nil)
		before := routedSnapshot(t, r.Client)
		dead := func(since *fabric.Snapshot) []fabric.Finding {
			found := must(r.Check(t.Context(), &fabric.CheckConfig{Routes: true, Since: since}))
			return slices.DeleteFunc(found, func(f fabric.Finding) bool { return f.NumDLIDs == 0 })
		}
		r.do(r.StopSM())
		r.do(r.port("leaf2", 3).Unplug())
		wantRouteFindings(t, dead(nil), "state Down", "DeadRoute leaf2[3]", "DeadRoute spine0[3]")
		wantRouteFindings(t, dead(before), "state Down", "DeadRoute leaf2[3] spine0[3]")
		r.do(r.port("leaf2", 3).Plug())
		wantRouteFindings(t, dead(nil), "state Init", "DeadRoute leaf2[3] spine0[3]")
	})
}

func TestCheckRoutesGivesFewFindings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, must(fabric.FatTree(8, nil)), nil, nil)
		s := routedSnapshot(t, r.Client)
		table := func(name string) *[]mad.PortNum { return &s.Nodes[named(s.Topology, name)].LinearRoutes }
		for i := range s.Nodes {
			if routes := s.Nodes[i].LinearRoutes; routes != nil {
				routes[8] = smp.NoPort
			}
		}
		*table("leaf5") = []mad.PortNum{}
		found := must(s.CheckRoutes(t.Context()))
		wantRouteFindings(t, found, "44 LIDs", "BlackHole leaf5[0]", "BlackHole host7[1]")
		if f := found[0]; f.DLID != 1 || f.NumDLIDs != 44 || found[1].DLID != 8 || found[1].NumDLIDs != 1 {
			t.Errorf("got %#v", found)
		}
	})
}

// The checker reads tables in blocks, and this fabric's 200 hosts fill more than one.
func TestCheckRoutesFindsAHoleAtAnyLID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := routedSnapshot(t, newRig(t, must(fabric.FatTree(20, nil)), nil, nil).Client)
		wantHole := func(leaf string, lid mad.LID) {
			entry := &s.Nodes[named(s.Topology, leaf)].LinearRoutes[lid]
			was := *entry
			*entry = smp.NoPort
			wantRouteFindings(t, must(s.CheckRoutes(t.Context())), fmt.Sprintf("no route to LID %v ", lid), "BlackHole "+leaf+"[0]")
			*entry = was
		}
		for lid := mad.LID(1); lid <= 200; lid++ {
			wantHole("leaf2", lid)
		}
		spine := s.Topology.Nodes[named(s.Topology, "spine0")].Ports[0].LID
		for leaf := range 20 {
			wantHole(fmt.Sprint("leaf", leaf), spine)
		}
	})
}

// Up/down routing gives a spine no route to another, nor to the aggregation node inside it. Any other
// adapter needs its routes, even if it is in the switch's chassis and so has its system image GUID.
func TestAggregationNodeCountsAsItsSwitch(t *testing.T) {
	for name, c := range map[string]struct {
		typ       smp.NodeType
		device    uint16
		inChassis bool
		want      []string
	}{
		"an aggregation node":       {smp.CA, 0xcf09, true, nil},
		"one from a file":           {smp.CA, 0xcf09, false, nil},
		"a host":                    {smp.CA, 0x1021, false, []string{"BlackHole spine0[0]"}},
		"a host in the same system": {smp.CA, 0x1021, true, []string{"BlackHole spine0[0]"}},
		"a router in the system":    {smp.Router, 0, true, []string{"BlackHole spine0[0]"}},
	} {
		inFakeTime(t, name, func(t *testing.T) {
			topo := new(fabric.Topology)
			host, leaf := topo.Add(smp.CA, "host", 1), topo.Add(smp.Switch, "leaf", 3)
			cable(topo, host, 1, leaf, 3)
			for i := range mad.PortNum(2) {
				spine, node := topo.Add(smp.Switch, fmt.Sprint("spine", i), 2), topo.Add(c.typ, fmt.Sprint("node", i), 1)
				cable(topo, leaf, i+1, spine, 1)
				cable(topo, node, 1, spine, 2)
				if topo.Nodes[node].DeviceID = c.device; c.inChassis {
					topo.Nodes[node].SystemImageGUID = topo.Nodes[spine].SystemImageGUID
				}
			}
			r := newRig(t, topo, nil, nil)
			r.do(r.port("spine0", 0).SetLinearRoutes(r.port("node1", 1).LID(), smp.NoPort))
			wantFindings(t, r.Client, followingRoutes, c.want...)
		})
	}
}

func TestCheckRoutesVouchesOnlyForWhatItRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, chain(), nil, nil)
		if _, err := must(r.Snapshot(t.Context(), nil)).CheckRoutes(t.Context()); err == nil || !strings.Contains(err.Error(), "no forwarding tables") {
			t.Errorf("without tables: %v", err)
		}
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := routedSnapshot(t, r.Client).CheckRoutes(ended); !errors.Is(err, context.Canceled) {
			t.Errorf("after the context ended: %v", err)
		}
		must(r.AddRule(sim.Rule{Link: r.port("s3", 2), AttributeID: attributeOf(&smp.LinearForwardingTable{}), Drop: true}))
		wantFindings(t, r.Client, followingRoutes, "Silent s3[0]")
	})
}

// arrives follows one packet hop by hop, which shares nothing with the checker.
func arrives(s *fabric.Snapshot, from fabric.NodeID, to fabric.End, lid mad.LID) (ok, loops bool) {
	for range len(s.Nodes) + 1 {
		out := end(from, s.Nodes[from].LinearRoutes[lid])
		if out.Port == 0 || int(out.Port) > s.Topology.Nodes[from].NumPorts() {
			return out == to, false
		}
		next := s.Topology.Port(out).Peer
		if next.Port == 0 || s.Topology.Nodes[next.Node].Type != smp.Switch {
			return next == to && next.Port != 0, false
		}
		from = next.Node
	}
	return false, true
}

func TestCheckRoutesAgreesWithEveryPacket(t *testing.T) {
	broken, looped, harmless := 0, 0, 0
	for seed := range uint64(8) {
		inFakeTime(t, fmt.Sprint(seed), func(t *testing.T) {
			s := routedSnapshot(t, newRig(t, irregular(seed), nil, nil).Client)
			wantRouteFindings(t, must(s.CheckRoutes(t.Context())), "")
			var switches []fabric.NodeID
			var hosts []fabric.End
			for i, n := range s.Topology.Nodes {
				for num, p := range n.Ports {
					if n.Type == smp.Switch && num == 0 {
						switches = append(switches, fabric.NodeID(i))
					} else if n.Type != smp.Switch && p.Linked() {
						hosts = append(hosts, end(fabric.NodeID(i), mad.PortNum(num)))
					}
				}
			}
			rng := rand.New(rand.NewPCG(seed, 1))
			for range 100 {
				host := hosts[rng.IntN(len(hosts))]
				lid, undo := s.Topology.Port(host).LID, func() {}
				for range 1 + rng.IntN(3) {
					sw := switches[rng.IntN(len(switches))]
					entry, earlier := &s.Nodes[sw].LinearRoutes[lid], undo
					was := *entry
					*entry, undo = mad.PortNum(rng.IntN(s.Topology.Nodes[sw].NumPorts()+2)), func() { *entry = was; earlier() }
				}
				lost, loops := false, false
				for _, sw := range switches {
					ok, loop := arrives(s, sw, host, lid)
					lost, loops = lost || !ok, loops || loop
				}
				found := must(s.CheckRoutes(t.Context()))
				if lost != (found != nil) || loops != slices.ContainsFunc(found, func(f fabric.Finding) bool { return f.Fault == fabric.RoutingLoop }) ||
					slices.ContainsFunc(found, func(f fabric.Finding) bool { return f.DLID != lid || f.NumDLIDs != 1 }) {
					t.Fatalf("LID %v: lost %t, loops %t, and yet %v", lid, lost, loops, found)
				}
				switch undo(); {
				case loops:
					looped++
				case lost:
					broken++
				default:
					harmless++
				}
			}
		})
	}
	if min(broken, looped, harmless) < 20 {
		t.Errorf("%d broken, %d looped and %d harmless cases prove too little", broken, looped, harmless)
	}
}

func BenchmarkCheckRoutes(b *testing.B) {
	for _, radix := range []int{8, 16, 28} {
		b.Run(fmt.Sprintf("fattree:%dx3", radix), func(b *testing.B) {
			s := routedSnapshot(b, newRig(b, must(fabric.FatTree(radix, &fabric.FatTreeConfig{Levels: 3})), nil, nil).Client)
			entries := 0
			for _, n := range s.Nodes {
				entries += len(n.LinearRoutes)
			}
			for b.Loop() {
				if found := must(s.CheckRoutes(b.Context())); found != nil {
					b.Fatal(found[0])
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*entries), "ns/entry")
		})
	}
}
