//go:build peers

package interop

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/internal/lab"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/ibsim"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

// serveCLI runs "ibwire sim serve" on a topology.
func serveCLI(t *testing.T, cli, topology string, flags ...string) *lab.Fabric {
	f, file := lab.New(t), filepath.Join(t.TempDir(), "topology")
	check(t, os.WriteFile(file, []byte(topology), 0o600))
	cmd := lab.Command(t, cli, append([]string{"--sim", file, "sim", "serve"}, flags...)...)
	cmd.Env = f.Env("")
	lab.Spawn(t, cmd).Await("ready")
	return f
}

// serveFatTree offers a small fat tree that the test can change.
func serveFatTree(t *testing.T, cfg *sim.Config) (*lab.Fabric, *sim.Fabric) {
	return serve(t, must(fabric.FatTree(4, nil)), cfg, nil)
}

func serve(t *testing.T, topology *fabric.Topology, cfg *sim.Config, ports *sim.PortConfig) (*lab.Fabric, *sim.Fabric) {
	f, simulated := lab.New(t), must(sim.New(topology, cfg))
	server := must(ibsim.NewServer(func(_ context.Context, node string) (umad.Transport, error) {
		port, err := simulated.Port(node, 0)
		if err != nil {
			return nil, err
		}
		return simulated.Open(port.GUID(), ports)
	}, &ibsim.ServerConfig{Socket: f.Socket}))
	t.Cleanup(func() {
		server.Close()
		simulated.Close()
	})
	return f, simulated
}

func wantNoErrors(t *testing.T, sm *lab.Process) {
	t.Helper()
	if log := sm.Log(); strings.Contains(log, "ERR") {
		t.Errorf("OpenSM logged errors:\n%s", log[:min(len(log), 4000)])
	}
}

func TestOpenSMBringsUpSimServe(t *testing.T) {
	t.Parallel()
	cli, tree := lab.BuildCLI(t), lab.FatTree(t, 4, 2)
	for name, tc := range map[string]struct {
		topology string
		smArgs   []string
	}{
		"fat tree":        {tree, nil},
		"three levels":    {lab.FatTree(t, 6, 3), []string{"--routing_engine", "ftree"}},
		"QoS and LMC":     {tree, []string{"--qos", "--lmc", "2"}},
		"mixed equipment": {string(must(os.ReadFile("testdata/mixed.topo"))), nil},
	} {
		t.Run(name, func(t *testing.T) { bringUp(t, cli, tc.topology, tc.smArgs...) })
	}
}

// bringUp has OpenSM configure the topology from its first adapter, and then
// checks what the C tools see from its last.
func bringUp(t *testing.T, cli, topology string, smArgs ...string) {
	want, f := must(fabric.Read(strings.NewReader(topology))), serveCLI(t, cli, topology, "--no-sm")
	var adapters []string
	for _, n := range want.Nodes {
		if n.Type == smp.CA && slices.ContainsFunc(n.Ports, func(p fabric.Port) bool { return p.Linked() }) {
			adapters = append(adapters, n.GUID.String())
		}
	}
	tools := adapters[len(adapters)-1]
	if printed := f.Run(tools, "iblinkinfo", "-l"); strings.Contains(printed, "Active") {
		t.Fatalf("ports are active before OpenSM has started:\n%s", printed)
	}
	sm := f.StartSM(adapters[0], smArgs...)

	got := must(fabric.Read(strings.NewReader(f.Run(tools, "ibnetdiscover"))))
	if changes := fabric.Diff(want, got); len(changes) > 0 {
		t.Fatalf("ibnetdiscover read another topology: %v", changes)
	}
	checkLinkInfo(t, want, f.Run(tools, "iblinkinfo", "-l"))

	// got has the LIDs that OpenSM gave. Each query costs a process, so take a sample.
	links := slices.Collect(got.Links())
	source := portOf(t, f, adapters[0])
	for i := 0; i < len(links); i += 1 + len(links)/12 {
		for _, end := range []fabric.End{links[i].A, links[i].B} {
			e, node := got.Endpoint(end), &got.Nodes[end.Node]
			lid, port := e.LID.String(), fmt.Sprint(e.PortNum)
			oneDump(t, f.Run(tools, "smpquery", "NI", lid)).agree(t, e.String(), values{"Guid": e.NodeGUID, "PortGuid": e.PortGUID, "NumPorts": uint(node.NumPorts())})
			oneDump(t, f.Run(tools, "smpquery", "PI", lid, port)).agree(t, e.String(), values{"LinkState": "Active", "LinkWidthActive": links[i].Width})
			counters := oneDump(t, f.Run(tools, "perfquery", lid, port))
			counters.agree(t, e.String(), values{"PortSelect": e.PortNum, "SymbolErrorCounter": "0", "LinkDownedCounter": "0", "PortRcvErrors": "0"})
			if trace := f.Run(tools, "ibtracert", source.LID.String(), lid); !regexp.MustCompile(`\nTo .*"` + regexp.QuoteMeta(node.Description) + `"\n$`).MatchString(trace) {
				t.Errorf("the trace to %v:\n%s", e, trace)
			}
		}
	}
	// These go through the simulated fabric to OpenSM and back.
	oneDump(t, f.Run(tools, "saquery", "NR", source.LID.String())).agree(t, "the SM's node", values{"port_guid": source.GUID})
	if printed := f.Run(tools, "sminfo"); !strings.Contains(printed, "SMINFO_MASTER") {
		t.Errorf("sminfo printed %q", printed)
	}
	wantNoErrors(t, sm)
}

var (
	linkInfoLine = regexp.MustCompile(`(?m)^(0x\w+) ".*" +\d+ +(\d+)\[.*?\] ==\( *(\d+X) +([\d.]+) Gbps( \(FDR10\))? +(\w+)/ *LinkUp\)==> +(0x\w+) +\d+ +(\d+)\[`)
	laneRates    = map[mad.Speed]string{
		mad.SpeedSDR: "2.5", mad.SpeedDDR: "5.0", mad.SpeedQDR: "10.0", mad.SpeedFDR10: "10.0 (FDR10)", mad.SpeedFDR: "14.0625",
		mad.SpeedEDR: "25.78125", mad.SpeedHDR: "53.125", mad.SpeedNDR: "106.25",
	}
)

// checkLinkInfo wants every cable from both ends, active and at its rate.
func checkLinkInfo(t *testing.T, topology *fabric.Topology, printed string) {
	t.Helper()
	var got, want []string
	for _, m := range linkInfoLine.FindAllStringSubmatch(printed, -1) {
		got = append(got, fmt.Sprintf("%s[%s] %s[%s] %s %s%s %s", m[1], m[2], m[7], m[8], m[3], m[4], m[5], m[6]))
	}
	for l := range topology.Links() {
		for _, e := range [][2]fabric.End{{l.A, l.B}, {l.B, l.A}} {
			want = append(want, fmt.Sprintf("%v[%d] %v[%d] %s %s Active", topology.EndPort(e[0]).GUID, e[0].Port, topology.EndPort(e[1]).GUID, e[1].Port,
				strings.ToUpper(l.Width.String()), laneRates[l.Speed]))
		}
	}
	slices.Sort(got)
	slices.Sort(want)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("iblinkinfo (-topology +printed):\n%s", diff)
	}
}

var spineInTrace = regexp.MustCompile(`"spine(\d)"`)

func TestOpenSMReroutesAroundAPulledCable(t *testing.T) {
	t.Parallel()
	f, simulated := serveFatTree(t, &sim.Config{NoSM: true})
	sm := f.StartSM("host0", "--sweep", "0")
	from, to := portOf(t, f, "host2").LID.String(), portOf(t, f, "host7").LID.String()
	spine := func() string {
		out, _ := f.Command("host2", "ibtracert", from, to).Output() // it fails while the route is broken
		if m := spineInTrace.FindSubmatch(out); m != nil && strings.Contains(string(out), "\nTo ca") {
			return string(m[1])
		}
		return ""
	}
	first := spine()
	if first == "" {
		t.Fatal("no route to begin with")
	}
	wantNoErrors(t, sm)

	cable := must(simulated.Port("spine"+first, 4))
	check(t, cable.Unplug())
	eventually(t, func() string {
		if now := spine(); now == "" || now == first {
			return fmt.Sprintf("the route crosses spine %q:\n%s", now, sm.Log())
		}
		return ""
	})
	// Periodic sweeps are off, so only the switches' traps can have done that.
	if !strings.Contains(sm.Log(), "num:128") {
		t.Errorf("OpenSM logged no trap 128:\n%s", sm.Log())
	}
	f.Run("host2", "smpquery", "NI", to)
	spineLID := portOf(t, f, "spine"+first).LID.String()
	oneDump(t, f.Run("host2", "perfquery", spineLID, "4")).agree(t, "the pulled cable", values{"LinkDownedCounter": "1"})

	check(t, cable.Plug())
	eventually(t, func() string {
		if printed := f.Run("host2", "iblinkinfo", "-l"); strings.Count(printed, "Active") != 32 {
			return "the cable did not come back:\n" + printed
		}
		return ""
	})
}

func TestToolsAgainstTheBuiltInSM(t *testing.T) {
	t.Parallel()
	f, simulated := serveFatTree(t, nil)
	host, leaf := must(simulated.Port("host7", 0)), must(simulated.Port("leaf3", 2))
	lid := host.LID().String()
	oneDump(t, f.Run("host3", "saquery", "NR", lid)).agree(t, "host7", values{"port_guid": host.GUID(), "NodeDescription": "host7"})
	oneDump(t, f.Run("host3", "smpquery", "-G", "NI", host.GUID().String())).agree(t, "by GUID", values{"PortGuid": host.GUID()})
	if printed := f.Run("host7", "ibstat"); !strings.Contains(printed, "Port GUID: "+host.GUID().String()) || !strings.Contains(printed, "Base lid: "+lid+"\n") {
		t.Errorf("ibstat printed:\n%s", printed)
	}

	check(t, leaf.SetCounter(pma.SymbolErrorCounter, 4321))
	oneDump(t, f.Run("host3", "perfquery", leaf.LID().String(), "2")).agree(t, "leaf3", values{"SymbolErrorCounter": "4321"})

	server := f.Command("host7", "stdbuf", "-oL", lab.Command(t, "ibping").Path, "-S", "-d")
	server.Env = append(server.Env, "SIM_SET_ISSM=1")
	lab.Spawn(t, server).Await("starting to serve") // libumad2sim crashes on a ping that comes sooner
	if out := f.Run("host3", "ibping", "-c", "1", lid); !strings.Contains(out, "1 received") {
		t.Errorf("ibping printed:\n%s", out)
	}

	// Our own client is not held to 256 bytes.
	if nodes := must(sa.GetTable[sa.NodeRecord](soon(t), client(t, attach(t, f, "host3"), sa.NewClient), nil)); len(nodes) != 14 {
		t.Errorf("got %d nodes, want 14", len(nodes))
	}
}

func TestOurClientAsksOpenSMThroughOurServer(t *testing.T) {
	t.Parallel()
	f, _ := serveFatTree(t, &sim.Config{NoSM: true})
	f.StartSM("host0")
	tr := attach(t, f, "host3")
	ctx, c := soon(t), client(t, tr, sa.NewClient)
	if links, err := sa.GetTable[sa.LinkRecord](ctx, c, nil); links != nil || err == nil {
		t.Errorf("a table that OpenSM's library cut gave %d links, %v", len(links), err)
	}
	// Unlike ibsim's, this switch raises a trap when its port is disabled.
	sub, leaf, gid := must(c.Subscribe(ctx, sa.Interest{})), portOf(t, f, "leaf3").LID, portOf(t, f, "host7").GIDs[0]
	must(smp.Update(ctx, client(t, tr, smp.NewClient), smp.ByLID(leaf), 2, disable))
	awaitEvent(t, sub, "trap 128", linkChanged(leaf))
	awaitEvent(t, sub, "trap 65", leftService(gid))
}

// holder attaches, leaves the given number of answers unread, and waits to be killed.
const holder = `
#include <infiniband/mad.h>
#include <infiniband/umad.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
	int classes[] = { IB_SMI_DIRECT_CLASS };
	struct ibmad_port *port = mad_rpc_open_port(NULL, 0, classes, 1);
	if (!port)
		return 1;
	for (int i = atoi(argv[1]); i > 0; i--) {
		ib_rpc_t rpc = { .mgtclass = IB_SMI_DIRECT_CLASS, .method = IB_MAD_METHOD_GET, .attr.id = IB_ATTR_NODE_INFO };
		ib_portid_t to = { .drpath = { .cnt = 1, .p = { 0, 1 }, .drslid = 0xffff, .drdlid = 0xffff } };
		if (mad_send_via(&rpc, &to, NULL, NULL, port) < 0)
			return 1;
	}
	puts("attached");
	fflush(stdout);
	raise(SIGSTOP);
	return 0;
}`

func TestManyClientsAndDeadOnes(t *testing.T) {
	t.Parallel()
	f := serveCLI(t, lab.BuildCLI(t), lab.FatTree(t, 4, 2), "--no-sm")
	program := lab.CompileC(t, holder, "-libmad", "-libumad")
	sm := f.StartSM("host0")
	var holders []*lab.Process
	for i := range 24 {
		holders = append(holders, lab.Spawn(t, f.Command(fmt.Sprint("host", i%8), program, "2000")))
		holders[i].Await("attached")
	}
	wantServed := func(when string) {
		t.Helper()
		if printed := f.Run("host3", "ibnetdiscover"); strings.Count(printed, "\nCa\t") != 8 {
			t.Errorf("%s, ibnetdiscover printed:\n%s", when, printed)
		}
		f.Run("host3", "saquery", "NR", "1")
	}
	wantServed("beside 24 stopped clients")

	for _, p := range holders {
		p.Kill()
	}
	wantServed("after they were killed")
	// Each slot is a socket, and OpenSM's alone should remain.
	eventually(t, func() string {
		if n := strings.Count(string(must(os.ReadFile("/proc/net/unix"))), "@"+f.Socket+":out"); n != 1 {
			return fmt.Sprint(n, " slots are taken")
		}
		return ""
	})

	sm.Kill()
	wantNoErrors(t, f.StartSM("host0"))
	wantServed("after OpenSM was killed and started again")
}
