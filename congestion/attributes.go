package congestion

import "github.com/ibwire/ibwire/mad"

// Info says what a node's congestion control can do.
//
//mad:attribute class=ClassCongestion version=2 id=0x11 size=3 name=CongestionInfo
type Info struct {
	// Capabilities has bit 0 set if a switch can starve a port of credits. OpenSM has
	// only the first of its two bytes.
	Capabilities uint16 `mad:"0,hex,name=CongestionInfo"`
	// ControlTableCap counts the blocks of an adapter's [ControlTable].
	ControlTableCap uint8 `mad:"2"`
	Unknown         mad.Unknown
}

// KeyInfo holds the key that protects the class.
//
//mad:attribute class=ClassCongestion version=2 id=0x12 size=14 name=CongestionKeyInfo
type KeyInfo struct {
	CCKey mad.Key `mad:"0,name=CC_Key"`
	// ProtectBit makes a Get need the key, as a Set always does.
	ProtectBit bool `mad:"8,name=CC_KeyProtectBit"`
	// LeasePeriod is in seconds.
	LeasePeriod uint16 `mad:"10,name=CC_KeyLeasePeriod"`
	Violations  uint16 `mad:"12,name=CC_KeyViolations"`
	Unknown     mad.Unknown
}

// A PortMask has a bit for each port of a switch. Port 0 has the lowest bit of the last byte.
type PortMask [32]byte

// Has reports whether a port's bit is set.
func (m PortMask) Has(port mad.PortNum) bool { return m[31-port/8]&(1<<(port%8)) != 0 }

// With returns m with the bits of the ports set.
func (m PortMask) With(ports ...mad.PortNum) PortMask {
	for _, port := range ports {
		m[31-port/8] |= 1 << (port % 8)
	}
	return m
}

// A Delay is what OpenSM's configuration writes as shift:multiplier.
type Delay struct {
	Shift      uint8  `mad:"0,2,name=CCT_Shift"`
	Multiplier uint16 `mad:"0.2,14,name=CCT_Multiplier"`
}

// SwitchControl says which fields of a [SwitchSetting] count.
//
//mad:flags
type SwitchControl uint32

// The groups of fields. ControlThreshold includes PacketSize, and ControlCreditStarvation
// is CSThreshold and CSReturnDelay.
const (
	ControlVictimMask       SwitchControl = 1 << iota // VictimMask
	ControlCreditMask                                 // CreditMask
	ControlThreshold                                  // Threshold
	ControlCreditStarvation                           // CreditStarvation
	ControlMarkingRate                                // MarkingRate
)

// SwitchSetting says when a switch marks packets with a FECN.
//
//mad:attribute class=ClassCongestion version=2 id=0x14 size=76 name=SwitchCongestionSetting
type SwitchSetting struct {
	ControlMap SwitchControl `mad:"0,name=Control_Map"`
	// VictimMask has the ports that mark packets even if they are only victims of congestion.
	VictimMask PortMask `mad:"4,name=Victim_Mask"`
	// CreditMask has the ports that apply credit starvation.
	CreditMask PortMask `mad:"36,name=Credit_Mask"`
	// Threshold goes from 0, never, to 15, the most eager marking.
	Threshold uint8 `mad:"68,4"`
	// PacketSize is that of the smallest packet to mark, in credits.
	PacketSize    uint8 `mad:"69,name=Packet_Size"`
	CSThreshold   uint8 `mad:"70,4,name=CS_Threshold"`
	CSReturnDelay Delay `mad:"72,16,name=CS_ReturnDelay"`
	// MarkingRate is the mean number of packets between two marks.
	MarkingRate uint16 `mad:"74,name=Marking_Rate"`
	Unknown     mad.Unknown
}

// A PortSetting is one port's part of a [SwitchPortSetting].
type PortSetting struct {
	Valid bool `mad:"0"`
	// CreditStarvation says that Threshold is that of credit starvation, and not of marking.
	CreditStarvation bool   `mad:"0.1,name=Control_Type"`
	Threshold        uint8  `mad:"0.4,4"`
	PacketSize       uint8  `mad:"1,name=Packet_Size"`
	MarkingRate      uint16 `mad:"2,name=Cong_Parm_Marking_Rate"`
}

// SwitchPortSetting is a block of the settings of a switch's ports. The modifier counts
// blocks, and block 0 starts with port 0.
//
// A block has 48 ports for ibccquery and 32 in OpenSM's header, so only the ports below 32
// are in the same place for both.
//
//mad:attribute class=ClassCongestion version=2 id=0x15 size=192 min=128 name=SwitchPortCongestionSetting
type SwitchPortSetting struct {
	Ports   [48]PortSetting `mad:"0,32"`
	Unknown mad.Unknown
}

// An SLSetting says how an adapter moves through its [ControlTable] for one SL.
type SLSetting struct {
	// CCTITimer is the time after which the index falls by 1.
	CCTITimer uint16 `mad:"0,name=CCTI_Timer"`
	// CCTIIncrease is added to the index for each BECN.
	CCTIIncrease uint8 `mad:"2,name=CCTI_Increase"`
	// TriggerThreshold is the index at which an event is logged.
	TriggerThreshold uint8 `mad:"3,name=Trigger_Threshold"`
	CCTIMin          uint8 `mad:"4,name=CCTI_Min"`
}

// CASetting says how an adapter's port reacts to congestion. Linux's qib driver packs the
// entries in 5 bytes each, which this type does not read.
//
//mad:attribute class=ClassCongestion version=2 id=0x16 size=132 name=CACongestionSetting
type CASetting struct {
	// PortControl has bit 0 set to slow down whole SLs, and not single queue pairs.
	PortControl uint16 `mad:"0,hex,name=Port_Control"`
	// ControlMap has bit n set if SLs[n] counts.
	ControlMap uint16        `mad:"2,hex,name=Control_Map"`
	SLs        [16]SLSetting `mad:"4,64"`
	Unknown    mad.Unknown
}

// ControlTable is a block of the delays that an adapter's port puts between packets. The
// modifier counts blocks. [Client.ControlTable] reads them all.
//
//mad:attribute class=ClassCongestion version=2 id=0x17 size=132 name=CongestionControlTable
type ControlTable struct {
	// CCTILimit is the last index in use, in the whole table.
	CCTILimit uint16    `mad:"0,name=CCTI_Limit"`
	Entries   [64]Delay `mad:"4,16"`
	Unknown   mad.Unknown
}

// Timestamp is the clock by which a node's [Log] tells time.
//
//mad:attribute class=ClassCongestion version=2 id=0x18 size=4
type Timestamp struct {
	Timestamp uint32 `mad:"0"`
	Unknown   mad.Unknown
}
