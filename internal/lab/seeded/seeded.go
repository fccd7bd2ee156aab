// Package seeded makes a package's rapid properties repeatable.
package seeded

import (
	"flag"
	"os"
	"testing"
)

// Main runs the tests with a fixed rapid seed. Pass -rapid.seed=0 for a random one.
func Main(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic("seeded.Main in a package whose tests do not use rapid: " + err.Error())
		}
	}
	os.Exit(m.Run())
}
