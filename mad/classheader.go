package mad

// SMHeader is the class header of a LID-routed SMP. Like each class header, it
// starts after the common header, or after the RMPP header if the class has one.
//
//mad:attribute class=ClassSM size=40
type SMHeader struct {
	MKey    Key `mad:"0,name=M_Key"`
	Unknown Unknown
}

// DirectedHeader is the class header of a directed-route SMP. The hop pointer
// and hop count are in [Header.ClassSpecific], and the route in [DirectedPaths].
//
//mad:attribute class=ClassSMDirected size=40
type DirectedHeader struct {
	MKey Key `mad:"0,name=M_Key"`
	// DrSLID and DrDLID are the ends of the LID-routed parts before and after
	// the directed part, or PermissiveLID where there is none.
	DrSLID  LID `mad:"8"`
	DrDLID  LID `mad:"10"`
	Unknown Unknown
}

// SMDataSize is the room for an attribute in an SMP of either class.
const SMDataSize = 64

// DirectedPaths follows the SMDataSize bytes of data in a directed-route SMP.
// Hops count from index 1.
//
//mad:attribute class=ClassSMDirected size=128
type DirectedPaths struct {
	InitialPath [64]PortNum `mad:"0"`
	ReturnPath  [64]PortNum `mad:"64"`
	Unknown     Unknown
}

// SAHeader is the class header of subnet administration.
//
//mad:attribute class=ClassSA size=20
type SAHeader struct {
	SMKey Key `mad:"0,name=SM_Key"`
	// AttributeOffset is the step between the records of a table, in 8 bytes.
	AttributeOffset uint16 `mad:"8"`
	ComponentMask   uint64 `mad:"12,hex"`
	Unknown         Unknown
}

// VendorHeader is the class header of the vendor classes 0x30 to 0x4f.
//
//mad:attribute size=4
type VendorHeader struct {
	OUI     OUI `mad:"1,24"`
	Unknown Unknown
}
