package fuzz_test

import (
	"os"
	"strings"
	"testing"

	"github.com/ibwire/ibwire/fuzz"
)

func TestManualListsEveryMisbehavior(t *testing.T) {
	manual := string(must(os.ReadFile("../docs/fuzzing.md"))(t))
	for _, m := range fuzz.AllMisbehaviors() {
		if !strings.Contains(manual, "`"+m.String()+"`") {
			t.Errorf("docs/fuzzing.md lacks %v", m)
		}
	}
}
