//go:build !linux

package ibumad

import (
	"errors"
	"testing"
)

func TestUnsupported(t *testing.T) {
	if _, err := Open(t.Context(), nil); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("Open: %v", err)
	}
	if _, err := Devices(t.Context(), nil); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("Devices: %v", err)
	}
}
