//go:build peers

package oracle

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ibwire/ibwire/internal/lab"
	"github.com/ibwire/ibwire/mad"
)

// rounds makes a one-bit field at the wrong place pass once in 2^32.
const rounds = 32

// A sample is bytes for an oracle to read, and what we hold them to say.
type sample struct {
	schema *mad.Schema
	bytes  []byte
	want   map[string]string
}

// samples returns random bytes with our decoding, and then our encoding of the
// fields alone: Unknown would hide a field that the encoder misplaces.
func samples(t *testing.T, s *mad.Schema) []sample {
	random := rand.NewChaCha8([32]byte{1})
	var out []sample
	for range rounds {
		b, a := make([]byte, s.Size), s.New()
		_, _ = random.Read(b)
		if err := a.UnmarshalBinary(b); err != nil {
			t.Fatal(err)
		}
		want := values(a)
		for f := range s.Leaves() {
			got := hex.EncodeToString(f.Bytes(b))
			if f.Kind.IsInteger() {
				got = strconv.FormatUint(f.Uint(b), 16)
			}
			if trimHex(got) != want[f.Name] {
				t.Fatalf("%s.%s is %s by the Schema and %s by the decoder", s.Name, f.Name, got, want[f.Name])
			}
		}
		clearUnknown(reflect.ValueOf(a).Elem())
		encoded, err := a.AppendBinary(nil)
		if err != nil {
			t.Fatal(err)
		}
		out = append(out, sample{s, b, want}, sample{s, encoded, want})
	}
	return out
}

func clearUnknown(v reflect.Value) {
	if v.Type() == reflect.TypeFor[mad.Unknown]() {
		v.SetZero()
	} else if v.Kind() == reflect.Struct {
		for i := range v.NumField() {
			clearUnknown(v.Field(i))
		}
	}
}

func readingsBy(table map[string]*section, s *mad.Schema, tshark bool) []reading {
	var all []reading
	for f := range s.Leaves() {
		all = append(all, readingsOf(table, s.Name, f.Name, "b")...)
	}
	return slices.DeleteFunc(all, func(r reading) bool { return r.byTshark() != tshark || r.byTest() || isUnchecked(r.how) })
}

// runC runs body as main, after the prelude and includes, and returns its lines.
func runC(t *testing.T, includes, body string, input []byte) []string {
	source := readFile(t, "testdata/prelude.c") + includes + "\nint main(void) {\n" + body + "return 0;\n}\n"
	cmd := lab.Command(t, lab.CompileC(t, source, "-O0", "-w", "-I/usr/include/infiniband", "-Itestdata/layouts", "-libmad"))
	cmd.Stdin = bytes.NewReader(input)
	return strings.Fields(lab.Output(t, cmd))
}

// mismatches reports each disagreeing reading once.
type mismatches map[string]bool

func (m mismatches) compare(t *testing.T, s sample, r reading, got string) {
	if key := s.schema.Name + "." + index.ReplaceAllString(r.leaf, "[i]"); trimHex(got) != s.want[r.leaf] && !m[key] {
		m[key] = true
		t.Errorf("%s: we read %#q, and %s reads %#q in %x", key, s.want[r.leaf], r.how, got, s.bytes)
	}
}

// Each file gets a program of its own, so that the headers of two classes cannot clash.
func TestFieldsAgreeWithC(t *testing.T) {
	table, byFile := readTables(t, layoutFiles), map[string][]*mad.Schema{}
	for _, s := range schemas() {
		if section := table[s.Name]; section != nil {
			byFile[section.file] = append(byFile[section.file], s)
		}
	}
	for file, layouts := range byFile {
		t.Run(filepath.Base(file), func(t *testing.T) {
			includes := strings.Join(regexp.MustCompile(`(?m)^#include .*`).FindAllString(readFile(t, file), -1), "\n")
			compareWithC(t, table, includes, layouts)
		})
	}
}

// idReadings returns the C readings of the attribute's ID.
func idReadings(table map[string]*section, s *mad.Schema) []string {
	rows, _ := table[s.Name].readings(idRow)
	return slices.DeleteFunc(rows, func(how string) bool { return !strings.HasPrefix(how, "U(") })
}

func compareWithC(t *testing.T, table map[string]*section, includes string, layouts []*mad.Schema) {
	var body strings.Builder
	var input []byte
	body.WriteString("static uint8_t buffer[4096], *b = buffer + 256;\n")
	for _, s := range layouts {
		for _, how := range idReadings(table, s) {
			body.WriteString(how + ";\n")
		}
		fmt.Fprintf(&body, "for (int n = 0; n < %d && fread(b, %d, 1, stdin); n++) {\n", 2*rounds, s.Size)
		for _, r := range readingsBy(table, s, false) {
			fmt.Fprintf(&body, "{ %s *p = (void *)(%s); int i = %d; %s; }\n", r.cType, r.base, r.index, r.how)
		}
		body.WriteString("}\n")
		for _, sample := range samples(t, s) {
			input = append(input, sample.bytes...)
		}
	}
	lines, count, seen := runC(t, includes, body.String(), input), 0, mismatches{}
	for _, s := range layouts {
		for _, how := range idReadings(table, s) {
			if lines[0] != strconv.FormatUint(uint64(s.ID), 16) {
				t.Errorf("%s has ID %v, and %s is 0x%s", s.Name, s.ID, how, lines[0])
			}
			lines = lines[1:]
		}
		readings := readingsBy(table, s, false)
		count += len(readings)
		for _, sample := range samples(t, s) {
			for _, r := range readings {
				seen.compare(t, sample, r, lines[0])
				lines = lines[1:]
			}
		}
	}
	t.Logf("%d readings, each of %d samples", count, 2*rounds)
}

func TestFieldsAgreeWithTshark(t *testing.T) {
	table := readTables(t, layoutFiles)
	name := func(r reading) string { return "infiniband." + r.how[2:len(r.how)-1] }
	var all []sample
	var columns []string
	for _, s := range schemas() {
		readings := readingsBy(table, s, true)
		for _, r := range readings {
			if !slices.Contains(columns, name(r)) {
				columns = append(columns, name(r))
			}
		}
		if len(readings) > 0 {
			all = append(all, samples(t, s)...)
		}
	}
	file := filepath.Join(t.TempDir(), "samples.pcap")
	if err := os.WriteFile(file, pcapOf(all), 0o600); err != nil {
		t.Fatal(err)
	}
	args := []string{"-r", file, "-T", "fields"}
	for _, column := range columns {
		args = append(args, "-e", column)
	}
	lines, seen := strings.Split(lab.Output(t, lab.Command(t, "tshark", args...)), "\n"), mismatches{}
	for n, sample := range all {
		cells := strings.Split(lines[n], "\t")
		for _, r := range readingsBy(table, sample.schema, true) {
			got := "nothing"
			if occurrences := strings.Split(cells[slices.Index(columns, name(r))], ","); r.index < len(occurrences) && occurrences[0] != "" {
				got = strings.TrimPrefix(occurrences[r.index], "0x")
			}
			seen.compare(t, sample, r, got)
		}
	}
}

// pcapOf frames each sample as a GetResp in ERF. It does not use package capture,
// which rests on the layouts under test.
func pcapOf(samples []sample) []byte {
	file, _ := hex.DecodeString("a1b2c3d4" + "00020004" + "0000000000000000" + "0000ffff" + "000000c5")
	for _, s := range samples {
		lane, qp, version := byte(0), byte(1), byte(2)
		if s.schema.Class.IsSM() {
			lane, qp, version = 0xf0, 0, 1
		}
		var m [mad.Size]byte
		copy(m[:], []byte{1, byte(s.schema.Class), version, byte(mad.MethodGetResp)})
		binary.BigEndian.PutUint16(m[16:], uint16(s.schema.ID))
		copy(m[s.schema.Class.DataOffset():], s.bytes)
		file = slices.Concat(file,
			[]byte{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 50, 0, 0, 1, 50},  // pcap record
			[]byte{0, 0, 0, 0, 0, 0, 0, 0, 21, 4, 1, 50, 0, 0, 1, 34}, // ERF
			[]byte{lane, 2, 0, 1, 0, 72, 0, 2},                        // LRH
			[]byte{0x64, 0, 0xff, 0xff, 0, 0, 0, qp, 0, 0, 0, 0},      // BTH
			[]byte{0x80, 1, 0, 0, 0, 0, 0, qp},                        // DETH
			m[:], make([]byte, 6))
	}
	return file
}
