package textio

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestNewReader(t *testing.T) {
	for in, want := range map[string]string{
		"":                                 "",
		"a":                                "a",
		"a\r\nb\rc\n\r\r\nd\r\r":           "a\nb\nc\n\nd\n\n",
		"\xef\xbb\xbfa\xe9\n":              "a\xe9\n",
		"\xff\xfea\x00\r\x00\n\x00":        "a\n",
		"\xfe\xff\x00\xe9\xd8\x3d\xde\x00": "é😀",
		"\xff\xfea\x00b":                   "a\ufffd",
		"\xfe\xff\xd8\x3d\x00a":            "\ufffda",
	} {
		r := NewReader(iotest.OneByteReader(strings.NewReader(in)))
		if err := iotest.TestReader(r, []byte(want)); err != nil {
			t.Errorf("%q: %v", in, err)
		}
	}
}

func TestErrorsReachTheCaller(t *testing.T) {
	broken := errors.New("broken")
	for _, start := range []string{"", "a", "abcd\r", "\xff\xfea\x00b\x00"} {
		_, err := io.ReadAll(NewReader(io.MultiReader(strings.NewReader(start), iotest.ErrReader(broken))))
		if !errors.Is(err, broken) {
			t.Errorf("after %q: got %v", start, err)
		}
	}
}
