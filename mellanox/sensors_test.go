package mellanox_test

import (
	"fmt"
	"testing"

	"github.com/ibwire/ibwire/mellanox"
)

func TestTemperaturePrintsSigned(t *testing.T) {
	for wire, want := range map[mellanox.Temperature]string{0: "0 C", 360: "45 C", 65510: "-3.25 C"} {
		if got := fmt.Sprint(wire); got != want {
			t.Errorf("%d prints as %q, want %q", wire, got, want)
		}
	}
}
