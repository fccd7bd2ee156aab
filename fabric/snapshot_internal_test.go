package fabric

import (
	"strings"
	"testing"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

func TestTooManyRoutesAreNotAskedFor(t *testing.T) {
	s, full := &Snapshot{Nodes: make([]NodeSnapshot, 21846)}, &smp.SwitchInfo{LinearFDBCap: 49152, LinearFDBTop: mad.MaxUnicastLID}
	for i := range s.Nodes {
		s.Nodes[i].SwitchInfo = full
	}
	// The call has no client, so it cannot send.
	if err := new(call).readRoutes(s); err == nil || !strings.Contains(err.Error(), "limit of 1073741824 entries") {
		t.Errorf("got %v", err)
	}
}
