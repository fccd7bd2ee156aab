// Package torus makes fabrics whose routes are long, for tests and benchmarks.
package torus

import (
	"fmt"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// New returns a torus with the given sides, each of at least 2. Its nodes are the switches sw0, sw1 and
// so on, with the first axis running fastest, and then one host for each. Along axis n, counted from 0,
// port 2n+1 leads up and 2n+2 down. The last port has the host.
func New(sides ...int) *fabric.Topology {
	t, count, hostPort := new(fabric.Topology), 1, 2*len(sides)+1
	for _, side := range sides {
		count *= side
	}
	end := func(node, port int) fabric.End { return fabric.End{Node: fabric.NodeID(node), Port: mad.PortNum(port)} }
	cable := func(a, b fabric.End) {
		if err := t.Connect(fabric.Link{A: a, B: b}); err != nil {
			panic(err) // each port is used once
		}
	}
	for i := range count {
		t.Add(smp.Switch, fmt.Sprint("sw", i), mad.PortNum(hostPort))
	}
	for i := range count {
		stride := 1
		for axis, side := range sides {
			at := i / stride % side
			cable(end(i, 2*axis+1), end(i+((at+1)%side-at)*stride, 2*axis+2))
			stride *= side
		}
		cable(fabric.End{Node: t.Add(smp.CA, fmt.Sprint("host", i), 1), Port: 1}, end(i, hostPort))
	}
	return t
}
