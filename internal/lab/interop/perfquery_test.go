//go:build peers

package interop

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/ibwire/ibwire/internal/lab"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/umad"
)

// perfqueryOptions gives the option that prints each attribute.
var perfqueryOptions = map[string]mad.Attribute{
	"-E": new(pma.PortRcvErrorDetails), "-D": new(pma.PortXmitDiscardDetails), "-X": new(pma.PortXmitDataSL), "-S": new(pma.PortRcvDataSL),
	"--oprcvcounters": new(pma.PortOpRcvCounters), "--flowctlcounters": new(pma.PortFlowCtlCounters),
	"--vloppackets": new(pma.PortVLOpPackets), "--vlopdata": new(pma.PortVLOpData),
	"--vlxmitflowctlerrors": new(pma.PortVLXmitFlowCtlUpdateErrors), "--vlxmitcounters": new(pma.PortVLXmitWaitCounters),
	"--swportvlcong": new(pma.SwPortVLCongestion), "--rcvcc": new(pma.PortRcvConCtrl), "--xmitcc": new(pma.PortXmitConCtrl),
	"--slrcvfecn": new(pma.PortSLRcvFECN), "--slrcvbecn": new(pma.PortSLRcvBECN), "--vlxmittimecc": new(pma.PortVLXmitTimeCong),
	"-T": new(pma.PortExtendedSpeedsCounters), "-c": new(pma.PortSamplesControl), "-x": new(pma.PortCountersExtended),
}

// randomAt returns random values for a port.
func randomAt(t *testing.T, s *mad.Schema, port mad.PortNum) mad.Attribute {
	a, b, random := s.New(), make([]byte, s.Size), rand.New(rand.NewPCG(1, uint64(s.ID)))
	widest := 64
	if s.Size >= 140 {
		widest = 9 // perfquery cuts its output off when the many counters of these have more digits
	}
	for f := range s.Leaves() {
		if !strings.HasPrefix(f.Name, "CounterSelect") || s.Name == "PortSamplesControl" {
			check(t, f.SetUint(b, random.Uint64()>>(65-max(min(f.Width, widest), 2))|1))
		}
	}
	b[1] = byte(port)
	check(t, a.UnmarshalBinary(b))
	return a
}

// asPrinted names each field as perfquery does: "XmtDataSL[3]" is XmtDataSL3.
func asPrinted(a mad.Attribute) values {
	names, b, all := strings.NewReplacer("[", "", "]", "", "MalformedPacket", "MalformedPkt"), must(a.AppendBinary(nil)), values{}
	for f := range a.Schema().Leaves() {
		// ibsim's library, through which perfquery reaches the simulator, spoils the last 32 bytes of a MAD.
		if f.Offset+f.Width <= 8*(mad.Size-32-mad.ClassPerf.DataOffset()) {
			all[names.Replace(f.Name)] = f.Uint(b)
		}
	}
	return all
}

func perfqueryDump(t *testing.T, f *lab.Fabric, node string, args ...string) dump {
	t.Helper()
	return oneDump(t, f.Run(node, "perfquery", args...))
}

func TestPerfqueryReadsAndClearsEveryAttribute(t *testing.T) {
	t.Parallel()
	f, simulated := serveFatTree(t, nil)
	leaf := must(simulated.Port("leaf3", 0))
	lid, to, c := leaf.LID().String(), umad.Addr{LID: leaf.LID()}, client(t, must(simulated.Open(0, nil)), pma.NewClient)
	check(t, leaf.SetAttribute(0, 2, &smp.PortInfoExtended{CapabilityMask: 1}))
	read := func(s *mad.Schema) values {
		a := s.New()
		check(t, a.UnmarshalBinary(append([]byte{0, 2}, make([]byte, s.Size)...)))
		check(t, c.Do(t.Context(), mad.MethodGet, to, 0, a))
		return asPrinted(a)
	}
	// Port 2 leads to host7, so no MAD of this test is counted there.
	for option, a := range perfqueryOptions {
		s := a.Schema()
		given := randomAt(t, s, 2)
		check(t, leaf.SetAttribute(0, 0, given))
		printed := perfqueryDump(t, f, "host3", option, lid, "2")
		printed.agree(t, option+" as set", asPrinted(given))
		printed.agree(t, option+" as we read it", read(s))
		if option == "-c" {
			continue
		}
		perfqueryDump(t, f, "host3", option, "-r", lid, "2").agree(t, option+" -r", asPrinted(given))
		for name, value := range read(s) {
			if value != uint64(0) && !strings.Contains(name, "Select") {
				t.Errorf("%s -r left %s at %v", option, name, value)
			}
		}
	}
}

func TestPerfquerySumsLoopsAndClearsAsWeDo(t *testing.T) {
	t.Parallel()
	for _, capabilities := range []uint16{pma.CapAllPortSelect, 0} {
		f, simulated := serveFatTree(t, nil)
		leaf, c := must(simulated.Port("leaf3", 0)), client(t, must(simulated.Open(0, nil)), pma.NewClient)
		lid, to := leaf.LID().String(), umad.Addr{LID: leaf.LID()}
		check(t, leaf.SetAttribute(mad.ClassPerf, 0, &mad.ClassPortInfo{BaseVersion: 1, ClassVersion: 1, CapabilityMask: capabilities}))
		for n := mad.PortNum(1); n <= 4; n++ {
			port := must(simulated.Port("leaf3", n))
			check(t, errors.Join(port.SetCounter(pma.PortRcvErrors, 100*uint64(n)), port.SetCounter(pma.SymbolErrorCounter, 1<<n)))
		}
		agree := func(what string, printed dump, ours pma.Counters, errs, symbols uint64) {
			t.Helper()
			for counter, want := range map[pma.Counter]uint64{pma.PortRcvErrors: errs, pma.SymbolErrorCounter: symbols} {
				if got, _ := ours.Value(counter); got != want {
					t.Errorf("capabilities %#x, %s: we read %v %d, want %d", capabilities, what, counter, got, want)
				}
				printed.agree(t, what, values{counter.String(): want})
			}
		}
		total := func() pma.Counters { return must(c.Total(t.Context(), to, 4)) }
		agree("-a", perfqueryDump(t, f, "host3", "-a", lid), total(), 1000, 30)
		each := dumps(f.Run("host3", "perfquery", "-l", lid, "1-4"))
		if len(each) != 4 {
			t.Fatalf("-l printed %d ports", len(each))
		}
		for i, printed := range each {
			agree("-l", printed, must(c.Counters(t.Context(), to, mad.PortNum(i+1))), 100*uint64(i+1), 2<<i)
		}
		f.Run("host3", "perfquery", "-R", lid, "4", "0x8")
		agree("-R with a mask", perfqueryDump(t, f, "host3", "-a", lid), total(), 600, 30)
		f.Run("host3", "perfquery", "-R", "-a", lid)
		agree("-R -a", perfqueryDump(t, f, "host3", "-a", lid), total(), 0, 0)
	}
}

func TestFECLayoutIsPerfquerys(t *testing.T) {
	t.Parallel()
	f, simulated := serveFatTree(t, nil)
	leaf, tr := must(simulated.Port("leaf3", 0)), must(simulated.Open(0, nil))
	c, subnet := client(t, tr, pma.NewClient), client(t, tr, smp.NewClient)
	check(t, leaf.SetAttribute(0, 0, randomAt(t, new(pma.PortExtendedSpeedsCountersRSFEC).Schema(), 2)))
	for _, mode := range []uint16{0, 1, 2, 4} {
		check(t, leaf.SetAttribute(0, 2, &smp.PortInfoExtended{CapabilityMask: 1, FECModeActive: mode}))
		ours := must(c.FECCounters(t.Context(), umad.Addr{LID: leaf.LID()}, 2, subnet, smp.ByLID(leaf.LID())))
		var fields mad.Attribute = ours.Plain
		if ours.RSFEC != nil {
			fields = ours.RSFEC
		}
		perfqueryDump(t, f, "host3", "-T", leaf.LID().String(), "2").agree(t, fmt.Sprint("mode ", mode), asPrinted(fields))
	}
}

func TestWeReadIbsimsOptionalCountersAsPerfqueryDoes(t *testing.T) {
	t.Parallel()
	f := lab.Start(t, "Switch 2 \"sw\"\n[1] \"a\"[1]\n[2] \"b\"[1]\n\nHca 1 \"a\"\n[1] \"sw\"[1]\n\nHca 1 \"b\"\n[1] \"sw\"[2]\n")
	f.StartSM("a")
	for _, setting := range []string{
		"PortOpRcvCounters.PortOpRcvData=11", "PortFlowCtlCounters.PortRcvFlowPkts=12", "PortVLOpPackets.PortVLOpPackets3=13",
		"PortVLOpData.PortVLOpData14=14", "PortVLXmitFlowCtlUpdateErrors.PortVLXmitFlowCtlUpdateErrors5=2", "PortVLXmitWaitCounters.PortVLXmitWaitCounters1=16",
	} {
		f.Console(`PerformanceSet "sw"[2] ` + setting)
	}
	lid, c := portOf(t, f, "sw").LID, client(t, attach(t, f, "a"), pma.NewClient)
	for option, want := range map[string]values{
		"--oprcvcounters": {"PortOpRcvData": 11}, "--flowctlcounters": {"PortRcvFlowPkts": 12}, "--vloppackets": {"PortVLOpPackets3": 13},
		"--vlopdata": {"PortVLOpData14": 14}, "--vlxmitflowctlerrors": {"PortVLXmitFlowCtlUpdateErrors5": 2}, "--vlxmitcounters": {"PortVLXmitWait1": 16},
	} {
		s := perfqueryOptions[option].Schema()
		a := s.New()
		check(t, a.UnmarshalBinary(append([]byte{0, 2}, make([]byte, s.Size)...)))
		check(t, c.Do(soon(t), mad.MethodGet, umad.Addr{LID: lid}, 0, a))
		printed := perfqueryDump(t, f, "a", option, lid.String(), "2")
		printed.agree(t, option, asPrinted(a))
		printed.agree(t, option+" as set", want)
	}
}
