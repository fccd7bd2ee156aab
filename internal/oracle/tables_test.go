package oracle

import (
	"encoding/hex"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ibwire/ibwire/internal/catalog"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// schemas returns every generated layout, those with no attribute ID too.
func schemas() []*mad.Schema {
	all := catalog.Builtin().Schemas()
	for _, a := range []mad.Attribute{
		&mad.SMHeader{}, &mad.DirectedHeader{}, &mad.DirectedPaths{}, &mad.SAHeader{}, &mad.VendorHeader{},
		&smp.GIDDetails{}, &smp.LinkStateDetails{}, &smp.PortErrorDetails{}, &smp.LocalChangeDetails{},
		&smp.SystemImageDetails{}, &smp.BadMKeyDetails{}, &smp.BadKeyDetails{}, &smp.SwitchBadPKeyDetails{},
	} {
		all = append(all, a.Schema())
	}
	return all
}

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
	files, err := filepath.Glob("../../*/mad_gen.go")
	must(t, err)
	for _, name := range files {
		generated += strings.Count(readFile(t, name), "\nvar schema")
	}
	if len(schemas()) != generated {
		t.Errorf("schemas lists %d layouts of %d", len(schemas()), generated)
	}
}

// A section is the rows under one heading of a table in testdata.
type section struct {
	argument string      // the heading's second word
	offset   int         // of our bytes in what the oracle reads
	rows     [][2]string // field and reading
}

var heading = regexp.MustCompile(`^\[(\w+) ?(\w*)\](?: HEADER\((\d+)\))?$`)

func readTable(t *testing.T, name string) map[string]*section {
	table := map[string]*section{}
	var current *section
	for line := range strings.SplitSeq(readFile(t, "testdata/"+name), "\n") {
		if m := heading.FindStringSubmatch(line); m != nil {
			current = &section{argument: m[2]}
			current.offset, _ = strconv.Atoi(m[3])
			table[m[1]] = current
		} else if field, reading, ok := strings.Cut(line, " "); ok && field != "#" {
			current.rows = append(current.rows, [2]string{field, reading})
		}
	}
	return table
}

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

var nesting = regexp.MustCompile(`^IN\((\w+), (\w+)\)$`)

// readingsOf returns how the oracles read a leaf of the named layout at base. With
// none, owner is the innermost layout and field that the table lacks.
func readingsOf(table map[string]*section, name, leaf, base string) (readings []reading, owner string) {
	s := table[name]
	if s == nil {
		return nil, name + "." + leaf
	}
	base += "-" + strconv.Itoa(s.offset)
	outer, inner, _ := strings.Cut(leaf, ".")
	if rows, _ := s.readings(outer); inner != "" && rows != nil {
		m := nesting.FindStringSubmatch(rows[0])
		readings, owner = readingsOf(table, m[1], inner, base+"+offsetof("+s.argument+","+m[2]+")")
		for i := range readings {
			readings[i].leaf = leaf
		}
		return readings, owner
	}
	rows, i := s.readings(leaf)
	for _, how := range rows {
		readings = append(readings, reading{leaf, how, i, s.argument, base})
	}
	return readings, name + "." + leaf
}

// documented returns the code spans of the first column under a heading of the manual.
func documented(t *testing.T, title string) []string {
	_, text, _ := strings.Cut(readFile(t, "../../docs/attributes.md"), "\n### "+title+"\n")
	text, _, _ = strings.Cut(text, "\n#")
	var names []string
	for _, cell := range regexp.MustCompile(`(?m)^\|[^|]*`).FindAllString(text, -1) {
		for _, m := range regexp.MustCompile("`([^`]+)`").FindAllStringSubmatch(cell, -1) {
			names = append(names, m[1])
		}
	}
	slices.Sort(names)
	return names
}

func TestWhatNoOracleCoversIsDocumented(t *testing.T) {
	layouts, masks := readTable(t, "layouts.txt"), readTable(t, "masks.txt")
	manual := readFile(t, "../../docs/attributes.md")
	fields, bits := map[string]bool{}, map[string]bool{}
	for _, s := range schemas() {
		if !strings.Contains(manual, "`"+s.Name+"`") {
			t.Errorf("docs/attributes.md does not name %s", s.Name)
		}
		for f := range s.Leaves() {
			if readings, owner := readingsOf(layouts, s.Name, f.Name, ""); readings == nil {
				fields[index.ReplaceAllString(owner, "")] = true
			}
			if rows, _ := masks[s.Name].readings(f.Name); rows == nil && f.Mask != 0 {
				bits[s.Name+"."+f.Name] = true
			}
		}
	}
	if diff := cmp.Diff(documented(t, "Fields"), slices.Sorted(maps.Keys(fields))); diff != "" {
		t.Errorf("fields with no oracle (-documented +actual):\n%s", diff)
	}
	if diff := cmp.Diff(documented(t, "Component-mask bits"), slices.Sorted(maps.Keys(bits))); diff != "" {
		t.Errorf("mask bits with no oracle (-documented +actual):\n%s", diff)
	}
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
