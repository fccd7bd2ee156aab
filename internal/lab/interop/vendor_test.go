//go:build peers

package interop

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/ibwire/ibwire/ibping"
	"github.com/ibwire/ibwire/internal/lab"
	"github.com/ibwire/ibwire/mellanox"
	"github.com/ibwire/ibwire/umad"
)

func TestVendstatAgreesOnGeneralInfo(t *testing.T) {
	t.Parallel()
	f, simulated := serveFatTree(t, nil)
	tr, leaf := attach(t, f, "host1"), must(simulated.Port("leaf0", 0))
	vendor, to := client(t, tr, mellanox.NewClient), portOf(t, f, "leaf0")
	given := mellanox.GeneralInfo{
		HWRevision: 0xa1b2, Uptime: 0x01020304, FWMajor: 27, FWMinor: 11, FWSubMinor: 13, FWBuildID: 0x05060708,
		FWMonth: 0x12, FWDay: 0x31, FWYear: 0x2024, PSID: mellanox.PSID([]byte("MT_0000000063\x00\x00\x00")), INIVersion: 0x090a0b0c,
		FWExtendedMajor: 27, FWExtendedMinor: 2010, FWExtendedSubMinor: 6102, SWMajor: 14, SWMinor: 15, SWSubMinor: 16,
	}
	quantum, infiniScale := given, given
	quantum.DeviceID = 0xd2f0
	// An InfiniScale III has the driver's version where later devices have FWExtendedMajor.
	infiniScale.DeviceID, infiniScale.FWExtendedMajor, infiniScale.FWExtendedMinor, infiniScale.FWExtendedSubMinor = 0xb924, 0x000e0f10, 0, 0

	for _, set := range []mellanox.GeneralInfo{quantum, infiniScale} {
		check(t, leaf.SetAttribute(0, 0, &set))
		g := must(vendor.GeneralInfo(soon(t), umad.Addr{LID: to.LID}))
		v := g.Firmware()
		want := fmt.Sprintf("hw_dev_rev: 0x%04x hw_dev_id: 0x%04x hw_uptime: 0x%08x fw_version: %02d.%02d.%02d fw_build_id: 0x%04x "+
			"fw_date: %02x/%02x/%04x fw_psid: '%v' fw_ini_ver: %d sw_version: %02d.%02d.%02d",
			g.HWRevision, g.DeviceID, g.Uptime, v.Major, v.Minor, v.SubMinor, g.FWBuildID,
			g.FWMonth, g.FWDay, g.FWYear, g.PSID, g.INIVersion, g.SWMajor, g.SWMinor, g.SWSubMinor)
		if got := strings.Join(strings.Fields(f.Run("host3", "vendstat", "-N", to.LID.String())), " "); got != want || g != set {
			t.Errorf("vendstat printed\n%s\nbut we read\n%s\nof %+v", got, want, set)
		}
	}
}

func TestStockIbpingInBothRoles(t *testing.T) {
	t.Parallel()
	f, _ := serveFatTree(t, nil)
	cli := lab.BuildCLI(t)

	t.Log("their client, our server")
	longest := strings.Repeat("x", 182) + "y" // libumad2sim loses the bytes of a MAD from 224 on
	server := must(ibping.Serve(t.Context(), attach(t, f, "host1"), &ibping.ServerConfig{Host: longest}))
	defer server.Close()
	command := lab.Command(t, cli, "--ibsim", "ping", "--serve", "--ibping")
	command.Env = f.Env("host2")
	lab.Spawn(t, command).Await("answering pings")
	for node, host := range map[string]string{"host1": longest, "host2": must(os.Hostname())} {
		if out := f.Run("host3", "ibping", "-c", "1", portOf(t, f, node).LID.String()); !strings.Contains(out, "Pong from "+host+" (") {
			t.Errorf("ibping of %s printed:\n%s", node, out)
		}
	}

	t.Log("our client, their server")
	lid := portOf(t, f, "host7").LID
	stock := f.Command("host7", "stdbuf", "-oL", lab.Command(t, "ibping").Path, "-S", "-d")
	stock.Env = append(stock.Env, "SIM_SET_ISSM=1")
	lab.Spawn(t, stock).Await("starting to serve") // libumad2sim crashes on a ping that comes sooner
	pinger := client(t, attach(t, f, "host4"), ibping.NewClient)
	reply := must(pinger.Ping(soon(t), umad.Addr{LID: lid}))
	theirs := regexp.MustCompile(`Pong from (.*) \(Lid`).FindStringSubmatch(f.Run("host3", "ibping", "-c", "1", lid.String()))
	if theirs == nil || reply.Host != theirs[1] || !strings.HasPrefix(reply.Host, must(os.Hostname())) {
		t.Errorf("we read the name %q, and ibping %q", reply.Host, theirs)
	}
	command = lab.Command(t, cli, "--ibsim", "ping", "--ibping", "-c", "1", lid.String())
	command.Env = f.Env("host5")
	if out := lab.Output(t, command); !strings.Contains(out, "pong from "+reply.Host+" (") {
		t.Errorf("the command printed:\n%s", out)
	}
}
