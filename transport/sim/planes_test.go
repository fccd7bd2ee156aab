package sim_test

import (
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/umad"
)

func TestPlanesShareOneAddress(t *testing.T) {
	for _, keepLIDs := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			topology := must(fabric.ReadFile("testdata/multiplane.topo"))
			for _, n := range topology.Nodes {
				for i := 0; i < len(n.Ports) && !keepLIDs; i++ {
					n.Ports[i].LID = 0
				}
			}
			s := start(t, topology, nil)
			c := s.smp("alpha")
			for plane, route := range map[mad.PortNum]smp.Route{1: smp.Direct(1, 2), 2: smp.Direct(1, 4, 2)} {
				node, port := must(smp.Get[smp.NodeInfo](s.ctx, c, route, 0)), must(smp.Get[smp.PortInfo](s.ctx, c, route, 0))
				equal(t, "port, GUID, LID, state and widths",
					fmt.Sprint(node.LocalPortNum, node.PortGUID, port.LID, port.PortState, port.LinkWidthSupported),
					fmt.Sprint(plane, mad.GUID(0xbb0000000020), mad.LID(4), mad.PortActive, mad.Width1x))
			}
			nodes := must(sa.GetTable[sa.NodeRecord](s.ctx, s.sa("alpha"), nil))
			equal(t, "LIDs", each(nodes, func(r sa.NodeRecord) mad.LID { return r.LID }), []mad.LID{1, 2, 3, 4})
		})
	}
}

func TestAPortLivesWhileAnyPlaneDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t, must(fabric.ReadFile("testdata/multiplane.topo")), nil)
		alpha, beta := s.sa("alpha"), s.sa("beta")
		events := s.events(s.open("beta"))
		check(s.port("beta", 1).Unplug())
		equal(t, "events", events(), nil)
		equal(t, "state", must(s.open("beta").Info(s.ctx)).State, mad.PortActive)
		equal(t, "nodes that beta sees", len(must(sa.GetTable[sa.NodeRecord](s.ctx, beta, nil))), 4)
		toBeta := sa.PathQuery{SLID: new(s.lid("alpha")), DLID: new(s.lid("beta"))}
		equal(t, "reversible", must(sa.Get(s.ctx, alpha, toBeta)).Reversible, true)
		equal(t, "plane of arrival", must(smp.Get[smp.NodeInfo](s.ctx, s.smp("alpha"), s.route("beta"), 0)).LocalPortNum, 2)

		check(s.port("beta", 2).Unplug())
		equal(t, "events", events(), []umad.EventKind{umad.EventPortError})
		fails(t, "path", errOf(sa.Get(s.ctx, alpha, toBeta)), sa.ErrNoRecords)
	})
}

func TestAnAdapterDoesNotJoinItsPlanes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t, must(fabric.ReadFile("testdata/multiplane.topo")), nil)
		check(s.port(s.port("alpha", 1).Peer().GUID().String(), 4).Unplug()) // the cable between the two switches
		equal(t, "nodes that the SM reaches", len(must(sa.GetTable[sa.NodeRecord](s.ctx, s.sa("alpha"), nil))), 3)
	})
}
