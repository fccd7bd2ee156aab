package textio

import (
	"errors"
	"io"
	"testing"
)

func TestTryStopsAtTheFirstFault(t *testing.T) {
	err := Try(func() {
		Check(nil)
		Failf("line 1: %w", io.ErrUnexpectedEOF)
		t.Error("the parser went on")
	})
	if !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}
}

func TestTryHidesNoOtherPanic(t *testing.T) {
	defer func() {
		if r := recover(); r != "a bug" {
			t.Errorf("recovered %v", r)
		}
	}()
	t.Errorf("Try returned %v", Try(func() { panic("a bug") }))
}
