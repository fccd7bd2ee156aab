package main

import (
	"strings"
	"testing"

	"github.com/ibwire/ibwire/internal/lab/sample"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim"
)

func TestGet(t *testing.T) {
	s := setup{env: map[string]string{"IBWIRE_CLASS_KEY": "0x100"}, scenario: func(f *sim.Fabric) {
		must(0, must(f.Port("leaf1", 0)).SetAttribute(0, 0, &pma.PortFlowCtlCounters{PortSelect: 3, PortXmitFlowPkts: 77}))
		must(sim.Handle(f, 0, func(r sim.Request, a *sample.AfterKey) error {
			a.Value += uint32(r.Key) + r.Modifier
			return nil
		}))
	}}
	s.run(t, small+"get perf PortFlowCtlCounters leaf1 PortSelect=3").exits(0).prints("PortXmitFlowPkts: 77")
	s.run(t, small+"get 4 0x18 leaf1 0 portselect=3 --json").exits(0).prints(`"PortSelect":3,"CounterSelect":0,"PortXmitFlowPkts":77,`)
	s.run(t, small+"get 0x0a 0xf000 host3 2 Data=00000010 --json").exits(0).prints(`{"Data":"0000011200`)
	s.run(t, small+"get perf 0x1f host3").exits(0).prints("Data: 00").says("PortExtendedSpeedsCountersRSFEC")
	s.run(t, small+"get Subn PortInfo leaf0 3 --json").exits(0).prints(`"PortState":"Active"`)
	s.run(t, small+"get sa NodeRecord 9 LID=4 --json").exits(0).prints(`"NodeDescription":"host3"`)
	s.run(t, small+"get perf 0xff00 host3").exits(1).says("attribute 0xff00", "unsupported")
	for line, cause := range map[string]string{
		"get sa 0x13 9 OutputPortNum=184":   "crash OpenSM",
		"get sa 0x15 9":                     "crash OpenSM",
		"get nope 1 4":                      "sm, sa, perf",
		"get perf Nope 4":                   "PortFlowCtlCounters",
		"get perf 0x12 4 Nope=1":            "PortSelect",
		"get perf 0x12 4 PortSelect=256":    "0 to 255",
		"get perf 0x12 4 PortSelect=1 2":    "MODIFIER comes before",
		"get perf 0x12 4 1 2":               "one number",
		"get 0x4f 1 4":                      "--oui",
		"get perf 1 4 --oui 1":              "has no OUI",
		"get sm P_KeyTable 9 port=1 port=2": "port=N,block=N",
		"smp VLArb 9 prot=1":                "port=N,block=N",
	} {
		ibwire(t, small+line).exits(2).says(cause)
	}
}

// configSpace is NVIDIA's SMP attribute 0xff50, which starts with a key.
type configSpace struct{ smp.GUIDInfo }

func (*configSpace) Schema() *mad.Schema {
	return &mad.Schema{Name: "ConfigSpace", Class: mad.ClassSM, ID: 0xff50, Size: 64}
}

func TestGetPrintsNoKey(t *testing.T) {
	s := setup{scenario: func(f *sim.Fabric) {
		must(sim.Handle(f, 0, func(_ sim.Request, a *configSpace) error {
			a.GUIDs[1] = a.GUIDs[0] + 1
			return nil
		}))
	}}
	s.run(t, small+"get sm 0xff50 9 Data=0000000000000006").exits(0).prints("Data: 00000000000000000000000000000007")
}

func TestNamedModifiers(t *testing.T) {
	s := setup{scenario: func(f *sim.Fabric) {
		leaf := must(f.Port("leaf0", 0))
		must(0, leaf.SetAttribute(0, 3<<16, &smp.PKeyTable{PKeys: [32]mad.PKey{0xffff, 0x8123}}))
		must(0, leaf.SetAttribute(0, 1<<16|2, &smp.VLArbitrationTable{Entries: [32]smp.VLWeight{{Weight: 11}}}))
		must(0, leaf.SetAttribute(0, 3<<16|2, &smp.VLArbitrationTable{Entries: [32]smp.VLWeight{{Weight: 33}}}))
		must(0, leaf.SetAttribute(0, 1<<8|2, &smp.SLtoVLMappingTable{VLs: [16]smp.VL{15, 3}}))
	}}
	s.run(t, small+"smp PKeys leaf0 port=3").exits(0).prints("0x8123")
	s.run(t, small+"smp VLArb leaf0 port=2").exits(0).prints("Weight=11")
	s.run(t, small+"smp VLArb leaf0 Block=3 port=2").exits(0).prints("Weight=33")
	s.run(t, small+"get sm SLtoVLMappingTable leaf0 in=1,out=2").exits(0).prints("15,3,")
	s.run(t, small+"smp VLArb host3").exits(0)
	s.run(t, small+"smp VLArb leaf0 2").exits(1).says("port=N,block=N")
}

func TestPerfFEC(t *testing.T) {
	s := setup{scenario: func(f *sim.Fabric) {
		leaf := must(f.Port("leaf0", 0))
		for port, mode := range map[uint32]uint16{1: 4, 2: 1, 3: 12, 4: 2} {
			must(0, leaf.SetAttribute(0, port, &smp.PortInfoExtended{CapabilityMask: 1, FECModeActive: mode}))
		}
		must(0, leaf.SetAttribute(0, 0, &pma.PortExtendedSpeedsCountersRSFEC{PortSelect: 1, PortFECUncorrectableBlockCtr: 5}))
		must(0, leaf.SetAttribute(0, 0, &pma.PortExtendedSpeedsCounters{PortSelect: 2, FECCorrectableBlockCtrLane: [12]uint32{600, 66}}))
		must(0, leaf.SetAttribute(0, 0, &pma.PortExtendedSpeedsCounters{PortSelect: 3, UnknownBlockCounter: 9}))
	}}
	s.run(t, small+"perf leaf0 1 --fec --json --reset").exits(0).prints(`{"LID":9,"PortNum":1,"Layout":"RSFEC","FECModeActive":4,`, `"PortFECUncorrectableBlockCtr":5,`)
	s.run(t, small+"perf leaf0 2 --fec").exits(0).prints("layout Plain", "600,66,0")
	s.run(t, small+"perf leaf0 --fec").exits(3).lines(5).prints(" 666 ").says("port 3 does not settle")
	r := s.run(t, small+"perf leaf0 3 --fec --json").exits(3)
	if want := `{"LID":9,"PortNum":3,"Layout":"Unknown","FECModeActive":12,"SyncHeaderErrorCounter":0,"UnknownBlockCounter":9}`; strings.TrimSpace(r.stdout) != want {
		t.Errorf("got %s", r.stdout)
	}
}

func TestPerfSumsThePortsItself(t *testing.T) {
	s := setup{scenario: func(f *sim.Fabric) {
		must(0, must(f.Port("leaf0", 0)).SetAttribute(mad.ClassPerf, 0, &mad.ClassPortInfo{}))
		must(0, must(f.Port("leaf0", 1)).SetCounter(pma.PortRcvErrors, 60000))
		must(0, must(f.Port("leaf0", 4)).SetCounter(pma.PortRcvErrors, 60000))
	}}
	s.run(t, small+"perf leaf0 255 --json").exits(0).prints(`"PortNum":255,`, `"PortRcvErrors":120000,`)

	pcap := writeFile(t, "reset.pcap", "")
	s.run(t, small+"perf leaf0 255 --reset --pcap", pcap).exits(0)
	if sets := strings.Count(ibwire(t, "decode", pcap).stdout, "Perf Set PortCounters "); sets != 4 {
		t.Errorf("cleared %d of the 4 ports that were summed", sets)
	}
}

func TestAKeyInPlaceOfAModifierIsNotRepeated(t *testing.T) {
	for _, line := range []string{"smp PortInfo 9 M_Key=0xc0ffee", "get sm PortInfo 9 port=1,M_Key=0xc0ffee"} {
		if r := ibwire(t, small+line).exits(2).says("port=N"); strings.Contains(r.stderr, "c0ffee") {
			t.Errorf("%s says %s", line, r.stderr)
		}
	}
}
