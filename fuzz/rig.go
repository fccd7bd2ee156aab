package fuzz

import (
	"time"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
	"pgregory.net/rapid"
)

// A rig is a server's adapter and a client's on one switch, which has the SM. Its parts are closed
// when the test case ends.
type rig struct {
	*rapid.T
	fabric         *sim.Fabric
	server, client sim.Port
}

func newRig(t *rapid.T) *rig {
	var topology fabric.Topology
	hub := topology.Add(smp.Switch, "switch", 2)
	r := &rig{T: t}
	for i, name := range []string{"server", "client"} {
		r.must(topology.Connect(fabric.Link{A: fabric.End{Node: hub, Port: mad.PortNum(i + 1)}, B: fabric.End{Node: topology.Add(smp.CA, name, 1), Port: 1}}))
	}
	var err error
	r.fabric, err = sim.New(&topology, nil)
	r.must(err)
	t.Cleanup(func() { _ = r.fabric.Close() })
	r.server, err = r.fabric.Port("server", 1)
	r.must(err)
	r.client, err = r.fabric.Port("client", 1)
	r.must(err)
	return r
}

func (r *rig) must(err error) {
	if err != nil {
		r.Fatalf("fuzz: set up the fabric: %v", err)
	}
}

func (r *rig) open(port sim.Port, features umad.Features) umad.Transport {
	t, err := r.fabric.Open(port.GUID(), &sim.PortConfig{Features: features})
	r.must(err)
	return t
}

// patience is how long, in fake time, a server may take over one request.
const patience = time.Minute

// newClient returns an Agent that follows no redirect, as there is nowhere else to ask.
func (r *rig) newClient(b umad.Binding, cfg umad.Config) *umad.Agent {
	b.Methods, b.IsSM = nil, false
	cfg.MaxRedirects = -1
	a, err := umad.NewAgent(r.Context(), r.open(r.client, umad.Features{}), b, &cfg)
	r.must(err)
	r.Cleanup(func() { _ = a.Close() })
	return a
}
