//go:build softib && topologies

package ibtests

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/smp"
)

func TestRealClusterEqualsSaquery(t *testing.T) {
	file := filepath.Join(os.Getenv("IBWIRE_TOPOLOGIES"), "topograph-example.topo")
	var adapters []string
	for _, n := range must(fabric.ReadFile(file))(t).Nodes {
		if n.Type == smp.CA && n.NumPorts() == 1 {
			adapters = append(adapters, n.GUID.String())
		}
	}
	startFabric(t, "--no-sm --sim "+file+" "+adapters[0]+" "+adapters[len(adapters)-1])
	startOpenSM(t, second)
	compareTables(t, tables(new(info(t, first).LID)))
}
