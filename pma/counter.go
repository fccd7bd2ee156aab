package pma

// Counter names one of a port's counters.
//
//mad:enum
type Counter uint8

// The counters. Later releases may add more.
const (
	SymbolErrorCounter Counter = iota
	LinkErrorRecoveryCounter
	LinkDownedCounter
	PortRcvErrors
	PortRcvRemotePhysicalErrors
	PortRcvSwitchRelayErrors
	PortXmitDiscards
	PortXmitConstraintErrors
	PortRcvConstraintErrors
	LocalLinkIntegrityErrors
	ExcessiveBufferOverrunErrors
	VL15Dropped
	QP1Dropped
	PortXmitWait
	PortXmitData
	PortRcvData
	PortXmitPkts
	PortRcvPkts
	PortUnicastXmitPkts
	PortUnicastRcvPkts
	PortMulticastXmitPkts
	PortMulticastRcvPkts
	numCounters
)

// IsError reports whether c counts faults, rather than traffic or congestion.
func (c Counter) IsError() bool { return c <= QP1Dropped }
