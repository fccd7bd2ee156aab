package topofile

import (
	"math"
	"strings"
	"sync"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/mellanox"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/smp"
)

// readerOf returns what takes the rows of a section, or nil if it is not read.
func (d *database) readerOf(section string) func(*row) {
	switch section {
	case "RUN_INFO":
		return d.readRun
	case "NODES":
		return d.readNode
	case "PORTS":
		return d.readPort
	case "SWITCHES":
		return d.readSwitch
	case "LINKS":
		return d.readLink
	case "SM_INFO":
		return d.readSM
	case "PM_INFO":
		return d.readCounters
	case "PKEY":
		return d.readPKey
	case "NODES_INFO":
		return d.readFirmware
	case "GENERAL_INFO_SMP":
		return d.readVersion
	case "INDEX_TABLE":
		return d.readIndex
	}
	return nil
}

// lazyColumns is columnsOf on first use, which spares the start of every program.
func lazyColumns(a mad.Attribute, entries string) func() []column {
	return sync.OnceValue(func() []column { return columnsOf(a, entries) })
}

// The columns MKey and Sm_Key are left out: a snapshot holds no keys.
var (
	nodeColumns = lazyColumns(new(smp.NodeInfo), `NumPorts NodeType NodeGUID PortGUID SystemImageGUID DeviceID VendorID
		ClassVersion BaseVersion PartitionCap revision:Revision LocalPortNum`)
	portColumns = lazyColumns(new(smp.PortInfo), `GIDPrfx:GIDPrefix MSMLID:MasterSMLID LID CapMsk:CapabilityMask ?CapMsk2:CapabilityMask2
		M_KeyLeasePeriod DiagCode LinkWidthActv:LinkWidthActive LinkWidthSup:LinkWidthSupported LinkWidthEn:LinkWidthEnabled
		LocalPortNum LMC MKeyProtBits:M_KeyProtectBits LinkDownDefState:LinkDownDefaultState PortPhyState:PortPhysicalState PortState
		VLArbHighCap:VLArbitrationHighCap VLArbLowCap:VLArbitrationLowCap VLHighLimit InitType InitTypeReply VLCap MSMSL:MasterSMSL
		NMTU:NeighborMTU MTUCap FilterRawOutb:FilterRawOutbound FilterRawInb:FilterRawInbound PartEnfOutb:PartitionEnforcementOutbound
		PartEnfInb:PartitionEnforcementInbound OpVLs:OperationalVLs HoQLife:HOQLife VLStallCnt:VLStallCount PKeyViolations:P_KeyViolations
		MKeyViolations:M_KeyViolations QKeyViolations:Q_KeyViolations SubnTmo:SubnetTimeOut ?MulticastPKeyTrapSuppressionEnabled
		ClientReregister GUIDCap MaxCreditHint OverrunErrs:OverrunErrors LocalPhyError:LocalPhyErrors RespTimeValue LinkRoundTripLatency`)
	switchColumns = lazyColumns(new(smp.SwitchInfo), `LinearFDBCap RandomFDBCap MCastFDBCap:MulticastFDBCap LinearFDBTop DefPort:DefaultPort
		DefMCastPriPort:DefaultMulticastPrimaryPort DefMCastNotPriPort:DefaultMulticastNotPrimaryPort LifeTimeValue PortStateChange
		OptimizedSLVLMapping:OptimizedSLtoVLMappingProgramming LidsPerPort:LIDsPerPort PartEnfCap:PartitionEnforcementCap
		InbEnfCap:InboundEnforcementCap OutbEnfCap:OutboundEnforcementCap FilterRawInbCap:FilterRawInboundCap
		FilterRawOutbCap:FilterRawOutboundCap ENP0:EnhancedPort0 ?MCastFDBTop:MulticastFDBTop`)
	smColumns      = lazyColumns(new(smp.SMInfo), `GUID ActCount SmState:SMState Priority`)
	counterColumns = lazyColumns(new(pma.PortCounters), `SymbolErrorCounter LinkErrorRecoveryCounter LinkDownedCounter PortRcvErrors
		PortRcvRemotePhysicalErrors PortRcvSwitchRelayErrors PortXmitDiscards PortXmitConstraintErrors PortRcvConstraintErrors
		LocalLinkIntegrityErrors ExcessiveBufferOverrunErrors VL15Dropped PortXmitData PortRcvData PortXmitPkts PortRcvPkts ?PortXmitWait`)
	wideCounterColumns = lazyColumns(new(pma.PortCountersExtended), `?PortXmitDataExtended:PortXmitData ?PortRcvDataExtended:PortRcvData
		?PortXmitPktsExtended:PortXmitPkts ?PortRcvPktsExtended:PortRcvPkts
		?PortUniCastXmitPkts:PortUnicastXmitPkts ?PortUniCastRcvPkts:PortUnicastRcvPkts
		?PortMultiCastXmitPkts:PortMulticastXmitPkts ?PortMultiCastRcvPkts:PortMulticastRcvPkts
		?SymbolErrorCounterExt:SymbolErrorCounter ?LinkErrorRecoveryCounterExt:LinkErrorRecoveryCounter ?LinkDownedCounterExt:LinkDownedCounter
		?PortRcvErrorsExt:PortRcvErrors ?PortRcvRemotePhysicalErrorsExt:PortRcvRemotePhysicalErrors
		?PortRcvSwitchRelayErrorsExt:PortRcvSwitchRelayErrors ?PortXmitDiscardsExt:PortXmitDiscards
		?PortXmitConstraintErrorsExt:PortXmitConstraintErrors ?PortRcvConstraintErrorsExt:PortRcvConstraintErrors
		?LocalLinkIntegrityErrorsExt:LocalLinkIntegrityErrors ?ExcessiveBufferOverrunErrorsExt:ExcessiveBufferOverrunErrors
		?VL15DroppedExt:VL15Dropped ?PortXmitWaitExt:PortXmitWait ?QP1DroppedExt:QP1Dropped`)
	firmwareColumns = lazyColumns(new(mellanox.GeneralInfo), `?HWInfo_DeviceID:DeviceID ?HWInfo_DeviceHWRevision:HWRevision ?HWInfo_UpTime:Uptime
		FWInfo_Major:FWMajor FWInfo_Minor:FWMinor FWInfo_SubMinor:FWSubMinor ?FWInfo_BuildID:FWBuildID
		?FWInfo_Year:FWYear ?FWInfo_Month:FWMonth ?FWInfo_Day:FWDay ?FWInfo_Hour:FWHour ?FWInfo_INI_File_Version:INIVersion
		?SWInfo_Major:SWMajor ?SWInfo_Minor:SWMinor ?SWInfo_SubMinor:SWSubMinor ?CapabilityMask_0:CapabilityMask `+versionNames)
	versionColumns = lazyColumns(new(mellanox.GeneralInfo), versionNames)
)

const versionNames = `FWInfo_Extended_Major:FWExtendedMajor FWInfo_Extended_Minor:FWExtendedMinor FWInfo_Extended_SubMinor:FWExtendedSubMinor`

// readRun leaves the time unknown if it has another form than "2025-03-31 23:43:18 UTC +0000".
func (d *database) readRun(r *row) {
	text, _ := r.optionalText("Date")
	if words := strings.Fields(text); len(words) == 4 { // the zone's name adds nothing to its offset
		if at, err := time.Parse("2006-01-02 15:04:05 -0700", words[0]+" "+words[1]+" "+words[3]); err == nil && checkTime(at) == nil {
			d.time = at.UTC()
		}
	}
}

func (d *database) readIndex(r *row) {
	name, _ := r.optionalText("Name")
	if rows, ok := r.number("Rows"); ok && d.readerOf(name) != nil {
		d.indexed[strings.Clone(name)] = int(min(rows, math.MaxInt32))
	}
}

func (d *database) readNode(r *row) {
	n := d.node(r, "NodeGUID")
	if n.declared != 0 {
		r.fail("node %v was already declared on line %d", n.guid, n.declared)
	}
	if typ := smp.NodeType(r.required("NodeType", math.MaxUint8)); IDPrefix(typ) == 0 {
		r.fail("NodeType is %d, not 1, 2 or 3", typ)
	}
	d.portNum(r, n, "NumPorts")
	r.fill(&n.NodeInfo, nodeColumns())
	if n.declared, n.description = r.line, strings.Clone(r.text("NodeDesc")); len(n.description) > MaxText {
		r.fail("the description is above the limit of %d bytes", MaxText)
	}
}

func (d *database) readPort(r *row) {
	n, num, p := d.port(r, "PortNum")
	if p.PortInfo != nil {
		r.fail("port %d of %v is listed twice", num, n.guid)
	}
	n.portGUIDs[num] = mad.GUID(r.required("PortGUID", math.MaxUint64))
	info := new(smp.PortInfo)
	r.fill(info, portColumns())
	var vendor smp.MlnxExtPortInfo
	info.LinkSpeedActive, info.LinkSpeedExtActive, vendor.LinkSpeedActive, info.LinkSpeedExt2Active = splitSpeeds(r, "LinkSpeedActv", 0x03ff0f0f)
	info.LinkSpeedSupported, info.LinkSpeedExtSupported, vendor.LinkSpeedSupported, info.LinkSpeedExt2Supported = splitSpeeds(r, "LinkSpeedSup", 0x03ff0f0f)
	info.LinkSpeedEnabled, info.LinkSpeedExtEnabled, vendor.LinkSpeedEnabled, info.LinkSpeedExt2Enabled = splitSpeeds(r, "LinkSpeedEn", 0x07ff1f0f)
	if p.PortInfo = info; vendor != (smp.MlnxExtPortInfo{}) {
		p.MlnxExtPortInfo = &vendor
	}
	// FDR10 is QDR to PortInfo, whatever ibdiagnet has left in that byte.
	if vendor.LinkSpeedActive&smp.MlnxLinkSpeedFDR10 != 0 && info.LinkSpeedActive == 0 {
		info.LinkSpeedActive = smp.LinkSpeedQDR
	}
}

// splitSpeeds splits a cell in which ibdiagnet has given each of four fields a byte. valid has the bits that they hold.
func splitSpeeds(r *row, column string, valid uint64) (smp.LinkSpeed, smp.LinkSpeedExt, smp.MlnxLinkSpeed, smp.LinkSpeedExt2) {
	r.text(column)
	v, _ := r.number(column)
	if v&^valid != 0 {
		r.fail("%s is %#x, which is no set of speeds", column, v)
	}
	return smp.LinkSpeed(v), smp.LinkSpeedExt(v >> 8), smp.MlnxLinkSpeed(v >> 16), smp.LinkSpeedExt2(v >> 24)
}

func (d *database) readSwitch(r *row) {
	n := d.node(r, "NodeGUID")
	if n.SwitchInfo != nil {
		r.fail("switch %v is listed twice", n.guid)
	}
	n.SwitchInfo = new(smp.SwitchInfo)
	r.fill(n.SwitchInfo, switchColumns())
}

func (d *database) readLink(r *row) {
	if len(d.links) == maxPorts/2 {
		r.fail("%w", CheckSize(0, maxPorts+1))
	}
	a, b := d.node(r, "NodeGuid1"), d.node(r, "NodeGuid2")
	d.links = append(d.links, dbLink{r.line, [2]*dbNode{a, b}, [2]mad.PortNum{d.portNum(r, a, "PortNum1"), d.portNum(r, b, "PortNum2")}})
}

func (d *database) readSM(r *row) {
	n, num, p := d.port(r, "PortNumber")
	if p.SMInfo != nil {
		r.fail("the SM on port %d of %v is listed twice", num, n.guid)
	}
	p.SMInfo = new(smp.SMInfo)
	r.fill(p.SMInfo, smColumns())
}

// readCounters infers the agent's capabilities, which the file lacks, from the counters that have values.
func (d *database) readCounters(r *row) {
	n, num, p := d.port(r, "PortNumber")
	if p.PortCounters != nil || p.PortCountersExtended != nil {
		r.fail("the counters of port %d of %v are listed twice", num, n.guid)
	}
	has := func(column string) bool {
		_, ok := r.number(column)
		return ok
	}
	basic, wide := new(pma.PortCounters), new(pma.PortCountersExtended)
	hasBasic, hasWide := r.fill(basic, counterColumns()), r.fill(wide, wideCounterColumns())
	if !hasBasic && !hasWide {
		return
	}
	info := &mad.ClassPortInfo{BaseVersion: mad.BaseVersion, ClassVersion: 1}
	basic.PortSelect, wide.PortSelect, p.PerfClassPortInfo = num, num, info
	if hasBasic {
		p.PortCounters = basic
		r.noteBlanks(counterColumns())
	}
	if has("PortXmitWait") {
		info.CapabilityMask |= pma.CapPortXmitWait
	}
	if !has("PortXmitDataExtended") {
		return
	}
	p.PortCountersExtended = wide
	if has("PortUniCastXmitPkts") {
		info.CapabilityMask |= pma.CapExtendedWidth
	} else {
		info.CapabilityMask |= pma.CapExtendedWidthNoIETF
	}
	if has("SymbolErrorCounterExt") {
		info.CapabilityMask2 |= pma.Cap2AdditionalCounters
	}
	if has("QP1DroppedExt") { // the file has only its wide form
		info.CapabilityMask |= pma.CapQP1Dropped
		basic.QP1Dropped = uint16(min(wide.QP1Dropped, math.MaxUint16))
	}
}

func (d *database) readPKey(r *row) {
	const blockSize, fullMember = 32, 0x8000
	n, num, p := d.port(r, "LocalPortNum")
	index := int(r.required("BlockNum", MaxPKeys/blockSize-1)*blockSize + r.required("Index", blockSize-1))
	pkey := mad.PKey(r.required("PKey", math.MaxUint16) | r.required("Membership", 1)*fullMember)
	if more := index + 1 - len(p.PKeys); more > 0 {
		if d.pkeys += more; d.pkeys > maxImportedPKeys {
			r.fail("more than the limit of %d entries in all P_Key tables", maxImportedPKeys)
		}
		p.PKeys = append(p.PKeys, make([]mad.PKey, more)...)
	}
	if p.PKeys[index] != 0 {
		r.fail("P_Key %d of port %d of %v is listed twice", index, num, n.guid)
	}
	p.PKeys[index] = pkey
}

func (d *database) readFirmware(r *row) {
	n, info := d.node(r, "NodeGUID"), new(mellanox.GeneralInfo)
	if n.GeneralInfo != nil {
		r.fail("the firmware of %v is listed twice", n.guid)
	}
	if !r.fill(info, firmwareColumns()) {
		return
	}
	switch psid := strings.TrimSpace(r.text("FWInfo_PSID")); {
	case len(psid) > len(info.PSID):
		r.fail("FWInfo_PSID is %.40q, which is above %d bytes", psid, len(info.PSID))
	case psid != "N/A":
		copy(info.PSID[:], psid)
	}
	n.GeneralInfo = info
}

func (d *database) readVersion(r *row) {
	n, info := d.node(r, "NodeGUID"), new(mellanox.GeneralInfo)
	if n.version != nil {
		r.fail("the firmware of %v is listed twice", n.guid)
	}
	if r.fill(info, versionColumns()) {
		n.version = info
	}
}
