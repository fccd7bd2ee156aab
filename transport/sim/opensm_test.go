//go:build peers

package sim_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/internal/lab"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/ibsim"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

// unevenFabric has links of many rates, parallel links, a switch cabled to itself, an adapter with two
// ports and a router. Each pair of ports has one best rate, whichever shortest route is taken.
func unevenFabric() *fabric.Topology {
	t := new(fabric.Topology)
	var hosts, switches []fabric.NodeID
	for i := range 6 {
		hosts = append(hosts, t.Add(smp.CA, fmt.Sprint("host", i), 2))
	}
	for i := range 3 {
		switches = append(switches, t.Add(smp.Switch, fmt.Sprint("leaf", i), 20))
	}
	link := func(a fabric.NodeID, aPort mad.PortNum, b fabric.NodeID, bPort mad.PortNum, w mad.Width, s mad.Speed) {
		check(t.Connect(fabric.Link{A: fabric.End{Node: a, Port: aPort}, B: fabric.End{Node: b, Port: bPort}, Width: w, Speed: s}))
	}
	link(hosts[0], 1, switches[0], 1, mad.Width4x, mad.SpeedEDR)
	link(hosts[1], 1, switches[0], 2, mad.Width1x, mad.SpeedSDR)
	link(hosts[2], 1, switches[1], 1, mad.Width4x, mad.SpeedDDR)
	link(hosts[3], 1, switches[1], 2, mad.Width4x, mad.SpeedEDR)
	link(hosts[4], 1, switches[2], 1, mad.Width4x, mad.SpeedEDR)
	link(hosts[4], 2, switches[0], 19, mad.Width4x, mad.SpeedFDR)
	link(hosts[5], 2, switches[2], 2, mad.Width4x, mad.SpeedEDR)
	link(t.Add(smp.Router, "router", 1), 1, switches[2], 3, mad.Width4x, mad.SpeedQDR)
	link(switches[0], 10, switches[1], 10, mad.Width4x, mad.SpeedFDR)
	link(switches[0], 11, switches[1], 11, mad.Width4x, mad.SpeedFDR)
	link(switches[1], 12, switches[2], 12, mad.Width4x, mad.SpeedQDR)
	link(switches[2], 17, switches[2], 18, mad.Width4x, mad.SpeedEDR)
	for i := range t.Nodes {
		t.Nodes[i].VendorID, t.Nodes[i].EnhancedPort0 = 0x2c9, t.Nodes[i].Type == smp.Switch
	}
	return t
}

// saQueries returns saquery's arguments for whole tables and for filters, with the LIDs that s has.
func saQueries(s subnet) []string {
	names := strings.NewReplacer(
		"$host", s.lid("host2").String(), "$other", s.lid("host4").String(), "$leaf", s.lid("leaf1").String(),
		"$next", (s.lid("host2") + 1).String(), "$self", s.lid("host3").String(),
		"$sgid", s.gid("host2").String(), "$dgid", s.gid("host4").String(),
	)
	queries := strings.Split(`NR
NR $host
NR $next
NR $leaf
NR 999
PIR
PIR $host
PIR $next
PIR $leaf
PIR $leaf/2
PIR $leaf/99
-s
LR
LR $leaf
LR $leaf/2
LR $leaf $host
LR $leaf/1 $host/1
LR $next
LR $host $other
PR
PR --slid $host
PR --dlid $other
PR --slid $host --dlid $other
PR --slid $host --dlid $host
PR --slid $host --dlid 999
PR --sgid $sgid
PR --sgid $sgid --dgid $dgid
PR --sgid $sgid --dgid $dgid --numb_path 2
PR --sgid $sgid --dgid fe80::dead
PR --sgid $sgid --reversible 1
PR --slid $self --pkey 0x8123
PR --slid $self --pkey 0xffff
PR --slid $self --pkey 0x8777
PR --slid $self --sl 3
PR --slid $self --mtu 0x02
PR --slid $self --mtu 0x43
PR --slid $self --mtu 0x82
PR --slid $self --mtu 0x05
PR --slid $self --dlid $other --rate 0x06
PR --slid $self --dlid $other --rate 0x46
PR --slid $self --dlid $other --rate 0x87
PR --slid $self --dlid $host --rate 0x06
PR --slid $self --dlid $other --pkt_lifetime 0x4a
PR --slid $self --dlid $other --pkt_lifetime 0x14
SWIR
SWIR $leaf
SWIR $host
SMIR
SMIR $host
LFTR
LFTR $leaf
LFTR $leaf/0
LFTR $leaf/7
MFTR
GIR
GIR $host
GIR $host/1
GIR $leaf
--smkey 1 PKTR $self
--smkey 1 PKTR $self/1/0
--smkey 1 PKTR $leaf/0
--smkey 1 PKTR $leaf/1
--smkey 1 PKTR $leaf/2
SL2VL
SL2VL $leaf
SL2VL $leaf/1/2
SL2VL $host
VLAR
VLAR $leaf/1
VLAR $host/1/3
MCMR
MCMR --mlid 0xc000
MCMR --mlid 0xc001
--smkey 1 MCMR
SR
IIR`, "\n")
	return each(queries, names.Replace)
}

// serveUnconfigured offers our own devices, without an SM, to the C programs.
func serveUnconfigured(t *testing.T, topology *fabric.Topology) *lab.Fabric {
	devices, peers := start(t, topology, &sim.Config{NoSM: true}), lab.New(t)
	open := func(_ context.Context, node string) (umad.Transport, error) {
		p, err := devices.Port(node, 0)
		if err != nil {
			return nil, err
		}
		return devices.Open(p.GUID(), nil)
	}
	closing(devices, must(ibsim.NewServer(open, &ibsim.ServerConfig{Socket: peers.Socket})))
	return peers
}

// OpenSM manages one copy of each fabric and our SM another, with the same LIDs. On ibsim's devices
// the comparison is independent of our SMA; on ours, only policy is left out of it.
func TestSATablesEqualOpenSMs(t *testing.T) {
	partitions := []sim.Partition{
		{PKey: 0x7fff, Full: []mad.GUID{hostGUID(3), hostGUID(4)}},
		{PKey: 0x0123, Full: []mad.GUID{hostGUID(2)}, Limited: []mad.GUID{hostGUID(3), hostGUID(5)}},
	}
	partitionFile := filepath.Join(t.TempDir(), "partitions.conf")
	check(os.WriteFile(partitionFile, fmt.Appendf(nil,
		"Default=0x7fff,ipoib: ALL=limited, SELF=full, %v=full, %v=full;\nP=0x123: %v=full, %v=limited, %v=limited;\n",
		hostGUID(3), hostGUID(4), hostGUID(2), hostGUID(3), hostGUID(5)), 0o600))

	tenants := []sim.Partition{{PKey: 0x7fff, Full: []mad.GUID{hostGUID(4)}}, {PKey: 0x0123, Full: []mad.GUID{hostGUID(2), hostGUID(3)}, Index0: true}}
	tenantFile := filepath.Join(t.TempDir(), "tenants.conf")
	check(os.WriteFile(tenantFile, fmt.Appendf(nil,
		"Default=0x7fff,ipoib: ALL=limited, SELF=full, %v=full;\nP=0x123,indx0: %v=full, %v=full;\n", hostGUID(4), hostGUID(2), hostGUID(3)), 0o600))

	for _, c := range []struct {
		name     string
		topology func() *fabric.Topology
		config   sim.Config
		args     []string
	}{
		{name: "fat tree", topology: smallTree},
		{name: "uneven", topology: unevenFabric},
		{name: "LMC", topology: smallTree, config: sim.Config{LMC: 2}, args: []string{"--lmc", "2"}},
		{name: "partitions", topology: smallTree, config: sim.Config{Partitions: partitions}, args: []string{"--Pconfig", partitionFile}},
		{name: "limited asker", topology: smallTree, config: sim.Config{Partitions: tenants}, args: []string{"--Pconfig", tenantFile}},
	} {
		t.Run(c.name+" on ibsim", func(t *testing.T) {
			var text strings.Builder
			check(c.topology().WriteText(&text))
			tap := lab.Start(t, text.String()).StartTappedSM("host0", c.args...)
			compareTables(t, tap, c.topology(), c.config, ibsimDevice, ibsimPortZero)
		})
		t.Run(c.name+" on our devices", func(t *testing.T) {
			tap := serveUnconfigured(t, c.topology()).StartTappedSM("host0", c.args...)
			compareTables(t, tap, c.topology(), c.config, nil, nil)
		})
	}
}

func compareTables(t *testing.T, tap *lab.TableTap, topology *fabric.Topology, cfg sim.Config, device, onPortZero fields) {
	copyLIDs(topology, tap.Table("host4", "NR").Response)
	for _, n := range topology.Nodes {
		for i := 1; n.Type != smp.Switch && i < len(n.Ports); i++ {
			n.Ports[i].LMC = cfg.LMC
		}
	}
	cfg.SM = topology.Nodes[0].GUID
	s := start(t, topology, &cfg)
	compared := 0
	for _, query := range saQueries(s) {
		theirs := tap.Table("host3", strings.Fields(query)...)
		ours := s.replay("host3", s.lid("host0"), theirs.Request)
		compared += len(records(ours))
		t.Run(query, func(t *testing.T) {
			s.sameRecords(t, ours, theirs.Response, slices.Concat(device, openSMPolicy, withoutQoS), onPortZero)
			if query == "LFTR" {
				equal(t, "hops", hopCounts(topology, ours), hopCounts(topology, theirs.Response))
			}
		})
	}
	t.Logf("%d queries, %d records", len(saQueries(s)), compared)
}
