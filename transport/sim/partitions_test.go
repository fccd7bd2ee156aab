package sim_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

// pkeys returns a port's table without its trailing empty slots, and says if the port enforces it.
func (s subnet) pkeys(c *smp.Client, p sim.Port) string {
	route := smp.ByLID(p.LID())
	text := strings.Join(each(must(c.PKeys(s.ctx, route, p.Num())), func(k mad.PKey) string { return fmt.Sprintf("%x", uint16(k)) }), " ")
	for strings.HasSuffix(text, " 0") {
		text = strings.TrimSuffix(text, " 0")
	}
	if info := must(smp.Get[smp.PortInfo](s.ctx, c, route, uint32(p.Num()))); info.PartitionEnforcementInbound && info.PartitionEnforcementOutbound {
		text += " enforced"
	}
	return text
}

func fullMembers(pkey mad.PKey, hosts ...int) sim.Partition {
	return sim.Partition{PKey: pkey, Full: each(hosts, hostGUID)}
}

func TestSwitchPortsEnforceThePartitionsOfWhatTheyFace(t *testing.T) {
	onSmallTree(t, &sim.Config{Partitions: []sim.Partition{fullMembers(0x10, 1)}}, func(t *testing.T, s subnet) {
		c := s.smp("host0")
		tables := func(ports ...sim.Port) []string { return each(ports, func(p sim.Port) string { return s.pkeys(c, p) }) }
		equal(t, "facing a tenant, another host and a switch", tables(s.port("leaf0", 2), s.port("leaf0", 1), s.port("leaf0", 3)),
			[]string{"ffff 8010 enforced", "ffff enforced", "ffff"})

		check(s.port("host1", 1).Unplug())
		check(s.port("leaf3", 4).Unplug())
		check(s.port("host1", 1).Connect(s.port("leaf3", 4)))
		check(s.port("leaf0", 2).Connect(s.port("spine1", 4)))
		equal(t, "after the tenant and a switch have changed places", tables(s.port("leaf3", 4), s.port("leaf0", 2)), []string{"ffff 8010 enforced", "ffff"})
	})
}

// TestBuiltInSMRepartitionsAsOpenSM, in internal/lab/interop, takes OpenSM through such steps.
func TestPartitionsChangeWhileTheFabricRuns(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		c, host := s.smp("host0"), s.port("host1", 1)
		events, others := s.events(s.open("host1")), s.events(s.open("host3"))
		first := fullMembers(2, 1, 2)
		first.Index0 = true
		for _, step := range []struct {
			partitions   []sim.Partition
			host, facing string
		}{
			{[]sim.Partition{fullMembers(1, 1), fullMembers(2, 1, 2)}, "ffff 8001 8002", "ffff 8001 8002"},
			{[]sim.Partition{fullMembers(2, 1, 2), fullMembers(3, 1)}, "ffff 0 8002 8003", "ffff 8002 8003"},
			{nil, "ffff", "ffff"},
			{[]sim.Partition{{PKey: 3, Limited: []mad.GUID{hostGUID(1)}}}, "ffff 0 0 3", "ffff 3"},
			{[]sim.Partition{first}, "8002 0 0 0 ffff", "8002 ffff"},
		} {
			check(s.SetPartitions(step.partitions))
			equal(t, "the host and its switch", [2]string{s.pkeys(c, host), s.pkeys(c, host.Peer())}, [2]string{step.host, step.facing + " enforced"})
			equal(t, "events", events(), []umad.EventKind{umad.EventPKeyChange})
		}
		equal(t, "another host's events", others(), nil)
		path := must(s.sa("host1").ResolvePath(s.ctx, sa.PathQuery{DLID: new(s.lid("host2")), PKey: new(mad.PKey(0x8002))}))
		must(pma.Get[pma.PortCounters](s.ctx, s.pma("host1"), umad.Addr{LID: path.DLID, PKey: path.PKey}, 1))

		second := fullMembers(3, 1)
		second.Index0 = true
		if err := s.SetPartitions([]sim.Partition{first, second}); err == nil || !strings.Contains(err.Error(), `already has index 0 of "host1"`) {
			t.Errorf("two partitions at index 0: %v", err)
		}
		check(s.MoveSM(s.port("spine0", 0)))
		equal(t, "after the error and a new SM", s.pkeys(c, host), "8002 0 0 0 ffff")
	})
}

func TestSlotsOfLostPartitionsAreReusedWhenTheTableIsFull(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		leaf := s.port("leaf1", 0) // it has 8 slots
		for pkey := range mad.PKey(8) {
			check(s.SetPartitions([]sim.Partition{{PKey: 1, Full: []mad.GUID{leaf.GUID()}}, {PKey: 2 + pkey, Full: []mad.GUID{leaf.GUID()}}}))
		}
		equal(t, "table", s.pkeys(s.smp("host0"), leaf), "ffff 8001 8009")
	})
}

func TestNewPartitionsWaitForTheSM(t *testing.T) {
	onSmallTree(t, &sim.Config{SweepDelay: time.Minute}, func(t *testing.T, s subnet) {
		c, host := s.smp("host0"), s.port("host7", 1)
		check(s.SetPartitions([]sim.Partition{fullMembers(1, 7)}))
		equal(t, "before the sweep", s.pkeys(c, host), "ffff")
		time.Sleep(time.Minute + 1)
		equal(t, "after it", s.pkeys(c, host), "ffff 8001")
		check(s.StopSM())
		check(s.SetPartitions([]sim.Partition{{PKey: 0x7fff}}))
		time.Sleep(2 * time.Minute)
		equal(t, "without an SM", s.pkeys(c, host), "ffff 8001")
		check(s.MoveSM(s.port("host0", 1)))
		equal(t, "with a new one", [2]string{s.pkeys(c, host), s.pkeys(c, s.port("host0", 1).Peer())}, [2]string{"7fff", "ffff enforced"})
	})
}

func TestGroupNoticesStayInTheirPartition(t *testing.T) {
	onSmallTree(t, &sim.Config{Partitions: []sim.Partition{fullMembers(5, 0, 1)}}, func(t *testing.T, s subnet) {
		inside, outside := s.notices(s.sa("host1")), s.notices(s.sa("host2"))
		must(s.sa("host0").JoinGroup(s.ctx, sa.MCMemberQuery{QKey: new(mad.QKey(1)), PKey: new(mad.PKey(0x8005))}))
		equal(t, "notices", [2]int{len(inside()), len(outside())}, [2]int{1, 0})
	})
}

// The SM never sees the hosts leave, so it does not configure them again.
func TestSwitchPortsFollowCablesThatMoveBetweenSweeps(t *testing.T) {
	cfg := &sim.Config{SweepDelay: time.Second, Partitions: []sim.Partition{{PKey: 5, Full: []mad.GUID{hostGUID(2)}}}}
	onSmallTree(t, cfg, func(t *testing.T, s subnet) {
		host, facing, uplink, spine := s.port("host2", 1), s.port("leaf1", 1), s.port("leaf1", 4), s.port("leaf1", 4).Peer()
		check(host.Unplug())
		check(uplink.Unplug())
		check(host.Connect(uplink))
		check(facing.Connect(spine))
		time.Sleep(2 * time.Second)
		c := s.smp("host0")
		for p, want := range map[sim.Port]bool{uplink: true, facing: false} {
			info := must(smp.Get[smp.PortInfo](s.ctx, c, s.route("leaf1"), uint32(p.Num())))
			equal(t, p.String()+" enforces", info.PartitionEnforcementInbound, want)
		}
	})
}
