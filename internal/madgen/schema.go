package main

import (
	"fmt"
	"slices"
	"strings"
)

func emitSchemas(w *writer, p *pkg) {
	enums := slices.Clone(p.enums)
	var listed []string
	for _, a := range p.attributes {
		w.line("var schema%s = %s{\nName: %q,", a.goName, w.mad("Schema"), a.name)
		if a.class != "" {
			w.line("Class: %s,", w.mad(a.class))
		}
		if a.id != "" {
			w.line("ID: %s,", a.id)
			listed = append(listed, "&schema"+a.goName+",\n")
		}
		w.line("Size: %d,\nMinSize: %d,", a.size, a.minSize)
		w.line("New: func() %s { return new(%s) },", w.mad("Attribute"), a.goName)
		// Elsewhere, mask bits are only there for the records that nest a.
		emitFields(w, a.fields, a.class == "ClassSA", &enums)
		w.line(",\n}\n")
		w.line("// Schema describes the layout of %s.", a.goName)
		w.line("func (*%s) Schema() *%s { return &schema%[1]s }\n", a.goName, w.mad("Schema"))
		w.line("// MarshalJSON returns an object keyed by InfiniBand field names, with keys redacted.")
		w.line("func (a %s) MarshalJSON() ([]byte, error) { return %s(nil, &a) }\n", a.goName, w.mad("AppendJSON"))
	}
	if listed != nil {
		w.line("// Schemas returns the Schema of every attribute that this package defines.")
		w.line("func Schemas() []*%s {\nreturn []*%[1]s{\n%s}\n}\n", w.mad("Schema"), strings.Join(listed, ""))
	}
	for i, e := range enums {
		emitEnum(w, e, i < len(p.enums))
	}
}

// emitFields writes a Fields element, and adds the enums it names to enums.
func emitFields(w *writer, fields []*field, masks bool, enums *[]*enum) {
	w.line("Fields: []%s{", w.mad("Field"))
	for _, f := range fields {
		add := func(when bool, format string, args ...any) {
			if when {
				fmt.Fprintf(&w.body, format, args...)
			}
		}
		add(true, "{Name: %q, Offset: %d, Width: %d, Kind: %s", f.name, f.offset, f.width, w.mad(string(f.kind)))
		add(f.count != 0, ", Count: %d", f.count)
		add(f.secret, ", Secret: true")
		add(masks && f.mask != 0, ", Mask: %#x", f.mask)
		if e := f.enum; e != nil {
			add(true, ", Names: %s", e.variable())
			if !slices.ContainsFunc(*enums, func(other *enum) bool { return other.variable() == e.variable() }) {
				*enums = append(*enums, e)
			}
		}
		if f.fields != nil {
			add(true, ", ")
			emitFields(w, f.fields, masks, enums)
		}
		w.line("},")
	}
	w.body.WriteString("}")
}

func (e *enum) variable() string { return e.pkg + e.name + "Names" }

// emitEnum writes the names of e, and its methods too if own is set.
func emitEnum(w *writer, e *enum, own bool) {
	w.line("var %s = map[uint64]string{", e.variable())
	for _, c := range e.constants {
		if own {
			w.line("uint64(%s): %q,", c.goName, c.name)
		} else {
			w.line("uint64(%s): %[1]s.String(),", w.qualify(e.pkg, c.goName))
		}
	}
	w.line("}\n")
	if !own {
		return
	}
	form, doc := "Enum", "the name of v, or its code in hex"
	if e.flags {
		form, doc = "Flags", `the names of the bits of v, joined by "|"`
	}
	w.line("// String returns %s.", doc)
	w.line("func (v %s) String() string { return wire.Format%s(%s, uint64(v)) }\n", e.name, form, e.variable())
	w.line("// MarshalText returns what String does.")
	w.line("func (v %s) MarshalText() ([]byte, error) { return []byte(v.String()), nil }\n", e.name)
	w.line("// UnmarshalText reads what String returns, in any case.")
	w.line("func (v *%s) UnmarshalText(text []byte) error {", e.name)
	w.line("n, err := wire.Parse%s(%s, string(text), %d)", form, e.variable(), e.bits)
	w.line("if err != nil {\nreturn fmt.Errorf(\"%s: %%w\", err)\n}\n*v = %[1]s(n)\nreturn nil\n}\n", e.name)
}
