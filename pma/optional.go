package pma

import "github.com/ibwire/ibwire/mad"

// PortXmitDataSL splits PortXmitData by service level, in words of 4 bytes.
//
//mad:attribute class=ClassPerf id=0x36 size=68
type PortXmitDataSL struct {
	PortSelect    mad.PortNum `mad:"1"`
	CounterSelect uint16      `mad:"2,hex"`
	XmtDataSL     [16]uint32  `mad:"4"`
	Unknown       mad.Unknown
}

// PortRcvDataSL splits PortRcvData by service level, in words of 4 bytes.
//
//mad:attribute class=ClassPerf id=0x37 size=68
type PortRcvDataSL struct {
	PortSelect    mad.PortNum `mad:"1"`
	CounterSelect uint16      `mad:"2,hex"`
	RcvDataSL     [16]uint32  `mad:"4"`
	Unknown       mad.Unknown
}

// PortOpRcvCounters counts the packets received with the operation code that
// [PortSamplesControl] selects, and their words of 4 bytes.
//
//mad:attribute class=ClassPerf id=0x17 size=12
type PortOpRcvCounters struct {
	PortSelect    mad.PortNum `mad:"1"`
	CounterSelect uint16      `mad:"2,hex"`
	PortOpRcvPkts uint32      `mad:"4"`
	PortOpRcvData uint32      `mad:"8"`
	Unknown       mad.Unknown
}

// PortFlowCtlCounters counts flow control packets.
//
//mad:attribute class=ClassPerf id=0x18 size=12
type PortFlowCtlCounters struct {
	PortSelect       mad.PortNum `mad:"1"`
	CounterSelect    uint16      `mad:"2,hex"`
	PortXmitFlowPkts uint32      `mad:"4"`
	PortRcvFlowPkts  uint32      `mad:"8"`
	Unknown          mad.Unknown
}

// PortVLOpPackets splits the packets of [PortOpRcvCounters] by virtual lane.
//
//mad:attribute class=ClassPerf id=0x19 size=36
type PortVLOpPackets struct {
	PortSelect      mad.PortNum `mad:"1"`
	CounterSelect   uint16      `mad:"2,hex"`
	PortVLOpPackets [16]uint16  `mad:"4"`
	Unknown         mad.Unknown
}

// PortVLOpData splits the data of [PortOpRcvCounters] by virtual lane.
//
//mad:attribute class=ClassPerf id=0x1a size=68
type PortVLOpData struct {
	PortSelect    mad.PortNum `mad:"1"`
	CounterSelect uint16      `mad:"2,hex"`
	PortVLOpData  [16]uint32  `mad:"4"`
	Unknown       mad.Unknown
}

// PortVLXmitFlowCtlUpdateErrors counts, up to 3, the flow control update errors of
// each virtual lane.
//
//mad:attribute class=ClassPerf id=0x1b size=8
type PortVLXmitFlowCtlUpdateErrors struct {
	PortSelect                    mad.PortNum `mad:"1"`
	CounterSelect                 uint16      `mad:"2,hex"`
	PortVLXmitFlowCtlUpdateErrors [16]uint8   `mad:"4,2"`
	Unknown                       mad.Unknown
}

// PortVLXmitWaitCounters counts the ticks for which each virtual lane waited to send.
//
//mad:attribute class=ClassPerf id=0x1c size=36
type PortVLXmitWaitCounters struct {
	PortSelect     mad.PortNum `mad:"1"`
	CounterSelect  uint16      `mad:"2,hex"`
	PortVLXmitWait [16]uint16  `mad:"4"`
	Unknown        mad.Unknown
}

// SwPortVLCongestion counts congestion on each virtual lane of a switch's port.
//
//mad:attribute class=ClassPerf id=0x30 size=36
type SwPortVLCongestion struct {
	PortSelect         mad.PortNum `mad:"1"`
	CounterSelect      uint16      `mad:"2,hex"`
	SWPortVLCongestion [16]uint16  `mad:"4"`
	Unknown            mad.Unknown
}

// PortRcvConCtrl counts the packets received with a forward or a backward congestion
// notification.
//
//mad:attribute class=ClassPerf id=0x31 size=12
type PortRcvConCtrl struct {
	PortSelect     mad.PortNum `mad:"1"`
	CounterSelect  uint16      `mad:"2,hex"`
	PortPktRcvFECN uint32      `mad:"4"`
	PortPktRcvBECN uint32      `mad:"8"`
	Unknown        mad.Unknown
}

// PortSLRcvFECN splits the forward notifications of [PortRcvConCtrl] by service level.
//
//mad:attribute class=ClassPerf id=0x32 size=68
type PortSLRcvFECN struct {
	PortSelect    mad.PortNum `mad:"1"`
	CounterSelect uint16      `mad:"2,hex"`
	PortSLRcvFECN [16]uint32  `mad:"4"`
	Unknown       mad.Unknown
}

// PortSLRcvBECN splits the backward notifications of [PortRcvConCtrl] by service level.
//
//mad:attribute class=ClassPerf id=0x33 size=68
type PortSLRcvBECN struct {
	PortSelect    mad.PortNum `mad:"1"`
	CounterSelect uint16      `mad:"2,hex"`
	PortSLRcvBECN [16]uint32  `mad:"4"`
	Unknown       mad.Unknown
}

// PortXmitConCtrl counts the time for which a port was congested.
//
//mad:attribute class=ClassPerf id=0x34 size=8
type PortXmitConCtrl struct {
	PortSelect       mad.PortNum `mad:"1"`
	CounterSelect    uint16      `mad:"2,hex"`
	PortXmitTimeCong uint32      `mad:"4"`
	Unknown          mad.Unknown
}

// PortVLXmitTimeCong splits the time of [PortXmitConCtrl] among the 15 data lanes.
//
//mad:attribute class=ClassPerf id=0x35 size=64
type PortVLXmitTimeCong struct {
	PortSelect         mad.PortNum `mad:"1"`
	CounterSelect      uint16      `mad:"2,hex"`
	PortVLXmitTimeCong [15]uint32  `mad:"4"`
	Unknown            mad.Unknown
}
