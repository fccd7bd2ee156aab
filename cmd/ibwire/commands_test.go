package main

import (
	"encoding/hex"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ibwire/ibwire/internal/echo"
	"github.com/ibwire/ibwire/internal/lab/vectors"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

const lossy = "--faults loss=0.05,dup=0.05,reorder=0.05,seed=1 "

func TestSA(t *testing.T) {
	ibwire(t, "--sim fattree:8 sa NodeRecord").exits(0).lines(1 + 44)
	whole := ibwire(t, "--sim fattree:8 sa NodeRecord --json").exits(0).lines(44).keys(0, "LID NodeInfo NodeDescription").
		prints(`{"LID":1,"NodeInfo":{`, `"NodeType":"CA"`, `"NodeGUID":"0x0002c90300000010"`, `"NodeDescription":"host0"}`)
	for _, flags := range []string{lossy, lossy + "--rmpp kernel", "--from host17"} {
		ibwire(t, "--sim fattree:8 sa NodeRecord --json "+flags).exits(0).lines(44).prints(whole.stdout)
	}
	ibwire(t, small+"sa NodeRecord --json --faults loss=1").exits(1).lines(0).says("GetTable NodeRecord", "timed out")

	ibwire(t, small+"sa nr nodetype=SWITCH --json").exits(0).lines(6)
	ibwire(t, small+"sa PathRecord SLID=1 DLID=9 --json").exits(0).lines(1).prints(`"DGID":"fe80::2:c902:0:1"`, `"DLID":9`, `"MTU":"4096"`)
	ibwire(t, small+"sa PR SLID=1 MTU<1024 --fields DLID,MTU").exits(0).prints("  512\n")
	ibwire(t, small+"sa NR LID=99").exits(0).lines(0).says("no NodeRecord matches")
	ibwire(t, small+"sa NR LID=3 --long").exits(0).prints("  NodeGUID: ", "NodeDescription: host2\n")
	ibwire(t, small+"sa LR FromLID=13").exits(0).prints(`FromLID  FromPort  ToLID  ToPort
     13         1      9       3
     13         2     10       3
`)
}

func TestEveryRecordHasATable(t *testing.T) {
	trusted := setup{env: map[string]string{"IBWIRE_SM_KEY": "1"}}
	for _, s := range sa.TableSchemas() {
		trusted.run(t, small+"sa "+s.Name).exits(0)
	}
	for name, columns := range usualColumns {
		schema := must(sa.ParseRecordType(name))
		same := func(a, b mad.Field) bool { return a.Offset == b.Offset && a.Width == b.Width }
		if !slices.EqualFunc(defaultColumns(schema), must(chooseColumns(schema, strings.Fields(columns))), same) {
			t.Errorf("the usual columns of %s are not %s", name, columns)
		}
	}
}

func TestRecordOrderDoesNotDependOnTheSA(t *testing.T) {
	var printed [2]string
	for i, order := range [][]mad.Attribute{
		{&sa.PathRecord{SLID: 256, DLID: 1}, &sa.PathRecord{SLID: 2, DLID: 9, HopLimit: 1}, &sa.PathRecord{SLID: 2, DLID: 9}},
		{&sa.PathRecord{SLID: 2, DLID: 9}, &sa.PathRecord{SLID: 256, DLID: 1}, &sa.PathRecord{SLID: 2, DLID: 9, HopLimit: 1}},
	} {
		records := must(encodeRecords(order))
		sortRecords(records, defaultColumns(order[0].Schema()))
		for _, r := range records {
			printed[i] += fieldsInLine(r, func(f mad.Field) bool { return f.Name == "SLID" || f.Name == "HopLimit" }) + ";"
		}
	}
	if want := "SLID=2 HopLimit=0;SLID=2 HopLimit=1;SLID=256 HopLimit=0;"; printed != [2]string{want, want} {
		t.Errorf("got %q", printed)
	}
}

func TestEveryKindOfTarget(t *testing.T) {
	names := writeFile(t, "names", "0x0002c90300000020 \"rack1-n2\"\n")
	for _, target := range []string{"2", "0x2", "0,1,2", "9:0,2", "0x0002c90300000020", "0x0002c90300000021", "fe80::2:c903:0:21", "host1", "rack1-n2"} {
		line := small + "--json --node-name-map " + names
		ibwire(t, line+" smp NodeDescription", target).exits(0).prints(`{"NodeDescription":"host1"}` + "\n")
		ibwire(t, line+" perf", target).exits(0).prints(`{"LID":2,"PortNum":1,`)
		ibwire(t, line+" ping -c 1", target).exits(0).prints(`"LID":2,`)
		ibwire(t, line+" trace dr:0", target).exits(0).lines(2).prints(`"Name":"rack1-n2"`)
	}
	ibwire(t, small+"--from host4 smp nd dr:0").exits(0).prints("host4")
	ibwire(t, small+"--from rack1-n2 smp nd dr:0 --node-name-map", names).exits(0).prints("host1")
	ibwire(t, small+"sa NR LID=2 --node-name-map", names).exits(0).prints("  rack1-n2\n")
	ibwire(t, small+"sa NR LID=2 --json --node-name-map", names).keys(0, "LID NodeInfo NodeDescription Name").prints(`"host1"`)
}

func TestSMP(t *testing.T) {
	ibwire(t, small+"smp portinfo leaf1 3 --json").exits(0).lines(1).prints(`"PortState":"Active"`, `"LinkWidthActive":"4x"`)
	ibwire(t, small+"smp PortInfo leaf1 9").exits(1).says("modifier 0x9")
	for short, name := range smpqueryNames() { // under total loss, the error names what was asked for
		ibwire(t, small+"--faults loss=1 smp", strings.ToUpper(short), "0,1").exits(1).says("Get " + name + " ")
	}
}

func badCable(f *sim.Fabric) {
	port := must(f.Port("leaf0", 2))
	must(0, port.SetCounter(pma.SymbolErrorCounter, math.MaxUint64))
	must(0, port.SetCounter(pma.PortRcvErrors, 7))
}

func TestPerf(t *testing.T) {
	s := setup{scenario: badCable}
	s.run(t, small+"perf leaf0 2 --json").exits(0).lines(1).prints(`"PortRcvErrors":7,`, `"Saturated":["SymbolErrorCounter"]`).
		keys(0, `LID PortNum Saturated SymbolErrorCounter LinkErrorRecoveryCounter LinkDownedCounter PortRcvErrors PortRcvRemotePhysicalErrors
			PortRcvSwitchRelayErrors PortXmitDiscards PortXmitConstraintErrors PortRcvConstraintErrors LocalLinkIntegrityErrors
			ExcessiveBufferOverrunErrors VL15Dropped QP1Dropped PortXmitWait PortXmitData PortRcvData PortXmitPkts PortRcvPkts
			PortUnicastXmitPkts PortUnicastRcvPkts PortMulticastXmitPkts PortMulticastRcvPkts`)
	s.run(t, small+"perf leaf0 2").exits(0).prints("(saturated)")
	s.run(t, small+"perf leaf0").exits(0).lines(1 + 4).prints("(saturated), PortRcvErrors=7\n")

	pcap := filepath.Join(t.TempDir(), "x.pcap")
	for flag, clears := range map[string]bool{"": false, "--reset": true} {
		s.run(t, small+"perf 9 2 --json --pcap "+pcap+" "+flag).exits(0).prints(`"PortRcvErrors":7,`)
		if sets := strings.Contains(ibwire(t, "decode", pcap).stdout, "Perf Set"); sets != clears {
			t.Errorf("perf %s: sent a Set: %v", flag, sets)
		}
	}

	s.scenario = func(f *sim.Fabric) { must(f.AddRule(sim.Rule{Class: mad.ClassPerf, Skip: 6, Drop: true})) }
	s.run(t, small+"perf leaf0 --json").exits(3).says("timed out", "of 4 ports")
}

func TestPorts(t *testing.T) {
	const common = "Device PortNum NodeGUID PortGUID GID LinkLayer PortState LID LMC MasterSMLID MasterSMSL Usable "
	ibwire(t, small+"ports --from host5 --json").exits(0).keys(0, common).prints(`"LID":6,`, `"MasterSMLID":9,`)
	if runtime.GOOS != "linux" {
		ibwire(t, "ports").exits(1).says("--sim")
		return
	}

	sys := t.TempDir()
	for name, content := range map[string]string{
		"node_type": "1: CA", "node_guid": "0002:c903:0000:0010", "sys_image_guid": "0002:c903:0000:0010", "node_desc": "n1 \x1b[2J", "fw_ver": "20.1",
		"ports/1/state": "4: ACTIVE", "ports/1/phys_state": "5: LinkUp", "ports/1/rate": "200 Gb/sec (4X HDR)", "ports/1/link_layer": "InfiniBand",
		"ports/1/lid": "0x7", "ports/1/sm_lid": "0x1", "ports/1/lid_mask_count": "0", "ports/1/sm_sl": "0", "ports/1/cap_mask": "0x00010000",
		"ports/1/gids/0": "fe80:0000:0000:0000:0002:c903:0000:0011",
	} {
		path := filepath.Join(sys, "class/infiniband/mlx5_0", name)
		must(0, os.MkdirAll(filepath.Dir(path), 0o700))
		must(0, os.WriteFile(path, []byte(content+"\n"), 0o600))
	}
	s := setup{sysDir: sys}
	s.run(t, "ports").exits(0).lines(2).prints("mlx5_0", "4xHDR", "no: ", "ib_umad")
	s.run(t, "ports --json").exits(0).prints(`"Usable":false`, `"n1 \u001b[2J"`).keys(0, common+`Error PortPhysicalState Width Speed Gbps
		CapabilityMask NodeType NodeDescription SystemImageGUID Model FirmwareVersion HardwareVersion Path`)
	s.run(t, "sa NR").exits(1).says("ib_umad", "--sim")
	s.run(t, "__complete sa -C m").prints("mlx5_0\n")
}

func TestPing(t *testing.T) {
	ibwire(t, small+"--faults delay=1ms ping host5 --json").exits(0).lines(3).keys(2, "Sequence LID Size Seconds").
		prints(`{"Sequence":3,"LID":6,"Size":64,"Seconds":0.002}`)
	for _, flags := range []string{"--size 0", "--size 50000 " + lossy, "--size 50000 --rmpp kernel " + lossy} {
		ibwire(t, small+"ping host5 --count 1 "+flags).exits(0).prints("1 of 1 answered")
	}
	ibwire(t, small+"ping dr:0 -c 1").exits(0).prints("64 bytes from LID 1")

	with := func(rule sim.Rule) setup {
		rule.Class = echo.Class
		return setup{scenario: func(f *sim.Fabric) { must(f.AddRule(rule)) }}
	}
	with(sim.Rule{Drop: true}).run(t, small+"ping 6").exits(1).lines(0).says("ping 3: ", "no ping came back")
	with(sim.Rule{Drop: true, Count: 1}).run(t, small+"ping 6 --retries 0").exits(3).prints("2 of 3 answered")
	lossyLookup := setup{scenario: func(f *sim.Fabric) { must(f.AddRule(sim.Rule{Drop: true, Count: 2})) }}
	for _, retries := range []string{"0", "1"} {
		lossyLookup.run(t, small+"ping dr:0,1,2 --retries "+retries).exits(0).prints("3 of 3 answered")
	}
	with(sim.Rule{Count: 1, Corrupt: func(b []byte) { b[50]++ }}).run(t, small+"ping 6").exits(1).says("other bytes")
}

func TestWatch(t *testing.T) {
	ibwire(t, small+"watch --flap host5 --count 4").exits(0).lines(4).says("watching port events and traps").
		prints("65 GIDOutOfService from LID 9: GID=fe80::2:c903:0:61", "64 GIDInService", "128 LinkStateChange")
	ibwire(t, small+"watch --flap leaf2:3 --count 1 --json").exits(0).keys(0, "Time Kind Event Notice Details").prints(`"TrapNumber":128`)

	after := func(f func(*sim.Fabric)) setup {
		return setup{interrupt: time.Minute, scenario: func(s *sim.Fabric) { time.AfterFunc(time.Second, func() { f(s) }) }}
	}
	raise := func(e umad.Event) setup {
		return after(func(f *sim.Fabric) { must(0, must(f.Port("host0", 0)).Raise(e)) })
	}
	raise(umad.Event{Kind: umad.EventQPAccessError, QP: 1}).run(t, small+"watch --json").exits(0).
		keys(0, "Time Kind Event Severity PortNum QP").prints(`"Kind":"Port","Event":"QPAccessError","Severity":"AccessError"`)
	raise(umad.Event{Kind: umad.EventDeviceFatal}).run(t, small+"watch --json").exits(3).
		prints(`"Event":"PortError"`, `"Event":"PortActive"`, `"Kind":"Gap"}`)
	after(func(f *sim.Fabric) { must(0, f.MoveSM(must(f.Port("spine0", 0)))) }).run(t, small+"watch --json").exits(3).
		prints(`"Event":"SMChange"`, `"Kind":"Gap"}`)

	setup{interrupt: time.Minute, scenario: silence("leaf0")}.run(t, small+"watch").exits(3).says("no traps for now", "timed out")
	setup{interrupt: time.Minute, config: func(c *sim.Config) { c.NoSM = true }}.run(t, small+"watch").exits(0).says("no subnet manager")
}

func TestDiscover(t *testing.T) {
	whole := ibwire(t, small+"discover").exits(0).prints("Switch\t4 \"S-0002c90200000001\"")
	path := writeFile(t, "fabric.topo", whole.stdout)
	ibwire(t, "discover --from host6 "+lossy+"--sim", path).exits(0).prints(whole.stdout)
	ibwire(t, small+"discover --json").exits(0).lines(14+16).prints(`"Kind":"Node"`, `"Kind":"Link"`)
	ibwire(t, small+"discover --dot").exits(0).prints("graph ")
	ibwire(t, small+"discover --diff", path).exits(0).lines(0)

	unplugged := setup{scenario: func(f *sim.Fabric) { must(0, must(f.Port("leaf1", 3)).Unplug()) }}
	unplugged.run(t, small+"discover --json --diff", path).exits(3).lines(1).prints(`"Kind":"LinkRemoved"`).says("1 difference")
	ibwire(t, "discover --sim", writeFile(t, "cut.topo", whole.stdout[:len(whole.stdout)/2])).exits(1).lines(0).says("line ")
}

func TestPartialDiscoveryIsNeverTakenForWhole(t *testing.T) {
	s := setup{scenario: silence("host5")}
	s.run(t, small+"discover --json").exits(3).prints(`"Kind":"Failure"`)
	s.run(t, small+"discover --dot").exits(3)
	partial := s.run(t, small+"discover").exits(3).says("partial", "13 nodes", "timed out")
	ibwire(t, "sa NR --json --sim", writeFile(t, "partial.topo", partial.stdout)).exits(3).lines(13).says("partial")

	seen := map[int]int{}
	for seed := range 8 {
		r := ibwire(t, small+"discover --json --retries 4 --faults", fmt.Sprint("loss=0.2,seed=", seed))
		if seen[r.status]++; r.status == 0 {
			r.lines(14 + 16)
		}
	}
	if seen[0] == 0 || seen[3] == 0 {
		t.Errorf("exit statuses under loss: %v", seen)
	}
}

func TestTrace(t *testing.T) {
	ibwire(t, small+"trace host0 host7 --json").exits(0).lines(4).keys(0, "From To Width Speed FromCounters ToCounters")
	setup{scenario: badCable}.run(t, small+"trace host0 host1").exits(0).prints(
		"Hop  From   LID  Port  To     LID  Port  Width  Speed  Errors\n  1  host0    1     1  leaf0    9     1  4x     EDR    none\n",
		"from: SymbolErrorCounter=")
	ibwire(t, small+"trace 3 host2").exits(0).lines(0).says("same port")
	setup{scenario: silence("leaf3")}.run(t, small+"trace 1 8 --json").exits(1).lines(2).says("breaks")
	noCounters := setup{scenario: func(f *sim.Fabric) { must(f.AddRule(sim.Rule{Class: mad.ClassPerf, Drop: true})) }}
	noCounters.run(t, small+"trace 1 2").exits(3).prints("from: unread; to: unread")
}

func TestCheck(t *testing.T) {
	ibwire(t, small+"check").exits(0).lines(0).says("no findings in 14 nodes and 16 links")
	s := setup{scenario: func(f *sim.Fabric) {
		silence("host5")(f)
		must(0, must(f.Port("host1", 0)).SetCounter(pma.SymbolErrorCounter, 9))
		must(0, must(f.Port("leaf1", 4)).Degrade(mad.Width1x, 0))
	}}
	line := small + "check --tolerate LinkDownedCounter=1"
	s.run(t, line+" --json").exits(3).lines(3).prints(`"Fault":"Silent"`, `"Fault":"Narrow"`, `"Fault":"ErrorCounters"`, `"SymbolErrorCounter":9`)
	s.run(t, line).exits(3).prints("Narrow: ", `    "leaf1" (0x0002c90200000002) port 4`, `    "spine1"`).says("2 errors and 1 warning")
	s.run(t, line+",symbolerrorcounter=9 --json").exits(3).lines(2)
}

func TestDecode(t *testing.T) {
	const header = "Frame BaseVersion MgmtClass ClassVersion Method Status ClassSpecific TransactionID AttributeID AttributeModifier "
	decode := func(flags string, messages ...[]byte) result {
		var text strings.Builder
		for _, b := range messages {
			text.WriteString(hex.EncodeToString(b) + "\n")
		}
		return setup{stdin: strings.NewReader(text.String())}.run(t, "decode - "+flags)
	}
	nodes := vectors.Tables(t)[0]
	r := decode("--json", nodes.Request, nodes.Response).exits(0).lines(2).prints(`"TransactionID":"0x000100005d389691"`).
		keys(0, header+"AttributeName ClassHeader Attribute").keys(1, header+"AttributeName ClassHeader Records")
	if n := strings.Count(string(r.objects()[1]["Records"]), "NodeDescription"); n != 14 {
		t.Errorf("%d records", n)
	}
	decode("", nodes.Response).exits(0).lines(2+14).prints("#1  SubnAdm GetTableResp NodeRecord", "14 records")
	decode("--json", nodes.Response[:56]).exits(0).prints(`"Records":[]`)
	decode("--json", nodes.Response[:300]).exits(3).keys(0, header+"AttributeName ClassHeader Records Error").says("1 of 1 message")
	decode("", nodes.Request, nodes.Request[:8]).exits(3).prints("#1 ").says("line 2", "stopped after 1 message")
	decode("").exits(1).says("empty")

	unknown := append([]byte{1, 0x0e, 1, 0x81, 0, 0x0c, 23: 0, 0xab}, make([]byte, 231)...)
	decode("--json", unknown).exits(0).keys(0, header+"StatusText Data")
	decode("", unknown).exits(0).prints("0x0e GetResp attribute 0x0000", "0000  ab000000")

	var all [][]byte
	for _, x := range vectors.Exchanges(t) {
		if all = append(all, x.Request); x.ResponseLength > 0 {
			all = append(all, x.Response[:x.ResponseLength])
		}
	}
	decode("--json", all...).lines(len(all)).objects()
	decode("--long", all...).prints("SubnAdm Report Notice", "Details:")

	withKey := append([]byte{1, 1, 1, 1, 16: 0, 0x11, 24: 0xde, 0xad, 0xbe, 0xef}, make([]byte, 228)...)
	if r := decode("--json", withKey).exits(0).prints(`"KeysZeroed":true`); strings.Contains(r.stdout, "dead") {
		t.Errorf("a key is shown: %s", r.stdout)
	}
}

func TestRecordThenDecode(t *testing.T) {
	pcap := filepath.Join(t.TempDir(), "x.pcap")
	for _, flags := range []string{"", lossy, "--rmpp kernel"} {
		asked := ibwire(t, small+flags+" sa PR --json --pcap", pcap).exits(0)
		decoded := ibwire(t, "decode --json", pcap).exits(0).prints(`"Time":"2000-01-01T`, `"SLID":9,"DLID":1,"SourceQP":1,"DestinationQP":1`, `"Segments":63`)
		for record := range strings.Lines(asked.stdout) {
			decoded.prints(strings.TrimSpace(record))
		}
	}
	ibwire(t, small+"ports --pcap", pcap).exits(0)
	ibwire(t, "decode", pcap).exits(0).lines(0).says("no MAD")
	ibwire(t, small+"smp NI 0,1,3 --pcap", pcap).exits(0)
	ibwire(t, "decode", pcap).exits(0).prints("route 0,1,3  SubnDirected GetResp NodeInfo", "NodeType:        Switch")
}
