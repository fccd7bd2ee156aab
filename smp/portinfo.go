package smp

import "github.com/ibwire/ibwire/mad"

// PortInfo holds the state and settings of a port. The modifier is the port
// number; 0 means a switch's management port, or the port of an adapter through
// which the request came.
//
// On a switch the keys, LIDs and capability masks are those of port 0. Use
// [PortInfo.Link] rather than the speed fields, and [Update] to change a port.
//
//mad:attribute class=ClassSM id=0x15 size=64 min=54
type PortInfo struct {
	MKey               mad.Key       `mad:"0,mask=0,name=M_Key"`
	GIDPrefix          uint64        `mad:"8,mask=1,hex"`
	LID                mad.LID       `mad:"16,mask=2"`
	MasterSMLID        mad.LID       `mad:"18,mask=3"`
	CapabilityMask     Capability    `mad:"20,mask=4,hex"`
	DiagCode           uint16        `mad:"24,mask=5,hex"`
	MKeyLeasePeriod    uint16        `mad:"26,mask=6,name=M_KeyLeasePeriod"`
	LocalPortNum       mad.PortNum   `mad:"28,mask=7"`
	LinkWidthEnabled   mad.Width     `mad:"29,mask=8"`
	LinkWidthSupported mad.Width     `mad:"30,mask=9"`
	LinkWidthActive    mad.Width     `mad:"31,mask=10"`
	LinkSpeedSupported LinkSpeed     `mad:"32,4,mask=11"`
	PortState          mad.PortState `mad:"32.4,4,mask=12"`
	PhysState          PhysState     `mad:"33,4,mask=13,name=PortPhysicalState"`
	// LinkDownDefaultState is PhysSleep or PhysPolling.
	LinkDownDefaultState PhysState `mad:"33.4,4,mask=14"`
	MKeyProtectBits      uint8     `mad:"34,2,mask=15,name=M_KeyProtectBits"`
	// LMC gives the port 1<<LMC LIDs, from LID on.
	LMC                                 uint8         `mad:"34.5,3,mask=17"`
	LinkSpeedActive                     LinkSpeed     `mad:"35,4,mask=18"`
	LinkSpeedEnabled                    LinkSpeed     `mad:"35.4,4,mask=19"`
	NeighborMTU                         mad.MTU       `mad:"36,4,mask=20"`
	MasterSMSL                          mad.SL        `mad:"36.4,4,mask=21"`
	VLCap                               VLs           `mad:"37,4,mask=22"`
	InitType                            uint8         `mad:"37.4,4,mask=23,hex"`
	VLHighLimit                         uint8         `mad:"38,mask=24"`
	VLArbitrationHighCap                uint8         `mad:"39,mask=25"`
	VLArbitrationLowCap                 uint8         `mad:"40,mask=26"`
	InitTypeReply                       uint8         `mad:"41,4,mask=27,hex"`
	MTUCap                              mad.MTU       `mad:"41.4,4,mask=28"`
	VLStallCount                        uint8         `mad:"42,3,mask=29"`
	HOQLife                             uint8         `mad:"42.3,5,mask=30"`
	OperationalVLs                      VLs           `mad:"43,4,mask=31"`
	PartitionEnforcementInbound         bool          `mad:"43.4,mask=32"`
	PartitionEnforcementOutbound        bool          `mad:"43.5,mask=33"`
	FilterRawInbound                    bool          `mad:"43.6,mask=34"`
	FilterRawOutbound                   bool          `mad:"43.7,mask=35"`
	MKeyViolations                      uint16        `mad:"44,mask=36,name=M_KeyViolations"`
	PKeyViolations                      uint16        `mad:"46,mask=37,name=P_KeyViolations"`
	QKeyViolations                      uint16        `mad:"48,mask=38,name=Q_KeyViolations"`
	GUIDCap                             uint8         `mad:"50,mask=39"`
	ClientReregister                    bool          `mad:"51,mask=40"`
	MulticastPKeyTrapSuppressionEnabled uint8         `mad:"51.1,2,mask=41"`
	SubnetTimeOut                       uint8         `mad:"51.3,5,mask=42"`
	RespTimeValue                       uint8         `mad:"52.3,5,mask=44"`
	LocalPhyErrors                      uint8         `mad:"53,4,mask=45"`
	OverrunErrors                       uint8         `mad:"53.4,4,mask=46"`
	MaxCreditHint                       uint16        `mad:"54,mask=47"`
	LinkSpeedExt2Active                 LinkSpeedExt2 `mad:"56.1,2"`
	LinkSpeedExt2Supported              LinkSpeedExt2 `mad:"56.3,2"`
	LinkSpeedExt2Enabled                LinkSpeedExt2 `mad:"56.5,3"`
	LinkRoundTripLatency                uint32        `mad:"57,24,mask=49"`
	CapabilityMask2                     Capability2   `mad:"60,mask=50,hex"`
	LinkSpeedExtActive                  LinkSpeedExt  `mad:"62,4,mask=51"`
	LinkSpeedExtSupported               LinkSpeedExt  `mad:"62.4,4,mask=52"`
	LinkSpeedExtEnabled                 LinkSpeedExt  `mad:"63.3,5,mask=54"`
	Unknown                             mad.Unknown
}

// HasLID reports whether lid is one of the port's 1<<LMC LIDs. A port whose LID
// is 0 or permissive has none.
func (p *PortInfo) HasLID(lid mad.LID) bool {
	return p.LID.IsUnicast() && lid.IsUnicast() && lid>>p.LMC == p.LID>>p.LMC
}

// PortInfoExtended holds a port's forward error correction modes. The modifier
// is the port number. A port has it if it has [Cap2PortInfoExtended].
//
//mad:attribute class=ClassSM id=0x33 size=64 min=14
type PortInfoExtended struct {
	CapabilityMask      uint32 `mad:"0,hex"`
	FECModeActive       uint16 `mad:"4"`
	FDRFECModeSupported uint16 `mad:"6,hex"`
	FDRFECModeEnabled   uint16 `mad:"8,hex"`
	EDRFECModeSupported uint16 `mad:"10,hex"`
	EDRFECModeEnabled   uint16 `mad:"12,hex"`
	HDRFECModeSupported uint16 `mad:"14,hex"`
	HDRFECModeEnabled   uint16 `mad:"16,hex"`
	NDRFECModeSupported uint16 `mad:"18,hex"`
	NDRFECModeEnabled   uint16 `mad:"20,hex"`
	Unknown             mad.Unknown
}

// MlnxExtPortInfo is the Mellanox attribute that tells FDR10 from QDR. The
// modifier is the port number.
//
//mad:attribute class=ClassSM id=0xff90 size=64 min=16
type MlnxExtPortInfo struct {
	StateChangeEnable  uint8         `mad:"3"`
	LinkSpeedSupported MlnxLinkSpeed `mad:"7"`
	LinkSpeedEnabled   MlnxLinkSpeed `mad:"11"`
	LinkSpeedActive    MlnxLinkSpeed `mad:"15"`
	Unknown            mad.Unknown
}
