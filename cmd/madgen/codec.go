package main

import (
	"fmt"
	"strings"
)

func emitCodec(w *writer, a *attribute) {
	w.line("const madgenClaimed_%s = \"%s\"\n", a.goName, escapeAll(a.claimed))
	emitEncoder(w, a)
	emitDecoder(w, a)
}

func escapeAll(b []byte) string {
	var s strings.Builder
	for _, c := range b {
		fmt.Fprintf(&s, `\x%02x`, c)
	}
	return s.String()
}

// A place is one value of the struct and where it lies in the buffer.
type place struct {
	*field
	expr, path string // in Go, and for people
	buffer     string
	offset     int  // bits
	isSecret   bool // itself, or as part of a struct
}

// walk calls visit for each value that is not an inlined struct. Arrays of
// whole bytes become loops, and others are unrolled.
func walk(w *writer, fields []*field, parent place, visit func(place)) {
	for _, f := range fields {
		p := place{f, parent.expr + "." + f.goName, parent.path + "." + f.name, parent.buffer, parent.offset + f.offset, parent.isSecret || f.secret}
		element := func(p place) {
			if f.kind != kindStruct || f.nested {
				visit(p)
				return
			}
			p.offset -= f.offset // subfields' offsets already include it
			walk(w, f.fields, p, visit)
		}
		switch {
		case f.count == 0:
			element(p)
		case f.width%8 == 0 && p.offset%8 == 0 && p.buffer == "d":
			w.line("for i := range %s {\ne := d[%d+%d*i:]", p.expr, p.offset/8, f.width/8)
			element(place{f, p.expr + "[i]", p.path, "e", 0, p.isSecret})
			w.line("}")
		default:
			for i := range f.count {
				index := fmt.Sprintf("[%d]", i)
				element(place{f, p.expr + index, p.path + index, p.buffer, p.offset + i*f.width, p.isSecret})
			}
		}
	}
}

// span returns the bytes that p touches, and how far its value is shifted up in them.
func (p place) span() (first, n, shift int) {
	n = (p.offset%8 + p.width + 7) / 8
	return p.offset / 8, n, 8*n - p.offset%8 - p.width
}

func (p place) slice() string {
	first, n, _ := p.span()
	return fmt.Sprintf("%s[%d:%d]", p.buffer, first, first+n)
}

func emitEncoder(w *writer, a *attribute) {
	w.line("// AppendBinary appends the wire form of a to b.")
	w.line("func (a *%s) AppendBinary(b []byte) ([]byte, error) {", a.goName)
	w.line("out := %s(b, %d)", w.helper("madgenGrow", growHelper, w.qualify("slices", "Grow")), a.size)
	if len(a.fields) > 0 {
		w.line("d := (*[%d]byte)(out[len(b):])", a.size)
	}
	walk(w, a.fields, place{expr: "a", path: a.name, buffer: "d"}, func(p place) {
		first, n, shift := p.span()
		switch {
		case p.nested:
			// The capacity keeps the nested attribute's trailing bytes off its neighbours.
			w.line("if nested, err := %s.AppendBinary(%s[%d:%[3]d:%d]); err != nil {", p.expr, p.buffer, first, first+n)
			w.line("return b, %s(\"%s: %%w\", err)\n} else if len(nested) > %d {\ncopy(%s, nested)\n}", w.errorf(), a.name, n, p.slice())
		case p.isBytes():
			w.line("copy(%s, %s[:])", p.slice(), p.expr)
		case p.kind == kindBool:
			w.line("if %s {\n%s[%d] |= %#x\n}", p.expr, p.buffer, first, 1<<shift)
		default:
			if p.width < p.goBits {
				emitWidthCheck(w, p)
			}
			if p.width == 8*n && (n == 2 || n == 4 || n == 8) {
				w.line("%s.PutUint%d(%s, uint%[2]d(%[4]s))", w.bigEndian(), p.width, p.slice(), p.expr)
				return
			}
			for i := range n {
				value := shifted(p.expr, "<<", shift)
				if i < n-1 {
					value = shifted(p.expr, ">>", 8*(n-1-i)-shift)
				}
				w.line("%s[%d] |= byte(%s)", p.buffer, first+i, value)
			}
		}
	})
	w.line("return a.Unknown.Restore(out, madgenClaimed_%s), nil\n}\n", a.goName)
}

func emitWidthCheck(w *writer, p place) {
	if p.isSecret {
		w.line("if %s >= 1<<%d {\nreturn b, %s(\"%s: the key does not fit in %[2]d bits\")\n}", p.expr, p.width, w.errorf(), p.path)
		return
	}
	tooWide := w.helper("madgenTooWide", tooWideHelper, w.errorf())
	w.line("if %s >= 1<<%d {\nreturn b, %s(%q, uint64(%[1]s), %[2]d)\n}", p.expr, p.width, tooWide, p.path)
}

func shifted(expr, operator string, n int) string {
	if n == 0 {
		return expr
	}
	return fmt.Sprintf("%s%s%d", expr, operator, n)
}

func emitDecoder(w *writer, a *attribute) {
	w.line("// UnmarshalBinary sets a from its wire form, and does not retain b.")
	w.line("func (a *%s) UnmarshalBinary(b []byte) error {", a.goName)
	w.line("if len(b) < %d {\nreturn schema%s.CheckSize(len(b))\n}", a.minSize, a.goName)
	if a.minSize < a.size {
		w.line("if len(b) < %d {\nvar whole [%[1]d]byte\ncopy(whole[:], b)\nb = whole[:]\n}", a.size)
	}
	if len(a.fields) > 0 {
		w.line("d := (*[%d]byte)(b)", a.size)
	}
	walk(w, a.fields, place{expr: "a", buffer: "d"}, func(p place) {
		first, n, shift := p.span()
		switch {
		case p.nested:
			w.line("if err := %s.UnmarshalBinary(%s); err != nil {\nreturn err\n}", p.expr, p.slice())
		case p.isBytes():
			w.line("%s = %s(%s)", p.expr, w.goType(p.field), p.slice())
		case p.kind == kindBool:
			w.line("%s = %s[%d]&%#x != 0", p.expr, p.buffer, first, 1<<shift)
		default:
			value := shifted(loadBytes(w, p.buffer, first, n), ">>", shift)
			if p.offset%8 != 0 {
				value += fmt.Sprintf("&%#x", uint64(1)<<p.width-1)
			}
			w.line("%s = %s(%s)", p.expr, w.goType(p.field), value)
		}
	})
	w.line("if %s {\na.Unknown = %s{}\n} else {\na.Unknown.Keep(b, madgenClaimed_%s)\n}\nreturn nil\n}\n",
		noUnknownBits(w, a.claimed), w.mad("Unknown"), a.goName)
}

// loadBytes returns an expression for n big-endian bytes.
func loadBytes(w *writer, buffer string, first, n int) string {
	switch n {
	case 1:
		return fmt.Sprintf("%s[%d]", buffer, first)
	case 2, 4, 8:
		return fmt.Sprintf("%s.Uint%d(%s[%d:%d])", w.bigEndian(), 8*n, buffer, first, first+n)
	}
	var terms []string
	for i := range n {
		terms = append(terms, shifted(fmt.Sprintf("uint64(%s[%d])", buffer, first+i), "<<", 8*(n-1-i)))
	}
	return "(" + strings.Join(terms, "|") + ")"
}

// noUnknownBits returns the test for the usual case, which needs no call.
func noUnknownBits(w *writer, claimed []byte) string {
	for len(claimed) > 0 && claimed[len(claimed)-1] == 0 {
		claimed = claimed[:len(claimed)-1]
	}
	var holes []string
	for i, c := range claimed {
		if c == 0 {
			holes = append(holes, fmt.Sprintf("d[%d]", i))
		} else if c != 0xff {
			holes = append(holes, fmt.Sprintf("d[%d]&%#x", i, ^c))
		}
	}
	tail := fmt.Sprintf("%s(b[%d:])", w.helper("madgenIsZero", isZeroHelper, w.bigEndian()), len(claimed))
	if holes == nil {
		return tail
	}
	return strings.Join(holes, "|") + " == 0 && " + tail
}

const growHelper = `// madgenGrow appends n zero bytes to b.
func madgenGrow(b []byte, n int) []byte {
	b = %s(b, n)[:len(b)+n]
	clear(b[len(b)-n:])
	return b
}`

const tooWideHelper = `func madgenTooWide(field string, v uint64, width int) error {
	return %s("%%s: %%d does not fit in %%d bits", field, v, width)
}`

const isZeroHelper = `func madgenIsZero(b []byte) bool {
	var set uint64
	for ; len(b) >= 8; b = b[8:] {
		set |= %s.Uint64(b)
	}
	for _, c := range b {
		set |= uint64(c)
	}
	return set == 0
}`
