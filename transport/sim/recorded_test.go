package sim_test

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/internal/lab/vectors"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

func recordedTopology(t *testing.T) *fabric.Topology {
	topology := smallTree()
	copyLIDs(topology, vectors.Tables(t)[0].Response)
	return topology
}

// recordedSubnet is the fabric of the recordings, with OpenSM's LIDs and its SM on host0.
func recordedSubnet(t *testing.T, partitioned bool) subnet {
	topology := recordedTopology(t)
	cfg := &sim.Config{SM: hostGUID(0)}
	if partitioned {
		var all []mad.GUID
		for _, n := range topology.Nodes {
			all = append(all, n.GUID)
		}
		cfg.Partitions = []sim.Partition{{PKey: 0x123, Full: all}, {PKey: 0x456, Limited: all}}
	}
	return start(t, topology, cfg)
}

func recorded(t *testing.T, pattern string, atLeast int) []vectors.Exchange {
	wanted := regexp.MustCompile(pattern)
	all := slices.DeleteFunc(vectors.Exchanges(t), func(e vectors.Exchange) bool { return !wanted.MatchString(e.Name) })
	if len(all) < atLeast {
		t.Fatalf("%d exchanges match %s, want %d", len(all), pattern, atLeast)
	}
	return all
}

// targetLID returns the first number on a tool's command line.
func targetLID(e vectors.Exchange) mad.LID {
	if mad.Class(e.Request[1]) == mad.ClassSMDirected {
		return mad.PermissiveLID
	}
	for word := range strings.FieldsSeq(e.Command) {
		if n, err := strconv.ParseUint(word, 10, 16); err == nil {
			return mad.LID(n)
		}
	}
	return 1 // the SM
}

func sameAnswer(t *testing.T, got []byte, e vectors.Exchange, leftOut fields) {
	t.Helper()
	g, w := headerOf(umad.Packet{Data: got}), headerOf(umad.Packet{Data: e.Response})
	equal(t, "low half of the TID", uint32(g.TID), uint32(w.TID))
	g.TID = w.TID
	equal(t, "header", g, w)
	if w.Class == mad.ClassSMDirected {
		const returnPath = 192 // whose slot 0 is unused, though ibsim writes to it
		hops := int(got[7])
		equal(t, "return path", got[returnPath+1:][:hops], e.Response[returnPath+1:][:hops])
	}
	if w.Err() == nil {
		describe, offset := describer(schemaOf(w.Class, w.AttributeID), leftOut), w.Class.DataOffset()
		equal(t, "attribute", describe(got[offset:]), describe(e.Response[offset:]))
	}
}

func TestSMAAnswersAsRecorded(t *testing.T) {
	s, nodes := recordedSubnet(t, true), recordedTopology(t).Nodes
	for _, e := range recorded(t, `^smp-(lid|dr)-`, 42) {
		leftOut := ibsimDevice.and(openSMPolicy...)
		if lid := targetLID(e); slices.ContainsFunc(nodes, func(n fabric.Node) bool { return n.Ports[0].LID == lid }) {
			leftOut = append(leftOut, `LocalPortNum`) // for which ibsim gives 0 instead of the port of arrival
		}
		switch {
		case strings.HasSuffix(e.Name, "-sminfo"):
			leftOut = append(leftOut, `SM_Key`) // which OpenSM shows to anyone
		case strings.HasSuffix(e.Name, "-disable"):
			leftOut = append(leftOut, `(MasterSM)?LID`) // which ibsim stores even for an external port
		case strings.HasSuffix(e.Name, "-port0"):
			leftOut = append(leftOut, ibsimPortZero...)
		case e.Name == "smp-lid-portinfo-down":
			check(s.port("leaf2", 4).Unplug())
		}
		t.Run(e.Name, func(t *testing.T) {
			sameAnswer(t, s.replay("host3", targetLID(e), e.Request), e, leftOut)
		})
	}
}

func TestSMATakesOpenSMsSets(t *testing.T) {
	s := start(t, smallTree(), &sim.Config{NoSM: true})
	for _, e := range recorded(t, `^opensm-set-`, 9) {
		t.Run(e.Name, func(t *testing.T) {
			sameAnswer(t, s.replay("host0", mad.PermissiveLID, e.Request), e, ibsimDevice)
		})
	}
}

// setCounters gives a port the values of a recording, in which they came from ibsim's console.
func setCounters(port sim.Port, e vectors.Exchange) {
	schema := schemaOf(mad.ClassPerf, headerOf(umad.Packet{Data: e.Request}).AttributeID)
	for c := pma.SymbolErrorCounter; c <= pma.PortMulticastRcvPkts; c++ {
		for f := range schema.Leaves() {
			if f.Name == c.String() {
				check(port.SetCounter(c, f.Uint(e.Response[mad.ClassPerf.DataOffset():])))
			}
		}
	}
}

func TestPMAAnswersAsRecorded(t *testing.T) {
	s := recordedSubnet(t, true)
	port := s.port("leaf3", 1)
	for _, e := range recorded(t, `^perf-`, 10) {
		t.Run(e.Name, func(t *testing.T) {
			leftOut := slices.Clone(ibsimDevice)
			switch e.Name {
			case "perf-portcounters", "perf-portcounters-ext":
				setCounters(port, e)
			case "perf-portcounters-allports":
				leftOut = append(leftOut, `Port(Xmit|Rcv)(Data|Pkts)`, `PortXmitDiscards`) // ibsim's own traffic, and its cap of 255
				setCounters(port, recorded(t, `^perf-portcounters$`, 1)[0])
			case "perf-portcounters-ext-reset":
				leftOut = append(leftOut, `PortRcvPkts`) // ibsim fails to clear it
			case "perf-rcverrordetails", "perf-xmitdiscarddetails":
				leftOut = append(leftOut, `Port\w+(Errors|Discards)`) // set from ibsim's console too
			}
			sameAnswer(t, s.replay("host3", targetLID(e), e.Request), e, leftOut)
		})
	}
}

func TestSAAnswersAsRecorded(t *testing.T) {
	s := recordedSubnet(t, true)
	broadcast := must(mad.ParseGID("ff12:401b:ffff::ffff:ffff"))
	for _, host := range []string{"host5", "host7"} {
		must(s.sa(host).JoinGroup(s.ctx, sa.MCMemberQuery{MGID: &broadcast}))
	}
	for _, e := range recorded(t, `^sa-`, 35) {
		leftOut, from := slices.Concat(ibsimDevice, openSMPolicy), "host3"
		switch e.Name {
		case "sa-report-trap-128", "sa-noderecord-truncated", "sa-pathrecord-truncated":
			continue // no query, or a table that was cut
		case "sa-service-register", "sa-servicerecord":
			leftOut = append(leftOut, `ServiceData64`) // which libumad2sim corrupts
		case "sa-mcmember-leave":
			// OpenSM echoes the request here, and we return the group's record.
			leftOut, from = append(leftOut, `Q_Key`, `MLID`, `MTU`, `P_Key`, `Rate`, `PacketLifeTime`), "host5"
		}
		t.Run(e.Name, func(t *testing.T) {
			s.sameRecords(t, s.replay(from, s.lid("host0"), e.Request), e.Response[:e.ResponseLength], leftOut, nil)
		})
	}
}

func TestSATablesAsRecorded(t *testing.T) {
	s := recordedSubnet(t, false)
	for _, e := range vectors.Tables(t) {
		t.Run(e.Command, func(t *testing.T) {
			got := s.replay("host3", s.lid("host0"), e.Request)
			s.sameRecords(t, got, e.Response, slices.Concat(ibsimDevice, openSMPolicy, withoutQoS), ibsimPortZero)
			if e.Command == "saquery LFTR" {
				equal(t, "hops", hopCounts(recordedTopology(t), got), hopCounts(recordedTopology(t), e.Response))
			}
		})
	}
}
