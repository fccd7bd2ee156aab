// Package catalog lists the attributes that ibwire has types for. Captures, the
// fuzzer, the simulator and the command all read this one list.
package catalog

import (
	"fmt"
	"slices"
	"sync"

	"github.com/ibwire/ibwire/cm"
	"github.com/ibwire/ibwire/congestion"
	"github.com/ibwire/ibwire/devmgt"
	"github.com/ibwire/ibwire/ibping"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/mellanox"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/smp"
)

// Builtin returns the attributes of every class. A new class adds its line here.
var Builtin = sync.OnceValue(func() *mad.Catalog {
	c, err := mad.NewCatalog(slices.Concat(
		smp.Schemas(),
		sa.Schemas(),
		pma.Schemas(),
		mellanox.Schemas(),
		ibping.Schemas(),
		cm.Schemas(),
		congestion.Schemas(),
		devmgt.Schemas(),
		mad.Schemas(), // last, so that a class's own come first
	)...)
	if err != nil {
		panic(err) // madgen writes only valid Schemas
	}
	return c
})

// Of returns the attributes that a class may carry: its own, then the shared ones.
// The OUI counts only in a class that has one.
func Of(class mad.Class, oui mad.OUI) []*mad.Schema {
	if class.IsSM() {
		class = mad.ClassSM
	}
	return slices.DeleteFunc(Builtin().Schemas(), func(s *mad.Schema) bool {
		return s.Class != 0 && (s.Class != class || class.HasOUI() && s.OUI != oui)
	})
}

// Find returns the Schema of an attribute from own, which may be nil, or else from
// [Builtin]. It returns nil for an unknown attribute, and for one with several
// layouts, since decoding by the wrong one would pass for a result.
func Find(own *mad.Catalog, class mad.Class, oui mad.OUI, id mad.AttributeID) *mad.Schema {
	found := own.Find(class, oui, id)
	// A user's Schema with no Class must not hide an attribute that the class defines.
	if builtin := Builtin().Find(class, oui, id); found == nil || found[0].Class == 0 && builtin != nil {
		found = builtin
	}
	if len(found) != 1 {
		return nil
	}
	return found[0]
}

// New returns a zero attribute of the Schema, even if its New is nil.
func New(s *mad.Schema) mad.Attribute {
	if s.New != nil {
		return s.New()
	}
	return &untyped{schema: s}
}

// An untyped attribute has a Schema but no Go type, and keeps its wire form.
type untyped struct {
	schema  *mad.Schema
	encoded []byte
}

func (a *untyped) Schema() *mad.Schema { return a.schema }

func (a *untyped) AppendBinary(b []byte) ([]byte, error) {
	return append(append(b, a.encoded...), make([]byte, max(0, a.schema.Size-len(a.encoded)))...), nil
}

func (a *untyped) UnmarshalBinary(b []byte) error {
	err := a.schema.CheckSize(len(b))
	if err == nil {
		a.encoded = append(a.encoded[:0], b...)
	}
	return err
}

func (a *untyped) MarshalJSON() ([]byte, error) { return mad.AppendJSON(nil, a) }

// Format prints JSON for every verb, so that no key is shown.
func (a *untyped) Format(f fmt.State, _ rune) {
	text, _ := a.MarshalJSON() // the Schema is valid, and encoding cannot fail
	_, _ = f.Write(text)
}
