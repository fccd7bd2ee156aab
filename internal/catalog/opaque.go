package catalog

import (
	"slices"

	"github.com/ibwire/ibwire/internal/rawmad"
	"github.com/ibwire/ibwire/mad"
)

// An Opaque attribute has one field, Data, which is as long as what it last decoded. It stands for an
// attribute whose layout is unknown or not settled.
type Opaque struct{ untyped }

// NewOpaque returns an attribute of zeros that fills one MAD.
func NewOpaque(class mad.Class, oui mad.OUI, id mad.AttributeID) *Opaque {
	o := &Opaque{untyped{schema: &mad.Schema{Name: "attribute " + id.String(), Class: class, OUI: oui, ID: id}}}
	if layouts := Builtin().Find(class, oui, id); len(layouts) > 0 {
		o.schema.Offset = layouts[0].Offset
	}
	size := mad.Size - rawmad.Start(o.schema, class)
	if class.IsSM() {
		size = mad.SMDataSize
	}
	o.SetData(make([]byte, size))
	return o
}

// SetData takes the bytes of a request as they are, with any key.
func (o *Opaque) SetData(data []byte) {
	o.encoded, o.schema.Size, o.schema.Fields = data, len(data), nil
	if len(data) > 0 {
		o.schema.Fields = []mad.Field{{Name: "Data", Width: 8 * len(data), Kind: mad.KindBytes}}
	}
}

// UnmarshalBinary leaves out the keys of each layout that b may have, since Data is printed whole.
func (o *Opaque) UnmarshalBinary(b []byte) error {
	o.SetData(slices.Clone(b))
	start, end := rawmad.UnlistedKey(o.schema.Class, o.schema.ID)
	clear(o.encoded[min(start, len(b)):min(end, len(b))])
	for _, s := range Builtin().Find(o.schema.Class, o.schema.OUI, o.schema.ID) {
		s.Redact(o.encoded)
	}
	return nil
}
