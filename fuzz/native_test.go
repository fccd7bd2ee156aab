package fuzz_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/internal/lab/vectors"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/umad"
)

func withoutPadding(b []byte) []byte { return bytes.TrimRight(b, "\x00") }

// checkDecoder holds an attribute's codec and printers to their promises, whatever the bytes.
func checkDecoder(t *testing.T, s *mad.Schema, b []byte) {
	a, input := s.New(), bytes.Clone(b)
	err := a.UnmarshalBinary(input)
	clear(input) // the attribute must not have kept it
	if (err == nil) != (s.CheckSize(len(b)) == nil) || err != nil && !errors.Is(err, mad.ErrMalformed) {
		t.Fatalf("%s of %d bytes: %v", s.Name, len(b), err)
	}
	if err != nil {
		return
	}
	if again := must(a.AppendBinary(nil))(t); len(again) < s.Size || !bytes.Equal(withoutPadding(again), withoutPadding(b)) {
		t.Fatalf("%s: %x was encoded again as %x", s.Name, b, again)
	}
	printed := []mad.Attribute{a}
	if notice, ok := a.(*mad.Notice); ok && smp.Details(notice) != nil {
		printed = append(printed, smp.Details(notice))
	}
	for _, a := range printed {
		text := string(must(mad.AppendText(nil, a))(t))
		if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && unicode.IsControl(r) }) {
			t.Fatalf("%s prints as %q", s.Name, text)
		}
		if object := must(mad.AppendJSON(nil, a))(t); !json.Valid(object) || !utf8.Valid(object) {
			t.Fatalf("%s has the JSON %q", s.Name, object)
		}
	}
}

func FuzzAttribute(f *testing.F) {
	for i, s := range allSchemas {
		f.Add(uint8(i), bytes.Repeat([]byte{0xff}, s.Size))
	}
	f.Fuzz(func(t *testing.T, which uint8, b []byte) { checkDecoder(t, allSchemas[int(which)%len(allSchemas)], b) })
}

func FuzzMessage(f *testing.F) {
	for i, e := range vectors.Exchanges(f) {
		if i%4 == 0 {
			f.Add([]byte(e.Request))
			f.Add([]byte(e.Response))
		}
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		var h mad.Header
		if err := h.UnmarshalBinary(b); (err == nil) != (len(b) >= mad.HeaderSize) {
			t.Fatalf("a header of %d bytes: %v", len(b), err)
		} else if again, _ := h.AppendBinary(nil); err == nil && !bytes.HasPrefix(b, again) {
			t.Fatalf("the header was encoded again as %x", again)
		}
		var m, again umad.Message
		if err := m.UnmarshalBinary(b); err != nil {
			if !errors.Is(err, mad.ErrMalformed) || len(b) >= h.Class.DataOffset() {
				t.Fatal(err)
			}
			return
		}
		wire, err := m.AppendBinary(nil)
		if len(b) > mad.Size && !h.Class.HasRMPP() {
			if err == nil {
				t.Fatalf("%d bytes were encoded in a class without RMPP", len(b))
			}
			return
		}
		must(0, errors.Join(err, again.UnmarshalBinary(wire)))(t)
		if again.Header != h || !bytes.Equal(again.ClassHeader, m.ClassHeader) || !holds(&again, b[h.Class.DataOffset():len(b):len(b)]) {
			t.Fatalf("the message was encoded again as %x", wire)
		}
	})
}

// readsBack checks that what parse accepts prints as text that it reads as the same value.
func readsBack[T interface {
	comparable
	String() string
}](t *testing.T, text string, parse func(string) (T, error)) {
	value, err := parse(text)
	if err != nil {
		if message := err.Error(); message != mad.Printable(message) {
			t.Errorf("the error %q is not safe to print", message)
		}
	} else if again, err := parse(value.String()); again != value || err != nil {
		t.Errorf("%q prints as %q, which reads as %v: %v", text, value, again, err)
	}
}

// A spelledTarget prints as an operator would type it.
type spelledTarget struct{ fabric.Target }

func (t spelledTarget) String() string {
	if t.Name != "" {
		return "name:" + t.Name
	}
	_, text, _ := strings.Cut(t.Target.String(), " ")
	return text
}

func FuzzNames(f *testing.F) {
	for _, seed := range []string{"7", "0xffff", "0x0002c90300000010", "0002:c903:0000:0010", "fe80::2:c903:0:11", "0,1,3", "host0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		readsBack(t, text, mad.ParseGUID)
		readsBack(t, text, mad.ParseGID)
		readsBack(t, text, mad.ParseLID)
		readsBack(t, text, mad.ParsePKey)
		readsBack(t, text, func(text string) (spelledTarget, error) {
			target, err := fabric.ParseTarget(text)
			return spelledTarget{target}, err
		})
	})
}
