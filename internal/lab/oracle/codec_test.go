package oracle

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/ibwire/ibwire/internal/wire"
	"github.com/ibwire/ibwire/mad"
)

func eachSchema(t *testing.T, f func(t *testing.T, s *mad.Schema, random func(n int) []byte)) {
	for _, s := range schemas() {
		source := rand.NewChaCha8([32]byte{2})
		t.Run(s.Name, func(t *testing.T) {
			f(t, s, func(n int) []byte {
				b := make([]byte, n)
				_, _ = source.Read(b)
				return b
			})
		})
	}
}

func TestEveryBitSurvives(t *testing.T) {
	eachSchema(t, func(t *testing.T, s *mad.Schema, random func(int) []byte) {
		a := s.New() // reused, so that nothing of an earlier value may stay
		check := func(b []byte) {
			input := slices.Clone(b)
			must(t, a.UnmarshalBinary(input))
			clear(input)
			dirty := bytes.Repeat([]byte{0xff}, 600)
			got, err := a.AppendBinary(dirty[:3])
			must(t, err)
			if len(got) < 3+s.Size || !bytes.Equal(wire.TrimZeros(got), wire.TrimZeros(slices.Concat([]byte{0xff, 0xff, 0xff}, b))) {
				t.Fatalf("%x came back as %x", b, got[3:])
			}
		}
		for _, n := range []int{s.Size + 300, s.MinSize, s.Size + 1, s.Size, (s.MinSize + s.Size) / 2} {
			check(random(n))
		}
		for bit := range 8 * (s.Size + 1) {
			b := make([]byte, s.Size+1)
			wire.Put(b, bit, 1, 1)
			check(b)
		}
		if check(make([]byte, s.Size+8)); !reflect.DeepEqual(a, s.New()) {
			t.Errorf("zeros decode to %+v", a)
		}
	})
}

func TestShortBufferNamesTheField(t *testing.T) {
	eachSchema(t, func(t *testing.T, s *mad.Schema, random func(int) []byte) {
		leaves := slices.Collect(s.Leaves())
		for n := range s.MinSize {
			err := s.New().UnmarshalBinary(random(n))
			cut := slices.IndexFunc(leaves, func(f mad.Field) bool { return f.Offset+f.Width > 8*n })
			if !errors.Is(err, mad.ErrMalformed) || cut >= 0 && !strings.HasSuffix(err.Error(), " "+leaves[cut].Name) {
				t.Fatalf("%d bytes: %v", n, err)
			}
		}
	})
}

func TestTooWideNamesTheField(t *testing.T) {
	eachSchema(t, func(t *testing.T, s *mad.Schema, _ func(int) []byte) {
		a := s.New()
		eachValue(a, func(f mad.Field, v reflect.Value) {
			if !v.CanUint() || v.Type().Bits() == f.Width {
				return
			}
			v.SetUint(1 << f.Width)
			name, _, _ := strings.Cut(f.Name[strings.LastIndex(f.Name, ".")+1:], "[")
			if b, err := a.AppendBinary([]byte{7}); err == nil || !strings.Contains(err.Error(), "."+name) || len(b) != 1 {
				t.Errorf("%s: %d bytes, %v", f.Name, len(b), err)
			}
			v.SetZero()
		})
	})
}

func TestNoAllocationOnReuse(t *testing.T) {
	eachSchema(t, func(t *testing.T, s *mad.Schema, random func(int) []byte) {
		// The fields change between the two inputs, and the unknown bits do not.
		first := random(max(s.Size, min(s.Size+8, mad.Size)))
		second := slices.Clone(first)
		for f := range s.Leaves() {
			wire.Put(second, f.Offset, 1, 1^wire.Get(first, f.Offset, 1))
		}
		for _, n := range []int{s.MinSize, len(first)} {
			a, out := s.New(), make([]byte, 0, mad.Size)
			if allocations := testing.AllocsPerRun(5, func() {
				for _, b := range [...][]byte{first, second} {
					must(t, a.UnmarshalBinary(b[:n]))
					_, err := a.AppendBinary(out)
					must(t, err)
				}
			}); allocations != 0 {
				t.Errorf("%v allocations for %d bytes", allocations, n)
			}
		}
	})
}

func TestFormatThenParse(t *testing.T) {
	eachSchema(t, func(t *testing.T, s *mad.Schema, random func(int) []byte) {
		for _, b := range [][]byte{random(s.Size), make([]byte, s.Size), bytes.Repeat([]byte{0xff}, s.Size)} {
			for f := range s.Leaves() {
				if f.Secret || f.Kind == mad.KindText {
					continue
				}
				parsed := slices.Clone(b)
				wire.Put(parsed, f.Offset, 1, 1^wire.Get(b, f.Offset, 1))
				if must(t, f.Parse(parsed, f.Format(b))); !bytes.Equal(parsed, b) {
					t.Errorf("%s: %q parses as %q", f.Name, f.Format(b), f.Format(parsed))
				}
			}
		}
	})
}

// printed returns every text form of a.
func printed(t *testing.T, a mad.Attribute) (text, encoded []byte, verbs string) {
	text, err := mad.AppendText(nil, a)
	must(t, err)
	value := reflect.ValueOf(a).Elem().Interface()
	encoded, err = json.Marshal(value)
	must(t, err)
	return text, encoded, fmt.Sprintf("%v %+v %#v %x %v", value, value, value, value, a)
}

func TestPrintingIsSafe(t *testing.T) {
	eachSchema(t, func(t *testing.T, s *mad.Schema, random func(int) []byte) {
		a, b := s.New(), random(s.Size)
		for f := range s.Leaves() {
			if f.Kind == mad.KindText {
				copy(f.Bytes(b), "\x1b[2J\n\"\\\x7f\u009b\u202e\xff")
			}
		}
		must(t, a.UnmarshalBinary(b))
		text, encoded, _ := printed(t, a)
		unsafe := func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }
		if bytes.ContainsFunc(text, unsafe) || bytes.ContainsFunc(encoded, unsafe) || bytes.Contains(text, []byte("2J\n")) {
			t.Errorf("control characters in %q or %q", text, encoded)
		}
	})
}

// isKeyName leaves out P_Keys and Q_Keys, which are addresses.
func isKeyName(name string) bool {
	name = wire.FoldName(name[strings.LastIndex(name, ".")+1:])
	return strings.HasSuffix(name, "key") && !strings.HasSuffix(name, "pkey") && !strings.HasSuffix(name, "qkey") &&
		name != "key" && name != "partitionkey" // the Key of trap 257 is one of those two
}

func TestKeysDoNotShow(t *testing.T) {
	eachSchema(t, func(t *testing.T, s *mad.Schema, random func(int) []byte) {
		a, b := s.New(), random(s.Size)
		must(t, a.UnmarshalBinary(b))
		before := fmt.Sprint(printed(t, a))
		redacted := slices.Clone(b)
		for f := range s.Leaves() {
			if isKey := isKeyName(f.Name); isKey != f.Secret {
				t.Errorf("%s: Secret is %v", f.Name, f.Secret)
			} else if isKey {
				copy(f.Bytes(b), random(f.Width/8))
				clear(f.Bytes(redacted))
			}
		}
		if must(t, a.UnmarshalBinary(b)); fmt.Sprint(printed(t, a)) != before {
			t.Errorf("the text of %+v depends on a key", a)
		}
		for n := range s.Size + 1 {
			cut := slices.Clone(b[:n])
			if s.Redact(cut); !bytes.Equal(cut, redacted[:n]) {
				t.Fatalf("Redact of %d bytes gave %x, want %x", n, cut, redacted[:n])
			}
		}
	})
}

func TestJSONReadsBack(t *testing.T) {
	eachSchema(t, func(t *testing.T, s *mad.Schema, random func(int) []byte) {
		for round := range 6 {
			// JSON has every field, but no reserved bits and nothing after a text's end.
			b, noise, hasKey := make([]byte, s.Size), random(s.Size), false
			for f := range s.Leaves() {
				switch {
				case f.Secret && round%2 == 0:
				case f.Kind.IsInteger():
					must(t, f.SetUint(b, f.Uint(noise)))
				case f.Kind == mad.KindText:
					copy(f.Bytes(b), bytes.ReplaceAll(f.Bytes(noise), []byte{0}, nil))
				default:
					copy(f.Bytes(b), f.Bytes(noise))
				}
				hasKey = hasKey || f.Secret && f.Format(b) != "0"
			}
			a, back, want := s.New(), s.New(), s.New()
			must(t, a.UnmarshalBinary(b))
			_, encoded, _ := printed(t, a)
			s.Redact(b)
			must(t, want.UnmarshalBinary(b))
			if err := json.Unmarshal(encoded, back); (err != nil) != hasKey || hasKey && !errors.Is(err, mad.ErrRedacted) || !reflect.DeepEqual(back, want) {
				t.Fatalf("%s came back as %+v, %v", encoded, back, err)
			}
		}
	})
}
