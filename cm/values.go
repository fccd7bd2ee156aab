package cm

// ServiceType is the kind of connection that a [REQ] asks for.
//
//mad:enum
type ServiceType uint8

// The service types: reliable connected, unreliable connected and reliable datagram.
const (
	RC ServiceType = iota
	UC
	RD
)

// Rejected says which message a [REJ] answers.
//
//mad:enum
type Rejected uint8

// What a REJ answers. With RejectedOther it answers nothing, as after a timeout.
const (
	RejectedREQ   Rejected = iota // REQ
	RejectedREP                   // REP
	RejectedOther                 // Other
)

// Acknowledged says which message an [MRA] answers.
//
//mad:enum
type Acknowledged uint8

// What an MRA answers.
const (
	AcknowledgedREQ Acknowledged = iota // REQ
	AcknowledgedREP                     // REP
	AcknowledgedLAP                     // LAP
)

// Reason says why a [REJ] was sent. It is the status of librdmacm's RDMA_CM_EVENT_REJECTED.
//
//mad:enum
type Reason uint16

// The reasons. The usual ones are ReasonInvalidServiceID, when nothing listens, and
// ReasonConsumerDefined, when the program that listens refuses.
const (
	ReasonNoQP                           Reason = iota + 1 // NoQP
	ReasonNoEEC                                            // NoEEC
	ReasonNoResources                                      // NoResources
	ReasonTimeout                                          // Timeout
	ReasonUnsupported                                      // Unsupported
	ReasonInvalidCommID                                    // InvalidCommID
	ReasonInvalidCommInstance                              // InvalidCommInstance
	ReasonInvalidServiceID                                 // InvalidServiceID
	ReasonInvalidTransportType                             // InvalidTransportType
	ReasonStaleConnection                                  // StaleConnection
	ReasonRDCDoesNotExist                                  // RDCDoesNotExist
	ReasonInvalidGID                                       // InvalidGID
	ReasonInvalidLID                                       // InvalidLID
	ReasonInvalidSL                                        // InvalidSL
	ReasonInvalidTrafficClass                              // InvalidTrafficClass
	ReasonInvalidHopLimit                                  // InvalidHopLimit
	ReasonInvalidPacketRate                                // InvalidPacketRate
	ReasonInvalidAlternateGID                              // InvalidAlternateGID
	ReasonInvalidAlternateLID                              // InvalidAlternateLID
	ReasonInvalidAlternateSL                               // InvalidAlternateSL
	ReasonInvalidAlternateTrafficClass                     // InvalidAlternateTrafficClass
	ReasonInvalidAlternateHopLimit                         // InvalidAlternateHopLimit
	ReasonInvalidAlternatePacketRate                       // InvalidAlternatePacketRate
	ReasonPortAndCMRedirect                                // PortAndCMRedirect
	ReasonPortRedirect                                     // PortRedirect
	ReasonInvalidMTU                                       // InvalidMTU
	ReasonInsufficientResponderResources                   // InsufficientResponderResources
	ReasonConsumerDefined                                  // ConsumerDefined
	ReasonInvalidRNRRetry                                  // InvalidRNRRetry
	ReasonDuplicateLocalCommID                             // DuplicateLocalCommID
	ReasonInvalidClassVersion                              // InvalidClassVersion
	ReasonInvalidFlowLabel                                 // InvalidFlowLabel
	ReasonInvalidAlternateFlowLabel                        // InvalidAlternateFlowLabel
	_
	ReasonVendorOptionNotSupported // VendorOptionNotSupported
)

// SIDRStatus is the outcome that a [SIDRREP] reports.
//
//mad:enum
type SIDRStatus uint8

// The outcomes of a SIDRREQ. SIDRUnsupported means that nothing listens.
const (
	SIDRSuccess            SIDRStatus = iota // Success
	SIDRUnsupported                          // Unsupported
	SIDRReject                               // Reject
	SIDRNoQP                                 // NoQP
	SIDRRedirect                             // Redirect
	SIDRUnsupportedVersion                   // UnsupportedVersion
)

// APRStatus is the outcome that an [APR] reports.
//
//mad:enum
type APRStatus uint8

// The outcomes of a LAP.
const (
	APRSuccess             APRStatus = iota // Success
	APRInvalidCommID                        // InvalidCommID
	APRUnsupported                          // Unsupported
	APRReject                               // Reject
	APRRedirect                             // Redirect
	APRIsCurrent                            // IsCurrent
	APRInvalidQPN                           // InvalidQPN
	APRInvalidLID                           // InvalidLID
	APRInvalidGID                           // InvalidGID
	APRInvalidFlowLabel                     // InvalidFlowLabel
	APRInvalidTrafficClass                  // InvalidTrafficClass
	APRInvalidHopLimit                      // InvalidHopLimit
	APRInvalidPacketRate                    // InvalidPacketRate
	APRInvalidSL                            // InvalidSL
)

// PortSpace is the set of port numbers to which those of [Endpoints] belong.
//
//mad:enum
type PortSpace uint16

// The port spaces of librdmacm. TCP's is for connections and UDP's for datagrams, though
// neither protocol is spoken.
const (
	PortSpaceIPoIB PortSpace = 0x0002 // IPoIB
	PortSpaceTCP   PortSpace = 0x0106 // TCP
	PortSpaceUDP   PortSpace = 0x0111 // UDP
	PortSpaceIB    PortSpace = 0x013f // IB
)
