package fabric_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim"
)

// For the chips of a director switch ibdiagnet writes switchguid=0xCHASSIS(NODE). Each chip keeps its own GUID.
func TestFileDirectorChipsHaveTheirOwnGUIDs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		topo := read(t, testdata("director.ibnetdiscover"))
		for chip, want := range map[string]mad.GUID{"L01": 0x0200aa000000d100, "L02": 0x0200aa000000d200, "S01": 0x0200aa000000d300} {
			if n := topo.Nodes[named(topo, "MF0;tower:MCS8500/"+chip+"/U1")]; n.GUID != want || n.Ports[0].GUID != want {
				t.Errorf("%s has the GUIDs %v and %v, want %v", chip, n.GUID, n.Ports[0].GUID, want)
			}
		}
		wantFindings(t, newRig(t, topo, nil, nil).Client, nil)
	})
}

func TestTextMayFollowAGUIDAsInIbsim(t *testing.T) {
	n := read(t, "sysimgguid=0x33host3\ncaguid=0x30host3\nHca 1 \"host3\"\n").Nodes[0]
	if n.SystemImageGUID != 0x33 || n.GUID != 0x30 {
		t.Errorf("got the GUIDs %v and %v", n.SystemImageGUID, n.GUID)
	}
}

// Older versions of ibdiagnet and OpenSM write no SPD= in an .lst.
func TestFileListWithoutSpeedsIsRead(t *testing.T) {
	for _, text := range []string{testdata("no-speed.lst"), strings.TrimSpace(testdata("no-speed.lst"))} {
		topo := read(t, text)
		if links := slices.Collect(topo.Links()); len(topo.Nodes) != 3 || len(links) != 2 || links[0].Width != mad.Width4x || links[0].Speed != 0 {
			t.Errorf("%d nodes and the links %v; want 3 nodes and two links of 4x at no known speed", len(topo.Nodes), links)
		}
	}
	for _, name := range []string{"subnet.lst", "opensm.lst"} { // which have speeds, and so are cut
		text := testdata(name)
		_, err := fabric.Read(strings.NewReader(text[:strings.LastIndex(text, " SPD=")]))
		wantError(t, err, "cut short")
	}
}

func TestMessagesOfIbnetdiscoverAreFailures(t *testing.T) {
	text := testdata("timeouts.topo")
	text = text[strings.Index(text, "#"):]
	const edge = fabric.NodeID(0)
	for message, want := range map[string]*fabric.Failure{
		"src/query_smp.c:197; umad (DR path slid 0; dlid 0; 0,1,3 Attr 0x11:0) bad status 110; Connection timed out": {
			Fault: fabric.Silent, At: end(edge, 3), Route: smp.Direct(1, 3),
		},
		"ibwarn: [4711] mad_rpc: _do_madrpc failed; dport (DR path slid 0; dlid 0; 0,1,4,9)":    {Fault: fabric.Silent, At: end(edge, 4), Route: smp.Direct(1, 4, 9)},
		"src/query_smp.c:202; mad (DR path slid 0; dlid 0; 0,1 Attr 0x15:3) bad status 0x1c":    {Fault: fabric.Unreadable, At: end(edge, 0), Route: smp.Direct(1)},
		"src/query_smp.c:202; mad (DR path slid 0; dlid 0; 0,1 Attr 0xff90:3) bad status 0xc":   nil,
		"DR path slid 0; dlid 0; 0,1 -> new Switch 0200aa0000000100 portnum 1":                  nil,
		"# src/query_smp.c:197; umad (DR path slid 0; dlid 0; 0,1,3 Attr 0x11:0), since mended": nil,
	} {
		topo, err := fabric.Read(strings.NewReader(message + "\n" + text))
		if topo == nil || errors.Is(err, fabric.ErrPartial) != (want != nil) {
			t.Errorf("%s: got %v", message, err)
		} else if f := topo.Failures; want != nil && (len(f) != 1 || f[0].Fault != want.Fault || f[0].At != want.At || f[0].Route != want.Route) {
			t.Errorf("%s: got %+v, want %+v", message, f, want)
		}
	}
}

func TestFileWithIslandsIsAWholeTopologyAndAPartialSnapshot(t *testing.T) {
	read(t, testdata("islands.topo"))
	s, err := readSnapshot(testdata("islands.topo"))
	if s == nil || !errors.Is(err, fabric.ErrPartial) {
		t.Fatalf("got %v", err)
	}
	wantError(t, err, `2 of the 4 nodes cannot be reached from "alpha"`)
}

func TestFileIsSeenFromAHost(t *testing.T) {
	database := strings.Replace(testdata("details.db_csv"), "713,4129,", "713,53001,", 1) // alpha's DeviceID
	for text, want := range map[string]string{
		testdata("aggregation-first.topo"): "alpha[1]", strings.Replace(testdata("aggregation-first.topo"), "0xcf09", "0", 1): "alpha[1]", database: "beta[1]",
	} {
		s := must(readSnapshot(text))
		if got := place(s.Topology.Endpoint(s.Local)); got != want {
			t.Errorf("the local port is %s, want %s", got, want)
		}
	}
}

// counterOfBeta returns a counter as the file has it, and wants its replay to give that or nothing.
func counterOfBeta(t *testing.T, text string, counter pma.Counter) (value uint64, known bool) {
	s, err := readSnapshot(text)
	if s == nil {
		t.Fatal(err)
	}
	s, _ = readSnapshot(written(s.WriteJSON))
	at := end(named(s.Topology, "beta"), 1)
	counters, _ := s.Counters(at)
	value, known = counters.Value(counter)
	synctest.Test(t, func(t *testing.T) {
		f := must(sim.FromSnapshot(s, nil))
		defer f.Close()
		readings, _ := newClient(t, must(f.Open(0, nil)), nil).CountersOf(t.Context(), s.Topology, []fabric.End{at})
		if r := readings[0]; (r.Counters != nil) != known || known && !r.Counters.Equal(counters) {
			t.Errorf("the replay gives %v and %v, and the file %v", r.Counters, r.Err, counters)
		}
	})
	return value, known
}

// N/A is no reading: the counter is unknown, or else has the value of its other width.
func TestFileNotAvailableIsNotZero(t *testing.T) {
	for _, none := range []string{"N/A", "-1"} {
		text := func(name string) string { return strings.ReplaceAll(testdata(name), "N/A", none) }
		if value, known := counterOfBeta(t, text("not-available.db_csv"), pma.PortRcvErrors); known {
			t.Errorf("PortRcvErrors is known to be %d, and no cell says so", value)
		}
		if value, _ := counterOfBeta(t, text("not-available-wide.db_csv"), pma.PortRcvErrors); value != 7 {
			t.Errorf("PortRcvErrors is %d, and 7 in its narrow form", value)
		}
	}
}

// Errors that only the narrow counter shows are kept in a database.
func TestFileNarrowCounterIsNotDropped(t *testing.T) {
	if value, _ := counterOfBeta(t, testdata("narrow-only.db_csv"), pma.LinkDownedCounter); value != 55 {
		t.Errorf("LinkDownedCounter is %d, want 55", value)
	}
}

func TestDatabaseKeepsWideCountersThatOnePortOfASwitchLacks(t *testing.T) {
	const narrow = "0x0200aa0000000100,1,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0"
	text := strings.Replace(testdata("details.db_csv"), narrow+strings.Repeat(",0", 18), narrow+strings.Repeat(",N/A", 18), 1)
	s := must(readSnapshot(strings.Replace(text, ",17,31,0,0,0,0,0,0,0,0,0,0,17,", ",17,70000,0,0,0,0,0,0,0,0,0,0,17,", 1)))
	counters, _ := s.Counters(end(0, 2))
	if value, _ := counters.Value(pma.PortXmitDiscards); value != 70000 || s.Port(end(0, 1)).PortCountersExtended != nil {
		t.Errorf("port 2 has %v, and port 1 the wide counters %v", counters, s.Port(end(0, 1)).PortCountersExtended)
	}
}

func TestDatabaseTemperatures(t *testing.T) {
	for cell, want := range map[string][]fabric.Temperature{"93": {{Celsius: 93}}, "-4": {{Celsius: -4}}, "N/A": nil, "-1": nil} {
		s := must(readSnapshot(strings.Replace(testdata("details.db_csv"), "0100,93", "0100,"+cell, 1)))
		if got := s.Nodes[0].Temperatures; !slices.Equal(got, want) {
			t.Errorf("%s reads as %v", cell, got)
		}
	}
}

// A real switch answers 0 for the details that its OptionMask leaves out.
func TestSnapshotTakesDetailsAndKnowsWhichAreNotCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, must(fabric.FatTree(4, nil)), nil, nil)
		r.do(r.port("leaf1", 1).SetAttribute(0, 0, &pma.PortSamplesControl{PortSelect: 1, OptionMask: 0x01800000008cf7fc}))
		r.do(r.port("leaf1", 2).SetAttribute(0, 0, &pma.PortRcvErrorDetails{PortSelect: 2, PortDLIDMappingErrors: 17}))
		r.do(r.port("leaf1", 2).SetAttribute(0, 0, &pma.PortXmitDiscardDetails{PortSelect: 2, PortInactiveDiscards: 31}))
		r.do(r.port("leaf1", 2).SetAttribute(0, 2, &smp.PortInfoExtended{CapabilityMask: 1, FECModeActive: 4}))
		s := must(readSnapshot(written(must(r.Snapshot(t.Context(), nil)).WriteJSON)))
		f := must(sim.FromSnapshot(s, nil))
		defer f.Close()
		for name, s := range map[string]*fabric.Snapshot{"the fabric": s, "its replay": must(newClient(t, must(f.Open(0, nil)), nil).Snapshot(t.Context(), nil))} {
			leaf := named(s.Topology, "leaf1")
			p := s.Port(end(leaf, 2))
			got := []any{p.PortRcvErrorDetails.PortDLIDMappingErrors, p.PortXmitDiscardDetails.PortInactiveDiscards, p.PortInfoExtended.FECModeActive, p.Unknown, s.Nodes[leaf].Temperatures}
			want := []any{
				uint16(17), uint16(31), uint16(4), []string{"PortRcvErrorDetails.PortLoopingErrors"},
				[]fabric.Temperature{{Name: "asic", Celsius: 45}, {Sensor: 1, Name: "ambient", Celsius: 25}},
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("%s (-want +got):\n%s", name, diff)
			}
		}
	})
}

// An old agent is not asked which details it counts, so only those above 0 are readings.
func TestSnapshotOfAnOldAgentKeepsOnlyDetailsAboveZero(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, must(fabric.FatTree(4, nil)), nil, nil)
		r.do(r.port("leaf1", 0).SetAttribute(mad.ClassPerf, 0, &mad.ClassPortInfo{BaseVersion: 1, ClassVersion: 1}))
		r.do(r.port("leaf1", 2).SetAttribute(0, 0, &pma.PortXmitDiscardDetails{PortSelect: 2, PortInactiveDiscards: 31}))
		s := must(r.Snapshot(t.Context(), nil))
		leaf := named(s.Topology, "leaf1")
		p := s.Port(end(leaf, 2))
		if s.Port(end(leaf, 1)).PortSamplesControl != nil || p.PortRcvErrorDetails != nil || p.PortXmitDiscardDetails.PortInactiveDiscards != 31 || len(p.Unknown) != 3 {
			t.Errorf("got %+v", p)
		}
	})
}

// Text that is pasted from a web page or a mail has no-break spaces.
func TestNoBreakSpacesLoseNothing(t *testing.T) {
	pasted := func(s string) string { return strings.ReplaceAll(s, " ", "\u00a0") }
	n := read(t, pasted(`Switch 4 "s" # edge enhanced port 0 lid 4 lmc 1`)).Nodes[0]
	if n.Description != "edge" || !n.EnhancedPort0 || n.Ports[0].LID != 4 || n.Ports[0].LMC != 1 {
		t.Errorf("got %+v", n)
	}
	_, err := fabric.Read(strings.NewReader(pasted("Switch 4 \"s\" # \"d\" base port 0 lid 1\n3 lmc 0\n")))
	wantParseError(t, err, 2, "wrapped")

	want, _ := fabric.Read(strings.NewReader(testdata("timeouts.topo")))
	got, err := fabric.Read(strings.NewReader(pasted(testdata("timeouts.topo"))))
	if !errors.Is(err, fabric.ErrPartial) {
		t.Fatalf("got %v, want a partial topology", err)
	}
	if !slices.EqualFunc(want.Failures, got.Failures, func(a, b fabric.Failure) bool { return a.At == b.At && a.Route == b.Route }) {
		t.Errorf("got the failures %+v, want %+v", got.Failures, want.Failures)
	}
}
