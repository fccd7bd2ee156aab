//go:build peers

package interop

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ibwire/ibwire/internal/lab"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/ibsim"
	"github.com/ibwire/ibwire/transport/transporttest"
	"github.com/ibwire/ibwire/umad"
)

func TestConformanceOnIbsim(t *testing.T) {
	t.Parallel()
	f := subnet(t)
	transporttest.Run(t, &transporttest.Config{
		Limits: transporttest.Limits{NoEvents: true, NoRMPP: true},
		Open: func(t *testing.T) transporttest.Pair {
			server := attach(t, f, "host7")
			return transporttest.Pair{
				Client: attach(t, f, "host3"), Server: server,
				ServerAddr: umad.Addr{LID: must(server.Info(t.Context())).LID},
			}
		},
	})
}

func TestInfoAgreesWithSmpquery(t *testing.T) {
	t.Parallel()
	f := subnet(t)
	for _, node := range []string{"host3", "leaf2"} {
		p := portOf(t, f, node)
		oneDump(t, f.Run(node, "smpquery", "-D", "NI", "0")).agree(t, node, values{"Guid": p.NodeGUID, "PortGuid": p.GUID, "LocalPort": p.Port})
		oneDump(t, f.Run(node, "smpquery", "-D", "PI", "0")).agree(t, node, values{
			"Lid": p.LID, "SMLid": p.SM.LID, "LMC": p.LMC, "LinkState": p.State, "GidPrefix": p.GIDs[0].Prefix(),
		})
	}
}

func TestSMPsAgreeWithSmpquery(t *testing.T) {
	t.Parallel()
	f := subnet(t)
	ctx, c := soon(t), client(t, attach(t, f, "host3"), smp.NewClient)
	routes := map[string]smp.Route{"-D 0": smp.Direct(), "-D 0,1": smp.Direct(1), "-D 0,1,3,4,2": smp.Direct(1, 3, 4, 2)}
	for lid := range mad.LID(14) {
		routes["-L "+(lid+1).String()] = smp.ByLID(lid + 1)
	}
	for target, route := range routes {
		flag, address, _ := strings.Cut(target, " ")
		query := func(attribute string, more ...string) string {
			return f.Run("host3", "smpquery", append([]string{flag, attribute, address}, more...)...)
		}
		n := must(smp.Get[smp.NodeInfo](ctx, c, route, 0))
		oneDump(t, query("NI")).agree(t, target, values{
			"NumPorts": n.NumPorts, "SystemGuid": n.SystemImageGUID, "Guid": n.NodeGUID, "PortGuid": n.PortGUID, "PartCap": n.PartitionCap,
			"DevId": n.DeviceID, "Revision": n.Revision, "LocalPort": n.LocalPortNum, "VendorId": n.VendorID,
		})
		if name, printed := must(smp.Get[smp.NodeDescription](ctx, c, route, 0)).NodeDescription, query("ND"); !strings.HasSuffix(printed, "."+name.String()+"\n") {
			t.Errorf("%s: described as %v, but the tool printed %q", target, name, printed)
		}
		p := must(smp.Get[smp.PortInfo](ctx, c, route, 1))
		oneDump(t, query("PI", "1")).agree(t, target, values{
			"GidPrefix": p.GIDPrefix, "Lid": p.LID, "SMLid": p.MasterSMLID, "CapMask": p.CapabilityMask, "MkeyLeasePeriod": p.MKeyLeasePeriod,
			"LocalPort": p.LocalPortNum, "LinkWidthActive": p.LinkWidthActive, "LinkState": p.PortState, "PhysLinkState": p.PhysState,
			"LinkDownDefState": p.LinkDownDefaultState, "NeighborMTU": p.NeighborMTU.String(), "MtuCap": p.MTUCap.String(), "HoqLife": p.HOQLife,
			"VLStallCount": p.VLStallCount, "GuidCap": p.GUIDCap, "SubnetTimeout": p.SubnetTimeOut, "PartEnforceInb": p.PartitionEnforcementInbound,
		})
		if n.NodeType != smp.Switch {
			continue
		}
		s := must(smp.Get[smp.SwitchInfo](ctx, c, route, 0))
		oneDump(t, query("SI")).agree(t, target, values{
			"LinearFdbCap": s.LinearFDBCap, "McastFdbCap": s.MulticastFDBCap, "LinearFdbTop": s.LinearFDBTop, "LifeTime": s.LifeTimeValue,
			"PartEnforceCap": s.PartitionEnforcementCap, "FilterRawInbound": s.FilterRawInboundCap, "EnhancedPort0": s.EnhancedPort0,
		})
	}

	// OpenSM answers this one itself.
	for _, route := range []smp.Route{smp.ByLID(portOf(t, f, "host0").LID), smp.Direct(1, 3, 1, 1)} {
		sm := must(smp.Get[smp.SMInfo](ctx, c, route, 0))
		if printed := f.Run("host3", "sminfo"); !strings.Contains(printed, fmt.Sprintf("guid %#x,", uint64(sm.GUID))) ||
			!strings.Contains(printed, fmt.Sprintf("priority %d state %d ", sm.Priority, sm.SMState)) {
			t.Errorf("SMInfo via %v is %+v, but the tool printed %q", route, sm, printed)
		}
	}
}

func TestCountersAgreeWithPerfquery(t *testing.T) {
	t.Parallel()
	f := subnet(t)
	ctx, c := soon(t), client(t, attach(t, f, "host3"), pma.NewClient)
	addr := umad.Addr{LID: portOf(t, f, "leaf3").LID}
	// Port 1 leads to an idle host, so its counters stand still.
	set := map[string]uint64{
		"PortCounters.SymbolErrorCounter": 65535, "PortCounters.LinkErrorRecoveryCounter": 2, "PortCounters.LinkDownedCounter": 3,
		"PortCounters.PortRcvErrors": 400, "PortCounters.PortRcvRemotePhysicalErrors": 500, "PortCounters.PortRcvSwitchRelayErrors": 600,
		"PortCounters.PortXmitDiscards": 700, "PortCounters.PortXmitConstraintErrors": 8, "PortCounters.PortRcvConstraintErrors": 9,
		"PortCounters.LocalLinkIntegrityErrors": 10, "PortCounters.ExcessiveBufferOverrunErrors": 11, "PortCounters.VL15Dropped": 1200,
		"PortCounters.PortXmitWait": 130000, "PortCountersExtended.PortXmitPkts": 14 << 40, "PortCountersExtended.PortRcvPkts": 15 << 40,
		"PortCountersExtended.PortUnicastXmitPkts": 16 << 40, "PortCountersExtended.PortUnicastRcvPkts": 17 << 40,
		"PortCountersExtended.PortXmitData": 18 << 40, "PortCountersExtended.PortRcvData": 19 << 40,
	}
	for name, value := range set {
		f.Console(fmt.Sprintf("PerformanceSet %s[1] %s=%d", leaf3, name, value))
	}
	printed := func(attribute string) dump {
		args := []string{addr.LID.String(), "1"}
		if attribute == "PortCountersExtended" {
			args = append(args, "-x")
		}
		return oneDump(t, f.Run("host3", "perfquery", args...))
	}
	counters := must(c.Counters(ctx, addr, 1))
	for name, want := range set {
		attribute, field, _ := strings.Cut(name, ".")
		var counter pma.Counter
		check(t, counter.UnmarshalText([]byte(field)))
		got, supported := counters.Value(counter)
		if strings.HasSuffix(field, "Data") {
			got /= 4 // the tool prints words
		}
		if !supported || got != want || counters.Saturated(counter) != (want == 65535) {
			t.Errorf("%s is %d (supported %v, saturated %v), want %d", name, got, supported, counters.Saturated(counter), want)
		}
		printed(attribute).agree(t, attribute, values{field: got})
	}

	check(t, c.Reset(ctx, addr, 1))
	delete(set, "PortCountersExtended.PortRcvPkts") // ibsim clears PortXmitPkts in its place
	for name := range set {
		attribute, field, _ := strings.Cut(name, ".")
		printed(attribute).agree(t, "after a reset", values{field: uint64(0)})
	}
}

// agreeOnTable checks a table against saquery's, record by record.
func agreeOnTable[R any](t *testing.T, printed string, records []R, read func(R) values) {
	t.Helper()
	theirs := dumps(printed)
	if len(theirs) != len(records) || len(records) == 0 {
		t.Fatalf("we read %d records, and saquery printed:\n%s", len(records), printed)
	}
	for i, r := range records {
		theirs[i].agree(t, fmt.Sprintf("%T %d", r, i), read(r))
	}
}

func TestRecordsAgreeWithSaquery(t *testing.T) {
	t.Parallel()
	f := subnet(t)
	ctx, c := soon(t), client(t, attach(t, f, "host3"), sa.NewClient)
	saquery := func(args ...string) string { return f.Run("host3", "saquery", args...) }
	me := portOf(t, f, "host3")
	for lid := mad.LID(1); lid <= 14; lid++ {
		agreeOnTable(t, saquery("NR", lid.String()), must(sa.GetTable(ctx, c, sa.NodeQuery{LID: &lid})), func(r sa.NodeRecord) values {
			return values{
				"lid": r.LID, "num_ports": r.NodeInfo.NumPorts, "node_guid": r.NodeInfo.NodeGUID, "port_guid": r.NodeInfo.PortGUID,
				"device_id": r.NodeInfo.DeviceID, "port_num": r.NodeInfo.LocalPortNum, "NodeDescription": r.NodeDescription,
			}
		})
		paths := must(sa.GetTable(ctx, c, sa.PathQuery{SLID: &me.LID, DLID: &lid}))
		agreeOnTable(t, saquery("PR", "--slid", me.LID.String(), "--dlid", lid.String()), paths, func(r sa.PathRecord) values {
			return values{
				"dgid": r.DGID, "sgid": r.SGID, "dlid": r.DLID, "slid": r.SLID, "pkey": r.PKey, "sl": r.SL, "mtu": selected(r.MTUSelector, r.MTU),
				"rate": selected(r.RateSelector, r.Rate), "pkt_life": selected(r.PacketLifeTimeSelector, r.PacketLifeTime),
			}
		})
		agreeOnTable(t, saquery("LR", lid.String()), must(sa.GetTable(ctx, c, sa.LinkQuery{FromLID: &lid})), func(r sa.LinkRecord) values {
			return values{"FromLID": r.FromLID, "FromPort": r.FromPort, "ToPort": r.ToPort, "ToLID": r.ToLID}
		})
		ports := must(sa.GetTable(ctx, c, sa.PortInfoQuery{EndportLID: &lid, PortNum: new(mad.PortNum(1))}))
		agreeOnTable(t, saquery("PIR", lid.String()+"/1"), ports, func(r sa.PortInfoRecord) values {
			return values{"EndPortLid": r.EndportLID, "PortNum": r.PortNum, "CapMask": r.PortInfo.CapabilityMask, "LinkState": r.PortInfo.PortState}
		})
	}
	agreeOnTable(t, saquery("SWIR"), must(sa.GetTable[sa.SwitchInfoRecord](ctx, c, nil)), func(r sa.SwitchInfoRecord) values {
		return values{"LID": r.LID, "LinearFDBCap": r.SwitchInfo.LinearFDBCap, "LinearFDBTop": r.SwitchInfo.LinearFDBTop}
	})
	agreeOnTable(t, saquery("SMIR"), must(sa.GetTable[sa.SMInfoRecord](ctx, c, nil)), func(r sa.SMInfoRecord) values {
		return values{"LID": r.LID, "GUID": r.SMInfo.GUID, "Priority": r.SMInfo.Priority, "SMState": r.SMInfo.SMState}
	})

	if none, err := sa.GetTable(ctx, c, sa.NodeQuery{LID: new(mad.LID(999))}); len(none) != 0 || err != nil {
		t.Errorf("an empty table gave %v, %v", none, err)
	}
	if _, err := sa.Get(ctx, c, sa.NodeQuery{LID: new(mad.LID(999))}); !errors.Is(err, sa.ErrNoRecords) {
		t.Errorf("Get of no record gave %v", err)
	}
	path := must(c.ResolvePath(ctx, sa.PathQuery{DGID: &portOf(t, f, "host7").GIDs[0]}))
	if _, err := client(t, attach(t, f, "host3"), pma.NewClient).Counters(ctx, must(c.PathAddr(ctx, path)), 1); err != nil {
		t.Errorf("the resolved path leads nowhere: %v", err)
	}
	multi := must(c.GetMulti(ctx, sa.MultiPathQuery{SGIDs: me.GIDs, DGIDs: []mad.GID{path.DGID}}))
	if len(multi) != 1 || multi[0].DLID != path.DLID {
		t.Errorf("GetMulti gave %+v, want the path to LID %v", multi, path.DLID)
	}
}

// saquery prints the first of these tables' records and exits 0. The 25 links
// that fit leave no fragment to betray the cut.
func TestCutTableIsAnError(t *testing.T) {
	t.Parallel()
	ctx, c := soon(t), client(t, attach(t, subnet(t), "host3"), sa.NewClient)
	if nodes, err := sa.GetTable[sa.NodeRecord](ctx, c, nil); nodes != nil || !errors.Is(err, ibsim.ErrTruncated) {
		t.Errorf("got %d nodes, %v", len(nodes), err)
	}
	if links, err := sa.GetTable[sa.LinkRecord](ctx, c, nil); links != nil || !errors.Is(err, ibsim.ErrTruncated) {
		t.Errorf("got %d links, %v", len(links), err)
	}
}

func TestLossIsRetriedUnderAWideWindow(t *testing.T) {
	t.Parallel()
	f := lab.Start(t, lab.FatTree(t, 4, 2))
	f.Console("Error " + leaf3 + " 50")
	// A try that waited for this timeout would outlast the test.
	c := must(smp.NewClient(t.Context(), attach(t, f, "host6"), &smp.Config{Agent: umad.Config{Window: 1024, Retries: 60, Timeout: time.Hour}}))
	defer c.Close()
	ctx := soon(t)
	var asking sync.WaitGroup
	for range 1024 {
		asking.Go(func() {
			if n, err := smp.Get[smp.NodeInfo](ctx, c, smp.Direct(1), 0); err != nil || n.NodeType != smp.Switch {
				t.Errorf("got %+v, %v", n, err)
			}
		})
	}
	asking.Wait()

	once := must(smp.NewClient(ctx, attach(t, f, "host6"), &smp.Config{Agent: umad.Config{Retries: umad.NoRetries, Timeout: time.Hour}}))
	defer once.Close()
	for range 100 {
		if _, err := smp.Get[smp.NodeInfo](ctx, once, smp.Direct(1), 0); errors.Is(err, umad.ErrTimeout) {
			return
		}
	}
	t.Error("without retries nothing timed out either")
}
