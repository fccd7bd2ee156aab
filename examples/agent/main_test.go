package main

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/ibwire/ibwire/mad"
)

func TestSimulated(t *testing.T) {
	for _, note := range []string{"", "hello", strings.Repeat("many segments ", 1000)} {
		var out strings.Builder
		if err := runSimulated(t.Context(), &out, note); err != nil {
			t.Fatal(err)
		}
		if want := fmt.Sprintf("LID 8 holds %q\n", note); out.String() != want {
			t.Errorf("printed %.60q, want %.60q", &out, want)
		}
	}
}

func TestLongNoteIsRefused(t *testing.T) {
	err := runSimulated(t.Context(), t.Output(), strings.Repeat("x", maxNoteSize+1))
	if !errors.Is(err, mad.StatusError{Status: mad.StatusInvalidValue}) {
		t.Errorf("error %v", err)
	}
}
