//go:build peers

package interop

import (
	"strings"
	"testing"

	"github.com/ibwire/ibwire/internal/lab"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// Only one port has each value, so both tools show it only if they pack the modifier alike.
func TestNamedModifiersPickWhatSmpqueryPicks(t *testing.T) {
	t.Parallel()
	f, simulated := serveFatTree(t, nil)
	cli, leaf := lab.BuildCLI(t), must(simulated.Port("leaf3", 0))
	check(t, leaf.SetAttribute(0, 3<<16, &smp.PKeyTable{PKeys: [32]mad.PKey{0xffff, 0x8123}}))
	check(t, leaf.SetAttribute(0, 3<<16|2, &smp.VLArbitrationTable{Entries: [32]smp.VLWeight{{Weight: 0xab}}}))
	check(t, leaf.SetAttribute(0, 1<<8|2, &smp.SLtoVLMappingTable{VLs: [16]smp.VL{15, 3}}))
	lid := leaf.LID().String()
	for _, tc := range []struct{ attribute, port, heading, theirs, modifier, ours string }{
		{"PKeys", "3", "0:", "0x8123", "port=3", "0x8123"},
		{"VLArb", "2", "High priority", "0xAB", "port=2,block=3", "Weight=171"},
		{"SL2VL", "2", "in  1, out  2:", "|15| 3|", "in=1,out=2", "15,3,"},
	} {
		printed := f.Run("host3", "smpquery", tc.attribute, lid, tc.port)
		if _, part, _ := strings.Cut(printed, tc.heading); !strings.Contains(part, tc.theirs) {
			t.Errorf("smpquery %s shows no %s after %q:\n%s", tc.attribute, tc.theirs, tc.heading, printed)
		}
		cmd := lab.Command(t, cli, "--ibsim", "--from", "host3", "smp", tc.attribute, lid, tc.modifier)
		cmd.Env = append(cmd.Environ(), "IBSIM_SOCKNAME="+f.Socket)
		if printed = lab.Output(t, cmd); !strings.Contains(printed, tc.ours) {
			t.Errorf("ibwire smp %s %s shows no %s:\n%s", tc.attribute, tc.modifier, tc.ours, printed)
		}
	}
}
