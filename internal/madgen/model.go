package main

import (
	"fmt"
	"go/ast"
)

// A pkg is one parsed package.
type pkg struct {
	name       string
	loader     *loader
	attributes []*attribute // in source order
	enums      []*enum      // those with a directive, in source order

	types     map[string]*typeDecl
	typeOrder []string
	constants map[string][]constant // by type name
	imports   map[string]string     // path by package name
}

type typeDecl struct {
	spec      *ast.TypeSpec
	directive string   // "attribute", "enum", "flags" or ""
	args      []string // the rest of the directive
}

type attribute struct {
	goName  string
	name    string
	class   string // a constant of package mad, or ""
	id      string // a Go literal, or "" for a mere layout
	size    int    // bytes
	minSize int
	fields  []*field
}

// kind names a mad.Kind constant.
type kind string

const (
	kindUint   kind = "KindUint"
	kindHex    kind = "KindHex"
	kindBool   kind = "KindBool"
	kindEnum   kind = "KindEnum"
	kindFlags  kind = "KindFlags"
	kindGID    kind = "KindGID"
	kindText   kind = "KindText"
	kindBytes  kind = "KindBytes"
	kindStruct kind = "KindStruct"
)

type field struct {
	goName   string
	name     string // the InfiniBand name
	doc      string // the field's comment
	typePkg  string // package of an element's type; "" if it is built in
	typeName string // for a bare byte array, "[N]byte"
	goBits   int    // size of an integer element's Go type
	kind     kind
	offset   int // bits from the start of the outermost attribute
	width    int // bits of one element
	count    int // elements; 0 if not an array
	secret   bool
	mask     uint64 // component-mask bits in the outermost attribute, of all elements and subfields
	each     bool   // each element has one bit of mask
	enum     *enum
	fields   []*field // of a struct's first element
	nested   bool     // the struct is an attribute, with its own codec
}

type enum struct {
	pkg, name string
	bits      int
	flags     bool
	constants []constant
}

type constant struct{ goName, name string }

// isBytes reports whether f is held in a byte array.
func (f *field) isBytes() bool { return f.kind == kindGID || f.kind == kindText || f.kind == kindBytes }

// claimed returns a's bytes with a 1 in every bit that a field holds.
func (a *attribute) claimed() ([]byte, error) {
	b := make([]byte, a.size)
	return b, claim(b, a.fields, 0)
}

func claim(b []byte, fields []*field, shift int) error {
	for _, f := range fields {
		for i := range max(f.count, 1) {
			if f.kind == kindStruct && !f.nested {
				if err := claim(b, f.fields, shift+i*f.width); err != nil {
					return err
				}
				continue
			}
			for n := range f.width {
				bit := shift + f.offset + i*f.width + n
				if bit/8 >= len(b) {
					return fmt.Errorf("%s ends past byte %d", f.goName, len(b))
				}
				if b[bit/8]&(0x80>>(bit%8)) != 0 {
					return fmt.Errorf("%s overlaps another field at byte %d", f.goName, bit/8)
				}
				b[bit/8] |= 0x80 >> (bit % 8)
			}
		}
	}
	return nil
}

// checkMasks refuses two fields that share a component-mask bit.
func checkMasks(fields []*field) error {
	var seen uint64
	for _, f := range fields {
		if seen&f.mask != 0 {
			return fmt.Errorf("%s shares a mask bit with another field", f.goName)
		}
		seen |= f.mask
		if err := checkMasks(f.fields); err != nil {
			return err
		}
	}
	return nil
}
