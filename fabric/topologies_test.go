//go:build topologies

package fabric_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/ibwire/ibwire/fabric"
)

func realFile(t *testing.T, name string) string {
	dir := os.Getenv("IBWIRE_TOPOLOGIES")
	if dir == "" {
		t.Fatal("set IBWIRE_TOPOLOGIES to the folder of real topology files")
	}
	return filepath.Join(dir, name)
}

func TestRealClustersAreRediscovered(t *testing.T) {
	for name, want := range map[string][2]int{
		"ibtopotool-1.topo": {6, 7}, "ibtopotool-3.topo": {8, 10}, "loginoff.topo": {152, 192},
		"topograph-example.topo": {622, 1114}, "ufm-small-fdr10-loop.topo": {15, 16},
	} {
		t.Run(name, func(t *testing.T) {
			topo := must(fabric.ReadFile(realFile(t, name)))
			if got := [2]int{len(topo.Nodes), len(slices.Collect(topo.Links()))}; got != want {
				t.Fatalf("read %v nodes and links, want %v", got, want)
			}
			r := newRig(t, topo, nil, nil)
			noChanges(t, topo, discover(t, r.Client))
			var findings []string
			if name == "ibtopotool-1.topo" { // it has two 1x links
				findings = []string{"Narrow SW-6IB4 Voltaire[1] ISR9024 Voltaire[10]", "Narrow ISR9024 Voltaire[12] MT23108 InfiniHost Mellanox Technologies[1]"}
			}
			wantFindings(t, r.Client, nil, findings...)
		})
	}
}

func TestCutRealFileIsRefused(t *testing.T) {
	_, err := fabric.ReadFile(realFile(t, "ufm-hdr-putty-head.topo"))
	wantParseError(t, err, 13, `"H-1c34da03005503dc" is named here but never declared`)
}
