package subnet

import (
	"testing"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/transport/sim/internal/device"
	"github.com/ibwire/ibwire/transport/sim/internal/host"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func startManager(t *testing.T, topology *fabric.Topology) *Manager {
	f := wire.New(topology, false, nil)
	agents := device.New(f)
	hosts := host.New(f, agents)
	m := must(New(f, agents, &Config{Serves: host.Serves, Open: hosts.OpenForSA}))
	t.Cleanup(func() {
		f.Close()
		m.Close()
	})
	return m
}

// searches returns the number of trees that have been found.
func (f *forest) searches() (count int) {
	for sw := range f.roots {
		for layer := range layers {
			if f.has(uint16(sw), layer) {
				count++
			}
		}
	}
	return count
}
