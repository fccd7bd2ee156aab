//go:build peers && topologies

package interop

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/ibwire/ibwire/internal/lab"
)

func TestOpenSMBringsUpRealClusters(t *testing.T) {
	t.Parallel()
	cli := lab.BuildCLI(t)
	for _, name := range []string{"ufm-small-fdr10-loop.topo", "loginoff.topo", "topograph-example.topo"} {
		t.Run(name, func(t *testing.T) {
			bringUp(t, cli, string(must(os.ReadFile(filepath.Join(os.Getenv("IBWIRE_TOPOLOGIES"), name)))))
		})
	}
}
