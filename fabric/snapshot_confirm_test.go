package fabric_test

import (
	"encoding/binary"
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

// A switch is confirmed for the sake of its other ports, even if its port 0 gave nothing.
func TestSwitchIsConfirmedWhateverWasReadOfIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		topo := new(fabric.Topology)
		local, withSM, far := topo.Add(smp.CA, "local", 1), topo.Add(smp.Switch, "withSM", 2), topo.Add(smp.Switch, "far", 1)
		cable(topo, local, 1, withSM, 1)
		cable(topo, withSM, 2, far, 1)
		r, walked := newRig(t, topo, nil, nil), false
		toFar := func(b []byte) bool { return len(directedPath(b)) == 2 }
		must(r.AddRule(sim.Rule{AttributeID: attributeOf(new(smp.PKeyTable)), Drop: true, Match: func(b []byte) bool {
			walked = true
			return toFar(b) && binary.BigEndian.Uint32(b[20:])>>16 == 0
		}}))
		must(r.AddRule(sim.Rule{Class: mad.ClassSMDirected, AttributeID: attributeOf(new(smp.NodeInfo)), Drop: true,
			Match: func(b []byte) bool { return walked && toFar(b) }}))
		s, err := r.Snapshot(t.Context(), nil)
		if !errors.Is(err, fabric.ErrPartial) {
			t.Fatal(err)
		}
		if cabled := s.Port(fabric.End{Node: 1, Port: 1}); cabled.PKeys != nil || cabled.PortInfoExtended != nil {
			t.Errorf("kept %v and %v from a switch that was not confirmed", cabled.PKeys, cabled.PortInfoExtended)
		}
	})
}
