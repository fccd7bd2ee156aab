//go:build peers

package oracle

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/smp"
)

// evaluate returns the value of each C expression.
func evaluate(t *testing.T, expressions []string) map[string]uint64 {
	lines := runC(t, "", "U("+strings.Join(expressions, ");\nU(")+");\n", nil)
	out := map[string]uint64{}
	for i, expression := range expressions {
		out[expression], _ = strconv.ParseUint(lines[i], 16, 64)
	}
	return out
}

// constants returns those of ib_types.h that match pattern, as C expressions in host order.
func constants(t *testing.T, pattern, convert string) []string {
	var out []string
	header := readFile(t, "/usr/include/infiniband/iba/ib_types.h")
	for _, m := range regexp.MustCompile(`#define\s+(`+pattern+`)\s`).FindAllStringSubmatch(header, -1) {
		out = append(out, convert+"("+m[1]+")")
	}
	if out == nil {
		t.Fatalf("ib_types.h has no constant like %s", pattern)
	}
	return out
}

func TestMaskBitsAgreeWithOpenSM(t *testing.T) {
	table := readTables(t, "masks.txt")
	theirs := evaluate(t, constants(t, `IB_[A-Z]+_COMPMASK_\w+`, "cl_ntoh64"))
	ours := map[string]uint64{} // the bits in use, by the constants' prefix
	for _, s := range schemas() {
		for f := range s.Leaves() {
			rows, i := table[s.Name].readings(f.Name)
			for _, row := range slices.DeleteFunc(rows, isUnchecked) {
				prefix := table[s.Name].argument
				name := fmt.Sprintf("cl_ntoh64(IB_%s_COMPMASK_%s)", prefix, strings.ReplaceAll(row, "[i]", strconv.Itoa(i)))
				if want, ok := theirs[name]; !ok || f.Mask != want {
					t.Errorf("%s.%s has mask %#x, and %s is %#x", s.Name, f.Name, f.Mask, name, want)
				}
				ours[prefix] |= f.Mask
			}
		}
	}
	for name, bits := range theirs {
		prefix, field, _ := strings.Cut(strings.TrimPrefix(name, "cl_ntoh64(IB_"), "_COMPMASK_")
		if !regexp.MustCompile(`^RES(V|ERVED|\d)`).MatchString(field) && ours[prefix]&bits != bits {
			t.Errorf("no field has %s", name)
		}
	}
	t.Logf("%d constants", len(theirs))
}

func TestConstantsAgreeWithOpenSM(t *testing.T) {
	want := map[string]uint64{
		"IB_NODE_TYPE_CA": uint64(smp.CA), "IB_NODE_TYPE_SWITCH": uint64(smp.Switch), "IB_NODE_TYPE_ROUTER": uint64(smp.Router),
		"IB_SMINFO_STATE_NOTACTIVE": uint64(smp.SMNotActive), "IB_SMINFO_STATE_DISCOVERING": uint64(smp.SMDiscovering),
		"IB_SMINFO_STATE_STANDBY": uint64(smp.SMStandby), "IB_SMINFO_STATE_MASTER": uint64(smp.SMMaster),
		"IB_PORT_PHYS_STATE_SLEEP": uint64(smp.PhysSleep), "IB_PORT_PHYS_STATE_POLLING": uint64(smp.PhysPolling),
		"IB_PORT_PHYS_STATE_DISABLED": uint64(smp.PhysDisabled), "IB_PORT_PHYS_STATE_PORTCONFTRAIN": uint64(smp.PhysTraining),
		"IB_PORT_PHYS_STATE_LINKUP": uint64(smp.PhysLinkUp), "IB_PORT_PHYS_STATE_LINKERRRECOVER": uint64(smp.PhysLinkErrorRecovery),
		"IB_PORT_PHYS_STATE_PHYTEST": uint64(smp.PhysTest),
		"IB_LINK_SPEED_ACTIVE_2_5":   uint64(smp.LinkSpeedSDR), "IB_LINK_SPEED_ACTIVE_5": uint64(smp.LinkSpeedDDR),
		"IB_LINK_SPEED_ACTIVE_10": uint64(smp.LinkSpeedQDR), "IB_LINK_SPEED_SET_LSS": uint64(smp.LinkSpeedAll),
		"IB_LINK_SPEED_EXT_ACTIVE_14": uint64(smp.LinkSpeedExtFDR), "IB_LINK_SPEED_EXT_ACTIVE_25": uint64(smp.LinkSpeedExtEDR),
		"IB_LINK_SPEED_EXT_ACTIVE_50": uint64(smp.LinkSpeedExtHDR), "IB_LINK_SPEED_EXT_DISABLE": uint64(smp.LinkSpeedExtOff),
		"IB_LINK_SPEED_EXT_SET_LSES": uint64(smp.LinkSpeedExtAll), "FDR10": uint64(smp.MlnxLinkSpeedFDR10),
		"IB_NOTICE_TYPE_URGENT": uint64(mad.NoticeUrgent), "IB_NOTICE_TYPE_SECURITY": uint64(mad.NoticeSecurity),
		"IB_NOTICE_TYPE_SUBN_MGMT": uint64(mad.NoticeSubnetMgmt), "IB_NOTICE_TYPE_INFO": uint64(mad.NoticeInfo),
		"cl_ntoh32(IB_NOTICE_PRODUCER_TYPE_CLASS_MGR)":        uint64(mad.ProducerClassManager),
		"cl_ntoh32(IB_PORT_CAP_IS_SM)":                        uint64(smp.CapSM),
		"cl_ntoh32(IB_PORT_CAP_SM_DISAB)":                     uint64(smp.CapSMDisabled),
		"cl_ntoh32(IB_PORT_CAP_HAS_EXT_SPEEDS)":               uint64(smp.CapExtendedSpeeds),
		"cl_ntoh32(IB_PORT_CAP_HAS_CAP_MASK2)":                uint64(smp.CapCapabilityMask2),
		"cl_ntoh32(IB_PORT_CAP_HAS_CLIENT_REREG)":             uint64(smp.CapClientReregistration),
		"cl_ntoh32(IB_PORT_CAP_HAS_HIER_INFO)":                uint64(smp.CapHierarchyInfo),
		"cl_ntoh16(IB_PORT_CAP2_IS_LINK_SPEED_HDR_SUPPORTED)": uint64(smp.Cap2SpeedHDR),
		"cl_ntoh16(TRAP_144_MASK_NODE_DESCRIPTION_CHANGE)":    uint64(smp.ChangeNodeDescription),
		"cl_ntoh16(TRAP_144_MASK_LINK_SPEED_ENABLE_CHANGE)":   uint64(smp.ChangeLinkSpeedEnabled),
		"cl_ntoh16(TRAP_144_MASK_CAPABILITY_MASK2_CHANGE)":    uint64(smp.ChangeCapabilityMask2),
		"cl_ntoh16(IB_PM_ALL_PORT_SELECT)":                    uint64(pma.CapAllPortSelect),
		"cl_ntoh16(IB_PM_EXT_WIDTH_SUPPORTED)":                uint64(pma.CapExtendedWidth),
		"cl_ntoh16(IB_PM_EXT_WIDTH_NOIETF_SUP)":               uint64(pma.CapExtendedWidthNoIETF),
		"cl_ntoh16(IB_PM_PC_XMIT_WAIT_SUP)":                   uint64(pma.CapPortXmitWait),
		"cl_ntoh16(IS_PM_RSFEC_COUNTERS_SUP)":                 uint64(pma.CapRSFECCounters),
		"cl_ntoh16(IB_PM_IS_QP1_DROP_SUP)":                    uint64(pma.CapQP1Dropped),
		"cl_ntoh32(IB_PM_IS_ADDL_PORT_CTRS_EXT_SUP)":          uint64(pma.Cap2AdditionalCounters),
	}
	for r := mad.Rate2_5; r <= mad.Rate600; r++ {
		want["IB_PATH_RECORD_RATE_"+strings.ReplaceAll(fmt.Sprint(r.Gbps()), ".", "_")+"_GBS"] = uint64(r)
	}
	for m := mad.MTU256; m <= mad.MTU4096; m++ {
		want[fmt.Sprint("IB_MTU_LEN_", m.Bytes())] = uint64(m)
	}
	for w := mad.Width1x; w <= mad.Width2x; w <<= 1 {
		want[fmt.Sprint("IB_LINK_WIDTH_ACTIVE_", w.Lanes(), "X")] = uint64(w)
	}
	for name, theirs := range evaluate(t, slices.Sorted(maps.Keys(want))) {
		if theirs != want[name] {
			t.Errorf("%s is %#x, and ours is %#x", name, theirs, want[name])
		}
	}
}
