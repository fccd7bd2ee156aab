//go:build peers

package fabric_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/internal/lab"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/ibsim"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

// onBothSimulators runs a test on ibsim and on our simulator, each unconfigured. Only ours takes a link
// down when a port is disabled, and only ibsim owes nothing to our code.
func onBothSimulators(t *testing.T, topo *fabric.Topology, test func(t *testing.T, f *lab.Fabric)) {
	t.Run("ibsim", func(t *testing.T) { test(t, lab.Start(t, written(topo.WriteText))) })
	t.Run("served", func(t *testing.T) {
		f, simulated := lab.New(t), must(sim.New(topo, &sim.Config{NoSM: true}))
		t.Cleanup(func() { simulated.Close() })
		server := must(ibsim.NewServer(func(_ context.Context, node string) (umad.Transport, error) {
			port, err := simulated.Port(node, 0)
			if err != nil {
				return nil, err
			}
			return simulated.Open(port.GUID(), nil)
		}, &ibsim.ServerConfig{Socket: f.Socket}))
		t.Cleanup(func() { server.Close() })
		test(t, f)
	})
}

// sweptInto waits for OpenSM, which acts in its own time, until diff has nothing more to say.
func sweptInto(t *testing.T, diff func() string) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(100 * time.Millisecond) {
		if d := diff(); d == "" {
			return
		} else if time.Now().After(deadline) {
			t.Fatal(d)
		}
	}
}

func matchesIn(pattern, text string) [][]string {
	return regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1)
}

var iblinkinfoSpeeds = map[string]string{
	"2.5 Gbps": "SDR", "5.0 Gbps": "DDR", "10.0 Gbps": "QDR", "10.0 Gbps (FDR10)": "FDR10",
	"14.0625 Gbps": "FDR", "25.78125 Gbps": "EDR", "53.125 Gbps": "HDR",
}

func diffFromIblinkinfo(t *testing.T, f *lab.Fabric, from string, c *fabric.Client) string {
	const (
		near = `(?m)^(0x\w+) " *(.*?)" +(\d+) +(\d+)\[  \] ==\( *(?:(\d+)X +(.*? Gbps(?: \(FDR10\))?))? *(\w+)/ *(\w+)\)`
		far  = `==> +(?:(0x\w+) +(\d+) +(\d+))?\[  \] "(.*?)"`
	)
	var want, got []string
	for _, m := range matchesIn(near+far, f.Run(from, "iblinkinfo", "--line")) {
		line := fmt.Sprintf("%s %q LID %s port %s %s/%s", m[1], m[2], m[3], m[4], m[7], m[8])
		if m[9] != "" {
			line += fmt.Sprintf(" %sx %s to %s %q LID %s port %s", m[5], iblinkinfoSpeeds[m[6]], m[9], m[12], m[10], m[11])
		}
		want = append(want, line)
	}
	text := func(e fabric.Endpoint) string {
		return fmt.Sprintf("%v %q LID %d port %d", e.PortGUID, e.NodeDescription, e.LID, e.PortNum)
	}
	for _, p := range must(c.Links(t.Context())) {
		line := fmt.Sprintf("%s %v/%v", text(p.At), p.PortState, p.PhysState)
		if p.Peer != (fabric.Endpoint{}) {
			line += fmt.Sprintf(" %v %v to %s", p.Width, p.Speed, text(p.Peer))
		}
		got = append(got, line)
	}
	slices.Sort(want)
	slices.Sort(got)
	if diff := cmp.Diff(want, got); diff != "" {
		return "(-iblinkinfo +ours):\n" + diff
	}
	return ""
}

func TestLinksAgreeWithIblinkinfo(t *testing.T) {
	for seed := range uint64(3) {
		onBothSimulators(t, irregular(seed), func(t *testing.T, f *lab.Fabric) {
			c := attach(t, f, "first", nil)
			if diff := diffFromIblinkinfo(t, f, "first", c); diff != "" {
				t.Error("without an SM", diff)
			}
			f.StartSM("first")
			if diff := diffFromIblinkinfo(t, f, "first", c); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestLinearRoutesAgreeWithIbroute(t *testing.T) {
	topo := must(fabric.FatTree(6, &fabric.FatTreeConfig{Levels: 3}))
	onBothSimulators(t, topo, func(t *testing.T, f *lab.Fabric) {
		f.StartSM("host0", "--lmc", "1", "--routing_engine", "updn")
		c := attach(t, f, "host1", nil)
		for _, name := range []string{"leaf0", "leaf17", "spine4", "core8"} {
			lid := must(c.Resolve(t.Context(), fabric.Target{Name: name})).Endpoint.LID
			var want, got []string
			for _, m := range matchesIn(`(?m)^(0x\w+ \d+) : \(.*portguid (0x\w+)`, f.Run("host1", "ibroute", lid.String())) {
				want = append(want, m[1]+" "+m[2])
			}
			for _, r := range must(c.LinearRoutes(t.Context(), fabric.Target{LID: lid})) {
				got = append(got, fmt.Sprintf("0x%04x %03d %v", uint16(r.LID), r.PortNum, r.Owner.PortGUID))
			}
			if diff := cmp.Diff(want, got); diff != "" || len(got) < 2*54 {
				t.Errorf("%s has %d entries (-ibroute +ours):\n%s", name, len(got), diff)
			}
		}
	})
}

func TestMulticastRoutesAgreeWithIbroute(t *testing.T) {
	// With 20 ports, a switch's table has a second block of port masks.
	onBothSimulators(t, must(fabric.FatTree(20, nil)), func(t *testing.T, f *lab.Fabric) {
		f.StartSM("host0")
		mgids := map[mad.LID][]mad.GID{}
		for n, host := range []string{"host1", "host9", "host199"} {
			port := must(ibsim.Open(t.Context(), &ibsim.Config{Socket: f.Socket, Node: host}))
			t.Cleanup(func() { port.Close() })
			for number := range 2 + n {
				group := joinGroup(t, port, number)
				mgids[group.MLID] = []mad.GID{group.MGID}
			}
		}
		c := attach(t, f, "host2", nil)
		sweptInto(t, func() string {
			entries, highest := 0, mad.PortNum(0)
			for _, name := range []string{"leaf0", "leaf19", "spine0", "spine1", "spine9"} {
				lid := must(c.Resolve(t.Context(), fabric.Target{Name: name})).Endpoint.LID
				var want []fabric.MulticastRoute
				for _, m := range matchesIn(`(?m)^(0xc\w+) {6}([x ]*)$`, f.Run("host2", "ibroute", "-M", lid.String())) {
					route := fabric.MulticastRoute{LID: mad.LID(must(strconv.ParseUint(m[1], 0, 16)))}
					for column, mark := range m[2] {
						if mark == 'x' {
							route.Ports, highest = append(route.Ports, mad.PortNum(column/2)), max(highest, mad.PortNum(column/2))
						}
					}
					route.MGIDs = mgids[route.LID]
					want = append(want, route)
				}
				if diff := cmp.Diff(want, must(c.MulticastRoutes(t.Context(), fabric.Target{LID: lid}))); diff != "" {
					return name + " (-ibroute +ours):\n" + diff
				}
				entries += len(want)
			}
			if entries < 9 || highest < 16 {
				return fmt.Sprintf("only %d entries, up to port %d", entries, highest)
			}
			return ""
		})
	})
}

func TestChangePortAgreesWithIbportstate(t *testing.T) {
	onBothSimulators(t, must(fabric.FatTree(4, nil)), func(t *testing.T, f *lab.Fabric) {
		f.StartSM("host0")
		c, modelsLinks := attach(t, f, "host1", nil), f.Simulator == nil
		// We change port 2 of leaf1, and ibportstate its twin on leaf2.
		const ours, theirs = "0,1,3,2", "0,1,3,3"
		portInfo := func(route string) string { return f.Run("host1", "smpquery", "-D", "portinfo", route, "2") }
		// ibportstate writes 0x1234 into the LIDs, which mean nothing on such a port.
		fields := func(route string) string {
			return regexp.MustCompile(`(?m)^(#|Lid:|SMLid:).*`).ReplaceAllString(portInfo(route), "")
		}
		for _, action := range []fabric.PortAction{fabric.DisablePort, fabric.EnablePort, fabric.ResetPort} {
			p := must(c.ChangePort(t.Context(), fabric.Target{Name: "leaf1"}, 2, action, &fabric.ChangePortConfig{Wait: time.Minute}))
			if (p.PhysState == smp.PhysDisabled) != (action == fabric.DisablePort) || modelsLinks && place(p.Peer) != "host3[1]" ||
				matchesIn(`PhysLinkState:\.+`+p.PhysState.String(), portInfo(ours)) == nil {
				t.Errorf("%s gave %s, and smpquery\n%s", action, statusLine(p), portInfo(ours))
			}
			f.Run("host1", "ibportstate", "-D", theirs, "2", string(action))
			sweptInto(t, func() string {
				if now := portInfo(ours); action != fabric.DisablePort && matchesIn(`\nLinkState:\.+Active`, now) == nil {
					return now
				}
				if diff := cmp.Diff(fields(theirs), fields(ours)); diff != "" || !modelsLinks {
					return diff
				}
				return diffFromIblinkinfo(t, f, "host1", c)
			})
		}
		if !modelsLinks {
			return
		}
		for _, leaf := range []string{"0x0002c90200000002", "0x0002c90200000003"} {
			if m := matchesIn(`LinkDownedCounter:\.+(\d+)`, f.Run("host1", "perfquery", "-G", leaf, "2")); m[0][1] != "2" {
				t.Errorf("a disable and a reset took the link of %s down %s times", leaf, m[0][1])
			}
		}
	})
}

func TestPartitionsAgreeWithOpenSMsFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "partitions.conf")
	topo := chain()
	guid := func(name string) mad.GUID { return topo.EndPort(end(named(topo, name), 1)).GUID }
	must(0, os.WriteFile(file, fmt.Appendf(nil, `
Default=0x7fff : ALL=limited, SELF=full ;
Storage=0x10 : %v=full, %v=limited ;
Admin=0x8020 : %v=both, ALL_SWITCHES=full ;
`, guid("b"), guid("c"), guid("c")), 0o600))
	onBothSimulators(t, topo, func(t *testing.T, f *lab.Fabric) {
		f.StartSM("a", "--Pconfig", file, "--allow_both_pkeys")
		wantRows(t, must(attach(t, f, "b", nil).Partitions(t.Context())), memberLine,
			"0x0010 Full b[1]", "0x0010 Limited c[1]",
			"0x0020 Full s1[0]", "0x0020 Full s2[0]", "0x0020 Full s3[0]", "0x0020 Both c[1]",
			"0x7fff Limited s1[0]", "0x7fff Limited s2[0]", "0x7fff Limited s3[0]", "0x7fff Full a[1]", "0x7fff Limited b[1]", "0x7fff Limited c[1]")
	})
}

func TestOpenSMsRoutesPass(t *testing.T) {
	topo := must(fabric.FatTree(6, &fabric.FatTreeConfig{Levels: 3}))
	for _, engine := range []string{"minhop", "updn", "dnup", "ftree", "lash", "dfsssp"} {
		t.Run(engine, func(t *testing.T) {
			f := lab.Start(t, written(topo.WriteText))
			sm := f.StartSM("host0", "--routing_engine", engine+",no_fallback", "--qos")
			s := routedSnapshot(t, attach(t, f, "host1", nil))
			wantRouteFindings(t, must(s.CheckRoutes(t.Context())), "")
			core, other := named(s.Topology, "core0"), named(s.Topology, "core8")
			if gap := s.Nodes[core].LinearRoutes[s.Topology.Nodes[other].Ports[0].LID] == smp.NoPort; !gap && (engine == "updn" || engine == "ftree") {
				t.Errorf("core0 has a route to core8, so this proves less than it should:\n%s", sm.Log())
			}
		})
	}
}

func TestRoutesOverAPulledCable(t *testing.T) {
	topo := must(fabric.FatTree(4, nil))
	f := lab.Start(t, written(topo.WriteText))
	sm, c := f.StartSM("host0"), attach(t, f, "host1", nil)
	unlink := func(name string, port int) {
		f.Console(fmt.Sprintf(`Unlink "S-%016x"[%d]`, uint64(topo.Nodes[named(topo, name)].GUID), port))
	}
	findings := func() []fabric.Finding {
		return slices.DeleteFunc(must(c.Check(t.Context(), followingRoutes)), func(f fabric.Finding) bool { return f.NumDLIDs == 0 })
	}
	unlink("leaf3", 2) // OpenSM takes a lost host's LID out of the tables
	sweptInto(t, func() string { return cmp.Diff([]fabric.Finding{}, append([]fabric.Finding{}, findings()...)) })
	sm.Kill()
	unlink("leaf2", 3)
	wantRouteFindings(t, findings(), "state Down", "DeadRoute leaf2[3]", "DeadRoute spine0[3]")
}
