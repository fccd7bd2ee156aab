package oracle

import (
	"fmt"
	"testing"

	"github.com/ibwire/ibwire/internal/catalog"
)

// libibmad names 81 attributes. One with several layouts counts once here.
func TestAtLeast85AttributesHaveLayouts(t *testing.T) {
	attributes := map[string]bool{}
	for _, s := range catalog.Builtin().Schemas() {
		if len(s.Fields) > 0 {
			attributes[fmt.Sprint(s.Class, s.OUI, s.ID)] = true
		}
	}
	if t.Logf("%d attributes, %d layouts", len(attributes), len(schemas())); len(attributes) < 85 {
		t.Error("that is too few")
	}
}
