package cm

import "github.com/ibwire/ibwire/mad"

// A CommID names one end of a connection on its node. In a message, Local is the
// sender's end and Remote the receiver's.
type CommID uint32

// A Path is a way for the packets of a connection, as the sender of a [REQ] sees it.
// On RoCE v2 its GIDs are IP addresses.
type Path struct {
	LocalLID        mad.LID  `mad:"0"`
	RemoteLID       mad.LID  `mad:"2"`
	LocalGID        mad.GID  `mad:"4"`
	RemoteGID       mad.GID  `mad:"20"`
	FlowLabel       uint32   `mad:"36,20,hex"`
	PacketRate      mad.Rate `mad:"39.2,6"`
	TrafficClass    uint8    `mad:"40"`
	HopLimit        uint8    `mad:"41"`
	SL              mad.SL   `mad:"42,4"`
	SubnetLocal     bool     `mad:"42.4"`
	LocalACKTimeout uint8    `mad:"43,5"`
}

// REQ asks for a connection.
//
//mad:attribute class=ClassCM version=2 id=0x10 size=232
type REQ struct {
	LocalCommID CommID `mad:"0,hex"`
	// VendorID says whose options the MAD's modifier holds.
	VendorID                mad.OUI     `mad:"5,24"`
	ServiceID               uint64      `mad:"8,hex"`
	LocalCAGUID             mad.GUID    `mad:"16"`
	LocalQKey               mad.QKey    `mad:"28,name=LocalQ_Key"`
	LocalQPN                mad.QPN     `mad:"32,24"`
	ResponderResources      uint8       `mad:"35"`
	LocalEECN               uint32      `mad:"36,24"`
	InitiatorDepth          uint8       `mad:"39"`
	RemoteEECN              uint32      `mad:"40,24"`
	RemoteCMResponseTimeout uint8       `mad:"43,5"`
	TransportServiceType    ServiceType `mad:"43.5,2"`
	EndToEndFlowControl     bool        `mad:"43.7"`
	StartingPSN             uint32      `mad:"44,24"`
	LocalCMResponseTimeout  uint8       `mad:"47,5"`
	RetryCount              uint8       `mad:"47.5,3"`
	PKey                    mad.PKey    `mad:"48,name=P_Key"`
	PathPacketPayloadMTU    mad.MTU     `mad:"50,4"`
	RDCExists               bool        `mad:"50.4"`
	RNRRetryCount           uint8       `mad:"50.5,3"`
	MaxCMRetries            uint8       `mad:"51,4"`
	SRQ                     bool        `mad:"51.4"`
	// ExtendedTransportType is 1 for XRC.
	ExtendedTransportType uint8 `mad:"51.5,3"`
	Primary               Path  `mad:"52,349"`
	// Alternate is all zeros if there is none.
	Alternate    Path     `mad:"96,349"`
	SAPSupported bool     `mad:"139.5"`
	PrivateData  [92]byte `mad:"140"`
	Unknown      mad.Unknown
}

// MRA says that a message has arrived, and that its answer will take longer than was asked.
//
//mad:attribute class=ClassCM version=2 id=0x11 size=232
type MRA struct {
	LocalCommID    CommID       `mad:"0,hex"`
	RemoteCommID   CommID       `mad:"4,hex"`
	MessageMRAed   Acknowledged `mad:"8,2"`
	ServiceTimeout uint8        `mad:"9,5"`
	PrivateData    [222]byte    `mad:"10"`
	Unknown        mad.Unknown
}

// REJ refuses a connection, or gives up on one.
//
//mad:attribute class=ClassCM version=2 id=0x12 size=232
type REJ struct {
	LocalCommID     CommID   `mad:"0,hex"`
	RemoteCommID    CommID   `mad:"4,hex"`
	MessageRejected Rejected `mad:"8,2"`
	// RejectInfoLength counts the bytes of ARI that are in use. A peer may claim more
	// than there are.
	RejectInfoLength uint8  `mad:"9,7"`
	Reason           Reason `mad:"10"`
	// ARI is additional information, whose form depends on the Reason.
	ARI         [72]byte  `mad:"12"`
	PrivateData [148]byte `mad:"84"`
	Unknown     mad.Unknown
}

// REP accepts a [REQ].
//
//mad:attribute class=ClassCM version=2 id=0x13 size=232
type REP struct {
	LocalCommID  CommID   `mad:"0,hex"`
	RemoteCommID CommID   `mad:"4,hex"`
	LocalQKey    mad.QKey `mad:"8,name=LocalQ_Key"`
	LocalQPN     mad.QPN  `mad:"12,24"`
	// VendorIDH, VendorIDM and VendorIDL are the high, middle and low byte of an OUI.
	VendorIDH          uint8  `mad:"15,hex"`
	LocalEECN          uint32 `mad:"16,24"`
	VendorIDM          uint8  `mad:"19,hex"`
	StartingPSN        uint32 `mad:"20,24"`
	VendorIDL          uint8  `mad:"23,hex"`
	ResponderResources uint8  `mad:"24"`
	InitiatorDepth     uint8  `mad:"25"`
	TargetACKDelay     uint8  `mad:"26,5"`
	// FailoverAccepted is 0 if the alternate path is accepted.
	FailoverAccepted    uint8     `mad:"26.5,2"`
	EndToEndFlowControl bool      `mad:"26.7"`
	RNRRetryCount       uint8     `mad:"27,3"`
	SRQ                 bool      `mad:"27.3"`
	LocalCAGUID         mad.GUID  `mad:"28"`
	PrivateData         [196]byte `mad:"36"`
	Unknown             mad.Unknown
}

// RTU confirms a [REP]: the connection is ready to use.
//
//mad:attribute class=ClassCM version=2 id=0x14 size=232
type RTU struct {
	LocalCommID  CommID    `mad:"0,hex"`
	RemoteCommID CommID    `mad:"4,hex"`
	PrivateData  [224]byte `mad:"8"`
	Unknown      mad.Unknown
}

// DREQ asks to end a connection.
//
//mad:attribute class=ClassCM version=2 id=0x15 size=232
type DREQ struct {
	LocalCommID  CommID `mad:"0,hex"`
	RemoteCommID CommID `mad:"4,hex"`
	// RemoteQPN is the EE context's number, for the service type [RD].
	RemoteQPN   mad.QPN   `mad:"8,24"`
	PrivateData [220]byte `mad:"12"`
	Unknown     mad.Unknown
}

// DREP answers a [DREQ].
//
//mad:attribute class=ClassCM version=2 id=0x16 size=232
type DREP struct {
	LocalCommID  CommID    `mad:"0,hex"`
	RemoteCommID CommID    `mad:"4,hex"`
	PrivateData  [224]byte `mad:"8"`
	Unknown      mad.Unknown
}

// SIDRREQ asks which queue pair offers a datagram service.
//
//mad:attribute class=ClassCM version=2 id=0x17 size=232 name=SIDR_REQ
type SIDRREQ struct {
	RequestID   CommID    `mad:"0,hex"`
	PKey        mad.PKey  `mad:"4,name=P_Key"`
	ServiceID   uint64    `mad:"8,hex"`
	PrivateData [216]byte `mad:"16"`
	Unknown     mad.Unknown
}

// SIDRREP answers a [SIDRREQ].
//
//mad:attribute class=ClassCM version=2 id=0x18 size=232 name=SIDR_REP
type SIDRREP struct {
	RequestID                   CommID     `mad:"0,hex"`
	Status                      SIDRStatus `mad:"4"`
	AdditionalInformationLength uint8      `mad:"5"`
	// VendorIDH and VendorIDL are the high 16 and the low 8 bits of an OUI.
	VendorIDH             uint16    `mad:"6,hex"`
	QPN                   mad.QPN   `mad:"8,24"`
	VendorIDL             uint8     `mad:"11,hex"`
	ServiceID             uint64    `mad:"12,hex"`
	QKey                  mad.QKey  `mad:"20,name=Q_Key"`
	AdditionalInformation [72]byte  `mad:"24"`
	PrivateData           [136]byte `mad:"96"`
	Unknown               mad.Unknown
}

// LAP proposes an alternate path for a connection. Its fields are those of a [Path],
// packed differently.
//
//mad:attribute class=ClassCM version=2 id=0x19 size=232
type LAP struct {
	LocalCommID  CommID `mad:"0,hex"`
	RemoteCommID CommID `mad:"4,hex"`
	// RemoteQPN is the EE context's number, for the service type [RD].
	RemoteQPN               mad.QPN   `mad:"12,24"`
	RemoteCMResponseTimeout uint8     `mad:"15,5"`
	LocalLID                mad.LID   `mad:"20"`
	RemoteLID               mad.LID   `mad:"22"`
	LocalGID                mad.GID   `mad:"24"`
	RemoteGID               mad.GID   `mad:"40"`
	FlowLabel               uint32    `mad:"56,20,hex"`
	TrafficClass            uint8     `mad:"59"`
	HopLimit                uint8     `mad:"60"`
	PacketRate              mad.Rate  `mad:"61.2,6"`
	SL                      mad.SL    `mad:"62,4"`
	SubnetLocal             bool      `mad:"62.4"`
	LocalACKTimeout         uint8     `mad:"63,5"`
	PrivateData             [168]byte `mad:"64"`
	Unknown                 mad.Unknown
}

// APR answers a [LAP].
//
//mad:attribute class=ClassCM version=2 id=0x1a size=232
type APR struct {
	LocalCommID                 CommID    `mad:"0,hex"`
	RemoteCommID                CommID    `mad:"4,hex"`
	AdditionalInformationLength uint8     `mad:"8"`
	Status                      APRStatus `mad:"9"`
	AdditionalInformation       [72]byte  `mad:"12"`
	PrivateData                 [148]byte `mad:"84"`
	Unknown                     mad.Unknown
}
