package fabric

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/ibwire/ibwire/internal/textio"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// readerOf returns what takes the rows of a section, or nil if it is not read.
func (d *database) readerOf(section string) func(*dbRow) {
	return map[string]func(*dbRow){
		"RUN_INFO":                d.readRun,
		"NODES":                   d.readNode,
		"PORTS":                   d.readPort,
		"SWITCHES":                func(r *dbRow) { fill(r, &d.node(r, "NodeGUID").SwitchInfo, switchColumns, nil) },
		"LINKS":                   d.readLink,
		"SM_INFO":                 d.readSM,
		"PM_INFO":                 d.readCounters,
		"PM_PORT_SAMPLES_CONTROL": d.readSamplesControl,
		"FEC_MODE":                d.readFEC,
		"TEMP_SENSING":            d.readTemperature,
		"PKEY":                    d.readPKey,
		"NODES_INFO":              d.readFirmware,
		"GENERAL_INFO_SMP":        func(r *dbRow) { fill(r, &d.node(r, "NodeGUID").version, versionColumns, nil) },
		"INDEX_TABLE":             d.readIndex,
	}[section]
}

// The columns of each attribute, as fill takes them. MKey and Sm_Key are left out: a snapshot holds no keys.
const (
	nodeColumns = `NumPorts NodeType NodeGUID PortGUID SystemImageGUID DeviceID VendorID
		ClassVersion BaseVersion PartitionCap revision:Revision LocalPortNum`
	portColumns = `GIDPrfx:GIDPrefix MSMLID:MasterSMLID LID CapMsk:CapabilityMask ?CapMsk2:CapabilityMask2
		M_KeyLeasePeriod DiagCode LinkWidthActv:LinkWidthActive LinkWidthSup:LinkWidthSupported LinkWidthEn:LinkWidthEnabled
		LocalPortNum LMC MKeyProtBits:M_KeyProtectBits LinkDownDefState:LinkDownDefaultState PortPhyState:PortPhysicalState PortState
		VLArbHighCap:VLArbitrationHighCap VLArbLowCap:VLArbitrationLowCap VLHighLimit InitType InitTypeReply VLCap MSMSL:MasterSMSL
		NMTU:NeighborMTU MTUCap FilterRawOutb:FilterRawOutbound FilterRawInb:FilterRawInbound PartEnfOutb:PartitionEnforcementOutbound
		PartEnfInb:PartitionEnforcementInbound OpVLs:OperationalVLs HoQLife:HOQLife VLStallCnt:VLStallCount PKeyViolations:P_KeyViolations
		MKeyViolations:M_KeyViolations QKeyViolations:Q_KeyViolations SubnTmo:SubnetTimeOut ?MulticastPKeyTrapSuppressionEnabled
		ClientReregister GUIDCap MaxCreditHint OverrunErrs:OverrunErrors LocalPhyError:LocalPhyErrors RespTimeValue LinkRoundTripLatency`
	switchColumns = `LinearFDBCap RandomFDBCap MCastFDBCap:MulticastFDBCap LinearFDBTop DefPort:DefaultPort
		DefMCastPriPort:DefaultMulticastPrimaryPort DefMCastNotPriPort:DefaultMulticastNotPrimaryPort LifeTimeValue PortStateChange
		OptimizedSLVLMapping:OptimizedSLtoVLMappingProgramming LidsPerPort:LIDsPerPort PartEnfCap:PartitionEnforcementCap
		InbEnfCap:InboundEnforcementCap OutbEnfCap:OutboundEnforcementCap FilterRawInbCap:FilterRawInboundCap
		FilterRawOutbCap:FilterRawOutboundCap ENP0:EnhancedPort0 ?MCastFDBTop:MulticastFDBTop`
	smColumns  = `GUID ActCount SmState:SMState Priority`
	fecColumns = `FECActv:FECModeActive FDRFECSup:FDRFECModeSupported FDRFECEn:FDRFECModeEnabled
		EDRFECSup:EDRFECModeSupported EDRFECEn:EDRFECModeEnabled ?HDRFECSup:HDRFECModeSupported ?HDRFECEn:HDRFECModeEnabled
		?NDRFECSup:NDRFECModeSupported ?NDRFECEn:NDRFECModeEnabled`
	firmwareColumns = `?HWInfo_DeviceID:DeviceID ?HWInfo_DeviceHWRevision:HWRevision ?HWInfo_UpTime:Uptime
		FWInfo_Major:FWMajor FWInfo_Minor:FWMinor FWInfo_SubMinor:FWSubMinor ?FWInfo_BuildID:FWBuildID
		?FWInfo_Year:FWYear ?FWInfo_Month:FWMonth ?FWInfo_Day:FWDay ?FWInfo_Hour:FWHour ?FWInfo_INI_File_Version:INIVersion
		?SWInfo_Major:SWMajor ?SWInfo_Minor:SWMinor ?SWInfo_SubMinor:SWSubMinor ?CapabilityMask_0:CapabilityMask ` + versionColumns
	versionColumns = `FWInfo_Extended_Major:FWExtendedMajor FWInfo_Extended_Minor:FWExtendedMinor
		FWInfo_Extended_SubMinor:FWExtendedSubMinor`
	samplesColumns = `PortNumber:PortSelect Tick CounterWidth CounterMask0 CounterMasks1to9 CounterMasks10to14 SampleMechanisms
		SampleStatus OptionMask VendorMask SampleStart SampleInterval Tag`
	rcvDetailColumns = `PortLocalPhysicalErrors PortMalformedPacketErrors PortBufferOverrunErrors PortDLIDMappingErrors
		PortVLMappingErrors PortLoopingErrors`
	xmitDetailColumns = `PortInactiveDiscards PortNeighborMTUDiscards PortSwLifetimeLimitDiscards PortSwHOQLifetimeLimitDiscards`
)

// readRun leaves the time unknown if it has another form than "2025-03-31 23:43:18 UTC +0000".
func (d *database) readRun(r *dbRow) {
	text, _ := r.optionalText("Date")
	if words := strings.Fields(text); len(words) == 4 { // the zone's name adds nothing to its offset
		at, err := time.Parse("2006-01-02 15:04:05 -0700", words[0]+" "+words[1]+" "+words[3])
		if err == nil && textio.Try(func() { checkTime(at) }) == nil {
			d.time = at.UTC()
		}
	}
}

func (d *database) readIndex(r *dbRow) {
	name, _ := r.optionalText("Name")
	if rows, ok := r.number("Rows"); ok && d.readerOf(name) != nil {
		d.indexed[strings.Clone(name)] = int(min(rows, math.MaxInt32))
	}
}

func (d *database) readNode(r *dbRow) {
	n := d.node(r, "NodeGUID")
	if n.declared != 0 {
		textio.Failf("node %v was already declared on line %d", n.guid, n.declared)
	}
	d.portNum(r, n, "NumPorts")
	var info *smp.NodeInfo
	if fill(r, &info, nodeColumns, nil) {
		n.NodeInfo = *info
	}
	if n.declared, n.description = d.in.Number, strings.Clone(r.text("NodeDesc")); len(n.description) > maxText {
		textio.Failf("the description is above the limit of %d bytes", maxText)
	}
}

func (d *database) readPort(r *dbRow) {
	n, num, p := d.port(r, "PortNum")
	n.portGUIDs[num] = mad.GUID(r.required("PortGUID", math.MaxUint64))
	if !fill(r, &p.PortInfo, portColumns, nil) {
		r.lacks("the values of a port")
		return
	}
	info := p.PortInfo
	var vendor smp.MlnxExtPortInfo
	info.LinkSpeedActive, info.LinkSpeedExtActive, vendor.LinkSpeedActive, info.LinkSpeedExt2Active = splitSpeeds(r, "LinkSpeedActv", 0x03ff0f0f)
	info.LinkSpeedSupported, info.LinkSpeedExtSupported, vendor.LinkSpeedSupported, info.LinkSpeedExt2Supported = splitSpeeds(r, "LinkSpeedSup", 0x03ff0f0f)
	info.LinkSpeedEnabled, info.LinkSpeedExtEnabled, vendor.LinkSpeedEnabled, info.LinkSpeedExt2Enabled = splitSpeeds(r, "LinkSpeedEn", 0x07ff1f0f)
	if vendor != (smp.MlnxExtPortInfo{}) {
		p.MlnxExtPortInfo = &vendor
	}
	// FDR10 is QDR to PortInfo, whatever ibdiagnet has left in that byte.
	if vendor.LinkSpeedActive&smp.MlnxLinkSpeedFDR10 != 0 && info.LinkSpeedActive == 0 {
		info.LinkSpeedActive = smp.LinkSpeedQDR
	}
}

// splitSpeeds splits a cell in which ibdiagnet has given each of four fields a byte. valid has the bits that they hold.
func splitSpeeds(r *dbRow, column string, valid uint64) (smp.LinkSpeed, smp.LinkSpeedExt, smp.MlnxLinkSpeed, smp.LinkSpeedExt2) {
	v, ok := r.number(column)
	if !ok {
		r.lacks(column)
	}
	if v&^valid != 0 {
		textio.Failf("%s is %#x, which is no set of speeds", column, v)
	}
	return smp.LinkSpeed(v), smp.LinkSpeedExt(v >> 8), smp.MlnxLinkSpeed(v >> 16), smp.LinkSpeedExt2(v >> 24)
}

func (d *database) readLink(r *dbRow) {
	a, b := d.node(r, "NodeGuid1"), d.node(r, "NodeGuid2")
	from, to := portRef{a.id, d.portNum(r, a, "PortNum1")}, portRef{b.id, d.portNum(r, b, "PortNum2")}
	d.addHalf(halfLink{line: d.in.Number, from: from, to: to})
}

func (d *database) readSM(r *dbRow) {
	_, _, p := d.port(r, "PortNumber")
	fill(r, &p.SMInfo, smColumns, nil)
}

func (d *database) readFEC(r *dbRow) {
	const hasFECMode = 1
	if _, _, p := d.port(r, "PortNum"); fill(r, &p.PortInfoExtended, fecColumns, &p.Unknown) {
		p.PortInfoExtended.CapabilityMask = hasFECMode
	}
}

// readTemperature reads the chip's sensor, which may be below zero.
func (d *database) readTemperature(r *dbRow) {
	n := d.node(r, "NodeGUID")
	text := strings.TrimSpace(r.text("CurrentTemperature"))
	if celsius, err := strconv.ParseFloat(text, 64); err == nil && celsius != -1 && math.Abs(celsius) < maxCelsius {
		n.Temperatures = []Temperature{{Celsius: celsius}}
	} else if value, ok := r.number("CurrentTemperature"); ok {
		textio.Failf("CurrentTemperature is %d, which no sensor can give", value)
	}
}

func (d *database) readPKey(r *dbRow) {
	const blockSize, fullMember = 32, 0x8000
	n, num, p := d.port(r, "LocalPortNum")
	index := int(r.required("BlockNum", maxPKeys/blockSize-1)*blockSize + r.required("Index", blockSize-1))
	pkey := mad.PKey(r.required("PKey", math.MaxUint16) | r.required("Membership", 1)*fullMember)
	if more := index + 1 - len(p.PKeys); more > 0 {
		if d.pkeys += more; d.pkeys > maxImportedPKeys {
			textio.Failf("more than the limit of %d entries in all P_Key tables", maxImportedPKeys)
		}
		p.PKeys = append(p.PKeys, make([]mad.PKey, more)...)
	}
	if p.PKeys[index] != 0 {
		textio.Failf("P_Key %d of port %d of %v is listed twice", index, num, n.guid)
	}
	p.PKeys[index] = pkey
}

func (d *database) readFirmware(r *dbRow) {
	n := d.node(r, "NodeGUID")
	if !fill(r, &n.GeneralInfo, firmwareColumns, nil) {
		return
	}
	info := n.GeneralInfo
	switch psid := strings.TrimSpace(r.text("FWInfo_PSID")); {
	case len(psid) > len(info.PSID):
		textio.Failf("FWInfo_PSID is %.40q, which is above %d bytes", psid, len(info.PSID))
	case psid != "N/A":
		copy(info.PSID[:], psid)
	}
}
