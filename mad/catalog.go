package mad

import (
	"fmt"
	"slices"

	"github.com/ibwire/ibwire/internal/wire"
)

// A Catalog finds the Schema of the attribute that a MAD names. It never changes,
// and so is safe for concurrent use. A nil Catalog is empty.
type Catalog struct {
	schemas []*Schema
	byID    map[catalogKey][]*Schema
}

type catalogKey struct {
	class Class
	oui   OUI
	id    AttributeID
}

func newCatalogKey(class Class, oui OUI, id AttributeID) catalogKey {
	if class.IsSM() {
		class = ClassSM
	}
	if !class.HasOUI() {
		oui = 0
	}
	return catalogKey{class, oui, id}
}

// NewCatalog returns a Catalog of schemas, such as the Schemas function that madgen
// writes returns. Each must be valid, and say which MADs carry it: it needs an ID,
// and an OUI if its class has one.
func NewCatalog(schemas ...*Schema) (*Catalog, error) {
	c := &Catalog{byID: map[catalogKey][]*Schema{}}
	for _, s := range schemas {
		if err := s.Validate(); err != nil {
			return nil, err
		}
		switch {
		case s.Class.HasOUI() && s.OUI == 0:
			return nil, s.invalid(fmt.Errorf("class %v needs an OUI", s.Class))
		case s.ID == 0 && s.OUI == 0:
			return nil, fmt.Errorf("%s has no attribute ID to be found by", s.Name)
		}
		if key := newCatalogKey(s.Class, s.OUI, s.ID); !slices.Contains(c.byID[key], s) {
			c.schemas, c.byID[key] = append(c.schemas, s), append(c.byID[key], s)
		}
	}
	return c, nil
}

// Schemas returns all of c's Schemas, in the order given.
func (c *Catalog) Schemas() []*Schema {
	if c == nil {
		return nil
	}
	return slices.Clone(c.schemas)
}

// Find returns the layouts of an attribute, which the caller must not change. There
// are several if the ID alone does not settle the layout. The OUI counts only in a
// class that has one.
//
// A Schema with no Class is found in every class that has none of its own for that
// ID. But IDs 1 to 3, those of ClassPortInfo, Notice and InformInfo, are shared only
// among the standard classes: a vendor may give them to anything.
func (c *Catalog) Find(class Class, oui OUI, id AttributeID) []*Schema {
	if c == nil {
		return nil
	}
	found := c.byID[newCatalogKey(class, oui, id)]
	if found == nil && (id > schemaInformInfo.ID || wire.ClassOf(uint8(class)).Common) {
		found = c.byID[catalogKey{id: id}]
	}
	return slices.Clip(found)
}
