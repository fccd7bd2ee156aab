package fabric

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// FatTreeConfig holds the options of [FatTree].
type FatTreeConfig struct {
	Levels int       // 2 or 3; default: the fewest that hold Hosts
	Hosts  int       // default: as many as fit
	Width  mad.Width // default 4x
	Speed  mad.Speed // default EDR
}

const (
	mellanoxOUI       = 0x0002c9
	fatTreeHostGUID   = 0x0002c903_00000000
	fatTreeSwitchGUID = 0x0002c902_00000000
	fatTreeHostStride = 0x10
	fatTreeHostDevice = 0x1013
	fatTreeSwitchDev  = 0xcb20
)

// FatTree builds a fat tree from switches with radix ports. A full one has radix²/2 hosts on two levels
// and radix³/4 on three. The nodes are host0, host1, …, then leaf0…, spine0… and core0…; low ports face
// the hosts. No LIDs are assigned. A tree with more nodes than a subnet has unicast LIDs (49,151) is
// refused. A nil cfg means the defaults.
func FatTree(radix int, cfg *FatTreeConfig) (*Topology, error) {
	var c FatTreeConfig
	if cfg != nil {
		c = *cfg
	}
	s, err := planFatTree(radix, c)
	if err != nil {
		return nil, fmt.Errorf("fabric: fat tree: %w", err)
	}

	switches := s.leaves + s.spines + s.cores
	t := &Topology{Nodes: make([]Node, 0, s.hosts+switches)}
	pool := make([]Port, 2*s.hosts+(radix+1)*switches)
	tier := func(typ smp.NodeType, prefix string, count int) (first int) {
		first = len(t.Nodes)
		for i := range count {
			guid, device, slots := fatTreeHostGUID+mad.GUID(i+1)*fatTreeHostStride, uint16(fatTreeHostDevice), 2
			if typ == smp.Switch {
				guid, device, slots = fatTreeSwitchGUID+mad.GUID(first+i-s.hosts+1), fatTreeSwitchDev, radix+1
			}
			n := newNode(typ, guid, prefix+strconv.Itoa(i), pool[:slots:slots])
			n.VendorID, n.DeviceID, n.EnhancedPort0 = mellanoxOUI, device, typ == smp.Switch
			t.Nodes, pool = append(t.Nodes, n), pool[slots:]
		}
		return first
	}
	host := tier(smp.CA, "host", s.hosts)
	leaf := tier(smp.Switch, "leaf", s.leaves)
	spine := tier(smp.Switch, "spine", s.spines)
	core := tier(smp.Switch, "core", s.cores)

	width, speed := cmp.Or(c.Width, mad.Width4x), cmp.Or(c.Speed, mad.SpeedEDR)
	cable := func(a, aPort, b, bPort int) {
		t.join(Link{End{NodeID(a), mad.PortNum(aPort)}, End{NodeID(b), mad.PortNum(bPort)}, width, speed})
	}
	half := radix / 2
	for i := range s.hosts {
		cable(host+i, 1, leaf+i/half, i%half+1)
	}
	for up := range half {
		for i := range s.leaves {
			cable(leaf+i, half+up+1, spine+i/s.pod*half+up, i%s.pod+1)
		}
		for i := 0; s.cores > 0 && i < s.spines; i++ {
			cable(spine+i, half+up+1, core+i%half*half+up, i/half+1)
		}
	}
	return t, nil
}

type fatTreeShape struct {
	hosts, leaves, spines, cores int
	pod                          int // leaves that share a set of spines
}

func planFatTree(radix int, c FatTreeConfig) (s fatTreeShape, err error) {
	if radix < 2 || radix > maxNodePorts || radix%2 != 0 {
		return s, fmt.Errorf("radix %d is not an even number from 2 to %d", radix, maxNodePorts)
	}
	half := radix / 2
	capacity := radix * half
	s.pod = radix
	switch {
	case c.Levels == 3, c.Levels == 0 && c.Hosts > capacity:
		capacity, s.pod, s.cores = capacity*half, half, half*half
	case c.Levels != 0 && c.Levels != 2:
		return s, fmt.Errorf("it has 2 or 3 levels, not %d", c.Levels)
	}
	s.hosts = cmp.Or(c.Hosts, capacity)
	if s.hosts < 1 || s.hosts > capacity {
		return s, fmt.Errorf("radix %d holds 1 to %d hosts, not %d", radix, capacity, s.hosts)
	}
	s.leaves = (s.hosts + half - 1) / half
	s.spines = (s.leaves + s.pod - 1) / s.pod * half
	if n := s.hosts + s.leaves + s.spines + s.cores; n > int(mad.MaxUnicastLID) {
		return s, fmt.Errorf("radix %d gives %d nodes, and a subnet has only %d unicast LIDs", radix, n, mad.MaxUnicastLID)
	}
	return s, nil
}
