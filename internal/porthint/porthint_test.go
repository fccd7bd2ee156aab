package porthint

import (
	"testing"

	"github.com/ibwire/ibwire/umad"
)

type wrapper struct {
	umad.Transport
	notComparable []int
}

func TestHintStopsAtAWrapper(t *testing.T) {
	port := new(wrapper)
	if !MaySkipTables(SkipTables(t.Context(), port), port) {
		t.Error("the port does not get the hint")
	}
	if MaySkipTables(t.Context(), port) || MaySkipTables(SkipTables(t.Context(), wrapper{port, nil}), port) {
		t.Error("the port gets a hint that is not meant for it")
	}
}
