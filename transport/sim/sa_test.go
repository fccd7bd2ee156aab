package sim_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/internal/lab/torus"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

// rawTable returns what the SA answers, without the Client's corrections of OpenSM's habits.
func rawTable[R any, P mad.Ptr[R]](s subnet, c *sa.Client, q sa.Query[R]) []R {
	t := q.Template()
	raw := sa.Masked[[]byte]{Record: must(P(&t.Record).AppendBinary(nil)), Mask: t.Mask, Modifier: t.Modifier}
	return each(must(c.GetRawTable(s.ctx, P(&t.Record).Schema().ID, raw)), func(wire []byte) (r R) {
		check(P(&r).UnmarshalBinary(wire))
		return r
	})
}

func TestEveryTableIsServed(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		c := s.trustedSA("host0")
		group := must(c.JoinGroup(s.ctx, sa.MCMemberQuery{QKey: new(mad.QKey(1))}))
		must(s.sa("host1").JoinGroup(s.ctx, sa.MCMemberQuery{MGID: &group.MGID}))
		must(c.RegisterService(s.ctx, sa.ServiceRecord{ServiceID: 1, ServiceKey: sa.ServiceKey{1}}))
		s.notices(c, smp.TrapGIDInService)
		for _, schema := range sa.TableSchemas() {
			all, err := c.GetAttributes(s.ctx, schema, sa.Masked[[]byte]{})
			if err != nil || (len(all) == 0) != (schema.Name == "RandomForwardingTableRecord") {
				t.Errorf("%s: %d records, %v", schema.Name, len(all), err)
			}
		}
	})
}

func TestAnswersOverTheMessageLimitAreRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t, threeLevelTree(20), nil)
		c := s.sa("host1")
		fails(t, "all paths", errOf(sa.GetTable[sa.PathRecord](s.ctx, c, nil)), sa.ErrNoResources)
		equal(t, "paths from one port", len(must(sa.GetTable(s.ctx, c, sa.PathQuery{SLID: new(mad.LID(1))}))), 2500)
		impossible := sa.PathQuery{PKey: new(mad.PKey(0x8005))}
		fails(t, "a search of all pairs", errOf(sa.Get(s.ctx, c, impossible)), sa.ErrNoResources)

		topology := threeLevelTree(34)
		topology.Nodes[0].Ports[1].LID = mad.MaxUnicastLID
		c = start(t, topology, nil).sa("host1")
		fails(t, "all routes", errOf(sa.GetTable[sa.LinearForwardingTableRecord](s.ctx, c, nil)), sa.ErrNoResources)
		equal(t, "one block of each switch", len(must(sa.GetTable(s.ctx, c, sa.LinearForwardingTableQuery{BlockNum: new(uint16(767))}))), 1445)
	})
}

func TestPathsFollowTheRoute(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		c, smps := s.sa("host0"), s.smp("host0")
		q := sa.PathQuery{SLID: new(s.lid("host0")), DLID: new(s.lid("host7"))}
		path := func() string {
			p := must(sa.Get(s.ctx, c, q))
			return fmt.Sprint(p.MTU, p.Rate)
		}
		equal(t, "healthy", path(), "4096 100Gb/s")
		trace := must(c.GetTraceTable(s.ctx, q))
		used := trace[1].ExitPort
		spine := fmt.Sprint("spine", used-3)
		equal(t, "trace", each(trace, func(r sa.TraceRecord) string {
			return fmt.Sprint(s.port(mad.GUID(r.NodeID).String(), r.EntryPort), " to ", r.ExitPort)
		}), []string{`"host0" port 1 to 1`, fmt.Sprint(`"leaf0" port 1 to `, used), `"` + spine + `" port 1 to 4`, fmt.Sprint(`"leaf3" port `, used, " to 2"), `"host7" port 1 to 1`})

		check(s.port("leaf0", 7-used).Degrade(mad.Width1x, 0))
		equal(t, "with the other uplink narrow", path(), "4096 100Gb/s")
		check(s.port("leaf0", used).Degrade(0, mad.SpeedQDR))
		check(s.setPort(smps, s.route(spine), 4, func(p *smp.PortInfo) { p.NeighborMTU = mad.MTU1024 }))
		equal(t, "with its own uplink slow", path(), "1024 40Gb/s")
		check(s.port("leaf0", used).Unplug())
		equal(t, "rerouted", path(), "4096 25Gb/s")

		q.Rate, q.MTU = sa.LessThan(mad.Rate20), sa.Exactly(mad.MTU512)
		equal(t, "lowered on request", path(), "512 14Gb/s")

		fails(t, "a GID and a LID of two ports", errOf(sa.GetTable(s.ctx, c, sa.PathQuery{SGID: new(s.gid("host1")), SLID: q.SLID})), sa.ErrInvalidRequest)
		fails(t, "an unknown MTU", errOf(sa.GetTable(s.ctx, c, sa.PathQuery{MTU: sa.Exactly[mad.MTU](7)})), sa.ErrInvalidRequest)
		multi := sa.MultiPathQuery{SGIDs: []mad.GID{s.gid("host0"), s.gid("host1")}, DGIDs: []mad.GID{s.gid("host2"), s.gid("host3")}}
		equal(t, "GetMulti", each(must(c.GetMulti(s.ctx, multi)), func(p sa.PathRecord) string { return fmt.Sprint(p.SLID, p.DLID) }),
			[]string{"1 3", "1 4", "2 3", "2 4"})
	})
}

// Both chains are too long for a hop count of 8 bits. They are routed in the SM's two ways.
func TestLongPathsAreListedAndCanBeUsed(t *testing.T) {
	for _, switches := range []int{256, 600} {
		synctest.Test(t, func(t *testing.T) {
			s := start(t, torus.New(switches), nil)
			check(s.port("sw0", 2).Unplug())
			c, last := s.sa("host0"), fmt.Sprint("host", switches-1)
			check(s.port("sw200", 1).Degrade(mad.Width1x, 0))
			rates := map[string]int{}
			for _, p := range must(sa.GetTable(s.ctx, c, sa.PathQuery{SLID: new(s.lid("host0"))})) {
				rates[fmt.Sprint(p.Rate, p.Reversible)]++
			}
			equal(t, "paths", rates, map[string]int{"100Gb/s true": 2 * 201, "25Gb/s true": 2 * (switches - 201)})
			equal(t, "nodes on the longest", len(must(c.GetTraceTable(s.ctx, sa.PathQuery{SLID: new(s.lid("host0")), DLID: new(s.lid(last))}))), switches+2)
			equal(t, "its far end", s.describe(s.smp("host0"), s.route(last)), last)
		})
	}
}

func TestARouteInACircleIsNoPath(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t, torus.New(4), nil)
		smps, lid := s.smp("host0"), s.lid("host2")
		for _, name := range []string{"sw3", "sw2", "sw1", "sw0"} {
			routes := must(smps.LinearRoutes(s.ctx, s.route(name)))
			routes[lid] = 1
			check(smps.SetLinearRoutes(s.ctx, s.route(name), routes))
		}
		c := s.sa("host0")
		fails(t, "there", errOf(sa.Get(s.ctx, c, sa.PathQuery{SLID: new(s.lid("host0")), DLID: &lid})), sa.ErrNoRecords)
		equal(t, "back", must(sa.Get(s.ctx, c, sa.PathQuery{SLID: &lid, DLID: new(s.lid("host0"))})).Reversible, false)
	})
}

func TestPathsUnderLMCAndAnotherPrefixCanBeUsed(t *testing.T) {
	const prefix = 0xfec0 << 48
	onSmallTree(t, &sim.Config{LMC: 2, SubnetPrefix: prefix}, func(t *testing.T, s subnet) {
		c, server := s.sa("host0"), s.bind(s.open("host7"), vendorBinding(mad.MethodSend))
		client := s.bind(s.open("host0"), vendorBinding())
		paths := must(sa.GetTable(s.ctx, c, sa.PathQuery{SGID: new(s.gid("host0")), DGID: new(mad.NewGID(prefix, hostGUID(7)))}))
		equal(t, "paths", len(paths), 16)
		for i, p := range paths {
			check(client.Send(s.ctx, vendorPacket(must(c.PathAddr(s.ctx, p)), mad.MethodSend, mad.TID(i), nil)))
			got, _ := s.recv(server)
			equal(t, "LIDs on arrival", [2]mad.LID{got.Addr.LID, s.lid("host7") + mad.LID(got.Addr.PathBits)}, [2]mad.LID{p.SLID, p.DLID})
			equal(t, "prefix", p.SGID.Prefix(), prefix)
		}
	})
}

func TestWrongSMKeyGetsNoAnswer(t *testing.T) {
	onSmallTree(t, &sim.Config{SMKey: 7}, func(t *testing.T, s subnet) {
		for key, want := range map[mad.Key]error{0: sa.ErrInvalidRequest, 1: umad.ErrTimeout, 7: nil} {
			c := closing(s, must(sa.NewClient(s.ctx, s.open("host0"), &sa.Config{SMKey: key})))
			fails(t, "P_Key tables", errOf(sa.GetTable[sa.PKeyTableRecord](s.ctx, c, nil)), want)
		}
	})
}

// flood returns the adapters that a multicast packet from one of them reaches, by the switches' tables.
func (s subnet) flood(c *smp.Client, from sim.Port, mlid mad.LID) (reached []string) {
	in := from.Peer()
	if must(smp.Get[smp.NodeInfo](s.ctx, c, smp.ByLID(in.LID()), 0)).NodeType != smp.Switch {
		return []string{in.String()}
	}
	for _, out := range must(c.MulticastRoutes(s.ctx, smp.ByLID(in.LID())))[mlid] {
		if out != in.Num() {
			reached = append(reached, s.flood(c, s.port(in.GUID().String(), out), mlid)...)
		}
	}
	return reached
}

func TestMulticastGroupLifetime(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		owner, smps := s.sa("host0"), s.smp("host0")
		notices := s.notices(s.sa("host1"), smp.TrapGroupCreated, smp.TrapGroupDeleted)
		group := must(owner.JoinGroup(s.ctx, sa.MCMemberQuery{QKey: new(mad.QKey(9)), MTU: sa.LessThan(mad.MTU4096)}))
		equal(t, "group", fmt.Sprint(group.MGID, group.MLID, group.MTU, group.Rate), "ff12:a01b:fe80::c001 49153 2048 100Gb/s")
		join := sa.MCMemberQuery{MGID: &group.MGID}
		for _, host := range []string{"host3", "host7"} {
			must(s.sa(host).JoinGroup(s.ctx, join))
		}
		equal(t, "tree", s.flood(smps, s.port("host7", 1), group.MLID), []string{`"host0" port 1`, `"host3" port 1`})
		equal(t, "members", len(must(sa.GetTable(s.ctx, s.trustedSA("host5"), join))), 3)
		equal(t, "path", must(sa.Get(s.ctx, owner, sa.PathQuery{DGID: &group.MGID})).DLID, group.MLID)

		check(s.port("host4", 1).Degrade(mad.Width1x, 0))
		fails(t, "a slow port", errOf(s.sa("host4").JoinGroup(s.ctx, join)), sa.ErrInvalidRequest)
		fails(t, "another Q_Key", errOf(s.sa("host5").JoinGroup(s.ctx, sa.MCMemberQuery{MGID: &group.MGID, QKey: new(mad.QKey(8))})), sa.ErrInvalidRequest)
		fails(t, "leaving for another", s.sa("host5").LeaveGroup(s.ctx, group), sa.ErrInvalidRequest)

		check(owner.LeaveGroup(s.ctx, group))
		check(s.port("host3", 1).Unplug())
		equal(t, "tree of one", s.flood(smps, s.port("host7", 1), group.MLID), nil)
		equal(t, "notices", notices(), []string{"GroupCreated ff12:a01b:fe80::c001"})
		check(s.port("host7", 1).Unplug())
		equal(t, "notices", notices(), []string{"GroupDeleted ff12:a01b:fe80::c001"})
		fails(t, "joining it now", errOf(owner.JoinGroup(s.ctx, join)), sa.ErrInsufficientComponents)
	})
}

func TestGroupsRunOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t, pair(fabric.Port{}), nil)
		c, create := s.sa("b"), sa.MCMemberQuery{QKey: new(mad.QKey(9))}
		for range 1023 {
			must(c.JoinGroup(s.ctx, create))
		}
		fails(t, "one more", errOf(c.JoinGroup(s.ctx, create)), sa.ErrNoResources)
	})
}

func TestServices(t *testing.T) {
	cfg := &sim.Config{Partitions: []sim.Partition{{PKey: 5, Full: []mad.GUID{hostGUID(0)}}}}
	onSmallTree(t, cfg, func(t *testing.T, s subnet) {
		owner, other := s.sa("host0"), s.sa("host1")
		list := func(c *sa.Client) []string {
			return each(must(sa.GetTable[sa.ServiceRecord](s.ctx, c, nil)), func(r sa.ServiceRecord) string {
				return fmt.Sprint(r.ServiceID, r.ServiceLease, r.ServiceKey[0])
			})
		}
		must(owner.RegisterService(s.ctx, sa.ServiceRecord{ServiceID: 1, ServiceLease: 60}))
		private := must(owner.RegisterService(s.ctx, sa.ServiceRecord{ServiceID: 2, ServiceLease: 100, ServicePKey: 0x8005}))
		guarded := must(owner.RegisterService(s.ctx, sa.ServiceRecord{ServiceID: 3, ServiceLease: 200, ServiceKey: sa.ServiceKey{9}}))
		time.Sleep(59 * time.Second)
		equal(t, "outside the partition", list(other), []string{"1 60 0", "3 200 0"})
		time.Sleep(time.Second)
		equal(t, "trusted, after a lease", list(s.trustedSA("host0")), []string{"2 100 0", "3 200 9"})

		fails(t, "from outside the partition", other.UnregisterService(s.ctx, private), sa.ErrInvalidRequest)
		keyless := guarded
		keyless.ServiceKey = sa.ServiceKey{}
		check(other.UnregisterService(s.ctx, keyless)) // OpenSM never checks the key
		fails(t, "twice", other.UnregisterService(s.ctx, guarded), sa.ErrNoRecords)
	})
}

// The expected results are those of OpenSM's source, and osmtest demands them.
func TestSAIsAsStrictAndAsLaxAsOpenSM(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		c := s.sa("host0")
		for prefix, want := range map[uint64]error{
			0xff12_a01b << 32: sa.ErrInvalidRequest, // the SA's signature with link-local scope
			0xff15_a01b << 32: nil,
			0xff32_a01c << 32: sa.ErrInvalidRequest, // a reserved flag
			0xff32_601b << 32: nil,                  // which IPoIB may have
		} {
			create := sa.MCMemberQuery{
				MGID: new(mad.NewGID(prefix, 1)), QKey: new(mad.QKey(1)), PKey: new(mad.DefaultPKey),
				SL: new(mad.SL), FlowLabel: new(uint32), TClass: new(uint8),
			}
			fails(t, fmt.Sprint("create ", create.MGID), errOf(c.JoinGroup(s.ctx, create)), want)
		}

		lanes := rawTable(s, c, sa.VLArbitrationTableQuery{OutputPortNum: new(mad.PortNum(3)), BlockNum: new(uint8(1))})
		equal(t, "tables of each host's port, and of each switch's port 3", len(lanes), 8+6)

		service := must(c.RegisterService(s.ctx, sa.ServiceRecord{ServiceID: 1, ServiceGID: mad.NewGID(0, hostGUID(0))}))
		check(errOf(sa.Delete(s.ctx, c, sa.Masked[sa.ServiceRecord]{Record: service})))
		equal(t, "services after a Delete with no mask", len(must(sa.GetTable[sa.ServiceRecord](s.ctx, c, nil))), 0)
	})
}

// TestBuiltInSAMatchesAsOpenSM, in internal/lab/interop, asks OpenSM the like for every field.
func TestSAMisreadsQueriesAsOpenSMDoes(t *testing.T) {
	onSmallTree(t, &sim.Config{LMC: 1, MKey: 7}, func(t *testing.T, s subnet) {
		c, trusted, other := s.sa("host0"), s.trustedSA("host0"), s.lid("host1")
		group := must(c.JoinGroup(s.ctx, sa.MCMemberQuery{QKey: new(mad.QKey(1))}))
		must(c.RegisterService(s.ctx, sa.ServiceRecord{ServiceID: 1}))
		s.notices(c, smp.TrapGIDInService, smp.TrapGIDOutOfService)
		odd := s.lid("leaf0") | 1
		for what, counts := range map[string][2]int{
			"another port's GUID":          {len(rawTable(s, c, sa.GUIDInfoQuery{LID: &other, GUIDs: [8]*mad.GUID{new(hostGUID(1))}})), 0},
			"one's own GUID":               {len(rawTable(s, c, sa.GUIDInfoQuery{GUIDs: [8]*mad.GUID{new(hostGUID(0))}})), 4},
			"PortInfo's LID":               {len(rawTable(s, c, sa.PortInfoQuery{LID: &other})), 0},
			"MaxCreditHint":                {len(rawTable(s, c, sa.PortInfoQuery{EndportLID: &other, MaxCreditHint: new(uint16(9))})), 1},
			"an M_Key, without trust":      {len(rawTable(s, c, sa.PortInfoQuery{EndportLID: &other, MKey: new(mad.Key(7))})), 1},
			"a switch's odd LID":           {len(rawTable(s, c, sa.LinkQuery{FromLID: &odd})), 0},
			"an adapter's port number":     {len(rawTable(s, c, sa.SLtoVLMappingTableQuery{LID: &other, InputPortNum: new(mad.PortNum(9))})), 1},
			"a block that is not there":    {len(rawTable(s, trusted, sa.PKeyTableQuery{LID: &other, BlockNum: new(uint16(9))})), 1},
			"ActCount":                     {len(rawTable(s, c, sa.SMInfoQuery{ActCount: new(uint32(99))})), 1},
			"ServiceLease":                 {len(rawTable(s, c, sa.ServiceQuery{ServiceLease: new(uint32(9))})), 1},
			"a group's PacketLifeTime":     {len(rawTable(s, c, sa.MCMemberQuery{PacketLifeTime: sa.Exactly(sa.LifeTime(1))})), 2},
			"the MTU of a path to a group": {len(rawTable(s, c, sa.PathQuery{DGID: &group.MGID, MTU: sa.Exactly(mad.MTU256)})), 1},
			"a subscription's trap number": {len(rawTable(s, c, sa.InformInfoQuery{TrapNumber: new(mad.Trap(1))})), 2},
			"a port's second subscription": {len(rawTable(s, c, sa.InformInfoQuery{Enum: new(uint16(1))})), 0},
		} {
			equal(t, "records for "+what, counts[0], counts[1])
		}
		path := must(c.ResolvePath(s.ctx, sa.PathQuery{DLID: &other, SL: new(mad.SL(2)), TClass: new(uint8(1)), HopLimit: new(uint8(1))}))
		equal(t, "a path's SL, class and hop limit", fmt.Sprint(path.SL, path.TClass, path.HopLimit), "2 0 0")
		fails(t, "GetMulti for a GID that no port has",
			errOf(c.GetMulti(s.ctx, sa.MultiPathQuery{SGIDs: []mad.GID{s.gid("host0")}, DGIDs: []mad.GID{mad.NewGID(mad.DefaultSubnetPrefix, 9)}})), sa.ErrInvalidGID)
		join := sa.MCMemberQuery{MGID: &group.MGID, PortGID: &group.PortGID, JoinState: new(sa.JoinNonMember)}
		equal(t, "a second join's answer", must(sa.Set(s.ctx, c, join)).JoinState, sa.JoinFullMember|sa.JoinNonMember)
	})
}

func TestAliasGUIDs(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		const identity, secondGUID = 3, 1 << 5
		c := s.sa("host0")
		ask := func(host string, guid mad.GUID) sa.Masked[sa.GUIDInfoRecord] {
			r := sa.GUIDInfoRecord{LID: s.lid(host), GUIDInfo: smp.GUIDInfo{GUIDs: [8]mad.GUID{1: guid}}}
			return sa.Masked[sa.GUIDInfoRecord]{Record: r, Mask: identity | secondGUID}
		}
		alias := must(sa.Set(s.ctx, c, ask("host1", 0))).GUIDInfo.GUIDs[1]
		toAlias := sa.PathQuery{DGID: new(mad.NewGID(mad.DefaultSubnetPrefix, alias))}
		equal(t, "path to it", must(c.ResolvePath(s.ctx, toAlias)).DLID, s.lid("host1"))
		equal(t, "for a second port", must(sa.Set(s.ctx, c, ask("host2", alias))).GUIDInfo.GUIDs[1], 0)
		must(sa.Delete(s.ctx, c, ask("host1", alias)))
		fails(t, "path to it afterwards", errOf(c.ResolvePath(s.ctx, toAlias)), sa.ErrNoRecords)
	})
}

func TestLimitedMembersDoNotSeeEachOther(t *testing.T) {
	cfg := &sim.Config{Partitions: []sim.Partition{{PKey: 0x7fff}, {PKey: 5, Full: []mad.GUID{hostGUID(1), hostGUID(2)}}}}
	onSmallTree(t, cfg, func(t *testing.T, s subnet) {
		equal(t, "in no other partition", s.nodeNames(s.sa("host0")), "host0 leaf0")
		equal(t, "in another", s.nodeNames(s.sa("host1")), "host1 host2 leaf0")
		near, far := s.notices(s.sa("host1"), smp.TrapGIDOutOfService), s.notices(s.sa("host0"), smp.TrapGIDOutOfService)
		check(s.port("host2", 1).Unplug())
		equal(t, "notices", [2]int{len(near()), len(far())}, [2]int{1, 0})
	})
}
