//go:build peers

package capture_test

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/ibwire/ibwire/internal/lab"
	"github.com/ibwire/ibwire/internal/lab/vectors"
	"github.com/ibwire/ibwire/mad"
)

func save(t *testing.T, file []byte) string {
	path := filepath.Join(t.TempDir(), "in.pcap")
	must(0, os.WriteFile(path, file, 0o600))
	return path
}

// tshark returns the fields of each frame.
func tshark(t *testing.T, file []byte, fields ...string) (rows [][]string) {
	args := []string{"-n", "-r", save(t, file), "-T", "fields", "-E", "occurrence=f"}
	for _, f := range fields {
		args = append(args, "-e", f)
	}
	for line := range strings.Lines(lab.Output(t, lab.Command(t, "tshark", args...))) {
		rows = append(rows, strings.Split(strings.TrimSuffix(line, "\n"), "\t"))
	}
	return rows
}

// everything records all the vectors, and says what each frame must show.
func everything(t *testing.T) (file []byte, want [][]string) {
	r := record(true, nil)
	expect := func(b []byte, slid, dlid, segment int) {
		if mad.Class(b[1]) == mad.ClassSMDirected {
			slid, dlid = 0xffff, 0xffff
		}
		be := binary.BigEndian
		want = append(want, []string{fmt.Sprint(slid), fmt.Sprint(dlid), fmt.Sprint(b[1]), fmt.Sprint(b[3]),
			fmt.Sprint(be.Uint64(b[8:])), fmt.Sprint(be.Uint16(b[16:])), fmt.Sprint(segment), "0"})
	}
	for _, x := range append(vectors.Exchanges(t), vectors.Tables(t)...) {
		r.send(x.Request)
		expect(x.Request, 10, 1, 0)
		b := x.Response
		if x.ResponseLength > 0 {
			b = b[:x.ResponseLength]
		}
		if len(b) == 0 {
			continue
		}
		r.receive(b)
		if mad.Class(b[1]) != mad.ClassSA || b[26]&1 == 0 {
			expect(b, 1, 10, 0)
			continue
		}
		for n := range max(1, (len(b)-56+199)/200) {
			expect(b, 1, 10, n+1)
		}
	}
	return r.Bytes(), want
}

func TestTsharkReadsOurRecording(t *testing.T) {
	file, want := everything(t)
	got := tshark(t, file, "infiniband.lrh.slid", "infiniband.lrh.dlid", "infiniband.mad.mgmtclass", "infiniband.mad.method",
		"infiniband.mad.transactionid", "infiniband.mad.attributeid", "infiniband.rmpp.segmentnumber", "_ws.malformed")
	if len(got) != len(want) {
		t.Fatalf("tshark sees %d frames of %d", len(got), len(want))
	}
	for i, row := range got {
		for j, field := range row {
			if n, err := strconv.ParseUint(field, 0, 64); err == nil || field == "" {
				row[j] = fmt.Sprint(n)
			}
		}
		if !reflect.DeepEqual(row, want[i]) {
			t.Errorf("frame %d: tshark reads %q, want %q", i+1, row, want[i])
		}
	}
	t.Logf("%d frames agree", len(got))
}

func TestWeReadWhatTsharkConverts(t *testing.T) {
	file, _ := everything(t)
	want := must(readAll(strings.NewReader(string(file)), nil))
	for _, format := range []string{"pcapng", "nsecpcap"} {
		converted := lab.Output(t, lab.Command(t, "tshark", "-r", save(t, file), "-F", format, "-w", "-"))
		for i, m := range read(t, []byte(converted), len(want)) {
			if !reflect.DeepEqual(m, want[i]) {
				t.Fatalf("%s:\n got %+v\nwant %+v", format, m, want[i])
			}
		}
	}
	t.Logf("%d messages agree", len(want))
}

func TestTsharkReadsEveryHeaderField(t *testing.T) {
	got := tshark(t, testdata("recorded.pcap"), "infiniband.lrh.vl", "infiniband.lrh.sl", "infiniband.lrh.pktlen",
		"infiniband.grh.tclass", "infiniband.grh.flowlabel", "infiniband.grh.paylen", "infiniband.grh.hoplmt", "infiniband.grh.sgid", "infiniband.grh.dgid",
		"infiniband.bth.p_key", "infiniband.bth.destqp", "infiniband.deth.q_key", "infiniband.deth.srcqp", "frame.time_epoch")
	for frame, want := range map[int]string{
		0: "0x0f 0 72       65535 0x000000 0x0000000000000000 0x00000000 946684800.000000000",
		2: "0x00 2 82 4 5 280 3 fe80::2:c903:0:11 ::1:0:0:0:2 32767 0x000001 0x0000000080010000 0x00000001 946684800.000001500",
	} {
		if row := strings.Join(got[frame], " "); row != want {
			t.Errorf("frame %d:\n got %s\nwant %s", frame+1, row, want)
		}
	}
}

func TestTsharkReadsEveryFraming(t *testing.T) {
	for _, f := range framings() {
		if f.link == 247 {
			continue // which tshark refuses
		}
		got := tshark(t, pcapFile(f.link, f.frame), "infiniband.mad.transactionid", "infiniband.bth.psn", "_ws.malformed")
		if want := [][]string{{"0x0000000000001234", "5", ""}}; !reflect.DeepEqual(got, want) {
			t.Errorf("%s: tshark reads %q", f.name, got)
		}
	}
}
