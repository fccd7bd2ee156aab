package fabric_test

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim"
)

// After two timeouts a node is given up. What was read through its other ports is then unconfirmed too.
func TestNoPortOfANodeThatIsGivenUpKeepsItsTable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		topo := new(fabric.Topology)
		local, sw, far := topo.Add(smp.CA, "local", 1), topo.Add(smp.Switch, "sw", 5), topo.Add(smp.CA, "far", 4)
		cable(topo, local, 1, sw, 5)
		for port := range mad.PortNum(4) {
			cable(topo, far, port+1, sw, port+1)
		}
		r, walked := newRig(t, topo, nil, nil), false
		must(r.AddRule(sim.Rule{AttributeID: attributeOf(new(smp.PKeyTable)), Match: func([]byte) bool { walked = true; return false }}))
		must(r.AddRule(sim.Rule{Class: mad.ClassSMDirected, AttributeID: attributeOf(new(smp.NodeInfo)), Drop: true,
			Match: func(b []byte) bool { return walked && len(directedPath(b)) == 2 }}))
		members, err := r.Partitions(t.Context())
		if !errors.Is(err, fabric.ErrPartial) || len(members) != 2 {
			t.Errorf("got %v, %v; want only the local port and the switch", members, err)
		}
	})
}
