package sim_test

import (
	"context"
	"fmt"
	"math"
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

func (s subnet) describe(c *smp.Client, r smp.Route) string {
	d, err := smp.Get[smp.NodeDescription](s.ctx, c, r, 0)
	if err != nil {
		fails(s.t, "Get", err, umad.ErrTimeout)
		return "nothing"
	}
	return d.NodeDescription.String()
}

func (s subnet) setPort(c *smp.Client, r smp.Route, num uint32, change func(*smp.PortInfo)) error {
	return errOf(smp.Update(s.ctx, c, r, num, change))
}

// pair returns two adapters, a and b, with one cable between them.
func pair(port fabric.Port) *fabric.Topology {
	t := new(fabric.Topology)
	a, b := fabric.End{Node: t.Add(smp.CA, "a", 1), Port: 1}, fabric.End{Node: t.Add(smp.CA, "b", 1), Port: 1}
	check(t.Connect(fabric.Link{A: a, B: b, Width: port.Width, Speed: port.Speed}))
	for _, end := range []fabric.End{a, b} {
		t.Port(end).BestWidth, t.Port(end).BestSpeed = port.BestWidth, port.BestSpeed
	}
	return t
}

func TestRoutes(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		c := s.smp("host0")
		for route, want := range map[smp.Route]string{
			smp.Direct():                  "host0",
			smp.Direct(1, 3, 4, 2):        "host7",
			smp.Direct(1, 3, 1, 1):        "host0",
			smp.Direct(1, 2, 1):           "nothing", // an adapter does not forward
			smp.Direct(1, 5):              "nothing",
			s.route("spine1"):             "spine1",
			s.route("host0"):              "host0",
			s.route("spine1").Append(4):   "leaf3",
			s.route("leaf0").Append(1):    "host0",
			s.route("leaf2").Append(3, 2): "leaf1",
			s.route("host1").Append(1):    "nothing",
			smp.ByLID(999):                "nothing",
		} {
			equal(t, route.String(), s.describe(c, route), want)
		}
		equal(t, "from a switch", s.describe(s.smp("spine0"), smp.Direct(2, 1)), "host2")
	})
}

// The expected values follow Linux's drivers/infiniband/core/smi.c.
func TestHopPointerAndReturnPath(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		binding := umad.Binding{Class: mad.ClassSMDirected, Version: 1}
		client := s.bind(s.open("host0"), binding)
		binding.Methods = []mad.Method{mad.MethodGet}
		server := s.bind(s.open("host7"), binding)
		request := directed(1, 1, 3, 4, 2)
		request.Data[17] = 0x20 // SMInfo, which is left to the host
		check(client.Send(s.ctx, &request))

		p, _ := s.recv(server)
		equal(t, "pointer and count on arrival", p.Data[6:8], []byte{5, 4})
		equal(t, "return path", p.Data[192:197], []byte{0, 1, 1, 3, 1})
		p.Data[3] = byte(mad.MethodGetResp)
		if server.Send(s.ctx, &p) == nil {
			t.Error("an answer without the direction bit was sent")
		}
		p.Data[4] |= 0x80
		check(server.Send(s.ctx, &p))
		p, _ = s.recv(client)
		equal(t, "pointer and count on return", p.Data[6:8], []byte{0, 4})
	})
}

func TestUnconfiguredFabricAndPortStates(t *testing.T) {
	onSmallTree(t, &sim.Config{NoSM: true}, func(t *testing.T, s subnet) {
		transport := s.open("host0")
		c, events := s.smp("host0"), s.events(transport)
		info := must(transport.Info(s.ctx))
		equal(t, "local port", fmt.Sprint(info.State, info.LID, info.SM == umad.Addr{}), "Initialize 0 true")
		equal(t, "by LID", s.describe(c, smp.ByLID(1)), "nothing")
		equal(t, "by path", s.describe(c, smp.Direct(1, 3)), "spine0")

		for i, step := range []struct {
			command, state mad.PortState
			refused        bool
		}{
			{mad.PortActive, mad.PortInit, true},
			{mad.PortInit, mad.PortInit, true},
			{mad.PortArmed, mad.PortArmed, false},
			{mad.PortArmed, mad.PortArmed, true},
			{mad.PortActive, mad.PortActive, false},
			{mad.PortArmed, mad.PortActive, true},
			{mad.PortDown, mad.PortInit, false},
		} {
			err := s.setPort(c, smp.Direct(), 0, func(p *smp.PortInfo) { p.PortState = step.command })
			equal(t, fmt.Sprint("step ", i), fmt.Sprint(s.port("host0", 1).State(), err != nil), fmt.Sprint(step.state, step.refused))
		}
		check(s.setPort(c, smp.Direct(), 0, func(p *smp.PortInfo) {
			p.LID, p.MasterSMLID, p.GIDPrefix, p.ClientReregister = 5, 6, 0xfec0<<48, true
		}))
		equal(t, "events", events(), []umad.EventKind{
			umad.EventPortActive, umad.EventPortError, umad.EventGIDChange, umad.EventLIDChange, umad.EventSMChange, umad.EventClientReregister,
		})
	})
}

func TestInvalidSetsChangeNothing(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		c, host := s.smp("host0"), s.route("host7")
		before := must(smp.Get[smp.PortInfo](s.ctx, c, host, 1))
		fails(t, "an echo of a Get", errOf(smp.Set(s.ctx, c, host, 1, before)), errInvalidValue)
		for name, change := range map[string]func(*smp.PortInfo){
			"multicast LID": func(p *smp.PortInfo) { p.LID = 0xc000 },
			"width":         func(p *smp.PortInfo) { p.LinkWidthEnabled = mad.Width12x },
			"speed":         func(p *smp.PortInfo) { p.LinkSpeedExtEnabled = smp.LinkSpeedExtNDR },
			"MTU":           func(p *smp.PortInfo) { p.NeighborMTU = 6 },
			"lanes":         func(p *smp.PortInfo) { p.OperationalVLs = smp.VL0To14 },
		} {
			fails(t, name, s.setPort(c, host, 1, func(p *smp.PortInfo) { p.HOQLife = 3; change(p) }), errInvalidValue)
		}
		equal(t, "PortInfo", must(smp.Get[smp.PortInfo](s.ctx, c, host, 1)), before)
	})
}

func TestBadModifiers(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		c := s.smp("host0")
		for _, r := range []struct {
			attr      mad.Attribute
			last, bad uint32
		}{
			{new(smp.PortInfo), 4, 5},
			{new(smp.PortInfo), 4, 0x100},
			{new(smp.PortInfoExtended), 4, 5},
			{new(smp.MlnxExtPortInfo), 4, 5},
			{new(smp.GUIDInfo), 0, 1},
			{new(smp.PKeyTable), 0, 1},
			{new(smp.PKeyTable), 4<<16 | 1, 4<<16 | 2},
			{new(smp.SLtoVLMappingTable), 0x404, 0x504},
			{new(smp.VLArbitrationTable), 3<<16 | 4, 2<<16 | 4},
			{new(smp.LinearForwardingTable), 767, 768},
			{new(smp.MulticastForwardingTable), 31, 32},
			{new(smp.MulticastForwardingTable), 0, 1 << 28},
		} {
			check(c.Do(s.ctx, mad.MethodGet, s.route("leaf1"), r.last, r.attr))
			fails(t, fmt.Sprintf("%T %#x", r.attr, r.bad), c.Do(s.ctx, mad.MethodGet, s.route("leaf1"), r.bad, r.attr), errInvalidValue)
		}
	})
}

func TestSetsAreKept(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		c, host := s.smp("host0"), s.route("host7")
		must(smp.Set(s.ctx, c, host, 0, smp.NodeDescription{NodeDescription: mad.NewText("renamed")}))
		equal(t, "description", s.describe(c, host), "renamed")
		must(smp.Set(s.ctx, c, host, 0, smp.LedInfo{LedMask: true}))
		equal(t, "light", must(smp.Get[smp.LedInfo](s.ctx, c, host, 0)).LedMask, true)
		must(smp.Set(s.ctx, c, host, 0, smp.SLtoVLMappingTable{VLs: [16]smp.VL{7, 15}}))
		equal(t, "lanes", must(smp.Get[smp.SLtoVLMappingTable](s.ctx, c, host, 0)).VLs, [16]smp.VL{7, 15})
		must(smp.Update(s.ctx, c, host, 1, func(p *smp.PortInfoExtended) { p.EDRFECModeEnabled = 1 }))
		equal(t, "FEC", must(smp.Get[smp.PortInfoExtended](s.ctx, c, host, 1)).EDRFECModeEnabled, 1)

		must(smp.Set(s.ctx, c, host, 0, smp.GUIDInfo{GUIDs: [8]mad.GUID{0xbad, 0, 0xa11a5}}))
		check(c.SetPKeys(s.ctx, host, 0, []mad.PKey{0x8001, 0xffff}))
		info := must(s.open("host7").Info(s.ctx))
		equal(t, "GIDs", info.GIDs, []mad.GID{s.gid("host7"), {}, mad.NewGID(mad.DefaultSubnetPrefix, 0xa11a5)})
		equal(t, "P_Keys", info.PKeys, []mad.PKey{0x8001, 0xffff})
	})
}

func TestEveryWidthAndSpeedReadsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for width := mad.Width1x; width <= mad.Width2x; width <<= 1 {
			for speed := mad.SpeedSDR; speed <= mad.SpeedXDR; speed <<= 1 {
				s := start(t, pair(fabric.Port{Width: width, Speed: speed}), nil)
				link := must(s.smp("a").Link(s.ctx, smp.Direct(1), 1))
				best := max(width, mad.Width4x) // 1x is a bad cable
				if speed == mad.SpeedXDR {
					best = width // but XDR has links of one lane by design
				}
				equal(t, "active and best", fmt.Sprint(link.Width, link.Speed, link.SupportedWidths.Widest(), link.SupportedSpeeds.Fastest()),
					fmt.Sprint(width, speed, best, speed))
			}
		}
	})
}

func TestLinksTrainToWhatIsEnabledAndWhatTheCableCarries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t, pair(fabric.Port{Width: mad.Width1x, Speed: mad.SpeedDDR, BestWidth: mad.Width4x, BestSpeed: mad.SpeedHDR}), nil)
		c := s.smp("a")
		rate := func() string {
			link := must(c.Link(s.ctx, smp.Direct(), 1))
			return fmt.Sprint(link.Width, link.Speed)
		}
		equal(t, "as in the topology", rate(), "1x DDR")
		check(s.port("b", 1).Degrade(mad.Width2x, 0))
		equal(t, "with two lanes", rate(), "2x HDR")
		check(s.port("b", 1).Degrade(0, 0))
		check(s.setPort(c, smp.Direct(), 1, func(p *smp.PortInfo) { p.LinkSpeedExtEnabled = smp.LinkSpeedExtOff }))
		equal(t, "before it trains", rate(), "4x HDR")
		check(s.setPort(c, smp.Direct(), 1, func(p *smp.PortInfo) { p.PhysState = smp.PhysPolling }))
		equal(t, "after it trains", rate(), "4x QDR")

		check(s.setPort(c, smp.Direct(1), 1, func(p *smp.PortInfo) { p.PhysState = smp.PhysDisabled }))
		equal(t, "beside a disabled port", s.port("a", 1).State(), mad.PortDown)
		check(s.setPort(s.smp("b"), smp.Direct(), 1, func(p *smp.PortInfo) { p.PhysState = smp.PhysPolling }))
		equal(t, "enabled again", s.port("a", 1).State(), mad.PortActive)
	})
}

func TestMKey(t *testing.T) {
	onSmallTree(t, &sim.Config{MKey: 0x1234}, func(t *testing.T, s subnet) {
		stranger, host := s.smp("host0"), s.route("host7")
		owner := stranger.WithMKey(0x1234)
		key := func(c *smp.Client) uint64 { return uint64(must(smp.Get[smp.PortInfo](s.ctx, c, host, 1)).MKey) }
		equal(t, "Get without the key", s.describe(stranger, host), "nothing")
		equal(t, "violations", must(smp.Get[smp.PortInfo](s.ctx, owner, host, 1)).MKeyViolations, 4)
		reports := collect(must(s.trustedSA("host1").Subscribe(s.ctx, sa.Interest{})).Events(s.ctx))
		s.describe(stranger, smp.Direct(1, 3, 4))
		trap := smp.Details(&reports()[0].Notice).(*smp.BadMKeyDetails)
		equal(t, "trap 256", fmt.Sprint(trap.Method, trap.AttributeID), "Get 0x0010")
		equal(t, "its return path", trap.DRReturnPath[1:][:trap.DRHopCount], []mad.PortNum{1, 1, 3})
		equal(t, "key for its owner", key(owner), 0x1234)

		check(s.setPort(owner, host, 1, func(p *smp.PortInfo) { p.MKeyProtectBits, p.MKeyLeasePeriod = 1, 60 }))
		equal(t, "key at protection 1", key(stranger), 0)
		fails(t, "Set without the key", errOf(smp.Set(s.ctx, stranger, host, 0, smp.LedInfo{})), umad.ErrTimeout)
		time.Sleep(50 * time.Second)
		equal(t, "key within the lease", key(stranger), 0)
		time.Sleep(10 * time.Second)
		equal(t, "key after the lease", key(stranger), 0x1234)

		for c, want := range map[*sa.Client]uint64{s.sa("host0"): 0, s.trustedSA("host0"): 0x1234} {
			equal(t, "key from the SA", uint64(must(sa.Get(s.ctx, c, sa.PortInfoQuery{EndportLID: new(s.lid("host7"))})).PortInfo.MKey), want)
		}
	})
}

func TestForwardingTablesDecideTheRoute(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		c, target := s.smp("host0"), s.lid("host7")
		setRoute := func(name string, out mad.PortNum) {
			must(smp.Update(s.ctx, c, s.route(name), 0, func(b *smp.LinearForwardingTable) { b.Ports[target] = out }))
		}
		setRoute("leaf0", smp.NoPort)
		equal(t, "with no route", s.describe(c, smp.ByLID(target)), "nothing")
		equal(t, "others", s.describe(c, s.route("host6")), "host6")
		must(s.pma("host0").Counters(s.ctx, s.addr("host6"), 1))
		fails(t, "to the PMA", errOf(s.pma("host0").Counters(s.ctx, s.addr("host7"), 1)), umad.ErrTimeout)
		equal(t, "mapping errors", must(pma.Get[pma.PortRcvErrorDetails](s.ctx, s.pma("host0"), s.addr("leaf0"), 1)).PortDLIDMappingErrors, 8)

		setRoute("leaf0", 3)
		setRoute("spine0", 2)
		setRoute("leaf1", 4)
		setRoute("spine1", 1)
		equal(t, "in a circle", s.describe(c, smp.ByLID(target)), "nothing")
		check(s.port("host6", 1).Unplug())
		equal(t, "after a sweep", s.describe(c, smp.ByLID(target)), "host7")
	})
}

func TestCountersMoveSaturateAndReset(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		c, smps, leaf := s.pma("host0"), s.smp("host0"), s.addr("leaf3")
		for range 5 {
			s.describe(smps, s.route("host7"))
		}
		basic := func() pma.PortCounters { return must(pma.Get[pma.PortCounters](s.ctx, c, leaf, 2)) }
		equal(t, "traffic", basic(), pma.PortCounters{PortSelect: 2, PortXmitPkts: 5, PortRcvPkts: 5, PortXmitData: 5 * 72, PortRcvData: 5 * 72})

		for counter := pma.SymbolErrorCounter; counter <= pma.PortMulticastRcvPkts; counter++ {
			check(s.port("leaf3", 2).SetCounter(counter, math.MaxUint64-1))
		}
		s.describe(smps, s.route("host7"))
		got := basic()
		equal(t, "saturated", fmt.Sprint(got.SymbolErrorCounter, got.LinkDownedCounter, got.LocalLinkIntegrityErrors, got.PortXmitData), "65535 255 15 4294967295")
		equal(t, "saturated at 64 bits", must(c.Counters(s.ctx, leaf, 2)).Saturated(pma.PortXmitData), true)

		for counter := pma.SymbolErrorCounter; counter <= pma.PortMulticastRcvPkts; counter++ {
			check(c.Reset(s.ctx, leaf, 2, counter))
			for other, value := range must(c.Counters(s.ctx, leaf, 2)).All() {
				if (value == 0) != (other <= counter) {
					t.Fatalf("after resetting up to %v, %v is %d", counter, other, value)
				}
			}
		}
		equal(t, "all reset", basic(), pma.PortCounters{PortSelect: 2})
	})
}

func TestOwnSMGetsTrapsUntilItRepressesThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t, smallTree(), &sim.Config{NoSM: true})
		traps := make(chan string, 100)
		onTrap := func(_ context.Context, _ umad.Addr, n mad.Notice) error {
			if traps <- fmt.Sprint(n.TrapNumber, " from ", n.IssuerLID); len(traps) < 2 {
				return umad.ErrNoReply
			}
			return nil
		}
		c := closing(s, must(smp.NewClient(s.ctx, s.open("host0"), &smp.Config{IsSM: true, OnTrap: onTrap})))
		check(s.setPort(c, smp.Direct(), 0, func(p *smp.PortInfo) { p.LID = 1 }))
		check(s.setPort(c, smp.Direct(1), 0, func(p *smp.PortInfo) { p.LID, p.MasterSMLID = 2, 1 }))
		check(c.SetLinearRoutes(s.ctx, smp.Direct(1), []mad.PortNum{smp.NoPort, 1, 0}))
		equal(t, "IsSM", must(smp.Get[smp.PortInfo](s.ctx, c, smp.Direct(), 0)).CapabilityMask&smp.CapSM, smp.CapSM)
		must(smp.Update(s.ctx, c, smp.Direct(1), 0, func(i *smp.SwitchInfo) { i.PortStateChange = true }))

		check(s.port("host1", 1).Unplug())
		time.Sleep(time.Minute)
		equal(t, "traps", len(traps), 2)
		equal(t, "trap", <-traps, "128 from 2")
		equal(t, "PortStateChange", must(smp.Get[smp.SwitchInfo](s.ctx, c, smp.Direct(1), 0)).PortStateChange, true)
	})
}

// No request, however garbled, may panic or hang a node or the SA.
func FuzzRequests(f *testing.F) {
	for _, s := range append(append(smp.Schemas(), pma.Schemas()...), sa.Schemas()...) {
		for _, method := range []mad.Method{mad.MethodGet, mad.MethodSet} {
			h := mad.Header{Class: s.Class, ClassVersion: 1, Method: method, AttributeID: s.ID, Modifier: 1}
			if s.Class == mad.ClassSA {
				h.ClassVersion = 2
			}
			f.Add(uint16(9), encode(h, nil, pattern(64)))
		}
	}
	f.Add(uint16(mad.PermissiveLID), directed(1, 1, 3, 4, 2).Data)
	f.Fuzz(func(t *testing.T, lid uint16, data []byte) {
		onSmallTree(t, nil, func(t *testing.T, s subnet) {
			p := umad.Packet{Addr: umad.Addr{LID: mad.LID(lid), QP: 1}, Data: data, Timeout: time.Second}
			class := mad.ClassSA
			if len(data) > 1 && mad.Class(data[1]).IsSM() {
				class, p.Addr.QP = mad.ClassSM, 0
			}
			c := s.bind(s.openWith("host0", umad.Features{Retry: true, RMPP: true}), umad.Binding{Class: class})
			if c.Send(s.ctx, &p) == nil {
				s.recv(c)
			}
			check(s.port("host5", 1).Unplug()) // a sweep must cope with whatever was Set
		})
	})
}
