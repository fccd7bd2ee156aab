package pma

import "github.com/ibwire/ibwire/mad"

//go:generate go run ../cmd/madgen

// PortCounters holds the counters that every port has. Each sticks at its
// largest value, and data is counted in words of 4 bytes. [Client.Counters] deals
// with both.
//
//mad:attribute class=ClassPerf id=0x12 size=44 min=40
type PortCounters struct {
	PortSelect mad.PortNum `mad:"1"`
	// CounterSelect has a bit for each counter that a Set clears, in field order
	// up to PortRcvPkts but without QP1Dropped.
	CounterSelect               uint16 `mad:"2,hex"`
	SymbolErrorCounter          uint16 `mad:"4"`
	LinkErrorRecoveryCounter    uint8  `mad:"6"`
	LinkDownedCounter           uint8  `mad:"7"`
	PortRcvErrors               uint16 `mad:"8"`
	PortRcvRemotePhysicalErrors uint16 `mad:"10"`
	PortRcvSwitchRelayErrors    uint16 `mad:"12"`
	PortXmitDiscards            uint16 `mad:"14"`
	PortXmitConstraintErrors    uint8  `mad:"16"`
	PortRcvConstraintErrors     uint8  `mad:"17"`
	// CounterSelect2 has bit 0 for PortXmitWait and bit 1 for QP1Dropped.
	CounterSelect2               uint8  `mad:"18,hex"`
	LocalLinkIntegrityErrors     uint8  `mad:"19,4"`
	ExcessiveBufferOverrunErrors uint8  `mad:"19.4,4"`
	QP1Dropped                   uint16 `mad:"20"`
	VL15Dropped                  uint16 `mad:"22"`
	PortXmitData                 uint32 `mad:"24"`
	PortRcvData                  uint32 `mad:"28"`
	PortXmitPkts                 uint32 `mad:"32"`
	PortRcvPkts                  uint32 `mad:"36"`
	PortXmitWait                 uint32 `mad:"40"`
	Unknown                      mad.Unknown
}

// PortCountersExtended holds 64-bit counters. The capabilities of the agent say
// which are valid, and data is counted in words of 4 bytes.
//
//mad:attribute class=ClassPerf id=0x1d size=184 min=72
type PortCountersExtended struct {
	PortSelect mad.PortNum `mad:"1"`
	// CounterSelect has a bit for each of the first eight counters that a Set
	// clears, and CounterSelect2 selects among the rest.
	CounterSelect                uint16 `mad:"2,hex"`
	CounterSelect2               uint32 `mad:"4,hex"`
	PortXmitData                 uint64 `mad:"8"`
	PortRcvData                  uint64 `mad:"16"`
	PortXmitPkts                 uint64 `mad:"24"`
	PortRcvPkts                  uint64 `mad:"32"`
	PortUnicastXmitPkts          uint64 `mad:"40"`
	PortUnicastRcvPkts           uint64 `mad:"48"`
	PortMulticastXmitPkts        uint64 `mad:"56"`
	PortMulticastRcvPkts         uint64 `mad:"64"`
	SymbolErrorCounter           uint64 `mad:"72"`
	LinkErrorRecoveryCounter     uint64 `mad:"80"`
	LinkDownedCounter            uint64 `mad:"88"`
	PortRcvErrors                uint64 `mad:"96"`
	PortRcvRemotePhysicalErrors  uint64 `mad:"104"`
	PortRcvSwitchRelayErrors     uint64 `mad:"112"`
	PortXmitDiscards             uint64 `mad:"120"`
	PortXmitConstraintErrors     uint64 `mad:"128"`
	PortRcvConstraintErrors      uint64 `mad:"136"`
	LocalLinkIntegrityErrors     uint64 `mad:"144"`
	ExcessiveBufferOverrunErrors uint64 `mad:"152"`
	VL15Dropped                  uint64 `mad:"160"`
	PortXmitWait                 uint64 `mad:"168"`
	QP1Dropped                   uint64 `mad:"176"`
	Unknown                      mad.Unknown
}

// PortRcvErrorDetails splits PortRcvErrors and PortRcvSwitchRelayErrors by cause.
// It is optional.
//
//mad:attribute class=ClassPerf id=0x15 size=16
type PortRcvErrorDetails struct {
	PortSelect mad.PortNum `mad:"1"`
	// CounterSelect has a bit for each counter that a Set clears, in field order.
	CounterSelect             uint16 `mad:"2,hex"`
	PortLocalPhysicalErrors   uint16 `mad:"4"`
	PortMalformedPacketErrors uint16 `mad:"6"`
	PortBufferOverrunErrors   uint16 `mad:"8"`
	PortDLIDMappingErrors     uint16 `mad:"10"`
	PortVLMappingErrors       uint16 `mad:"12"`
	PortLoopingErrors         uint16 `mad:"14"`
	Unknown                   mad.Unknown
}

// PortXmitDiscardDetails splits PortXmitDiscards by cause.
// It is optional.
//
//mad:attribute class=ClassPerf id=0x16 size=12
type PortXmitDiscardDetails struct {
	PortSelect mad.PortNum `mad:"1"`
	// CounterSelect has a bit for each counter that a Set clears, in field order.
	CounterSelect                  uint16 `mad:"2,hex"`
	PortInactiveDiscards           uint16 `mad:"4"`
	PortNeighborMTUDiscards        uint16 `mad:"6"`
	PortSwLifetimeLimitDiscards    uint16 `mad:"8"`
	PortSwHOQLifetimeLimitDiscards uint16 `mad:"10"`
	Unknown                        mad.Unknown
}
