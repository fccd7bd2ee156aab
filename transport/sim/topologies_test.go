//go:build topologies

package sim_test

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim"
)

func TestRealClustersKeepTheirLIDsAndAreRouted(t *testing.T) {
	loaded := 0
	for _, file := range must(filepath.Glob(filepath.Join(os.Getenv("IBWIRE_TOPOLOGIES"), "*.topo"))) {
		topology, err := fabric.ReadFile(file)
		if err != nil {
			continue // package fabric tests which files are refused
		}
		loaded++
		want := map[mad.GUID]mad.LID{}
		for _, n := range topology.Nodes {
			for _, p := range n.Ports {
				if p.GUID != 0 {
					want[p.GUID] = p.LID
				}
			}
		}
		synctest.Test(t, func(t *testing.T) {
			s := start(t, topology, &sim.Config{Faults: sim.Faults{Seed: 1, Loss: 0.01, Duplicate: 0.05, Reorder: 0.05}})
			c, smps := s.sa(""), s.smp("")
			nodes := must(sa.GetTable[sa.NodeRecord](s.ctx, c, nil))
			equal(t, file+": ports", len(nodes), len(want))
			equal(t, file+": paths", len(must(sa.GetTable(s.ctx, c, sa.PathQuery{SLID: &nodes[0].LID}))) >= len(want), true)
			for _, r := range nodes {
				if lid := want[r.NodeInfo.PortGUID]; lid.IsUnicast() {
					equal(t, file+": LID", r.LID, lid)
				}
				equal(t, file+": the port at a LID", must(smp.Get[smp.NodeInfo](s.ctx, smps, smp.ByLID(r.LID), 0)).PortGUID, r.NodeInfo.PortGUID)
			}
		})
	}
	if loaded == 0 {
		t.Fatal("IBWIRE_TOPOLOGIES names no folder of *.topo files")
	}
}
