package sim_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

// notices subscribes c to traps, and returns them as text in the way of collect.
func (s subnet) notices(c *sa.Client, traps ...mad.Trap) func() []string {
	next := collect(must(c.Subscribe(s.ctx, sa.Interest{Traps: traps})).Events(s.ctx))
	return func() []string {
		return each(next(), func(e sa.Event) string {
			name := smp.TrapName(e.Notice.TrapNumber)
			if d, ok := smp.Details(&e.Notice).(*smp.GIDDetails); ok {
				return fmt.Sprint(name, " ", d.GID)
			} else if e.Gap {
				return "gap"
			}
			return fmt.Sprint(name, " ", e.Notice.IssuerLID)
		})
	}
}

func (s subnet) nodeNames(c *sa.Client) string {
	return strings.Join(each(must(sa.GetTable[sa.NodeRecord](s.ctx, c, nil)), func(r sa.NodeRecord) string { return r.NodeDescription.String() }), " ")
}

func TestValidLIDsAreKeptAndTheRestCounted(t *testing.T) {
	topology := smallTree()
	for i, p := range []fabric.Port{{LID: 2}, {LID: 2}, {LID: 0xffff}, {LID: 0xc000}, {LID: 8, LMC: 2}, {LID: 10}, {LID: 13, LMC: 1}, {LID: 0xbfff}} {
		topology.Nodes[i].Ports[1].LID, topology.Nodes[i].Ports[1].LMC = p.LID, p.LMC
	}
	s := start(t, topology, nil)
	equal(t, "LIDs", each(topology.Nodes, func(n fabric.Node) mad.LID { return s.lid(n.Description) }),
		[]mad.LID{2, 1, 3, 4, 8, 5, 6, 0xbfff, 12, 13, 14, 15, 16, 17})
	c := s.smp("host0")
	equal(t, "last LID of a range", s.describe(c, smp.ByLID(11)), "host4")
	equal(t, "last unicast LID", s.describe(c, smp.ByLID(0xbfff)), "host7")
}

func TestNewRefusesWhatItCannotBuild(t *testing.T) {
	badWidth := smallTree()
	badWidth.Nodes[0].Ports[1].Width = mad.Width1x | mad.Width4x
	var crowded []sim.Partition
	for pkey := range mad.PKey(64) {
		crowded = append(crowded, sim.Partition{PKey: pkey + 1, Full: []mad.GUID{hostGUID(0)}})
	}
	for _, c := range []struct {
		want     string
		topology *fabric.Topology
		cfg      sim.Config
	}{
		{"is nil", nil, sim.Config{}},
		{"no nodes", new(fabric.Topology), sim.Config{}},
		{`"host0" port 1: 1x|4x is not one known width`, badWidth, sim.Config{}},
		{"LMC 8", smallTree(), sim.Config{LMC: 8}},
		{"NoSM together", smallTree(), sim.Config{NoSM: true, MKey: 1}},
		{"no port or node has GUID 0x0000000000000005", smallTree(), sim.Config{SM: 5}},
		{"partition 0x8000 is invalid", smallTree(), sim.Config{Partitions: []sim.Partition{{PKey: 0x8000}}}},
		{"no room among the 64 P_Keys", smallTree(), sim.Config{Partitions: crowded}},
		{"GUID 0x0000000000000005, which MKeys names", smallTree(), sim.Config{MKeys: map[mad.GUID]mad.Key{5: 1}}},
		{"by two GUIDs", smallTree(), sim.Config{MKeys: map[mad.GUID]mad.Key{hostGUID(0): 1, smallTree().Nodes[0].GUID: 2}}},
		{"NoSM together", smallTree(), sim.Config{NoSM: true, MKeys: map[mad.GUID]mad.Key{hostGUID(0): 1}}},
		{"from 0 to 1", smallTree(), sim.Config{Faults: sim.Faults{Loss: -1}}},
		{"434 end ports need 50218 LIDs", must(fabric.FatTree(28, nil)), sim.Config{LMC: 7}},
	} {
		if _, err := sim.New(c.topology, &c.cfg); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("New: %v, want %q", err, c.want)
		}
	}
}

func TestMorePortsThanLIDsIsRefusedBeforeBuilding(t *testing.T) {
	topology := new(fabric.Topology)
	for range int(mad.MaxUnicastLID) + 1 {
		topology.Add(smp.Switch, "", 1)
	}
	allocations := testing.AllocsPerRun(1, func() {
		if _, err := sim.New(topology, &sim.Config{NoSM: true}); err == nil || !strings.Contains(err.Error(), "49152 end ports") {
			t.Errorf("New: %v", err)
		}
	})
	if allocations > 20 {
		t.Errorf("the refusal took %v allocations", allocations)
	}
	topology.Nodes = topology.Nodes[:mad.MaxUnicastLID]
	start(t, topology, nil)
}

func TestPortNames(t *testing.T) {
	topology := smallTree()
	topology.Nodes[1].Name = "login"
	topology.Nodes[2].Description, topology.Nodes[3].Description = "twin", "twin"
	s := start(t, topology, nil)
	equal(t, "the first node", s.port("", 0).String(), `"host0" port 1`)
	for _, name := range []string{"login", "H-0002c90300000020", "0x2c90300000020", "0x0002c90300000021"} {
		equal(t, name, s.port(name, 0), s.port("host1", 1))
	}
	equal(t, "peer", s.port("host1", 0).Peer(), s.port("leaf0", 2))
	for want, err := range map[string]error{
		"0x0002c90300000030, 0x0002c90300000040": errOf(s.Port("twin", 0)),
		`"host9"`:                                errOf(s.Port("host9", 0)),
		"no port 5; its last is 4":               errOf(s.Port("leaf0", 5)),
		"zero Port":                              sim.Port{}.Unplug(),
		"has no cable":                           s.port("leaf0", 0).Unplug(),
		"is cabled to":                           s.port("host0", 1).Connect(s.port("host1", 1)),
		"not a port of this fabric":              s.MoveSM(sim.Port{}),
		"not one known speed":                    s.port("host0", 1).Degrade(0, 3),
		"no such counter":                        s.port("host0", 1).SetCounter(99, 0),
		"0 ports":                                errOf(s.AddNode(smp.CA, "new", 0)),
		"no built-in SM":                         start(t, smallTree(), &sim.Config{NoSM: true}).SetSABusy(1),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestRoutesUseEveryLinkOfATree(t *testing.T) {
	topology := threeLevelTree(6)
	s := start(t, topology, nil)
	c := s.smp("host0")
	for _, n := range topology.Nodes {
		if n.Type != smp.Switch {
			continue
		}
		routes := must(c.LinearRoutes(s.ctx, s.route(n.Description)))[1:]
		if used := len(slices.Compact(slices.Sorted(slices.Values(routes)))); used != 7 || slices.Contains(routes, smp.NoPort) {
			t.Errorf("%s uses %d of 7 ports: %v", n.Description, used, routes)
		}
	}
}

func TestHostLeavesAndReturns(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		c, host := s.sa("host0"), s.port("host7", 1)
		notices, events, lid := s.notices(c), s.events(s.open("host7")), host.LID()
		check(host.Unplug())
		check(host.Unplug())
		equal(t, "notices", notices(), []string{"LinkStateChange 12", "GIDOutOfService fe80::2:c903:0:81"})
		equal(t, "nodes", strings.Contains(s.nodeNames(c), "host7"), false)
		fails(t, "path", errOf(c.ResolvePath(s.ctx, sa.PathQuery{DLID: &lid})), sa.ErrNoRecords)

		check(host.Plug())
		equal(t, "notices", notices(), []string{"LinkStateChange 12", "GIDInService fe80::2:c903:0:81"})
		equal(t, "events", events(), []umad.EventKind{umad.EventPortError, umad.EventClientReregister, umad.EventPortActive})
		equal(t, "its old LID", s.describe(s.smp("host0"), smp.ByLID(lid)), "host7")
		equal(t, "LinkDownedCounter", must(pma.Get[pma.PortCounters](s.ctx, s.pma("host0"), s.addr("host7"), 1)).LinkDownedCounter, 1)
	})
}

func TestOldRoutesStandUntilTheSweep(t *testing.T) {
	onSmallTree(t, &sim.Config{SweepDelay: time.Minute}, func(t *testing.T, s subnet) {
		c := s.smp("host0")
		uplink := must(c.LinearRoutes(s.ctx, s.route("leaf0")))[s.lid("host7")]
		check(s.port("leaf0", uplink).Unplug())
		equal(t, "before", s.describe(c, s.route("host7")), "nothing")
		time.Sleep(time.Minute)
		equal(t, "after", s.describe(c, s.route("host7")), "host7")

		check(s.port("leaf0", uplink).Plug())
		equal(t, "a restored link", s.port("leaf0", uplink).State(), mad.PortInit)
		time.Sleep(time.Minute + 1)
		equal(t, "a swept link", s.port("leaf0", uplink).State(), mad.PortActive)
	})
}

func TestCutOffLeafLeavesWithItsHosts(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		check(s.port("leaf3", 3).Unplug())
		check(s.port("leaf3", 4).Unplug())
		equal(t, "nodes", s.nodeNames(s.sa("host0")), "host0 host1 host2 host3 host4 host5 leaf0 leaf1 leaf2 spine0 spine1")
		equal(t, "within the island", s.describe(s.smp("host6"), s.route("host7")), "host7")
		equal(t, "out of the island", s.describe(s.smp("host6"), s.route("host0")), "nothing")
	})
}

func TestAddedNodesJoin(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		c := s.sa("host0")
		notices := s.notices(c, smp.TrapGIDInService)
		edge, host := must(s.AddNode(smp.Switch, "edge", 2)), must(s.AddNode(smp.Router, "router", 1))
		check(host.Connect(s.port("edge", 2)))
		equal(t, "before it is reachable", host.State(), mad.PortInit)
		check(s.port("host7", 1).Unplug())
		check(edge.Connect(s.port("leaf3", 2)))
		equal(t, "notices", notices(), []string{"GIDInService " + s.gid("edge").String(), "GIDInService " + s.gid("router").String()})
		equal(t, "reached", s.describe(s.smp("host0"), smp.ByLID(host.LID())), "router")
		equal(t, "the old cable", s.port("host7", 1).Peer(), sim.Port{})
	})
}

func TestSMAdoptsAFreeLIDAndMendsATakenOne(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		c, host1 := s.smp("host0"), smp.Direct(1, 2)
		check(s.setPort(c, host1, 0, func(p *smp.PortInfo) { p.LID = 100 }))
		equal(t, "free", s.describe(c, smp.ByLID(100)), "host1")
		equal(t, "its record", must(sa.Get(s.ctx, s.sa("host0"), sa.NodeQuery{NodeDescription: new(mad.NewText("host1"))})).LID, 100)
		check(s.setPort(c, host1, 0, func(p *smp.PortInfo) { p.LID = 3 }))
		equal(t, "taken", s.lid("host1"), s.lid("host2"))
		fromIt := sa.PathQuery{SGID: new(s.gid("host1")), DGID: new(s.gid("host7"))}
		equal(t, "a path from it is reversible", must(sa.Get(s.ctx, s.sa("host0"), fromIt)).Reversible, false)
		check(s.port("host7", 1).Unplug())
		equal(t, "mended", s.lid("host1"), 100)
	})
}

func TestSilentSwitchStillForwards(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		c := s.smp("host0")
		check(s.port("leaf3", 0).SetSilent(true))
		equal(t, "the switch", s.describe(c, s.route("leaf3")), "nothing")
		equal(t, "behind it", s.describe(c, s.route("host7")), "host7")
		check(s.port("leaf3", 0).SetSilent(false))
		equal(t, "awake", s.describe(c, s.route("leaf3")), "leaf3")
	})
}

func TestClientsFollowTheSM(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		c := s.sa("host0")
		notices, events := s.notices(c, smp.TrapGIDOutOfService), s.events(s.open("host0"))
		must(c.RegisterService(s.ctx, sa.ServiceRecord{ServiceID: 1}))
		for i, name := range []string{"host5", "host5", "spine1"} {
			check(s.MoveSM(s.port(name, 0)))
			equal(t, "events", events(), []umad.EventKind{umad.EventSMChange, umad.EventClientReregister})
			equal(t, "the SM", each(must(sa.GetTable(s.ctx, c, sa.PortInfoQuery{CapabilityMask: new(smp.CapSM)})),
				func(r sa.PortInfoRecord) mad.LID { return r.EndportLID }), []mad.LID{s.lid(name)})
			equal(t, "SMInfo", must(smp.Get[smp.SMInfo](s.ctx, s.smp("host0"), s.route(name), 0)).GUID, s.port(name, 0).GUID())
			gone := fmt.Sprint("host", i+1)
			check(s.port(gone, 1).Unplug())
			equal(t, "notices", slices.Compact(notices()), []string{"gap", "GIDOutOfService " + s.gid(gone).String()})
		}
		equal(t, "services", must(sa.GetTable[sa.ServiceRecord](s.ctx, c, nil)), nil)
		if s.MoveSM(s.port("host1", 1)) == nil {
			t.Error("the SM moved to a port that is down")
		}
	})
}

func TestStoppedSMLeavesTheFabricAsItIs(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		c, smps := s.sa("host0"), s.smp("host0")
		notices, events := s.notices(c, smp.TrapGIDOutOfService), s.events(s.open("host0"))
		group := must(c.JoinGroup(s.ctx, sa.MCMemberQuery{QKey: new(mad.QKey(1))}))
		must(s.sa("host7").JoinGroup(s.ctx, sa.MCMemberQuery{MGID: &group.MGID}))
		check(s.StopSM())
		check(s.StopSM())
		if errOf(sa.GetTable[sa.NodeRecord](s.ctx, c, nil)) == nil || s.RedirectSA(s.port("host1", 1)) == nil || s.SetSABusy(1) == nil {
			t.Error("the SA still answers, or takes commands")
		}
		fails(t, "SMInfo", errOf(smp.Get[smp.SMInfo](s.ctx, smps, s.route("leaf0"), 0)), mad.StatusError{Status: mad.StatusUnsupportedAttribute})
		equal(t, "IsSM", must(smp.Get[smp.PortInfo](s.ctx, smps, s.route("leaf0"), 0)).CapabilityMask&smp.CapSM, 0)
		equal(t, "routes", s.describe(smps, s.route("host7")), "host7")
		equal(t, "multicast routes", s.flood(smps, s.port("host7", 1), group.MLID), []string{`"host0" port 1`})

		added := must(s.AddNode(smp.CA, "added", 1))
		check(s.port("host5", 1).Unplug())
		check(added.Connect(s.port("leaf2", 2)))
		equal(t, "a new port", fmt.Sprint(added.State(), added.LID()), fmt.Sprint(mad.PortInit, 0))
		equal(t, "events", events(), nil)

		check(s.MoveSM(s.port("leaf0", 0)))
		equal(t, "events after the restart", events(), []umad.EventKind{umad.EventSMChange, umad.EventClientReregister})
		equal(t, "the new port then", s.describe(smps, smp.ByLID(added.LID())), "added")
		equal(t, "nodes", s.nodeNames(c), "host0 host1 host2 host3 host4 host6 host7 leaf0 leaf1 leaf2 leaf3 spine0 spine1 added")
		notices()
		check(added.Unplug())
		equal(t, "notices", notices(), []string{"GIDOutOfService " + s.gid("added").String()})
	})
}

func TestTrapsGoToAnSMThatReplacesTheStoppedOne(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		check(s.StopSM())
		var traps []mad.Trap
		closing(s, must(smp.NewClient(s.ctx, s.open("leaf0"), &smp.Config{OnTrap: func(_ context.Context, _ umad.Addr, n mad.Notice) error {
			traps = append(traps, n.TrapNumber)
			return nil
		}})))
		check(s.port("host7", 1).Unplug())
		synctest.Wait()
		equal(t, "traps", traps, []mad.Trap{smp.TrapLinkStateChange})
	})
}

func TestStandbySMIsListedWhileItRuns(t *testing.T) {
	cfg := &sim.Config{MKey: 7, MKeys: map[mad.GUID]mad.Key{hostGUID(5): 8}}
	onSmallTree(t, cfg, func(t *testing.T, s subnet) {
		c := s.trustedSA("host0")
		list := func() []string {
			time.Sleep(11 * time.Second)
			return each(must(sa.GetTable[sa.SMInfoRecord](s.ctx, c, nil)), func(r sa.SMInfoRecord) string {
				return fmt.Sprint(r.LID, r.SMInfo.SMState, r.SMInfo.Priority, r.SMInfo.SMKey == 0)
			})
		}
		var priority atomic.Uint32
		standby := closing(s, must(smp.NewClient(s.ctx, s.open("host5"), &smp.Config{IsSM: true,
			OnSMInfo: func(context.Context, smp.SMInfoRequest) (smp.SMInfo, error) {
				return smp.SMInfo{GUID: hostGUID(5), SMKey: 1, SMState: smp.SMStandby, Priority: uint8(priority.Load())}, nil
			}})))
		closing(s, must(smp.NewClient(s.ctx, s.open("host6"), &smp.Config{IsSM: true}))) // it gives no SMInfo
		equal(t, "at first", list(), []string{"6 Standby 0 true", "9 Master 0 true"})
		priority.Store(3)
		equal(t, "with a new priority", list(), []string{"6 Standby 3 true", "9 Master 0 true"})
		check(s.port("host5", 1).Unplug())
		equal(t, "unplugged", list(), []string{"9 Master 0 true"})
		check(s.port("host5", 1).Plug())
		check(s.MoveSM(s.port("host1", 1)))
		equal(t, "to the next master", list(), []string{"2 Master 0 true", "6 Standby 3 true"})
		check(standby.Close())
		equal(t, "after its exit", list(), []string{"2 Master 0 true"})
	})
}

func TestEachPortCanHaveItsOwnMKey(t *testing.T) {
	leaf3 := smallTree().Nodes[11].GUID
	onSmallTree(t, &sim.Config{MKey: 7, MKeys: map[mad.GUID]mad.Key{hostGUID(1): 8, hostGUID(2): 0, leaf3: 9}}, func(t *testing.T, s subnet) {
		c := s.smp("host0")
		for key, want := range map[mad.Key]string{7: "nothing host2 host3 nothing", 8: "host1 host2 nothing nothing", 9: "nothing host2 nothing leaf3"} {
			equal(t, "who answers", strings.Join(each([]string{"host1", "host2", "host3", "leaf3"}, func(name string) string {
				return s.describe(c.WithMKey(key), s.route(name))
			}), " "), want)
		}
		record := must(sa.Get(s.ctx, s.trustedSA("host0"), sa.PortInfoQuery{EndportLID: new(s.lid("host1"))}))
		equal(t, "the SA tells a trusted asker", record.PortInfo.MKey, 8)
	})
}

func TestBusyAndRedirectedSA(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		c := s.sa("host0")
		all := s.nodeNames(c)
		check(s.SetSABusy(3))
		equal(t, "when busy", s.nodeNames(c), all)
		check(s.RedirectSA(s.port("host6", 1)))
		equal(t, "when redirected", s.nodeNames(c), all)
		equal(t, "and again", s.nodeNames(c), all)
		equal(t, "busy answers and redirects", [2]uint64{c.Stats().Busy, c.Stats().Redirects}, [2]uint64{3, 1})
		check(s.RedirectSA(s.port("leaf0", 0)))
		fresh := s.sa("host1")
		equal(t, "afterwards", s.nodeNames(fresh), all)
		equal(t, "redirects", fresh.Stats().Redirects, 0)
	})
}

func TestRaise(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		transport, port := s.open("host0"), s.port("host0", 1)
		events, others := s.events(transport), s.events(s.open("host1"))
		smps, admin := closing(s, must(smp.NewClient(s.ctx, transport, nil))), closing(s, must(sa.NewClient(s.ctx, transport, nil)))
		check(port.Raise(umad.Event{Kind: umad.EventQPFatal, QP: 1}))
		var fatal *umad.FatalError
		_, err := sa.GetTable[sa.NodeRecord](s.ctx, admin, nil)
		equal(t, "QP1 has failed", errors.As(err, &fatal), true)
		equal(t, "QP0 has not", s.describe(smps, smp.Direct(1)), "leaf0")
		check(port.Raise(umad.Event{Kind: 77}))
		check(port.Raise(umad.Event{Kind: umad.EventDeviceFatal}))
		equal(t, "events", events(), []umad.EventKind{umad.EventQPFatal, 77, umad.EventDeviceFatal})
		equal(t, "another node's", others(), nil)
		equal(t, "opened again", s.describe(s.smp("host0"), smp.Direct(1)), "leaf0")
	})
}

func TestViolationsAreCountedAndReported(t *testing.T) {
	cfg := &sim.Config{Partitions: []sim.Partition{{PKey: 5, Full: []mad.GUID{hostGUID(1)}, Limited: []mad.GUID{hostGUID(2), hostGUID(3)}}}}
	onSmallTree(t, cfg, func(t *testing.T, s subnet) {
		trusted, untrusted := s.notices(s.trustedSA("host0")), s.notices(s.sa("host7"))
		fails(t, "asking for a security trap", errOf(s.sa("host6").Subscribe(s.ctx, sa.Interest{Traps: []mad.Trap{smp.TrapBadPKey}})), sa.ErrInvalidRequest)
		reaches := func(from, to string, pkey mad.PKey, qkey mad.QKey) bool {
			c := closing(s, must(pma.NewClient(s.ctx, s.open(from), &pma.Config{Agent: umad.Config{Retries: umad.NoRetries}})))
			return errOf(pma.Get[pma.PortCounters](s.ctx, c, umad.Addr{LID: s.lid(to), PKey: pkey, QKey: qkey}, 1)) == nil
		}
		equal(t, "full to limited, limited to full, limited to limited, to an outsider, a wrong Q_Key", []bool{
			reaches("host1", "host2", 5, 0), reaches("host2", "host1", 5, 0), reaches("host2", "host3", 5, 0),
			reaches("host1", "host4", 5, 0), reaches("host1", "host4", 0, 9),
		}, []bool{true, true, false, false, false})
		c := s.smp("host0")
		violations := func() [2]uint16 {
			info := must(smp.Get[smp.PortInfo](s.ctx, c, s.route("host4"), 1))
			return [2]uint16{info.PKeyViolations, info.QKeyViolations}
		}
		equal(t, "the outsider's violations behind its switch", violations(), [2]uint16{0, 1})
		equal(t, "its switch's count", must(pma.Get[pma.PortCounters](s.ctx, s.pma("host0"), s.addr("leaf2"), 1)).PortXmitConstraintErrors, 1)
		check(s.setPort(c, s.route("leaf2"), 1, func(p *smp.PortInfo) { p.PartitionEnforcementOutbound = false }))
		equal(t, "to an outsider whose switch enforces nothing", reaches("host1", "host4", 5, 0), false)
		equal(t, "its violations then", violations(), [2]uint16{1, 1})

		check(c.SetPKeys(s.ctx, s.route("host5"), 1, []mad.PKey{mad.DefaultPKey, 0x8005}))
		equal(t, "from a host that has given itself the P_Key", reaches("host5", "host2", 5, 0), false)
		check(s.port("leaf1", 3).SetCounter(pma.LocalLinkIntegrityErrors, 1))
		want := []string{"BadPKey 4", "SwitchBadPKey 11", "BadQKey 5", "BadPKey 5", "SwitchBadPKey 11", "LinkIntegrity 10"}
		equal(t, "trusted", trusted(), want)
		equal(t, "untrusted", untrusted(), want) // as with OpenSM
	})
}

func TestFabricWithoutCablesOrSwitches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t, pair(fabric.Port{}), nil)
		equal(t, "two adapters", s.nodeNames(s.sa("b")), "a b")
		lone := new(fabric.Topology)
		lone.Add(smp.CA, "lone", 1)
		s = start(t, lone, nil)
		equal(t, "one adapter", s.describe(s.smp(""), smp.Direct()), "lone")
	})
}

// Files give no GUID for a port without a cable, and real adapters are numbered one after another.
func TestMadeUpGUIDHidesNoRealOne(t *testing.T) {
	topology := smallTree()
	first, second := &topology.Nodes[0], &topology.Nodes[1]
	first.Ports = append(first.Ports, fabric.Port{}, fabric.Port{})
	second.GUID, second.Ports[1].GUID = first.GUID+2, first.GUID+3
	s := start(t, topology, nil)
	for _, guid := range []mad.GUID{second.GUID, second.Ports[1].GUID} {
		equal(t, guid.String(), must(must(s.Open(guid, nil)).Info(s.ctx)).Device, "host1")
	}
	equal(t, "path", must(s.sa("host0").ResolvePath(s.ctx, sa.PathQuery{DGID: new(s.gid("host1"))})).DLID, s.lid("host1"))
}
