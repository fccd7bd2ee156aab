package fabric

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/mellanox"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/smp"
)

// A sketch is a snapshot of fattree:4 that no fabric was asked for. A leaf has its hosts on ports 1 and
// 2, and the spines on 3 and 4. It was taken from host0, and leaf0 runs the SM.
type sketch struct{ *Snapshot }

func healthySketch(seconds int) sketch {
	t, err := FatTree(4, nil)
	if err != nil {
		panic(err)
	}
	s := sketch{newSnapshot(t)}
	for e, p := range t.ports() {
		n := &t.Nodes[e.Node]
		s.Nodes[e.Node].NodeInfo = smp.NodeInfo{NodeType: n.Type, NodeGUID: n.GUID, NumPorts: uint8(n.NumPorts())}
		p.State, t.EndPort(e).LID = mad.PortActive, mad.LID(e.Node+1)
		*s.Port(e) = PortSnapshot{PortCounters: new(pma.PortCounters), CountersTime: time.Unix(int64(seconds), 0)}
	}
	s.Local, s.Port(s.at("leaf0", 0)).SMInfo = s.at("host0", 1), &smp.SMInfo{SMState: smp.SMMaster}
	return s
}

func (s sketch) at(name string, port mad.PortNum) End {
	return End{NodeID(slices.IndexFunc(s.Topology.Nodes, func(n Node) bool { return n.Description == name })), port}
}

func (s sketch) port(name string, port mad.PortNum) *Port { return s.Topology.Port(s.at(name, port)) }

func (s sketch) counters(name string, port mad.PortNum) *pma.PortCounters {
	return s.Port(s.at(name, port)).PortCounters
}

func (s sketch) unplug(name string, port mad.PortNum) {
	near := s.port(name, port)
	for _, p := range []*Port{s.Topology.Port(near.Peer), near} {
		p.Peer, p.State, p.Width, p.Speed = End{}, mad.PortDown, 0, 0
	}
}

func (s sketch) rate(name string, port mad.PortNum, width mad.Width, speed mad.Speed) {
	s.Topology.join(Link{s.at(name, port), s.port(name, port).Peer, width, speed})
}

// plug joins two ports, whatever they led to.
func (s sketch) plug(a string, aPort mad.PortNum, b string, bPort mad.PortNum) {
	s.Topology.join(Link{s.at(a, aPort), s.at(b, bPort), mad.Width4x, mad.SpeedEDR})
}

// route gives each switch a table of shortest ways.
func (s sketch) route() {
	t := s.Topology
	for i, n := range t.Nodes {
		if n.Type == smp.Switch {
			s.Nodes[i].LinearRoutes = slices.Repeat([]mad.PortNum{smp.NoPort}, len(t.Nodes)+1)
			s.Nodes[i].LinearRoutes[i+1] = 0
		}
	}
	for target := range t.Nodes {
		for queue := []NodeID{NodeID(target)}; len(queue) > 0; queue = queue[1:] {
			for _, p := range t.Nodes[queue[0]].Ports {
				if table := s.Nodes[p.Peer.Node].LinearRoutes; p.Linked() && table != nil && table[target+1] == smp.NoPort {
					table[target+1], queue = p.Peer.Port, append(queue, p.Peer.Node)
				}
			}
		}
	}
}

// A ruleCase spoils a healthy fabric, of which an Interval also has an earlier reading.
type ruleCase struct {
	rule  string
	cfg   CheckConfig
	spoil func(sketch)
	// want has a line for each finding, such as "Narrow leaf0[2] host1[1]", and says is in one's text.
	want, says string
	only       string // the host to judge, if not the whole fabric
	warns      bool
}

var (
	errSketched = errors.New("as sketched")
	tenSeconds  = CheckConfig{Interval: 10 * time.Second}
	withRoutes  = CheckConfig{Routes: true}
)

var ruleCases = []ruleCase{
	{rule: "discovery", want: "Silent leaf1[1]", says: "the node beyond it does not answer: as sketched", spoil: func(s sketch) {
		s.unplug("leaf1", 1)
		s.port("leaf1", 1).State = mad.PortActive
		s.Topology.Failures = []Failure{{Fault: Silent, At: s.at("leaf1", 1), Err: errSketched}}
	}},
	{rule: "discovery", want: "Unreadable host0[1]", says: "partial", spoil: func(s sketch) { s.omit(PartFile, s.Local, errSketched) }},
	{rule: "GUIDs", want: "DuplicateGUID host1[1] host2[1]", spoil: func(s sketch) { s.port("host2", 1).GUID = s.port("host1", 1).GUID }},
	{rule: "LIDs", want: "DuplicateLID host1[1] host2[1]", spoil: func(s sketch) {
		s.port("host2", 1).LID = s.port("host1", 1).LID
		s.Port(s.at("host2", 1)).PortCounters = nil
	}},
	{rule: "links", want: "Narrow host1[1] leaf0[2]\nSlow host1[1] leaf0[2]", spoil: func(s sketch) {
		s.port("host1", 1).BestWidth, s.port("host1", 1).BestSpeed = mad.Width12x, mad.SpeedNDR
	}},
	{rule: "links", want: "Inactive host1[1] leaf0[2]", says: "Active and Init", spoil: func(s sketch) { s.port("leaf0", 2).State = mad.PortInit }},
	{rule: "managers", want: "SilentSA leaf0[0]", spoil: func(s sketch) { s.omit(PartSA, s.Local, errSketched) }},
	{rule: "managers", want: "NoMasterSM host0[1]", says: "Standby", spoil: func(s sketch) {
		s.omit(PartSA, s.Local, errSketched)
		s.Port(s.at("leaf0", 0)).SMInfo.SMState = smp.SMStandby
	}},
	{rule: "managers", want: "DuplicateSM host3[1] leaf0[0]", spoil: func(s sketch) { s.Port(s.at("host3", 1)).SMInfo = &smp.SMInfo{SMState: smp.SMMaster} }},
	{rule: "unread counters", want: "Unreadable spine1[0]", says: "lacks its error counters", spoil: func(s sketch) {
		s.Port(s.at("spine1", 2)).PortCounters, s.Port(s.at("spine1", 3)).PortCounters = nil, nil
	}},
	{rule: "unread counters", want: "Unreadable host1[1] leaf0[2]", says: `as sketched; PortXmitConstraintErrors=4 at "leaf0"`, spoil: func(s sketch) {
		s.Port(s.at("host1", 1)).PortCounters, s.counters("leaf0", 2).PortXmitConstraintErrors = nil, 4
		s.omit(PartCounters, s.at("host1", 1), errSketched)
	}},
	{rule: "error counters", cfg: tenSeconds, want: "ErrorCounters leaf1[3] spine0[2]", says: `+5 (0.5/s) at "leaf1"; VL15Dropped +1`, spoil: func(s sketch) {
		s.counters("leaf1", 3).PortRcvErrors, s.counters("spine0", 2).VL15Dropped = 5, 1
	}},
	{rule: "error counters", warns: true, want: "ErrorCounters leaf2[3] spine0[3]\nErrorCounters host1[1] leaf0[2]", spoil: func(s sketch) {
		*s.counters("host1", 1) = pma.PortCounters{SymbolErrorCounter: 7, PortXmitDiscards: 900}
		s.counters("leaf2", 3).PortRcvErrors, s.counters("spine0", 3).LocalLinkIntegrityErrors = 5, 3
	}},
	{rule: "error counters", spoil: func(s sketch) { // what a reboot leaves behind
		*s.counters("leaf0", 2) = pma.PortCounters{LinkDownedCounter: 3, PortXmitDiscards: 900, PortRcvSwitchRelayErrors: 4, LinkErrorRecoveryCounter: 1}
	}},
	{rule: "error counters", cfg: CheckConfig{Totals: true}, want: "ErrorCounters host1[1] leaf0[2]\nErrorCounters leaf0[1] host0[1]", spoil: func(s sketch) {
		s.counters("leaf0", 1).PortXmitDiscards, s.counters("host1", 1).SymbolErrorCounter = 900, 1
	}},
	{rule: "error counters", warns: true, want: "ErrorCounters host1[1] leaf0[2]", says: "PortXmitDiscards is stuck", spoil: func(s sketch) {
		s.counters("host1", 1).PortXmitDiscards = math.MaxUint16
	}},
	{rule: "error counters", warns: true, want: "ErrorCounters host2[1] leaf1[1]\nErrorCounters host1[1] leaf0[2]", says: "fell below 0", spoil: func(s sketch) {
		p := s.Port(s.at("host1", 1))
		p.PerfClassPortInfo = &mad.ClassPortInfo{CapabilityMask: pma.CapExtendedWidth, CapabilityMask2: pma.Cap2AdditionalCounters}
		p.PortCounters.PortRcvErrors, p.PortCountersExtended = math.MaxUint16, &pma.PortCountersExtended{PortRcvErrors: math.MaxUint64 - 39}
		s.counters("host2", 1).PortRcvErrors = 1
	}},
	{rule: "moved cables", cfg: tenSeconds, want: "Recabled host2[1] leaf2[2]\nRecabled host5[1] leaf1[1]", says: `port 1 led to "leaf1"`, spoil: func(s sketch) {
		s.plug("host2", 1, "leaf2", 2)
		s.plug("host5", 1, "leaf1", 1)
	}},
	{rule: "moved cables", cfg: tenSeconds, spoil: func(s sketch) { // a new adapter
		id := s.at("host2", 1).Node
		s.Topology.Nodes[id].GUID, s.Nodes[id].NodeInfo.NodeGUID, s.port("host2", 1).GUID = 0x77, 0x77, 0x78
	}},
	{rule: "slower links", cfg: tenSeconds, want: "Narrow host2[1] leaf1[1]\nSlow leaf1[3] spine0[2]", says: "earlier it ran at EDR", spoil: func(s sketch) {
		s.rate("host2", 1, mad.Width2x, mad.SpeedEDR)
		s.rate("leaf1", 3, mad.Width4x, mad.SpeedFDR)
	}},
	{rule: "sibling links", warns: true, want: "Slow host2[1] leaf1[1]\nSlow leaf1[3] spine0[2]", says: "7 of the 8 links like it run at EDR", spoil: func(s sketch) {
		s.rate("host2", 1, mad.Width4x, mad.SpeedSDR)
		s.rate("leaf1", 3, mad.Width4x, mad.SpeedFDR)
	}},
	{rule: "sibling links", spoil: func(s sketch) { // an older adapter, a split port, and a leaf of an older model
		s.rate("host2", 1, mad.Width4x, mad.SpeedFDR)
		s.rate("leaf1", 3, mad.Width2x, mad.SpeedEDR)
		s.Topology.Nodes[s.at("leaf3", 0).Node].DeviceID++
		s.rate("leaf3", 3, mad.Width4x, mad.SpeedQDR)
		s.rate("leaf3", 4, mad.Width4x, mad.SpeedQDR)
	}},
	{rule: "uplinks", warns: true, want: "MissingUplink leaf1[0]", says: "1 uplink, and 3 of the 4 switches like it have 2", spoil: func(s sketch) { s.unplug("leaf1", 3) }},
	{rule: "uplinks", spoil: func(s sketch) { s.unplug("host2", 1); s.unplug("host3", 1) }},
	{rule: "firmware", warns: true, want: "MixedFirmware host5[0]", says: "run 1.0.0009 on 1 node, 1.0.0007 on 2 nodes;", spoil: func(s sketch) {
		for host, build := range map[string]uint8{"host1": 7, "host2": 7, "host5": 9, "host6": 8} {
			info := &mellanox.GeneralInfo{PSID: mellanox.PSID{'A' + (build+1)%2}, FWMajor: 1, FWSubMinor: build}
			s.Nodes[s.at(host, 1).Node].GeneralInfo, s.Port(s.at(host, 1)).PerfClassPortInfo = info, new(mad.ClassPortInfo)
		}
	}},
	{rule: "own port", only: "host0", want: "SilentSA host0[1]", spoil: func(s sketch) { s.omit(PartSA, s.Local, errSketched) }},
	{rule: "own port", only: "host5", want: "Inactive host0[1]", says: "no counters", spoil: func(s sketch) { s.port("host0", 1).State = mad.PortInit }},
	{rule: "LIDs", only: "host5", want: "DuplicateLID host5[1] host1[1]", spoil: func(s sketch) { s.port("host1", 1).LID = s.port("host5", 1).LID }},
	{rule: "error counters", only: "host5", spoil: func(s sketch) { s.counters("leaf2", 1).PortRcvErrors = 3 }},
	{rule: "lost cables", cfg: tenSeconds, want: "Inactive host2[1] leaf1[1]", says: "now down", spoil: func(s sketch) { s.unplug("leaf1", 1) }},
	{rule: "vanished links", cfg: tenSeconds, only: "host5", want: "Inactive host5[1] leaf2[2]", says: "no longer", spoil: func(s sketch) {
		s.unplug("host5", 1)
		s.port("host5", 1).State, s.port("leaf2", 2).State = 0, 0 // discovery comes to neither end
	}},
	{rule: "routes", cfg: withRoutes, want: "BlackHole leaf2[0]", spoil: func(s sketch) {
		s.Nodes[s.at("leaf2", 0).Node].LinearRoutes[s.port("host7", 1).LID] = smp.NoPort
	}},
	{rule: "routes", cfg: withRoutes, want: "Unreadable leaf2[0]", spoil: func(s sketch) { s.Nodes[s.at("leaf2", 0).Node].LinearRoutes = nil }},
	{rule: "credit loops", cfg: CheckConfig{CreditLoops: true}, want: "CreditLoop leaf0[3] spine0[1]", says: `port 2, then "leaf1"`, spoil: func(s sketch) {
		// Two routes that arrive, but go down to a leaf and up again on their way.
		detour := func(host, sw string, exit mad.PortNum) {
			s.Nodes[s.at(sw, 0).Node].LinearRoutes[s.port(host, 1).LID] = exit
		}
		detour("host4", "spine0", 2)
		detour("host4", "leaf1", 4)
		detour("host6", "leaf1", 4)
		detour("host6", "spine1", 1)
	}},
}

func TestEveryRuleHasACase(t *testing.T) {
	for _, r := range rules {
		if !slices.ContainsFunc(ruleCases, func(c ruleCase) bool { return c.rule == r.name && c.want != "" }) {
			t.Errorf("no case makes the rule %q find something", r.name)
		}
	}
}

// Each fault is found by its own rule, and by no other.
func TestRules(t *testing.T) {
	for i, c := range ruleCases {
		t.Run(fmt.Sprint(c.rule, " ", i), func(t *testing.T) {
			now := healthySketch(10)
			now.route()
			var before *Snapshot
			if c.cfg.Interval > 0 {
				before = healthySketch(0).Snapshot
			}
			var within focus
			if c.only != "" {
				within = now.Topology.focusOn([]End{now.at(c.only, 1)})
				within.target = []End{now.at(c.only, 1)}
			}
			judge := func(rules ...rule) []Finding {
				v, err := newJudge(t.Context(), now.Snapshot, &c.cfg, within).apply(before, rules...)
				if err != nil {
					t.Fatal(err)
				}
				return v.Findings
			}
			if found := judge(rules...); found != nil {
				t.Fatalf("the healthy fabric has %v", found)
			}
			c.spoil(now)
			found := judge(rules...)
			if outline(found) != c.want || !strings.Contains(fmt.Sprint(found), c.says) {
				t.Fatalf("got %v; want %s, and the words %q", found, c.want, c.says)
			}
			for _, f := range found {
				if f.Advice == "" || (f.Severity == Warning) != c.warns {
					t.Errorf("the %s has the advice %q", f.Severity, f.Advice)
				}
			}
			if own := judge(rules[slices.IndexFunc(rules, func(r rule) bool { return r.name == c.rule })]); len(own) != len(found) {
				t.Errorf("the rule found %d of %v", len(own), found)
			}
		})
	}
}

func outline(findings []Finding) string {
	var lines []string
	for _, f := range findings {
		line := fmt.Sprintf("%s %s[%d]", f.Fault, f.At.NodeDescription, f.At.PortNum)
		if f.Peer != (Endpoint{}) {
			line += fmt.Sprintf(" %s[%d]", f.Peer.NodeDescription, f.Peer.PortNum)
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

func TestSnapshotThatCannotBeJudged(t *testing.T) {
	whole, topology := healthySketch(0).Snapshot, healthySketch(0)
	for _, p := range topology.Topology.ports() {
		p.State = 0
	}
	for says, c := range map[string]struct {
		now, before *Snapshot
		cfg         CheckConfig
	}{
		"no topology":          {now: new(Snapshot)},
		"no port states":       {now: topology.Snapshot},
		"no forwarding tables": {now: whole, cfg: withRoutes},
		"two snapshots":        {now: whole, cfg: tenSeconds},
		"give one":             {now: whole, before: whole, cfg: CheckConfig{Since: whole}},
		"has no topology":      {now: whole, before: new(Snapshot)},
	} {
		if found, err := c.now.Judge(t.Context(), c.before, &c.cfg); found != nil || !strings.Contains(fmt.Sprint(err), says) {
			t.Errorf("got %v, %v; want an error that says %q", found, err, says)
		}
	}
}
