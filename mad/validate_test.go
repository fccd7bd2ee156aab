package mad_test

import (
	"bytes"
	"math"
	"strings"
	"testing"

	"github.com/ibwire/ibwire/mad"
)

type handWritten struct{ schema *mad.Schema }

func (a handWritten) Schema() *mad.Schema                 { return a.schema }
func (handWritten) AppendBinary(b []byte) ([]byte, error) { return append(b, make([]byte, 32)...), nil }
func (handWritten) UnmarshalBinary([]byte) error          { return nil }

func TestContradictionsAreErrors(t *testing.T) {
	with := func(fields ...mad.Field) *mad.Schema {
		fields[0].Name = "F"
		return &mad.Schema{Name: "S", ID: 0x10, Size: 32, Fields: fields}
	}
	loop := with(mad.Field{Kind: mad.KindStruct})
	loop.Fields[0].Fields = loop.Fields
	for cause, s := range map[string]*mad.Schema{
		"it is nil":         nil,
		"Size of -1":        {Size: -1},
		"MinSize of 3":      {Size: 2, MinSize: 3},
		"at bit 250":        with(mad.Field{Offset: 250, Width: 8}),
		"at bit -8":         with(mad.Field{Offset: -8, Width: 8, Secret: true}),
		"33 × 8 bits":       with(mad.Field{Width: 8, Count: 33}),
		"× 16 bits":         with(mad.Field{Width: 16, Count: math.MaxInt}),
		"Width 0":           with(mad.Field{}),
		"Count -1":          with(mad.Field{Width: 8, Count: -1}),
		"integer of 65":     with(mad.Field{Width: 65}),
		"GID of 64":         with(mad.Field{Width: 64, Kind: mad.KindGID}),
		"end on a byte":     with(mad.Field{Offset: 4, Width: 128, Kind: mad.KindGID}),
		"unknown Kind":      with(mad.Field{Width: 8, Kind: 99}),
		"not KindStruct":    with(mad.Field{Width: 8, Fields: []mad.Field{{Width: 8}}}),
		"bits 8 to 15":      with(mad.Field{Offset: 8, Width: 8, Kind: mad.KindStruct, Fields: []mad.Field{{Width: 8}}}),
		"not whole bytes":   with(mad.Field{Width: 12, Count: 2, Kind: mad.KindStruct, Fields: []mad.Field{{Width: 8, Kind: mad.KindBytes}}}),
		"nested too deeply": loop,
	} {
		a := handWritten{s}
		_, text := mad.AppendText(nil, a)
		_, object := mad.AppendJSON(nil, a)
		_, field := s.Field("F")
		_, catalog := mad.NewCatalog(s)
		for i, err := range []error{s.Validate(), text, object, mad.ParseJSON(a, []byte(`{"F":1}`)), field, catalog} {
			if err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("call %d gave %v, want %q", i, err, cause)
			}
		}
		for f := range s.Leaves() {
			t.Errorf("%s: has the leaf %s", cause, f.Name)
		}
		b := []byte{1, 2}
		if s.Redact(b); !bytes.Equal(b, []byte{0, 0}) {
			t.Errorf("%s: Redact left %x", cause, b)
		}
	}
	for cause, s := range map[string]*mad.Schema{
		"two fields are named": with(mad.Field{Width: 8}, mad.Field{Name: "f_", Offset: 8, Width: 8}),
		"has no OUI":           {ID: 1, Class: mad.ClassPerf, OUI: 1},
		"needs an OUI":         {ID: 1, Class: 0x30},
		"cannot start":         {ID: 1, Class: 0x0a, Offset: 24},
		"no attribute ID":      {Class: mad.ClassPerf},
	} {
		if _, err := mad.NewCatalog(s); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
	if outside := (mad.Field{Offset: 8, Width: 8}); outside.Parse([]byte{0}, "1") == nil || outside.SetUint([]byte{0}, 1) == nil {
		t.Error("a field outside its buffer was set")
	}
}

func TestCatalogFind(t *testing.T) {
	ours, theirs := &mad.Schema{Class: 0x30, OUI: 1, ID: 0x10}, &mad.Schema{Class: 0x30, OUI: 2, ID: 0x10}
	subnet, anywhere, info := &mad.Schema{Class: mad.ClassSM, ID: 0x10}, &mad.Schema{ID: 0x10}, new(mad.ClassPortInfo).Schema()
	c, err := mad.NewCatalog(ours, theirs, subnet, anywhere, info, ours)
	if err != nil {
		t.Fatal(err)
	}
	for i, tc := range []struct {
		class mad.Class
		oui   mad.OUI
		id    mad.AttributeID
		want  *mad.Schema
	}{
		{0x30, 1, 0x10, ours}, {0x30, 2, 0x10, theirs}, {0x30, 3, 0x10, anywhere}, {mad.ClassSMDirected, 9, 0x10, subnet},
		{mad.ClassPerf, 0, 1, info}, {0x30, 1, 1, nil},
	} {
		if got := c.Find(tc.class, tc.oui, tc.id); len(got) > 1 || (got == nil) != (tc.want == nil) || got != nil && got[0] != tc.want {
			t.Errorf("case %d found %v", i, got)
		}
	}
}
