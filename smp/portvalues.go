package smp

// PhysState is the physical state of a port.
//
//mad:enum
type PhysState uint8

// The physical states. PhysNoChange is for a Set.
const (
	PhysNoChange          PhysState = iota // NoChange
	PhysSleep                              // Sleep
	PhysPolling                            // Polling
	PhysDisabled                           // Disabled
	PhysTraining                           // PortConfigurationTraining
	PhysLinkUp                             // LinkUp
	PhysLinkErrorRecovery                  // LinkErrorRecovery
	PhysTest                               // PhyTest
)

// VLs is the code of a number of data virtual lanes. In a Set, 0 means no change.
//
//mad:enum
type VLs uint8

// The sets of data virtual lanes.
const (
	VL0     VLs = iota + 1 // VL0
	VL0To1                 // VL0-1
	VL0To3                 // VL0-3
	VL0To7                 // VL0-7
	VL0To14                // VL0-14
)

// LinkSpeed is the set in a base speed field of [PortInfo]. In a Set, 0 means
// no change.
//
//mad:flags
type LinkSpeed uint8

// The base speeds.
const (
	LinkSpeedSDR LinkSpeed = 1  // SDR
	LinkSpeedDDR LinkSpeed = 2  // DDR
	LinkSpeedQDR LinkSpeed = 4  // QDR
	LinkSpeedAll LinkSpeed = 15 // AllSupported
)

// LinkSpeedExt is the set in an extended speed field of [PortInfo], which is
// valid under [CapExtendedSpeeds]. In a Set, 0 means no change.
//
//mad:flags
type LinkSpeedExt uint8

// The extended speeds. The last two are for LinkSpeedExtEnabled.
const (
	LinkSpeedExtFDR LinkSpeedExt = 1  // FDR
	LinkSpeedExtEDR LinkSpeedExt = 2  // EDR
	LinkSpeedExtHDR LinkSpeedExt = 4  // HDR
	LinkSpeedExtNDR LinkSpeedExt = 8  // NDR
	LinkSpeedExtOff LinkSpeedExt = 30 // Off
	LinkSpeedExtAll LinkSpeedExt = 31 // AllSupported
)

// LinkSpeedExt2 is the set in a second extended speed field of [PortInfo], which
// is valid under [Cap2ExtendedSpeeds2].
//
//mad:flags
type LinkSpeedExt2 uint8

// The second extended speeds.
const (
	LinkSpeedExt2XDR LinkSpeedExt2 = 1 // XDR
)

// MlnxLinkSpeed is the set in a speed field of [MlnxExtPortInfo].
//
//mad:flags
type MlnxLinkSpeed uint8

// The vendor's speeds.
const (
	MlnxLinkSpeedFDR10 MlnxLinkSpeed = 1 // FDR10
)

// Capability is the CapabilityMask of a port.
//
//mad:flags
type Capability uint32

// The capabilities of a port.
const (
	CapSM                           Capability = 2 << iota // IsSM
	CapNotice                                              // IsNoticeSupported
	CapTrap                                                // IsTrapSupported
	CapOptionalIPD                                         // IsOptionalIPDSupported
	CapAutomaticMigration                                  // IsAutomaticMigrationSupported
	CapSLMapping                                           // IsSLMappingSupported
	CapMKeyNVRAM                                           // IsMKeyNVRAM
	CapPKeyNVRAM                                           // IsPKeyNVRAM
	CapLedInfo                                             // IsLedInfoSupported
	CapSMDisabled                                          // IsSMDisabled
	CapSystemImageGUID                                     // IsSystemImageGUIDSupported
	CapPKeySwitchExternalPortTrap                          // IsPKeySwitchExternalPortTrapSupported
	CapCableInfo                                           // IsCableInfoSupported
	CapExtendedSpeeds                                      // IsExtendedSpeedsSupported
	CapCapabilityMask2                                     // IsCapabilityMask2Supported
	CapCommunicationManagement                             // IsCommunicationManagementSupported
	CapSNMPTunneling                                       // IsSNMPTunnelingSupported
	CapReinit                                              // IsReinitSupported
	CapDeviceManagement                                    // IsDeviceManagementSupported
	CapVendorClass                                         // IsVendorClassSupported
	CapDRNotice                                            // IsDRNoticeSupported
	CapCapabilityMaskNotice                                // IsCapabilityMaskNoticeSupported
	CapBootManagement                                      // IsBootManagementSupported
	CapLinkRoundTripLatency                                // IsLinkRoundTripLatencySupported
	CapClientReregistration                                // IsClientReregistrationSupported
	CapOtherLocalChangesNotice                             // IsOtherLocalChangesNoticeSupported
	CapLinkSpeedWidthPairsTable                            // IsLinkSpeedWidthPairsTableSupported
	CapVendorSpecificMADsTable                             // IsVendorSpecificMadsTableSupported
	CapMulticastPKeyTrapSuppression                        // IsMulticastPKeyTrapSuppressionSupported
	CapMulticastFDBTop                                     // IsMulticastFDBTopSupported
	CapHierarchyInfo                                       // IsHierarchyInfoSupported
)

// Capability2 is the CapabilityMask2 of a port, valid under [CapCapabilityMask2].
//
//mad:flags
type Capability2 uint16

// The further capabilities of a port.
const (
	Cap2SetNodeDescription   Capability2 = 1 << iota // IsSetNodeDescriptionSupported
	Cap2PortInfoExtended                             // IsPortInfoExtendedSupported
	Cap2Virtualization                               // IsVirtualizationSupported
	Cap2SwitchPortStateTable                         // IsSwitchPortStateTableSupported
	Cap2Width2x                                      // IsLinkWidth2xSupported
	Cap2SpeedHDR                                     // IsLinkSpeedHDRSupported
	Cap2MKeyProtectBitsExt                           // IsMKeyProtectBitsExtSupported
	Cap2EnhancedTrap128                              // IsEnhancedTrap128Supported
	Cap2PartitionTop                                 // IsPartitionTopSupported
	Cap2EnhancedQoSArbiter                           // IsEnhancedQoSArbiterSupported
	Cap2SpeedNDR                                     // IsLinkSpeedNDRSupported
	Cap2ExtendedSpeeds2                              // IsExtendedSpeeds2Supported
	Cap2SpeedXDR                                     // IsLinkSpeedXDRSupported
)
