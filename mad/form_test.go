package mad_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/ibwire/ibwire/internal/catalog"
	"github.com/ibwire/ibwire/mad"
)

// wireAttribute is any bytes under any Schema.
type wireAttribute struct {
	schema *mad.Schema
	data   []byte
}

func (w wireAttribute) Schema() *mad.Schema                   { return w.schema }
func (w wireAttribute) AppendBinary(b []byte) ([]byte, error) { return append(b, w.data...), nil }
func (w wireAttribute) UnmarshalBinary([]byte) error          { return nil }

// plainLines prints what AppendText should, reading numbers bit by bit and leaving their digits to fmt.
func plainLines(fields []mad.Field, data []byte, indent string) (text string) {
	width := 0
	for _, f := range fields {
		width = max(width, len(f.Name))
	}
	for _, f := range fields {
		var number uint64
		for bit := f.Offset; bit < f.Offset+f.Width; bit++ {
			number = number<<1 | uint64(data[bit/8]>>(7-bit%8)&1)
		}
		value := f.Format(data)
		switch {
		case f.Secret || f.Count > 0:
		case f.Kind == mad.KindStruct:
			text += indent + f.Name + ":\n" + plainLines(f.Fields, data, indent+"  ")
			continue
		case f.Kind == mad.KindUint:
			value = strconv.FormatUint(number, 10)
		case f.Kind == mad.KindHex:
			value = fmt.Sprintf("0x%0*x", (f.Width+3)/4, number)
		}
		text += indent + f.Name + ":" + strings.Repeat(" ", width-len(f.Name)+1) + value + "\n"
	}
	return text
}

func TestAppendTextOfEveryLayout(t *testing.T) {
	schemas := catalog.Builtin().Schemas()
	// Every width at every bit, also in attributes shorter than a word. They all compete for a few places in the cache.
	for size := 1; size <= 10; size++ {
		for width := 1; width <= min(64, 8*size); width++ {
			s := &mad.Schema{Name: "Widths", Size: size}
			for offset := range 8*size - width + 1 {
				s.Fields = append(s.Fields, mad.Field{Name: fmt.Sprint("F", offset), Offset: offset, Width: width, Kind: mad.Kind(offset % 2)})
			}
			schemas = append(schemas, s)
		}
	}
	random := rand.NewChaCha8([32]byte{})
	for _, s := range schemas {
		for range 2 {
			a := wireAttribute{s, make([]byte, s.Size)}
			_, _ = random.Read(a.data)
			got, err := mad.AppendText([]byte("> "), a)
			if want := "> " + plainLines(s.Fields, a.data, ""); err != nil || string(got) != want {
				t.Fatalf("%s of %x: %v\n%s\nwant\n%s", s.Name, a.data, err, got, want)
			}
		}
	}
}
