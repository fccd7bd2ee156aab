//go:build peers

package interop

import (
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ibwire/ibwire/congestion"
	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

// ccPrinted returns the "Name=value" of each field that ibccquery printed, in order.
func ccPrinted(output string) (fields []string) {
	for _, m := range regexp.MustCompile(`(?m)^(\w+):\.*(\w+)$`).FindAllStringSubmatch(output, -1) {
		if n, err := strconv.ParseUint(m[2], 0, 64); err == nil && len(m[2]) <= len("0x")+16 {
			m[2] = fmt.Sprint(n)
		}
		fields = append(fields, m[1]+"="+m[2])
	}
	return fields
}

// libumad2sim corrupts what it receives from this byte of a MAD on, so such a field is not compared.
const corruptFrom, corrupt = 224, "corrupt"

// ccFields is ccPrinted for what we read. With a label, each element of the attribute's array is
// headed by its number, which starts at first and must be below end.
func ccFields(a mad.Attribute, label string, first, end int) (fields []string) {
	b, n, element := must(a.AppendBinary(nil)), first-1, ""
	start := 64
	switch a.(type) {
	case *congestion.Log:
		start = 32
	case *congestion.SwitchLog, *congestion.CALog:
		start = 34
	}
	for f := range a.Schema().Leaves() {
		outer, name, isNested := strings.Cut(f.Name, ".")
		switch {
		case !isNested:
			name = outer
		case outer == "CS_ReturnDelay": // one number to libibmad
			if f.Width = 16; name == "CCT_Shift" {
				fields = append(fields, fmt.Sprint(outer, "=", f.Uint(b)))
			}
			continue
		case label != "" && outer != element:
			if n, element = n+1, outer; n == end {
				return fields
			}
			fields = append(fields, fmt.Sprint(label, "=", n))
		}
		switch {
		case name == "Body":
		case start+f.Offset/8 >= corruptFrom:
			fields = append(fields, corrupt)
		case f.Kind.IsInteger():
			fields = append(fields, fmt.Sprint(name, "=", f.Uint(b)))
		default:
			fields = append(fields, name+"="+hex.EncodeToString(f.Bytes(b)))
		}
	}
	return fields
}

func randomAttribute[T any, P mad.Ptr[T]](t *testing.T, source *rand.ChaCha8) *T {
	value := P(new(T))
	b := make([]byte, value.Schema().Size)
	_, _ = source.Read(b)
	check(t, value.UnmarshalBinary(b))
	return value
}

func TestIbccqueryAgreesOnOurSimulator(t *testing.T) {
	t.Parallel()
	const switchPorts, lastIndex, key = 52, 99, 0x1122334455667788 // two blocks of each table
	f, simulated := serve(t, must(fabric.FatTree(switchPorts, &fabric.FatTreeConfig{Hosts: 2})), nil, nil)
	leaf, host := must(simulated.Port("leaf0", 0)), must(simulated.Port("host1", 1))
	c := must(congestion.NewClient(t.Context(), must(simulated.Open(host.GUID(), nil)), &congestion.Config{CCKey: key}))
	defer c.Close()

	source := rand.NewChaCha8([32]byte{3})
	set := func(p sim.Port, modifier uint32, a mad.Attribute) {
		check(t, c.Do(t.Context(), mad.MethodSet, umad.Addr{LID: p.LID()}, modifier, a))
	}
	for p, details := range map[sim.Port]mad.Attribute{leaf: randomAttribute[congestion.SwitchLog](t, source), host: randomAttribute[congestion.CALog](t, source)} {
		log := congestion.Log{CongestionFlags: 0x80}
		check(t, log.SetDetails(details))
		check(t, p.SetAttribute(0, 0, &log))
		check(t, p.SetAttribute(0, 0, &congestion.Timestamp{Timestamp: 0x89abcdef}))
		set(p, 0, &congestion.KeyInfo{CCKey: key, ProtectBit: true, LeasePeriod: 600, Violations: 3})
	}
	ofSwitch := randomAttribute[congestion.SwitchSetting](t, source)
	ofSwitch.ControlMap = 0x1f
	set(leaf, 0, ofSwitch)
	set(host, 0, randomAttribute[congestion.CASetting](t, source))
	for block := range uint32(2) {
		set(leaf, block, randomAttribute[congestion.SwitchPortSetting](t, source))
		set(host, block, &congestion.ControlTable{CCTILimit: lastIndex, Entries: randomAttribute[congestion.ControlTable](t, source).Entries})
	}

	get := func(p sim.Port, modifier uint32, a mad.Attribute) mad.Attribute {
		check(t, c.Do(t.Context(), mad.MethodGet, umad.Addr{LID: p.LID()}, modifier, a))
		return a
	}
	agree := func(p sim.Port, name string, ours []string) {
		theirs := ccPrinted(f.Run("host0", "ibccquery", "-c", fmt.Sprint(key), name, p.LID().String()))
		for i, field := range ours {
			if field == corrupt && i < len(theirs) {
				theirs[i] = corrupt
			} else if field == corrupt { // an event that came out as zeros is not printed
				theirs = append(theirs, corrupt)
			}
		}
		if diff := cmp.Diff(theirs, ours); diff != "" {
			t.Errorf("%s of %v (-ibccquery +ours):\n%s", name, p, diff)
		}
	}
	whole := func(p sim.Port, a mad.Attribute) { agree(p, a.Schema().Name, ccFields(get(p, 0, a), "SL", 0, 16)) }
	for _, p := range []sim.Port{leaf, host} {
		whole(p, new(congestion.Info))
		whole(p, new(congestion.KeyInfo))
		whole(p, new(congestion.Timestamp))
		log := get(p, 0, new(congestion.Log)).(*congestion.Log)
		agree(p, "CongestionLog", append(ccFields(log, "", 0, 0), ccFields(log.Details(), "", 0, 0)...))
		info := get(p, 0, new(mad.ClassPortInfo)).(*mad.ClassPortInfo)
		oneDump(t, f.Run("host0", "ibccquery", "-c", fmt.Sprint(key), "ClassPortInfo", p.LID().String())).
			agree(t, "ClassPortInfo", values{"ClassVersion": info.ClassVersion, "RespTimeVal": info.RespTimeValue})
	}
	whole(leaf, new(congestion.SwitchSetting))
	whole(host, new(congestion.CASetting))
	agree(leaf, "SwitchPortCongestionSetting", append(
		ccFields(get(leaf, 0, new(congestion.SwitchPortSetting)), "Port", 0, switchPorts+1),
		ccFields(get(leaf, 1, new(congestion.SwitchPortSetting)), "Port", 48, switchPorts+1)...))

	table := []string{fmt.Sprint("CCTI_Limit=", lastIndex)}
	for i, delay := range must(c.ControlTable(t.Context(), umad.Addr{LID: host.LID()})) {
		table = append(table, fmt.Sprint("Entry=", i), fmt.Sprint("CCT_Shift=", delay.Shift), fmt.Sprint("CCT_Multiplier=", delay.Multiplier))
	}
	agree(host, "CongestionControlTable", table)
}

func TestWeReadWhatOpenSMSetsForCongestion(t *testing.T) {
	t.Parallel()
	f, _ := serveFatTree(t, &sim.Config{NoSM: true})
	var table []congestion.Delay
	var entries []string
	for i := range 70 {
		table = append(table, congestion.Delay{Shift: uint8(i % 4), Multiplier: uint16(200 * i)})
		entries = append(entries, fmt.Sprint(i%4, ":", 200*i))
	}
	config := filepath.Join(t.TempDir(), "opensm.conf")
	check(t, os.WriteFile(config, []byte(`congestion_control TRUE
cc_sw_cong_setting_control_map 0x1d
cc_sw_cong_setting_victim_mask 0x20a
cc_sw_cong_setting_credit_mask 0xff
cc_sw_cong_setting_threshold 0x0c
cc_sw_cong_setting_packet_size 5
cc_sw_cong_setting_credit_starvation_threshold 3
cc_sw_cong_setting_credit_starvation_return_delay 2:300
cc_sw_cong_setting_marking_rate 1000
cc_ca_cong_setting_port_control 1
cc_ca_cong_setting_control_map 0x0004
cc_ca_cong_setting_ccti_timer 2 150
cc_ca_cong_setting_ccti_increase 2 6
cc_ca_cong_setting_trigger_threshold 2 7
cc_ca_cong_setting_ccti_min 2 8
cc_cct `+strings.Join(entries, ",")+"\n"), 0o600))
	sm := f.StartSM("host0", "-F", config)
	c := client(t, attach(t, f, "host1"), congestion.NewClient)
	leaf, host := umad.Addr{LID: portOf(t, f, "leaf2").LID}, umad.Addr{LID: portOf(t, f, "host7").LID}

	wantSwitch := congestion.SwitchSetting{ // without the credit mask, which the control map leaves out
		ControlMap: congestion.ControlVictimMask | congestion.ControlThreshold | congestion.ControlCreditStarvation | congestion.ControlMarkingRate,
		VictimMask: congestion.PortMask{}.With(1, 3, 9), Threshold: 12, PacketSize: 5,
		CSThreshold: 3, CSReturnDelay: congestion.Delay{Shift: 2, Multiplier: 300}, MarkingRate: 1000,
	}
	wantCA := congestion.CASetting{PortControl: 1, ControlMap: 4}
	wantCA.SLs[2] = congestion.SLSetting{CCTITimer: 150, CCTIIncrease: 6, TriggerThreshold: 7, CCTIMin: 8}
	eventually(t, func() string {
		return cmp.Diff(wantSwitch, must(congestion.Get[congestion.SwitchSetting](soon(t), c, leaf, 0))) +
			cmp.Diff(wantCA, must(congestion.Get[congestion.CASetting](soon(t), c, host, 0))) +
			cmp.Diff(table, must(c.ControlTable(soon(t), host)))
	})
	wantNoErrors(t, sm)
}
