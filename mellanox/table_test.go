//go:build peers

package mellanox_test

import (
	"encoding/xml"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/mellanox"
)

// tablePath is in Debian's package mstflint.
const tablePath = "/usr/share/mstflint/prm_dbs/switch/ext/register_access_table.adb"

type registerTable struct {
	Nodes []tableNode `xml:"node"`
}

type tableNode struct {
	Name   string       `xml:"name,attr"`
	Size   string       `xml:"size,attr"`
	Fields []tableField `xml:"field"`
}

type tableField struct {
	Name       string `xml:"name,attr"`
	Offset     string `xml:"offset,attr"`
	Size       string `xml:"size,attr"`
	Subnode    string `xml:"subnode,attr"`
	HighBound  string `xml:"high_bound,attr"`
	SelectedBy string `xml:"selected_by,attr"`
	Enum       string `xml:"enum,attr"`
}

// bits parses "0x4.16", which is 4 bytes and 16 bits.
func bits(s string) int {
	bytes, rest, _ := strings.Cut(s, ".")
	return 8*int(must(strconv.ParseInt(bytes, 0, 32))) + must(strconv.Atoi("0"+rest))
}

func (table *registerTable) node(name string) tableNode {
	return table.Nodes[slices.IndexFunc(table.Nodes, func(n tableNode) bool { return n.Name == name })]
}

// span returns the bits of the field at path, counted from the most significant. The table counts
// from the least significant bit of each word, and an array starts at the top of its first.
func (table *registerTable) span(node, path string) (offset, width int) {
	name, rest, nested := strings.Cut(path, ".")
	fields := table.node(node).Fields
	f := fields[slices.IndexFunc(fields, func(f tableField) bool { return f.Name == name })]
	offset, width = bits(f.Offset), bits(f.Size)
	if nested {
		inner, width := table.span(f.Subnode, rest)
		return offset + inner, width
	}
	return offset/32*32 + max(0, 32-offset%32-width), width
}

// A field of ours is one of the table's, or several that adjoin.
var (
	firmwareFields = map[string]string{
		"HWRevision": "hw_info.device_hw_revision", "DeviceID": "hw_info.device_id", "Uptime": "hw_info.uptime",
		"Debug": "fw_info.debug", "Signed": "fw_info.signed_fw", "Secured": "fw_info.secured", "PSID": "fw_info.psid",
		"FWMajor": "fw_info.major", "FWMinor": "fw_info.minor", "FWSubMinor": "fw_info.sub_minor", "FWBuildID": "fw_info.build_id",
		"FWMonth": "fw_info.month", "FWDay": "fw_info.day", "FWYear": "fw_info.year", "FWHour": "fw_info.hour",
		"INIVersion": "fw_info.ini_file_version", "FWExtendedMajor": "fw_info.extended_major",
		"FWExtendedMinor": "fw_info.extended_minor", "FWExtendedSubMinor": "fw_info.extended_sub_minor",
		"SWMajor": "sw_info.major", "SWMinor": "sw_info.minor", "SWSubMinor": "sw_info.sub_minor",
	}
	tableFields = map[string]map[string]string{
		"MGIR":  firmwareFields,
		"MTCAP": {"SensorCount": "sensor_count", "SensorMap": "sensor_map"},
		"MTMP": {
			"Sensor": "sensor_index", "Temperature": "temperature", "MaxEnabled": "mte", "MaxTemperature": "max_temperature",
			"HighThreshold": "temperature_threshold_hi", "LowThreshold": "temperature_threshold_lo", "Name": "sensor_name_hi sensor_name_lo",
		},
		"MFCR":  {"Active": "tacho_active_msb tacho_active"},
		"MFSM":  {"Tachometer": "tacho", "RPM": "rpm"},
		"FORE":  {"TooSlow": "fan_under_limit_msb fan_under_limit", "TooFast": "fan_over_limit_msb fan_over_limit"},
		"MGPIR": {"Modules": "hw_info.num_of_modules"},
		"MCIA": {
			"Module": "module", "Status": "status", "I2CAddress": "i2c_device_address", "Page": "page_number",
			"Offset": "device_address", "Size": "size", "Data": "dword",
		},
		"PPCNT": ppcntFields(),
	}
)

func ppcntFields() map[string]string {
	const group = "counter_set.phys_layer_stat_cntrs_ext."
	halves := func(name string) string { return group + name + "_high " + group + name + "_low" }
	fields := map[string]string{
		"Port": "local_port", "PortNumbering": "pnat", "Group": "grp",
		"Milliseconds": halves("time_since_last_clear"), "ReceivedBits": halves("phy_received_bits"), "SymbolErrors": halves("phy_symbol_errors"),
		"CorrectedBits": halves("phy_corrected_bits"), "EffectiveErrors": halves("phy_effective_errors"),
		"RawBER.Magnitude": group + "raw_ber_magnitude", "RawBER.Coefficient": group + "raw_ber_coef",
		"EffectiveBER.Magnitude": group + "effective_ber_magnitude", "EffectiveBER.Coefficient": group + "effective_ber_coef",
		"SymbolBER.Magnitude": group + "symbol_ber_magnitude", "SymbolBER.Coefficient": group + "symbol_fec_ber_coef",
	}
	for lane := range 8 {
		fields[fmt.Sprintf("LaneErrors[%d]", lane)] = halves(fmt.Sprint("phy_raw_errors_lane", lane))
	}
	return fields
}

func (table *registerTable) checkField(t *testing.T, node string, f mad.Field, paths string) {
	t.Helper()
	next := f.Offset
	for path := range strings.FieldsSeq(paths) {
		offset, width := table.span(node, path)
		if offset != next {
			t.Errorf("%s of %s is at bit %d, but we have %d", path, node, offset, next)
		}
		next += width
	}
	if next-f.Offset != f.Width {
		t.Errorf("%s has %d bits, but %q of %s has %d", f.Name, f.Width, paths, node, next-f.Offset)
	}
}

func TestRegistersAgreeWithMstflintsTable(t *testing.T) {
	text, table := must(os.ReadFile(tablePath)), new(registerTable)
	check(t, xml.Unmarshal(text, table))
	nodes := map[string]string{}
	for _, n := range table.Nodes {
		for _, f := range n.Fields {
			nodes[f.SelectedBy] = f.Subnode
		}
	}
	for _, r := range allRegisters {
		s := r.Schema()
		if id := regexp.MustCompile(`[",]` + s.Name + `=(0x\w+)`).FindSubmatch(text); id == nil || string(id[1]) != r.RegisterID().String() {
			t.Errorf("%s has ID %v, but %q in the table", s.Name, r.RegisterID(), id)
		}
		if size := bits(table.node(nodes[s.Name]).Size) / 8; size != s.Size {
			t.Errorf("%s has %d bytes, but %d in the table", s.Name, s.Size, size)
		}
		if s.Name == "MSPS" { // the table says only where each supply is
			table.checkField(t, nodes[s.Name], s.Fields[0].Index(0), "psu0")
			table.checkField(t, nodes[s.Name], s.Fields[0].Index(1), "psu1")
			continue
		}
		for f := range s.Leaves() {
			table.checkField(t, nodes[s.Name], f, tableFields[s.Name][f.Name])
		}
	}
	for f := range new(mellanox.GeneralInfo).Schema().Leaves() {
		if f.Name != "CapabilityMask" { // up to there it is laid out as MGIR
			table.checkField(t, nodes["MGIR"], f, firmwareFields[f.Name])
		}
	}
}
