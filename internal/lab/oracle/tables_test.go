package oracle

import (
	"cmp"
	"encoding/hex"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ibwire/ibwire/internal/catalog"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// parts are the layouts that the catalogue lacks, since no attribute ID names them.
var parts []*mad.Schema

// addParts lets a class list its parts in a file of its own: var _ = addParts(...).
func addParts(layouts ...mad.Attribute) bool {
	for _, a := range layouts {
		parts = append(parts, a.Schema())
	}
	return true
}

var _ = addParts(
	&mad.SMHeader{}, &mad.DirectedHeader{}, &mad.DirectedPaths{}, &mad.SAHeader{}, &mad.VendorHeader{},
	&smp.GIDDetails{}, &smp.LinkStateDetails{}, &smp.PortErrorDetails{}, &smp.LocalChangeDetails{},
	&smp.SystemImageDetails{}, &smp.BadMKeyDetails{}, &smp.BadKeyDetails{}, &smp.SwitchBadPKeyDetails{},
)

// schemas returns every generated layout.
func schemas() []*mad.Schema { return slices.Concat(catalog.Builtin().Schemas(), parts) }

func readFile(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestSchemasHasEveryLayout(t *testing.T) {
	generated := 0
	files, err := filepath.Glob("../../../*/mad_gen.go")
	must(t, err)
	for _, name := range files {
		generated += strings.Count(readFile(t, name), "\nvar schema")
	}
	if len(schemas()) != generated {
		t.Errorf("the catalogue and addParts list %d layouts of %d", len(schemas()), generated)
	}
}

// A section is the rows under one heading of a table in testdata.
type section struct {
	file     string
	argument string      // the heading's second word
	offset   int         // of our bytes in what the oracle reads
	rows     [][2]string // field and reading
}

const (
	layoutFiles = "layouts/*.txt"
	idRow       = "@ID"
	defaultRow  = "*"
)

var heading = regexp.MustCompile(`^\[(\w+) ?([\w ]*)\](?: HEADER\((\d+)\))?$`)

// readTables returns the sections of the files that match pattern, by Schema name.
func readTables(t *testing.T, pattern string) map[string]*section {
	files, err := filepath.Glob("testdata/" + pattern)
	must(t, err)
	table := map[string]*section{}
	for _, file := range files {
		var current *section
		for line := range strings.SplitSeq(readFile(t, file), "\n") {
			field, reading, isRow := strings.Cut(line, " ")
			switch m := heading.FindStringSubmatch(line); {
			case line == "" || line[0] == '#':
			case m != nil && table[m[1]] == nil:
				current = &section{file: file, argument: m[2]}
				current.offset, _ = strconv.Atoi(m[3])
				table[m[1]] = current
			case m == nil && isRow && current != nil:
				current.rows = append(current.rows, [2]string{field, strings.TrimSpace(reading)})
			default:
				t.Fatalf("%s: %q is neither a new heading nor a row under one", file, line)
			}
		}
	}
	return table
}

func isUnchecked(how string) bool { return strings.HasPrefix(how, "NONE(") }

var index = regexp.MustCompile(`\[(\d+)\]`)

// readings returns the rows for a leaf, and its index if it is in an array.
func (s *section) readings(leaf string) (rows []string, i int) {
	if s == nil {
		return nil, 0
	}
	if m := index.FindStringSubmatch(leaf); m != nil {
		i, _ = strconv.Atoi(m[1])
	}
	for _, row := range s.rows {
		if row[0] == index.ReplaceAllString(leaf, "[i]") {
			rows = append(rows, row[1])
		}
	}
	return rows, i
}

// A reading is how an oracle reads one leaf.
type reading struct {
	leaf, how string
	index     int
	cType     string
	base      string // a C expression for where cType starts, from b
}

func (r reading) byTshark() bool { return strings.HasPrefix(r.how, "T(") }
func (r reading) byTest() bool   { return strings.HasPrefix(r.how, "BY(") }

var nesting = regexp.MustCompile(`^IN\((\w+), (\w+)\)$`)

// readingsOf returns how the oracles read a leaf of the named layout at base.
func readingsOf(table map[string]*section, name, leaf, base string) (readings []reading) {
	s := table[name]
	if s == nil {
		return nil
	}
	base += "-" + strconv.Itoa(s.offset)
	outer, inner, _ := strings.Cut(leaf, ".")
	if rows, _ := s.readings(outer); inner != "" && rows != nil && nesting.MatchString(rows[0]) {
		m := nesting.FindStringSubmatch(rows[0])
		readings = readingsOf(table, m[1], inner, base+"+offsetof("+s.argument+","+m[2]+")")
		for i := range readings {
			readings[i].leaf = leaf
		}
		return readings
	}
	rows, i := s.readings(leaf)
	if rows == nil {
		rows, _ = s.readings(defaultRow)
	}
	for _, how := range rows {
		readings = append(readings, reading{leaf, how, i, cmp.Or(s.argument, "uint8_t"), base})
	}
	return readings
}

// testNames returns the name of every test in the repository.
func testNames(t *testing.T) map[string]bool {
	names := map[string]bool{}
	must(t, filepath.WalkDir("../../..", func(name string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(name, "_test.go") {
			for _, rest := range strings.Split(readFile(t, name), "\nfunc Test")[1:] {
				test, _, _ := strings.Cut(rest, "(")
				names["Test"+test] = true
			}
		}
		return err
	}))
	return names
}

func TestEveryFieldHasAnOracleOrAReason(t *testing.T) {
	layouts, masks, tests := readTables(t, layoutFiles), readTables(t, "masks.txt"), testNames(t)
	var fields, unchecked int
	for _, s := range schemas() {
		rows := map[string][]reading{}
		for f := range s.Leaves() {
			rows[index.ReplaceAllString(f.Name, "[i]")] = readingsOf(layouts, s.Name, f.Name, "")
			if bits, _ := masks[s.Name].readings(f.Name); bits == nil && f.Mask != 0 {
				t.Errorf("masks.txt has no row for %s.%s", s.Name, f.Name)
			}
		}
		for _, readings := range rows {
			if fields++; len(readings) > 0 && isUnchecked(readings[0].how) {
				unchecked++
			}
		}
		if s.ID != 0 {
			rows[idRow] = readingsOf(layouts, s.Name, idRow, "")
		}
		for name, readings := range rows {
			if readings == nil {
				t.Errorf("testdata/layouts has no row for %s.%s", s.Name, name)
			}
			for _, r := range readings {
				if r.how == "NONE()" || r.byTest() && !tests[r.how[3:len(r.how)-1]] {
					t.Errorf("%s.%s: %s gives no reason, or names no test", s.Name, name, r.how)
				}
			}
		}
		// A misspelt row would check nothing, and leave its field to the default.
		for _, row := range cmp.Or(layouts[s.Name], &section{}).rows {
			if _, ok := rows[row[0]]; !ok && row[0] != defaultRow && !nesting.MatchString(row[1]) {
				t.Errorf("%s has no field %s", s.Name, row[0])
			}
		}
	}
	t.Logf("%d fields, an array counting once; %d have no oracle", fields, unchecked)
}

// eachValue pairs each leaf of a's Schema with its place in the Go struct.
func eachValue(a mad.Attribute, visit func(f mad.Field, v reflect.Value)) {
	var walk func(v reflect.Value, f mad.Field)
	walk = func(v reflect.Value, f mad.Field) {
		switch {
		case f.Count > 0:
			for i := range f.Count {
				walk(v.Index(i), f.Index(i))
			}
		case f.Kind == mad.KindStruct:
			for i, sub := range f.Fields {
				sub.Name = strings.TrimPrefix(f.Name+"."+sub.Name, ".")
				walk(v.Field(i), sub)
			}
		default:
			visit(f, v)
		}
	}
	walk(reflect.ValueOf(a).Elem(), mad.Field{Kind: mad.KindStruct, Fields: a.Schema().Fields})
}

// values returns the leaves of a by path, in hex without leading zeros. They come
// from the Go struct, so from the generated decoder and not from the Schema.
func values(a mad.Attribute) map[string]string {
	out := map[string]string{}
	eachValue(a, func(f mad.Field, v reflect.Value) {
		switch {
		case v.Kind() == reflect.Bool:
			out[f.Name] = map[bool]string{true: "1"}[v.Bool()]
		case v.CanUint():
			out[f.Name] = trimHex(strconv.FormatUint(v.Uint(), 16))
		default:
			out[f.Name] = trimHex(hex.EncodeToString(v.Bytes()))
		}
	})
	return out
}

func trimHex(digits string) string { return strings.TrimLeft(digits, "0") }
