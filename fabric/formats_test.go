package fabric_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/smp"
)

func testdata(name string) string { return string(must(os.ReadFile("testdata/" + name))) }

func TestReadIgnoresTrailingTextAsIbsimDoes(t *testing.T) {
	const want = `
Switch 200000 sys 0 0:0 "edge" ports 4 enhanced false
[0] 200000 lid 0/0
[1] to 1.1 4xDDR
CA 100000 sys 0 0:0 "alpha" ports 1 enhanced false
[1] 100001 lid 0/0 to 0.1 4xDDR`
	wantOutline(t, read(t, testdata("trailing-rate.net")), want)
	wantOutline(t, read(t, `switchguid=0x200000 the first
Switch 4 "edge" in rack 4 # "edge" basement
[1] "alpha" uplink w=3, s=3; see "plan"

Hca 1 "alpha" (spare)
[1] "edge"[1] -> 4xDDR# free text`), want)
	for _, cut := range []string{"w", "4", "4xD"} {
		_, err := fabric.Read(strings.NewReader(strings.TrimSuffix(testdata("trailing-rate.net"), "4xDDR\n") + cut))
		wantParseError(t, err, 5, "cut short")
	}
}

func TestReadPlanesInAPortsReport(t *testing.T) {
	wantOutline(t, read(t, testdata("multiplane-ports.txt")), `
Switch aa0000000010 sys 0 0:0 "edge/U1" ports 1 enhanced false
[0] aa0000000010 lid 1/0
[1] to 2.1 1xXDR
Switch aa0000000020 sys 0 0:0 "edge/U2" ports 1 enhanced false
[0] aa0000000020 lid 2/0
[1] to 2.2 1xXDR
CA bb0000000010 sys 0 0:0 "alpha" ports 2 enhanced false
[1] bb0000000010 lid 3/0 to 0.1 1xXDR
[2] bb0000000010 lid 3/0 to 1.1 1xXDR`)
}

func TestReadList(t *testing.T) {
	wantOutline(t, read(t, testdata("subnet.lst")), `
CA bb0000000010 sys bb0000000010 2c9:1021 "alpha mlx5_0" ports 1 enhanced false
[1] bb0000000011 lid 2/0 to 1.1 4xNDR
Switch aa0000000010 sys aa0000000010 2c9:d2f2 "edge" ports 4 enhanced false
[0] aa0000000010 lid 1/0
[1] to 0.1 4xNDR`)
}

// opensm.lst is what OpenSM 3.3.23 wrote for opensm.topo under ibsim.
func TestReadOpenSMsList(t *testing.T) {
	text := testdata("opensm.lst")
	got, want := read(t, text), read(t, testdata("opensm.topo"))
	noChanges(t, want, got)
	for _, n := range got.Nodes {
		if w := want.Nodes[named(want, n.Description)]; n.VendorID != w.VendorID || n.DeviceID != w.DeviceID || n.NumPorts() != w.NumPorts() {
			t.Errorf("got %+v, want %+v", n, w)
		}
	}
	rows := strings.SplitAfter(text, "\n")
	for spoilt, cause := range map[string]string{
		strings.Join(rows[:len(rows)-2], ""):                               "cut short or incomplete",
		text + rows[0]:                                                     "listed twice",
		text + strings.Replace(rows[0], "} LID:", "x} LID:", 1):            "another description",
		text + strings.Replace(rows[0], "PN:0", "PN:F", 1):                 "does not exist",
		strings.Replace(text, "LID:0003", "LID:0009", 1):                   "the LID 9, not 3",
		strings.Replace(text, "PortGUID:0002c903", "PortGUID:0002c904", 1): "the GUID 0x0002c904",
		strings.Replace(text, "LOG=ACT", "LOG=UP", 1):                      "unknown",
		strings.TrimSuffix(testdata("subnet.lst"), "0\n"):                  "cut short",
		strings.Replace(text, "} { ", "} { XX ", 1):                        "SW, CA or Rt",
		strings.Replace(text, " VenID:", "\nVenID:", 1):                    "wrapped",
	} {
		_, err := fabric.Read(strings.NewReader(spoilt))
		wantError(t, err, cause)
	}
}

func TestTwoFilesInOneAreRefused(t *testing.T) {
	files := []string{"small.db_csv", "opensm.topo", "format1.jsonl", "subnet.lst", "multiplane-ports.txt"}
	for _, first := range files {
		for _, second := range files {
			if _, err := fabric.Read(strings.NewReader(testdata(first) + testdata(second))); first != second {
				wantError(t, err, "another format")
			} else if err == nil {
				t.Errorf("%s was read twice over", first)
			}
		}
	}
}

func TestCompactJSONArray(t *testing.T) {
	topo := must(fabric.FatTree(16, nil)) // longer than any other line may be
	for i := range topo.Nodes {
		topo.Nodes[i].Description += strings.Repeat(" ", 50) // wherever the line is split, there are blanks to lose
	}
	topo.Add(smp.Router, "]},{", 1)
	lines := written(topo.WriteJSON)
	want := read(t, lines)
	for _, separator := range []string{",", ", ", ",\n"} {
		array := "[" + strings.ReplaceAll(strings.TrimSpace(lines), "\n", separator) + "]"
		same(t, want, read(t, array))
		for _, n := range []int{len(array) / 2, strings.LastIndex(array, `{"Kind"`)} {
			_, err := fabric.Read(strings.NewReader(array[:n]))
			wantError(t, err, "cut short")
		}
	}
	_, err := fabric.Read(&endless{next: func(i int) string { return fmt.Sprintf(`{"%d":`, i) + strings.Repeat(" ", 99) }})
	wantParseError(t, err, 1, "limit of 64 KiB")
}

func TestReadNamesTheFormatsThatItDoesNotRead(t *testing.T) {
	for name, text := range map[string]string{
		"iblinkinfo": "CA: host0:\n      0x0002c90300000011      1    1[  ] ==( 4X      25.78125 Gbps Active/  LinkUp)==>       9    1[  ] \"leaf0\" ( )\n",
		".net_dump":  "\"leaf0\", Mellanox, 0x2c90200000001, LID 9\n  #  : IB# : Sta  : PhysSta : MTU : LWA : LSA : Neighbor Guid : N#\n",
		"cache":      "\x2b\x83\xe7\x8f\x01\x00\x00\x00\x0e\x00\x00\x00",
	} {
		_, err := fabric.Read(strings.NewReader(text))
		wantError(t, err, name+", which is not read")
		if name != "cache" { // as in a terminal's log
			same(t, read(t, dialects()), read(t, text+dialects()))
		}
	}
}
