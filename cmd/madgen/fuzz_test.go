package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ibwire/ibwire/mad"
)

var fuzzedTypes = []string{
	"uint8", "uint16", "uint64", "bool", "[3]byte", "[5]uint8", "[9]bool", "[2][2]byte", "mad.GID", "mad.Key", "mad.MTU", "mad.SMHeader", "S", "[3]S",
}

// schemaFields converts as the generated file does, but for the names of values.
func schemaFields(fields []*field) (out []mad.Field) {
	kinds := map[kind]mad.Kind{
		kindUint: mad.KindUint, kindHex: mad.KindHex, kindBool: mad.KindBool, kindEnum: mad.KindEnum, kindFlags: mad.KindFlags,
		kindGID: mad.KindGID, kindText: mad.KindText, kindBytes: mad.KindBytes, kindStruct: mad.KindStruct,
	}
	for _, f := range fields {
		out = append(out, mad.Field{
			Name: f.name, Offset: f.offset, Width: f.width, Count: f.count, Kind: kinds[f.kind], Secret: f.secret, Fields: schemaFields(f.fields),
		})
	}
	return out
}

// FuzzTags wants an error with its line, or else Go source and a Schema that package mad
// finds valid.
func FuzzTags(f *testing.F) {
	library, err := newLoader(".").load(madPath)
	if err != nil {
		f.Fatal(err)
	}
	f.Add("size=64 id=0x10 class=0x30 oui=1", uint8(1), "0.3,13,hex,name=X_Y", "0.1,3")
	f.Add("size=64 id=0xff00 class=ClassSA", uint8(5), "1,4,mask=3,each", "0,mask=0")
	f.Add("size=64 min=8", uint8(13), "2,24,secret", "0")
	f.Add("size=64 id=1 class=0x0a offset=40", uint8(4), "4,text", "0")
	f.Add("size=0", uint8(12), "0.8,,", "")
	f.Fuzz(func(t *testing.T, directive string, typeIndex uint8, tag, innerTag string) {
		if strings.ContainsAny(directive+tag+innerTag, "\n\r") {
			return // it would be other Go source, with other lines
		}
		quoted := func(tag string) string {
			return fmt.Sprintf("%q", fmt.Sprintf("mad:%q", strings.ReplaceAll(tag, "'", "")))
		}
		p, m, err := resolveSource(library, fmt.Sprintf(
			"//mad:attribute %s\ntype T struct{A %s %s; B bool 'mad:\"63.7\"'; Unknown mad.Unknown}\ntype S struct{C uint8 %s; D [1]byte 'mad:\"1\"'}",
			directive, fuzzedTypes[int(typeIndex)%len(fuzzedTypes)], quoted(tag), quoted(innerTag)))
		if err != nil {
			if !strings.HasPrefix(err.Error(), "p.go:") {
				t.Fatalf("no file and line in %v", err)
			}
			return
		}
		a := m.attributes[0]
		s := mad.Schema{Name: a.name, Class: mad.Class(a.class), OUI: mad.OUI(a.oui), Offset: a.offset, Size: a.size, MinSize: a.minSize, Fields: schemaFields(a.fields)}
		if err := s.Validate(); err != nil {
			t.Fatal(err)
		}
		if _, err := emit(p, m); err != nil {
			t.Fatal(err)
		}
	})
}
