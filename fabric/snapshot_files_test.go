package fabric_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/smp"
)

func fileText(name string) string { return string(must(os.ReadFile(filepath.Join("testdata", name)))) }

func readSnapshot(text string) (*fabric.Snapshot, error) {
	return fabric.ReadSnapshot(strings.NewReader(text))
}

func sameSnapshot(t testing.TB, want, got *fabric.Snapshot) {
	t.Helper()
	failures := cmp.Comparer(func(a, b fabric.Failure) bool { return a.At == b.At && a.String() == b.String() })
	omissions := cmp.Comparer(func(a, b fabric.Omission) bool { return a.At == b.At && a.String() == b.String() })
	if diff := cmp.Diff(want, got, failures, omissions); diff != "" {
		t.Errorf("snapshots differ (-want +got):\n%.4000s", diff)
	}
}

// The nodes of small.db_csv and version1.snapshot.
const (
	leaf fabric.NodeID = iota
	alpha
	beta
)

// everyRecord returns a snapshot that needs each kind of record and each key.
func everyRecord() *fabric.Snapshot {
	s := must(readSnapshot(fileText("small.db_csv")))
	s.Nodes[leaf].LinearRoutes = []mad.PortNum{255, 255, 255, 0, 255, 255, 255, 1, 255, 3}
	s.Topology.Port(end(leaf, 4)).State = mad.PortActive
	s.Topology.Failures = []fabric.Failure{{Fault: fabric.Silent, At: end(leaf, 4), Route: smp.Direct(1, 4), Err: errors.New("timed out")}}
	s.Omissions = []fabric.Omission{{Part: fabric.PartPKeys, Fault: fabric.Unreadable, At: end(leaf, 4), Err: errors.New("refused")}}
	return s
}

func TestStoredSnapshotOpensWhole(t *testing.T) {
	s, err := fabric.ReadSnapshotFile("testdata/version1.snapshot")
	if !errors.Is(err, fabric.ErrPartial) {
		t.Fatalf("got %v, want a partial snapshot", err)
	}
	sameSnapshot(t, everyRecord(), s)
}

func TestSnapshotSurvivesItsFile(t *testing.T) {
	s := everyRecord()
	s.Topology.Nodes[alpha].Description = "\xff\x1b[2J\n"
	s.Port(end(beta, 2)).PKeys = []mad.PKey{} // read, and empty
	s.Port(end(alpha, 1)).PKeys = slices.Repeat([]mad.PKey{0x8001}, 4096)
	s.Port(end(alpha, 1)).CountersTime = s.Time.Add(time.Nanosecond)
	if err := s.Port(end(leaf, 1)).PortInfo.UnmarshalBinary(append(make([]byte, 8), bytes.Repeat([]byte{0xff}, 56)...)); err != nil {
		t.Fatal(err)
	}
	s.Nodes[leaf].LinearRoutes = make([]mad.PortNum, mad.MaxUnicastLID+1)
	for lid := range s.Nodes[leaf].LinearRoutes {
		s.Nodes[leaf].LinearRoutes[lid] = mad.PortNum(lid % 251)
	}
	text := written(s.Write)
	got, err := readSnapshot(text)
	if !errors.Is(err, fabric.ErrPartial) || !strings.Contains(strings.SplitN(text, "\n", 2)[0], `"Partial":true`) {
		t.Fatalf("got %v, want a snapshot that says it is partial", err)
	}
	sameSnapshot(t, s, got)
	topo, _ := fabric.Read(strings.NewReader(text))
	same(t, s.Topology, topo)
}

func TestSnapshotIsWrittenInAStableOrder(t *testing.T) {
	text := fileText("small.db_csv")
	first := regexp.MustCompile(`(?m)^"leaf.*\n`).FindString(text)
	moved := strings.Replace(strings.Replace(text, first, "", 1), "END_NODES\n", first+"END_NODES\n", 1)
	if diff := cmp.Diff(written(must(readSnapshot(text)).Write), written(must(readSnapshot(moved)).Write)); diff != "" {
		t.Error(diff)
	}
}

func TestSnapshotFileHoldsNoKeys(t *testing.T) {
	const secret = 0x5ec2e75ec2e75ec2 // also in small.db_csv
	s := must(readSnapshot(fileText("small.db_csv")))
	p := s.Port(end(alpha, 1))
	if p.PortInfo.MKey != 0 || p.SMInfo.SMKey != 0 {
		t.Error("the database's keys were read")
	}
	p.PortInfo.MKey, p.SMInfo.SMKey = secret, secret
	if strings.Contains(written(s.Write), "5ec2") || p.PortInfo.MKey != secret {
		t.Error("Write wrote a key, or changed the snapshot")
	}
}

func TestEveryCutOfASnapshotIsRefused(t *testing.T) {
	text := strings.TrimSpace(fileText("version1.snapshot"))
	for size := range len(text) {
		if size%23 != 0 && text[size] != '\n' && text[max(size-1, 0)] != '\n' && size != len(text)-1 {
			continue
		}
		s, err := readSnapshot(text[:size])
		if _, ok := errors.AsType[*fabric.ParseError](err); !ok || s != nil || size > 10 && !strings.Contains(err.Error(), "cut short") {
			t.Fatalf("cut to %d bytes: got %v", size, err)
		}
	}
}

func TestSnapshotThatLostOrRepeatsALineIsRefused(t *testing.T) {
	lines := slices.Collect(strings.Lines(fileText("version1.snapshot")))
	for i, line := range lines {
		for name, changed := range map[string][]string{
			"lost": slices.Delete(slices.Clone(lines), i, i+1), "repeated": slices.Insert(slices.Clone(lines), i, line),
		} {
			if s, err := readSnapshot(strings.Join(changed, "")); s != nil {
				t.Errorf("line %d %s: read with %v", i+1, name, err)
			}
		}
	}
}

func TestDamagedSnapshotIsRefused(t *testing.T) {
	text := fileText("version1.snapshot")
	for _, c := range []struct{ old, new, cause string }{
		{`"Version":1`, `"Version":2,"Time":5`, "has version 2, and this release reads up to 1"},
		{`"Version":1`, `"Version":"one"`, `no valid "Version"`},
		{`"PortCounters":"`, `"PortCounterz":"`, "written with 4 of PortCounters, and the file holds 3"},
		{`"PortInfo":"00`, `"PortInfo":"`, "PortInfo has 63 bytes, not 64"},
		{`"PortInfo":"00`, `"PortInfo":"0g`, "damaged"},
		{`"PortInfo":"`, `"PortInfo":"` + strings.Repeat("00", 200), "PortInfo has 264 bytes"},
		{`"PortInfo":"`, `"PortInfo":"` + strings.Repeat("00", 40000), "above the limit of 64 KiB"},
		{`"NodeInfo":"010102`, `"NodeInfo":"010101`, "another GUID, type or number of ports"},
		{`"PortNum":3,"PortInfo"`, `"PortNum":5,"PortInfo"`, "port 5 does not exist"},
		{`"FirstLID":0`, `"FirstLID":64`, "go on at LID 64, not 0"},
		{`"PKeys":[`, `"PKeys":[` + strings.Repeat("32769,", 4096), "limit of 4096 P_Keys"},
		{`"PortNum":1},"Partial"`, `"PortNum":0},"Partial"`, "which only a switch has"},
		{`"Part":"PKeys"`, `"Part":""`, `no valid "Part"`},
		{text, text + text, "does the file hold two?"},
	} {
		s, err := readSnapshot(strings.Replace(text, c.old, c.new, 1))
		if _, ok := errors.AsType[*fabric.ParseError](err); !ok || s != nil || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%.40s: got %v, want a ParseError about %q", c.new, err, c.cause)
		}
	}
}

func TestOversizedSnapshotIsRefusedUnread(t *testing.T) {
	path := filepath.Join(t.TempDir(), "huge")
	if err := errors.Join(os.WriteFile(path, []byte(fileText("version1.snapshot")), 0o600), os.Truncate(path, 4<<30+1)); err != nil {
		t.Fatal(err)
	}
	_, err := fabric.ReadSnapshotFile(path)
	wantParseError(t, err, 0, "above the limit of 4096 MiB")
}

func TestSnapshotFromALaterReleaseOpens(t *testing.T) {
	text := strings.NewReplacer(
		`"Version":1`, `"Version":1,"Site":"x"`, `"PortCounters":"`, `"CableInfo":"00ff","PortCounters":"`,
		`{"Kind":"End","Counts":{`, `{"Kind":"MulticastRoutes","ID":7}`+"\n"+`{"Kind":"End","Counts":{"CableInfo":4,`,
	).Replace(fileText("version1.snapshot"))
	got, _ := readSnapshot(text)
	sameSnapshot(t, everyRecord(), got)
}

func TestSnapshotsAsPeopleSaveThem(t *testing.T) {
	asUTF16 := func(text string) string {
		b := []byte{0xff, 0xfe}
		for _, unit := range utf16.Encode([]rune(text)) {
			b = append(b, byte(unit), byte(unit>>8))
		}
		return string(b)
	}
	for _, name := range []string{"version1.snapshot", "small.db_csv"} {
		text := fileText(name)
		forms := map[string]string{
			"BOM": "\ufeff" + text, "CRLF": strings.ReplaceAll(text, "\n", "\r\n"), "UTF-16": asUTF16(text),
			"no last line end": strings.TrimSpace(text), "terminal log": "$ cat file\n" + text + "$ exit\n",
		}
		if name == "small.db_csv" {
			forms["spreadsheet"] = strings.ReplaceAll(text, "\n", ",,,\n")
		} else {
			var array bytes.Buffer
			if err := json.Indent(&array, []byte("["+strings.ReplaceAll(strings.TrimSpace(text), "\n", ",")+"]"), "", "  "); err != nil {
				t.Fatal(err)
			}
			forms["jq -s"] = array.String()
		}
		want, wantErr := readSnapshot(text)
		for form, saved := range forms {
			t.Run(name+"/"+form, func(t *testing.T) {
				got, err := readSnapshot(saved)
				if (err == nil) != (wantErr == nil) || got == nil {
					t.Fatal(err)
				}
				sameSnapshot(t, want, got)
			})
		}
	}
}

func TestTopologyReadsAsAnEmptySnapshot(t *testing.T) {
	topo := must(fabric.FatTree(4, nil))
	s := must(readSnapshot(written(topo.WriteText)))
	noChanges(t, topo, s.Topology)
	if got := place(s.Topology.Endpoint(s.Local)); got != "host0[1]" || s.Port(s.Local).PortInfo != nil {
		t.Errorf("the local port is %s, with %+v", got, s.Port(s.Local))
	}
	sameSnapshot(t, s, must(readSnapshot(written(s.Write))))
}

func TestSnapshotThatIsNotSoundIsNotWritten(t *testing.T) {
	for cause, spoil := range map[string]func(*fabric.Snapshot){
		"no topology":       func(s *fabric.Snapshot) { s.Topology = nil },
		"has 2 nodes":       func(s *fabric.Snapshot) { s.Nodes = s.Nodes[:2] },
		"has 1 port, not 4": func(s *fabric.Snapshot) { s.Nodes[leaf].Ports = s.Nodes[leaf].Ports[:2] },
		"local port":        func(s *fabric.Snapshot) { s.Local = end(alpha, 2) },
		"another GUID":      func(s *fabric.Snapshot) { s.Nodes[beta].NodeInfo.NodeGUID++ },
		"only a switch":     func(s *fabric.Snapshot) { s.Nodes[beta].LinearRoutes = []mad.PortNum{1} },
		"4096 P_Keys":       func(s *fabric.Snapshot) { s.Port(s.Local).PKeys = make([]mad.PKey, 4097) },
		"omission":          func(s *fabric.Snapshot) { s.Omissions[0].At.Node = 9 },
	} {
		s := everyRecord()
		spoil(s)
		var out bytes.Buffer
		if err := s.Write(&out); err == nil || !strings.Contains(err.Error(), cause) || out.Len() > 0 {
			t.Errorf("got %v and %d bytes, want an error about %q", err, out.Len(), cause)
		}
	}
}

func TestDatabaseValues(t *testing.T) {
	s := must(fabric.ReadSnapshotFile("testdata/small.db_csv"))
	topo := s.Topology
	counter := func(at fabric.End, c pma.Counter) [2]uint64 {
		all, _ := s.Counters(at)
		if value, has := all.Value(c); has {
			return [2]uint64{1, value}
		}
		return [2]uint64{}
	}
	for name, c := range map[string][2]any{
		"time":            {s.Time, time.Date(2026, 2, 3, 3, 5, 6, 0, time.UTC)},
		"local port":      {s.Local, end(alpha, 1)},
		"description":     {topo.Nodes[leaf].Description, "leaf, top of rack"},
		"route":           {s.Nodes[beta].Route, smp.Direct(1, 3)},
		"NDR link":        {*topo.Port(end(alpha, 1)), fabric.Port{GUID: 0x0002c90300000011, Peer: end(leaf, 1), LID: 7, State: mad.PortActive, Width: mad.Width4x, Speed: mad.SpeedNDR}},
		"FDR10 link":      {topo.Port(end(leaf, 3)).Speed, mad.SpeedFDR10},
		"switch's LID":    {topo.Port(end(leaf, 0)).LID, mad.LID(3)},
		"PartitionCap":    {s.Nodes[alpha].NodeInfo.PartitionCap, uint16(128)},
		"MulticastFDBTop": {s.Nodes[leaf].SwitchInfo.MulticastFDBTop, mad.LID(0xc003)},
		"violations":      {s.Port(end(alpha, 1)).PortInfo.PKeyViolations, uint16(2)},
		"SM":              {*s.Port(end(alpha, 1)).SMInfo, smp.SMInfo{GUID: 0x0002c90300000011, ActCount: 5000, Priority: 14, SMState: smp.SMMaster}},
		"limited member":  {s.Port(end(beta, 2)).PKeys, []mad.PKey{0x7fff}},
		"second block":    {s.Port(end(alpha, 1)).PKeys[32:], []mad.PKey{0, 0x8012}},
		"narrow counter":  {s.Port(end(leaf, 1)).PortCounters.SymbolErrorCounter, uint16(65535)},
		"its wide twin":   {s.Port(end(leaf, 1)).PortCountersExtended.SymbolErrorCounter, uint64(0)},
		"bytes":           {counter(end(leaf, 1), pma.PortXmitData), [2]uint64{1, 20e9}},
		"only narrow":     {counter(end(beta, 2), pma.PortRcvErrors), [2]uint64{1, 11}},
		"N/A":             {counter(end(beta, 2), pma.PortXmitWait), [2]uint64{}},
		"unsupported":     {counter(end(beta, 2), pma.PortUnicastRcvPkts), [2]uint64{}},
		"only wide":       {counter(end(alpha, 1), pma.QP1Dropped), [2]uint64{1, 70000}},
	} {
		if diff := cmp.Diff(c[1], c[0]); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

var sectionPattern = regexp.MustCompile(`(?ms)^START_(\w+)\n(.*?)^END_\w+\n`)

func TestDatabaseGoesByNamesAndNotByPlaces(t *testing.T) {
	text := fileText("small.db_csv")
	cell := regexp.MustCompile(`"[^"]*"|[^,\n]+`)
	var turned string
	for _, section := range sectionPattern.FindAllStringSubmatch(text, -1) {
		var rows string
		for row := range strings.Lines(section[2]) {
			cells := cell.FindAllString(row, -1)
			slices.Reverse(cells)
			rows += "New," + strings.Join(cells, ",") + "\n"
		}
		turned = "START_" + section[1] + "\n" + rows + "END_" + section[1] + "\n" + turned
	}
	if diff := cmp.Diff(written(must(readSnapshot(text)).Write), written(must(readSnapshot(turned)).Write)); diff != "" {
		t.Error(diff)
	}
}

func TestDatabaseLoadsWithoutAnyOneSection(t *testing.T) {
	text := fileText("small.db_csv")
	for _, section := range sectionPattern.FindAllStringSubmatch(text, -1) {
		name := section[1]
		s, err := readSnapshot(strings.Replace(text, section[0], "", 1))
		partial := name == "NODES" || name == "LINKS" || name == "INDEX_TABLE"
		if s == nil || errors.Is(err, fabric.ErrPartial) != partial {
			t.Fatalf("without %s: got %v", name, err)
		}
		links := len(slices.Collect(s.Topology.Links()))
		if err := s.Validate(); err != nil || len(s.Nodes) != 3 || s.Topology.Nodes[leaf].Type != smp.Switch || (links == 2) == (name == "LINKS") {
			t.Errorf("without %s: got %d nodes, %d links and %v", name, len(s.Nodes), links, err)
		}
	}
}

func TestNoCutOfADatabasePassesForWhole(t *testing.T) {
	text := strings.TrimSpace(fileText("small.db_csv"))
	for size := range len(text) {
		if size%41 != 0 && text[size] != '\n' {
			continue
		}
		if _, err := readSnapshot(text[:size]); err == nil {
			t.Fatalf("cut to %d bytes: no error", size)
		}
	}
}

func TestDatabaseThatLacksSomethingSaysSo(t *testing.T) {
	text := fileText("small.db_csv")
	for _, c := range []struct{ old, new, cause string }{
		{",SymbolErrorCounter,", ",Renamed,", "section PM_INFO lacks SymbolErrorCounter"},
		{"0x0002c90300000020,0x0002c90300000022,2,0,0,0x7fff,0\n", "", "section PKEY has 6 rows, and the index gives it 7"},
	} {
		if s, err := readSnapshot(strings.Replace(text, c.old, c.new, 1)); s == nil || !errors.Is(err, fabric.ErrPartial) || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("got %v, want a partial snapshot because %q", err, c.cause)
		}
	}
	s, _ := readSnapshot(strings.Replace(text, "0x0002c90300000020,2,0x0002c90200000100,3\n", "", 1))
	if f := s.Topology.Failures; len(f) != 2 || f[0].At != end(leaf, 3) || f[0].Fault != fabric.Silent || f[0].Route != smp.Direct(1, 3) {
		t.Errorf("ports that are up without a link gave the failures %v", f)
	}
}

func TestDamagedDatabaseIsRefused(t *testing.T) {
	text := fileText("small.db_csv")
	for _, c := range []struct{ old, new, cause string }{
		{",5000000000,", ",5E+09,", `PortXmitDataExtended is "5E+09", not a whole number`},
		{",65535,", ",65536,", "SymbolErrorCounter is 65536, which does not fit in 16 bits"},
		{",5000,3,14", ",5000,3", "the row has 7 cells, and section SM_INFO has 8 columns"},
		{",5000,3,14", ",5,000,3,14", "the row has 9 cells"},
		{",2052,", ",2068,", "LinkSpeedActv is 0x814, which is no set of speeds"},
		{"NodeGuid1,PortNum1,NodeGuid2,PortNum2", "NodeGuid1;PortNum1;NodeGuid2;PortNum2", "not separated by commas"},
		{"NodeGuid1,", "Node1,", "section LINKS has no NodeGuid1"},
		{",MSMLID,", ",LID,", "has two columns LID"},
		{"0x0002c90200000100,3\n", "0x0002c90200000100,5\n", "has no port 5"},
		{"0x0002c90200000100,3\n", "0x0002c90200000100,1\n", "listed twice"},
		{"0x0002c90200000100,3\n", "0x0002c90200000999,3\n", "is not in section NODES"},
		{`rack",4,2,`, `rack",4,1,`, "is no switch"},
		{`rack",4,2,`, `rack",255,2,`, "above the limit of 254"},
		{"END_PORTS\n", "", "a section starts inside section PORTS"},
		{"START_PORTS\n", "", "a section ends that did not start"},
		{text, text + text, "does the file hold two databases?"},
	} {
		s, err := readSnapshot(strings.Replace(text, c.old, c.new, 1))
		if _, ok := errors.AsType[*fabric.ParseError](err); !ok || s != nil || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%.40s: got %v, want a ParseError about %q", c.new, err, c.cause)
		}
	}
}
