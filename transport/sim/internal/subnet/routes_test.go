package subnet

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/internal/lab/torus"
	"github.com/ibwire/ibwire/mad"
)

func largeTree() *fabric.Topology { return must(fabric.FatTree(16, &fabric.FatTreeConfig{Levels: 3})) }

// A switch's entry for a LID must not depend on which trees happen to be cached.
func TestARouteIsTheSameFromEitherEndAndAtEveryStep(t *testing.T) {
	for _, topology := range []*fabric.Topology{torus.New(8, 6, 7), torus.New(2, 150), largeTree()} {
		m, random := startManager(t, topology), rand.New(rand.NewPCG(1, 2))
		for range 100 {
			from, dlid := uint16(random.IntN(len(m.fabric.Switches))), 1+mad.LID(random.IntN(int(m.lids.top())))
			bySource, byDestination := m.findRoutes(), m.findRoutes()
			bySource.tree(from, int(dlid%layers))
			route := bySource.appendRoute(nil, from, dlid)
			for i, at := range route {
				if rest := byDestination.appendRoute(nil, at.sw, dlid); !slices.Equal(rest, route[i:]) {
					t.Fatalf("the route to LID %v is %v, but from its step %d it is %v", dlid, route, i, rest)
				}
			}
			if len(route) == 0 || bySource.searches() != 1 || len(route) > 1 && !byDestination.has(route[len(route)-1].sw, int(dlid%layers)) {
				t.Fatalf("the route %v did not come from both trees", route)
			}
		}
	}
}

func TestRoutesOnATorusAreShortest(t *testing.T) {
	for _, side := range []int{6, 7} { // below and above maxSwitchesToSpread
		m := startManager(t, torus.New(side, side, side))
		for to, n := range m.fabric.Switches {
			want := 1
			for _, at := range []int{to % side, to / side % side, to / side / side} {
				want += min(at, side-at)
			}
			if route := m.routes.appendRoute(nil, 0, n.Ports[0].LID); len(route) != want {
				t.Fatalf("the route to switch %d is %v, want %d steps", to, route, want)
			}
		}
	}
}

func TestRoutesToHostsUseEveryUplinkOfALargeTree(t *testing.T) {
	topology := largeTree()
	m := startManager(t, topology)
	for i, n := range m.fabric.Switches {
		if n.Ports[1].Peer.Node.Switch != nil {
			continue
		}
		used := map[mad.PortNum]bool{}
		for lid := range mad.LID(1024) {
			used[m.fabric.Router.Route(uint16(i), 1+lid)] = true
		}
		if len(used) != 16 {
			t.Errorf("%v uses %d of its 16 ports", n, len(used))
		}
	}
}

func TestTrafficWithTheSMTakesFewSearches(t *testing.T) {
	for _, topology := range []*fabric.Topology{torus.New(8, 8, 8), largeTree()} {
		m := startManager(t, topology)
		w := m.view().walker()
		for p := range m.subnet() {
			_, there := w.follow(p, m.port, m.port.LID)
			if _, back := w.follow(m.port, p, p.LID); !there || !back {
				t.Fatalf("%v and the SM do not reach each other", p)
			}
		}
		// Until a third switch is involved, the SM's has missed no more often than the first other.
		if searches := m.routes.searches(); searches > 2*layers {
			t.Errorf("%d searches for %d switches", searches, len(m.fabric.Switches))
		}
	}
}

func TestAFullCacheIsEmptiedAndRoutesStay(t *testing.T) {
	r := startManager(t, torus.New(7, 7, 7)).routes
	before := r.appendRoute(nil, 0, 200)
	r.cachedBytes.Store(maxCachedBytes)
	r.appendRoute(nil, 5, 300)
	if searches := r.searches(); searches != 1 || !slices.Equal(r.appendRoute(nil, 0, 200), before) {
		t.Errorf("%d trees are cached, or the route has changed", searches)
	}
}
