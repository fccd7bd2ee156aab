package main

import (
	"errors"
	"fmt"
	"go/token"

	"github.com/ibwire/ibwire/internal/wire"
)

// A model is all that a package's directives ask for, in source order.
type model struct {
	attributes []*attribute
	enums      []*enum
}

type attribute struct {
	goName, name string
	class        uint8
	version      uint8
	oui          uint32
	id           uint16
	hasID        bool
	constants    []string // the unexported ones that the directive names
	idIsNamed    bool     // by a constant, which lets several layouts share it
	offset       int      // bytes, as are the sizes
	size         int
	minSize      int
	fields       []*field
	claimed      []byte // a 1 in every bit that a field holds
	query        *query // or nil
}

const (
	classSM         = 0x01
	classSA         = 0x03
	classSMDirected = 0x81
)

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
	pos      token.Pos
	goName   string
	name     string // the InfiniBand name
	typePath string // the package of an element's type; "" if it is built in
	typeName string // for a bare byte array, "[N]byte"; "" for a bare struct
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

	hasJSONTag bool
}

type enum struct {
	pkg       *pkg
	name      string
	bits      int
	flags     bool
	constants []constant
}

type constant struct{ goName, name string }

// checkDistinct refuses what is most likely a copied directive. A capture would decode
// neither of two attributes with one ID, and a name would find only the first.
func (m *model) checkDistinct(a *attribute) error {
	for _, other := range m.attributes {
		switch {
		case !a.hasID || !other.hasID || a.class != other.class || a.oui != other.oui || a.version != other.version:
		case wire.FoldName(a.name) == wire.FoldName(other.name):
			return fmt.Errorf("its name cannot be told from that of %s", other.goName)
		case a.id == other.id && (!a.idIsNamed || !other.idIsNamed):
			return fmt.Errorf("%s has id=%#x too; if both are layouts of one attribute, give them the ID as a constant", other.goName, a.id)
		}
	}
	return nil
}

// isBytes reports whether f is held in a byte array.
func (f *field) isBytes() bool { return f.kind == kindGID || f.kind == kindText || f.kind == kindBytes }

func (f *field) end() int { return f.offset + f.width*max(f.count, 1) }

// A layout gives each bit of an attribute to at most one field.
type layout struct {
	*loader
	owners []*field // by bit
}

// claim gives fields their bits, which lie shift further on and must end by end.
func (l *layout) claim(fields []*field, shift, end int, within string) error {
	for _, f := range fields {
		if shift+f.end() > end {
			return l.at(f.pos, f.goName, fmt.Errorf("ends past %s", within))
		}
		for i := range max(f.count, 1) {
			var err error
			if start := shift + f.offset + i*f.width; f.kind == kindStruct && !f.nested {
				err = l.claim(f.fields, start-f.offset, start+f.width, fmt.Sprintf("the %d bits of %s", f.width, f.goName))
			} else {
				err = l.claimValue(f, start)
			}
			if err != nil {
				return l.at(f.pos, f.goName, err)
			}
		}
	}
	return nil
}

func (l *layout) claimValue(f *field, start int) error {
	switch {
	case (f.isBytes() || f.nested) && start%8 != 0:
		return errors.New("must start on a byte")
	case f.goBits != 0 && start%8+f.width > 64:
		return errors.New("spans more than 8 bytes")
	}
	for bit := start; bit < start+f.width; bit++ {
		if other := l.owners[bit]; other != nil {
			return fmt.Errorf("overlaps %s at byte %d", other.goName, bit/8)
		}
		l.owners[bit] = f
	}
	return nil
}

func (l *layout) claimed() []byte {
	b := make([]byte, len(l.owners)/8)
	for bit, owner := range l.owners {
		if owner != nil {
			wire.Put(b, bit, 1, 1)
		}
	}
	return b
}

// checkSiblings refuses two fields of one struct that share a component-mask bit, or
// a name as JSON and Schema.Field compare them.
func (l *loader) checkSiblings(fields []*field) error {
	named := map[string]*field{}
	for i, f := range fields {
		names := []string{wire.FoldName(f.name)}
		if f.kind == kindText {
			names = append(names, names[0]+"hex") // JSON's key for bytes that are not UTF-8
		}
		for _, name := range names {
			if other := named[name]; other != nil {
				return l.at(f.pos, f.goName, fmt.Errorf("its name cannot be told from that of %s", other.goName))
			}
			named[name] = f
		}
		for _, other := range fields[:i] {
			if other.mask&f.mask != 0 {
				return l.at(f.pos, f.goName, fmt.Errorf("shares a mask bit with %s", other.goName))
			}
		}
	}
	return nil
}
