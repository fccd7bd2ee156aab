//go:build peers

package interop

import (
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
	for f := range s.Leaves() {
		if !strings.HasPrefix(f.Name, "CounterSelect") || s.Name == "PortSamplesControl" {
			check(t, f.SetUint(b, random.Uint64()>>(65-max(f.Width, 2))|1))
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
		all[names.Replace(f.Name)] = f.Uint(b)
	}
	return all
}

// perfqueryDump leaves out the heading.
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
		f.Run("host3", "perfquery", option, "-R", lid, "2")
		for name, value := range read(s) {
			// perfquery's default mask stops at bit 15 in the FEC counters, and at bit 7 in the extended ones.
			if value != uint64(0) && !strings.Contains(name, "Select") && option != "-T" && option != "-x" {
				t.Errorf("%s -R left %s at %v", option, name, value)
			}
		}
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
		ours := must(c.FECCounters(t.Context(), subnet, umad.Addr{LID: leaf.LID()}, 2))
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
		"PortVLOpData.PortVLOpData15=14", "PortVLXmitFlowCtlUpdateErrors.PortVLXmitFlowCtlUpdateErrors5=2", "PortVLXmitWaitCounters.PortVLXmitWait1=16",
	} {
		f.Console(`PerformanceSet "sw"[2] ` + setting)
	}
	lid, c := portOf(t, f, "sw").LID, client(t, attach(t, f, "a"), pma.NewClient)
	for option, want := range map[string]values{
		"--oprcvcounters": {"PortOpRcvData": 11}, "--flowctlcounters": {"PortRcvFlowPkts": 12}, "--vloppackets": {"PortVLOpPackets3": 13},
		"--vlopdata": {"PortVLOpData15": 14}, "--vlxmitflowctlerrors": {"PortVLXmitFlowCtlUpdateErrors5": 2}, "--vlxmitcounters": {"PortVLXmitWait1": 16},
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
