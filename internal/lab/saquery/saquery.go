// Package saquery compares records with what the saquery tool prints for them.
package saquery

import (
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/ibwire/ibwire/internal/wire"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
)

// codes are the wire codes behind saquery's words.
var codes = map[string]uint64{
	"Channel Adapter": 1, "Switch": 2, "1X": 1, "4X": 2, "8X": 4, "12X": 8, "2X": 16,
	"2.5 Gbps": 1, "5.0 Gbps": 2, "10.0 Gbps": 4, "14.0625 Gbps": 1, "25.78125 Gbps": 2, "53.125 Gbps": 4, "106.25 Gbps": 8, "No Extended Speed": 0,
	"Down": 1, "Active": 4, "Polling": 2, "LinkUp": 5, "VL0": 1, "VL0-1": 2, "VL0-3": 3, "VL0-7": 4,
	// Of a port that is down, OpenSM keeps only the states.
	"undefined (0)": 0, "undefined (0) (IBA extension)": 0, "NoChange": 0, "No change": 0, "Extended speed": 0, "?(0)": 0,
}

const hidden = "<not displayed>"

var (
	labelledLine = regexp.MustCompile(`^[^.]+(?:\.\d+\.|:|\.)\.+(.*)$`)
	tableLine    = regexp.MustCompile(`^(?:VL *:|Weight:)?([ \t|0-9a-fx]+)$`)
)

// Printed returns the values in saquery's output, numbers in decimal.
func Printed(output string) []string {
	var values []string
	for line := range strings.Lines(output) {
		line = strings.TrimSpace(line)
		if m := labelledLine.FindStringSubmatch(line); m != nil {
			values = append(values, decimal(m[1]))
		} else if m := tableLine.FindStringSubmatch(line); m != nil {
			for cell := range strings.FieldsSeq(strings.ReplaceAll(m[1], "|", " ")) {
				values = append(values, decimal(cell))
			}
		}
	}
	return values
}

func decimal(text string) string {
	if n, err := strconv.ParseUint(text, 0, 64); err == nil {
		return fmt.Sprint(n)
	}
	var sum uint64
	for word := range strings.SplitSeq(text, " or ") {
		code, ok := codes[word]
		if !ok {
			return text
		}
		sum |= code
	}
	return fmt.Sprint(sum)
}

// flatten gives values in the form of Printed.
func flatten(values ...any) (texts []string) {
	for _, value := range values {
		switch v := reflect.ValueOf(value); {
		case v.CanUint():
			texts = append(texts, fmt.Sprint(v.Uint()))
		case v.Kind() == reflect.Bool:
			texts = append(texts, fmt.Sprint(wire.Bit(v.Bool())))
		case v.Kind() == reflect.Slice:
			for i := range v.Len() {
				texts = append(texts, flatten(v.Index(i).Interface())...)
			}
		default:
			texts = append(texts, fmt.Sprint(value))
		}
	}
	return texts
}

func selected[T sa.Selectable](s sa.Selector, v T) uint8 { return uint8(s)<<6 | uint8(v) }

// Values lists the fields of a in the order in which command prints them.
func Values(command string, a mad.Attribute) []string {
	bit := wire.Bit
	switch r := a.(type) {
	case *sa.NodeRecord:
		n := r.NodeInfo
		return flatten(r.LID, 0, n.BaseVersion, n.ClassVersion, n.NodeType, n.NumPorts, n.SystemImageGUID, n.NodeGUID, n.PortGUID,
			n.PartitionCap, n.DeviceID, n.Revision, n.LocalPortNum, n.VendorID, r.NodeDescription)
	case *sa.PathRecord:
		return flatten(r.ServiceID, r.DGID, r.SGID, r.DLID, r.SLID, uint32(bit(r.RawTraffic))<<31|r.FlowLabel<<8|uint32(r.HopLimit),
			r.TClass, bit(r.Reversible)<<7|r.NumbPath, r.PKey, r.QoSClass, r.SL, selected(r.MTUSelector, r.MTU),
			selected(r.RateSelector, r.Rate), selected(r.PacketLifeTimeSelector, r.PacketLifeTime), r.Preference, 0)
	case *sa.LinkRecord:
		return flatten(r.FromLID, r.FromPort, r.ToPort, r.ToLID)
	case *sa.SwitchInfoRecord:
		s := r.SwitchInfo
		return flatten(r.LID, s.LinearFDBCap, s.RandomFDBCap, s.MulticastFDBCap, s.LinearFDBTop, s.DefaultPort,
			s.DefaultMulticastPrimaryPort, s.DefaultMulticastNotPrimaryPort,
			s.LifeTimeValue<<3|bit(s.PortStateChange)<<2|s.OptimizedSLtoVLMappingProgramming, s.LIDsPerPort, s.PartitionEnforcementCap,
			bit(s.InboundEnforcementCap)<<7|bit(s.OutboundEnforcementCap)<<6|bit(s.FilterRawInboundCap)<<5|bit(s.FilterRawOutboundCap)<<4|bit(s.EnhancedPort0)<<3,
			s.MulticastFDBTop)
	case *sa.PortInfoRecord:
		p := r.PortInfo
		if command == "saquery -s" {
			return flatten(r.EndportLID, r.PortNum, p.LID, p.MasterSMLID, p.CapabilityMask)
		}
		return flatten(r.EndportLID, r.PortNum, r.Options, hidden, p.GIDPrefix, p.LID, p.MasterSMLID, p.CapabilityMask, p.DiagCode,
			p.MKeyLeasePeriod, p.LocalPortNum, p.LinkWidthEnabled, p.LinkWidthSupported, p.LinkWidthActive, p.LinkSpeedSupported,
			p.PortState, p.PhysState, p.LinkDownDefaultState, p.MKeyProtectBits, p.LMC, p.LinkSpeedActive, p.LinkSpeedEnabled,
			p.NeighborMTU.Bytes(), p.MasterSMSL, p.VLCap, p.InitType, p.VLHighLimit, p.VLArbitrationHighCap, p.VLArbitrationLowCap,
			p.InitTypeReply, p.MTUCap.Bytes(), p.VLStallCount, p.HOQLife, p.OperationalVLs, p.PartitionEnforcementInbound,
			p.PartitionEnforcementOutbound, p.FilterRawInbound, p.FilterRawOutbound, p.MKeyViolations, p.PKeyViolations,
			p.QKeyViolations, p.GUIDCap, p.ClientReregister, p.MulticastPKeyTrapSuppressionEnabled, p.SubnetTimeOut, p.RespTimeValue,
			p.LocalPhyErrors, p.OverrunErrors, p.MaxCreditHint, p.LinkRoundTripLatency, p.CapabilityMask2, p.LinkSpeedExtActive,
			p.LinkSpeedExtSupported, p.LinkSpeedExtEnabled)
	case *sa.LinearForwardingTableRecord:
		values := flatten(r.LID, r.BlockNum)
		for i, port := range r.LinearForwardingTable.Ports {
			values = append(values, flatten(64*int(r.BlockNum)+i, port)...)
		}
		return values
	case *sa.MulticastForwardingTableRecord:
		values := flatten(r.LID, r.Position, r.BlockNum)
		for i, ports := range r.MulticastForwardingTable.PortMasks {
			values = append(values, flatten(0xc000+32*int(r.BlockNum)+i, ports)...)
		}
		return values
	case *sa.GUIDInfoRecord:
		return flatten(r.LID, r.BlockNum, r.GUIDInfo.GUIDs[:])
	case *sa.PKeyTableRecord:
		return flatten(r.LID, r.PortNum, r.BlockNum, r.PKeyTable.PKeys[:])
	case *sa.SLtoVLMappingTableRecord:
		return flatten(r.LID, r.InputPortNum, r.OutputPortNum, r.SLtoVLMappingTable.VLs[:])
	case *sa.VLArbitrationTableRecord:
		var vls, weights []uint8
		for _, e := range r.VLArbitrationTable.Entries {
			vls, weights = append(vls, uint8(e.VL)), append(weights, e.Weight)
		}
		return flatten(r.LID, r.OutputPortNum, r.BlockNum, vls[:16], weights[:16], vls[16:], weights[16:])
	case *sa.SMInfoRecord:
		return flatten(r.LID, r.SMInfo.GUID, r.SMInfo.SMKey, r.SMInfo.ActCount, r.SMInfo.Priority, r.SMInfo.SMState)
	case *sa.MCMemberRecord:
		mtu, rate := selected(r.MTUSelector, r.MTU), selected(r.RateSelector, r.Rate)
		if command == "saquery -g" {
			return flatten(r.MGID, r.MLID, mtu, r.PKey, rate, r.SL)
		}
		return flatten(r.MGID, r.PortGID, r.QKey, r.MLID, mtu, r.TClass, r.PKey, rate, selected(r.PacketLifeTimeSelector, r.PacketLifeTime),
			r.SL, r.FlowLabel, r.HopLimit, r.Scope, r.JoinState, r.ProxyJoin)
	case *sa.ServiceRecord:
		return flatten(r.ServiceID, r.ServiceGID, r.ServicePKey, r.ServiceLease, hidden, r.ServiceName,
			r.ServiceData8[:], r.ServiceData16[:], r.ServiceData32[:], r.ServiceData64[:])
	case *sa.InformInfoRecord:
		i := r.InformInfo
		return flatten(r.SubscriberGID, r.Enum, i.GID, i.LIDRangeBegin, i.LIDRangeEnd, i.IsGeneric, i.Subscribe, i.Type, i.TrapNumber,
			hidden, i.RespTimeValue, i.ProducerType)
	case *mad.ClassPortInfo:
		return flatten(r.BaseVersion, r.ClassVersion, r.CapabilityMask, r.CapabilityMask2, r.RespTimeValue,
			r.RedirectGID, uint32(r.RedirectTC)<<24|uint32(r.RedirectSL)<<20|r.RedirectFL, r.RedirectLID, r.RedirectPKey, r.RedirectQP, r.RedirectQKey,
			r.TrapGID, uint32(r.TrapTC)<<24|uint32(r.TrapSL)<<20|r.TrapFL, r.TrapLID, r.TrapPKey, uint32(r.TrapHL)<<24|uint32(r.TrapQP), r.TrapQKey)
	}
	return nil
}
