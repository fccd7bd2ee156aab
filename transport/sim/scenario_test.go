package sim_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim"
)

// Cables and the SM move at random while clients ask. No answer may be wrong meanwhile, and once the
// cables are back the subnet must be whole.
func TestSubnetRecoversFromRandomScenarios(t *testing.T) {
	for seed := range uint64(6) {
		cfg := &sim.Config{Faults: sim.Faults{Seed: seed, Duplicate: 0.1, Reorder: 0.1}, SweepDelay: time.Duration(seed%2) * time.Second}
		onSmallTree(t, cfg, func(t *testing.T, s subnet) {
			topology := smallTree()
			var cables []sim.Port
			for l := range topology.Links() {
				cables = append(cables, s.port(topology.Nodes[l.A.Node].Description, l.A.Port))
			}
			var wg sync.WaitGroup
			for i := range 4 {
				admin, smps := s.sa(fmt.Sprint("host", 2*i)), s.smp(fmt.Sprint("host", 2*i))
				s.notices(admin, smp.TrapGIDInService)
				wg.Go(func() {
					for j, n := range topology.Nodes {
						lid := mad.LID(j + 1)
						if r, err := sa.Get(s.ctx, admin, sa.NodeQuery{LID: &lid}); err == nil {
							equal(t, "the SA's node", r.NodeInfo.NodeGUID, n.GUID)
						}
						if info, err := smp.Get[smp.NodeInfo](s.ctx, smps, smp.ByLID(lid), 0); err == nil {
							equal(t, "the node", info.NodeGUID, n.GUID)
						}
						time.Sleep(time.Second)
					}
				})
			}
			random := rand.New(rand.NewPCG(seed, 0))
			for range 60 {
				switch cable := cables[random.IntN(len(cables))]; random.IntN(5) {
				case 0, 1:
					check(cable.Unplug())
				case 2, 3:
					check(cable.Plug())
				default:
					check(s.MoveSM(cable.Peer()))
				}
				time.Sleep(time.Duration(random.IntN(3)) * 500 * time.Millisecond)
			}
			wg.Wait()
			for _, cable := range cables {
				check(cable.Plug())
			}
			time.Sleep(time.Minute)
			c := s.sa("host1")
			equal(t, "links", len(must(sa.GetTable[sa.LinkRecord](s.ctx, c, nil))), 2*len(cables))
			equal(t, "paths", len(must(sa.GetTable[sa.PathRecord](s.ctx, c, nil))), 14*14)
			equal(t, "nodes", s.nodeNames(c), strings.Join(each(topology.Nodes, func(n fabric.Node) string { return n.Description }), " "))
		})
	}
}
