package sim_test

import (
	"errors"
	"fmt"
	"math"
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

// A thermometer is an attribute of a user's own.
type thermometer struct{ PortSelect, Celsius uint8 }

var thermometerSchema = &mad.Schema{Name: "Thermometer", Class: vendorClass, OUI: vendorOUI, ID: 0x50, Size: 2, Fields: []mad.Field{
	{Name: "PortSelect", Width: 8}, {Name: "Celsius", Offset: 8, Width: 8},
}}

func (*thermometer) Schema() *mad.Schema { return thermometerSchema }
func (a *thermometer) AppendBinary(b []byte) ([]byte, error) {
	return append(b, a.PortSelect, a.Celsius), nil
}

func (a *thermometer) UnmarshalBinary(b []byte) error {
	*a = thermometer{b[0], b[1]}
	return nil
}

// thermometers returns a function that sends host0's requests, and gives the reading or the error's cause.
func (s subnet) thermometers() func(method mad.Method, node string, modifier uint32, a thermometer) string {
	agent := closing(s, must(umad.NewAgent(s.ctx, s.open("host0"), vendorBinding(), nil)))
	return func(method mad.Method, node string, modifier uint32, a thermometer) string {
		req := umad.Message{Addr: s.addr(node), Header: mad.Header{Method: method, AttributeID: 0x50, Modifier: modifier}, Data: must(a.AppendBinary(nil))}
		var resp umad.Message
		err := agent.Do(s.ctx, &req, &resp)
		if refusal, ok := errors.AsType[mad.StatusError](err); ok {
			return fmt.Sprintf("status %#x", uint16(refusal.Status))
		} else if errors.Is(err, umad.ErrTimeout) {
			return "silence"
		}
		check(err)
		return fmt.Sprint(resp.Data[1])
	}
}

func TestANodeKeepsAnAttributeOfAnyClass(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		ask, leaf := s.thermometers(), s.port("leaf3", 0)
		check(leaf.SetAttribute(0, 7, &thermometer{PortSelect: 1, Celsius: 41}))
		check(leaf.SetAttribute(0, 7, &thermometer{PortSelect: 2, Celsius: 42}))
		equal(t, "readings", []string{
			ask(mad.MethodGet, "leaf3", 7, thermometer{PortSelect: 1}),
			ask(mad.MethodSet, "leaf3", 7, thermometer{PortSelect: 1, Celsius: 50}),
			ask(mad.MethodGet, "leaf3", 7, thermometer{PortSelect: 1}),
			ask(mad.MethodGet, "leaf3", 7, thermometer{PortSelect: 2}),
			ask(mad.MethodGet, "leaf3", 7, thermometer{PortSelect: 3}),
			ask(mad.MethodGet, "leaf3", 8, thermometer{PortSelect: 1}),
			ask(mad.MethodGet, "leaf2", 7, thermometer{PortSelect: 1}),
		}, []string{"41", "50", "50", "42", "status 0xc", "status 0xc", "status 0xc"})

		standby := smp.SMInfo{GUID: hostGUID(5), SMState: smp.SMStandby}
		check(s.port("host5", 0).SetAttribute(0, 0, &standby))
		equal(t, "SMInfo by a directed route", must(smp.Get[smp.SMInfo](s.ctx, s.smp("host4"), smp.Direct(1, 2), 0)), standby)
		old := mad.ClassPortInfo{BaseVersion: 1, ClassVersion: 1}
		check(leaf.SetAttribute(mad.ClassPerf, 0, &old))
		got := mad.ClassPortInfo{CapabilityMask: 1}
		check(s.pma("host0").Do(s.ctx, mad.MethodGet, s.addr("leaf3"), 0, &got))
		equal(t, "the PMA's ClassPortInfo", got, old)
	})
}

func TestOneFunctionServesEveryNode(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		ask := s.thermometers()
		check(s.port("host7", 0).SetAttribute(0, 0, &thermometer{Celsius: 20}))
		remove := must(sim.Handle(s.Fabric, 0, func(req sim.Request, a *thermometer) error {
			if req.NodeType != smp.Switch {
				return errors.ErrUnsupported
			}
			a.Celsius = 10*uint8(req.Port.Num()) + a.PortSelect
			return []error{nil, umad.ErrNoReply, mad.StatusError{Status: 0x100}, errors.New("broken")}[req.Modifier]
		}))
		equal(t, "readings", []string{
			ask(mad.MethodGet, "leaf0", 0, thermometer{PortSelect: 4}),
			ask(mad.MethodGet, "spine1", 0, thermometer{PortSelect: 2}),
			ask(mad.MethodGet, "leaf0", 1, thermometer{}),
			ask(mad.MethodGet, "leaf0", 2, thermometer{}),
			ask(mad.MethodGet, "leaf0", 3, thermometer{}),
			ask(mad.MethodGet, "host7", 0, thermometer{}),
			ask(mad.MethodGet, "host6", 0, thermometer{}),
		}, []string{"14", "12", "silence", "status 0x100", "status 0x1c", "20", "status 0xc"})
		remove()
		equal(t, "once removed", ask(mad.MethodGet, "leaf0", 0, thermometer{}), "status 0xc")
	})
}

// A keyed attribute starts after the key of class 0x0a, and has a class version of its own.
type keyed struct{ thermometer }

func (*keyed) Schema() *mad.Schema {
	return &mad.Schema{Name: "Keyed", Class: 0x0a, ClassVersion: 3, ID: 0x50, Offset: 32, Size: 2}
}

func TestTheSchemaSaysWhichRequestsAreForAnAttribute(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		check(s.port("leaf0", 0).SetAttribute(0, 0, &thermometer{Celsius: 41}))
		check(s.port("leaf0", 0).SetAttribute(0, 0, &keyed{thermometer{Celsius: 42}}))
		get := func(class mad.Class, version uint8, classHeader []byte, at int) string {
			c := s.bind(s.open("host0"), umad.Binding{Class: class, Version: version, OUI: vendorOUI})
			h := mad.Header{Class: class, ClassVersion: version, Method: mad.MethodGet, AttributeID: 0x50}
			check(c.Send(s.ctx, &umad.Packet{Addr: s.addr("leaf0"), Data: encode(h, classHeader, nil), Timeout: time.Second}))
			p, _ := s.recv(c)
			return fmt.Sprint(uint16(headerOf(p).Status), p.Data[at])
		}
		equal(t, "status and reading", []string{
			get(vendorClass, 1, []byte{0, 2, 3, 4}, 41), get(vendorClass, 1, []byte{0, 2, 3, 5}, 41), get(0x0a, 3, nil, 33), get(0x0a, 1, nil, 33),
		}, []string{"0 41", "12 0", "0 42", "12 0"})
	})
}

func TestAServedSMPStillNeedsTheMKey(t *testing.T) {
	onSmallTree(t, &sim.Config{MKey: 5}, func(t *testing.T, s subnet) {
		must(sim.Handle(s.Fabric, 0, func(req sim.Request, a *smp.LedInfo) error {
			a.LedMask = req.Key == 5
			return nil
		}))
		fails(t, "without it", errOf(smp.Get[smp.LedInfo](s.ctx, s.smp("host0"), smp.Direct(1), 0)), umad.ErrTimeout)
		keyed := closing(s, must(smp.NewClient(s.ctx, s.open("host0"), &smp.Config{MKey: 5})))
		equal(t, "with it", must(smp.Get[smp.LedInfo](s.ctx, keyed, smp.Direct(1), 0)).LedMask, true)
	})
}

func TestAGivenPortInfoReadsBackAndLivesOn(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		c, host, route := s.smp("host0"), s.port("host1", 0), smp.Direct(1, 2)
		port := must(smp.Get[smp.PortInfo](s.ctx, c, route, 0))
		port.CapabilityMask, port.GUIDCap, port.LinkSpeedActive, port.PortState = smp.CapExtendedSpeeds, 128, 1, mad.PortArmed
		node := must(smp.Get[smp.NodeInfo](s.ctx, c, route, 0))
		node.Revision, node.PartitionCap = 7, 128
		check(errors.Join(host.SetAttribute(0, 0, &port), host.SetAttribute(0, 0, &node)))

		equal(t, "PortInfo", must(smp.Get[smp.PortInfo](s.ctx, c, route, 1)), port)
		equal(t, "NodeInfo", must(smp.Get[smp.NodeInfo](s.ctx, c, route, 0)), node)
		equal(t, "in the SA", must(sa.Get(s.ctx, s.sa("host0"), sa.NodeQuery{LID: new(host.LID())})).NodeInfo, node)
		must(smp.Set(s.ctx, c, route, 3, smp.PKeyTable{}))
		must(smp.Set(s.ctx, c, route, 15, smp.GUIDInfo{}))

		check(host.Degrade(mad.Width1x, 0))
		after := must(smp.Get[smp.PortInfo](s.ctx, c, route, 0))
		equal(t, "after training again", fmt.Sprint(after.LinkWidthActive, after.PortState, after.GUIDCap), fmt.Sprint(mad.Width1x, mad.PortActive, 128))
	})
}

func TestCountersTakeValuesAndGrow(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		c, p, leaf := s.pma("host0"), s.port("leaf3", 2), s.addr("leaf3")
		read := func() [3]uint64 {
			basic, extended := pma.PortCounters{PortSelect: 2}, pma.PortCountersExtended{PortSelect: 2}
			check(errors.Join(c.Do(s.ctx, mad.MethodGet, leaf, 0, &basic), c.Do(s.ctx, mad.MethodGet, leaf, 0, &extended)))
			return [...]uint64{uint64(basic.SymbolErrorCounter), extended.SymbolErrorCounter, extended.PortXmitWait}
		}
		check(p.SetAttribute(0, 0, &pma.PortCounters{PortSelect: 2, SymbolErrorCounter: 10}))
		check(p.SetAttribute(0, 0, &pma.PortCountersExtended{PortSelect: 2, SymbolErrorCounter: 100}))
		check(p.SetCounterRate(pma.SymbolErrorCounter, 0.5))
		check(p.SetCounterRate(pma.PortXmitWait, math.MaxFloat64))
		for range 5 { // reading must not lose the fractions
			time.Sleep(time.Second)
			read()
		}
		equal(t, "after 5 s", read(), [...]uint64{12, 102, math.MaxUint64})
		check(c.Do(s.ctx, mad.MethodSet, leaf, 0, &pma.PortCounters{PortSelect: 2, CounterSelect: 1}))
		time.Sleep(3 * time.Second)
		check(p.SetCounterRate(pma.SymbolErrorCounter, 0))
		time.Sleep(time.Hour)
		equal(t, "after a reset, 3 s and a stop", read(), [...]uint64{2, 104, math.MaxUint64})

		details := pma.PortRcvErrorDetails{PortSelect: 2, PortLocalPhysicalErrors: 1, PortLoopingErrors: 6}
		check(p.SetAttribute(0, 0, &details))
		got := pma.PortRcvErrorDetails{PortSelect: 2}
		check(c.Do(s.ctx, mad.MethodGet, leaf, 0, &got))
		equal(t, "details", got, details)
	})
}

func TestForwardingEntriesStayAsSet(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		c, paths, leaf := s.smp("host0"), s.sa("host0"), s.port("leaf0", 0)
		toHost7 := sa.PathQuery{SLID: new(s.lid("host0")), DLID: new(s.lid("host7"))}
		check(leaf.SetLinearRoutes(s.lid("host7"), smp.NoPort))
		check(s.port("leaf0", 3).Unplug()) // a sweep, which must still reroute the rest of the block
		fails(t, "into the hole", errOf(smp.Get[smp.NodeInfo](s.ctx, c, s.route("host7"), 0)), umad.ErrTimeout)
		fails(t, "its path", errOf(sa.Get(s.ctx, paths, toHost7)), sa.ErrNoRecords)
		equal(t, "its neighbours", s.describe(c, s.route("host6"))+s.describe(c, s.route("host5")), "host6host5")

		check(leaf.ResetLinearRoutes())
		equal(t, "after a reset", s.describe(c, s.route("host7")), "host7")
		must(sa.Get(s.ctx, paths, toHost7))
	})
}

func TestAnEntryAboveTheSubnetsLIDsOutlastsASweep(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		check(s.port("leaf0", 0).SetLinearRoutes(100, 2))
		check(s.port("host7", 1).Unplug())
		routes := must(s.smp("host0").LinearRoutes(s.ctx, s.route("leaf0")))
		equal(t, "entries from LID 99", routes[99:], []mad.PortNum{smp.NoPort, 2})
	})
}

func TestStateThatANodeCannotHoldIsRefused(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		host, leaf := s.port("host0", 0), s.port("leaf0", 0)
		for want, err := range map[string]error{
			"is not a switch":       host.SetLinearRoutes(1, 1),
			") is not a switch":     host.SetAttribute(0, 0, new(smp.SwitchInfo)),
			"last unicast LID":      leaf.SetLinearRoutes(mad.MaxUnicastLID, 1, 1),
			"no such port or block": leaf.SetAttribute(0, 5, new(smp.PortInfo)),
			"one must be given":     leaf.SetAttribute(0, 0, new(mad.ClassPortInfo)),
			"belongs to class":      leaf.SetAttribute(mad.ClassPerf, 0, new(smp.NodeInfo)),
			"do not fit":            leaf.SetAttribute(mad.ClassSM, 0, new(mad.ClassPortInfo)),
			"is nil":                leaf.SetAttribute(0, 0, nil),
			"must be finite":        leaf.SetCounterRate(pma.PortXmitWait, math.NaN()),
			"no such counter":       leaf.SetCounterRate(200, 1),
			"needs a function":      errOf(sim.Handle[thermometer](s.Fabric, 0, nil)),
		} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	})
}
