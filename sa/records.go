package sa

import (
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

//go:generate go run ../cmd/madgen

// NodeRecord describes one port of an adapter or router, or a whole switch.
// Any of a port's LIDs finds it, and the answer holds the first.
//
//mad:attribute class=ClassSA id=0x11 size=108
type NodeRecord struct {
	LID             mad.LID      `mad:"0,mask=0"`
	NodeInfo        smp.NodeInfo `mad:"4,mask=2"`
	NodeDescription mad.Text     `mad:"44,mask=14"`
	Unknown         mad.Unknown
}

// PortInfoRecord describes one port. Without a trusted SM_Key its M_Key is 0.
// A [PortInfoQuery] that sets a capability mask finds the ports with at least
// those bits.
//
//mad:attribute class=ClassSA id=0x12 size=68 min=58
type PortInfoRecord struct {
	EndportLID mad.LID      `mad:"0,mask=0"` // on a switch, that of port 0
	PortNum    mad.PortNum  `mad:"2,mask=1"`
	Options    uint8        `mad:"3,mask=2,hex"` // in a query, 0x80 says that the asker knows the extended speeds
	PortInfo   smp.PortInfo `mad:"4,mask=3"`
	Unknown    mad.Unknown
}

// PortInfoExtendedRecord holds one port's error correction modes.
//
//mad:attribute class=ClassSA id=0x3e size=68 min=18
type PortInfoExtendedRecord struct {
	EndportLID       mad.LID              `mad:"0,mask=0"`
	PortNum          mad.PortNum          `mad:"2,mask=1"`
	Options          uint8                `mad:"3,mask=2,hex"`
	PortInfoExtended smp.PortInfoExtended `mad:"4"`
	Unknown          mad.Unknown
}

// SLtoVLMappingTableRecord holds the virtual lanes from one port to another.
//
//mad:attribute class=ClassSA id=0x13 size=16
type SLtoVLMappingTableRecord struct {
	LID                mad.LID                `mad:"0,mask=0"`
	InputPortNum       mad.PortNum            `mad:"2,mask=1"`
	OutputPortNum      mad.PortNum            `mad:"3,mask=2"`
	SLtoVLMappingTable smp.SLtoVLMappingTable `mad:"8"`
	Unknown            mad.Unknown
}

// SwitchInfoRecord describes one switch.
//
//mad:attribute class=ClassSA id=0x14 size=24 min=21
type SwitchInfoRecord struct {
	LID        mad.LID        `mad:"0,mask=0"`
	SwitchInfo smp.SwitchInfo `mad:"4"`
	Unknown    mad.Unknown
}

// LinearForwardingTableRecord holds a switch's routes to 64 LIDs.
//
//mad:attribute class=ClassSA id=0x15 size=72
type LinearForwardingTableRecord struct {
	LID                   mad.LID                   `mad:"0,mask=0"`
	BlockNum              uint16                    `mad:"2,mask=1"`
	LinearForwardingTable smp.LinearForwardingTable `mad:"8"`
	Unknown               mad.Unknown
}

// RandomForwardingTableRecord holds 16 routes of a switch without a linear table.
//
//mad:attribute class=ClassSA id=0x16 size=72
type RandomForwardingTableRecord struct {
	LID                   mad.LID                   `mad:"0,mask=0"`
	BlockNum              uint16                    `mad:"2,mask=1"`
	RandomForwardingTable smp.RandomForwardingTable `mad:"8"`
	Unknown               mad.Unknown
}

// MulticastForwardingTableRecord says which of 16 ports of a switch forward each
// of 32 multicast LIDs.
//
//mad:attribute class=ClassSA id=0x17 size=72
type MulticastForwardingTableRecord struct {
	LID                      mad.LID                      `mad:"0,mask=0"`
	Position                 uint8                        `mad:"2,4,mask=1"` // the first port is 16 × Position
	BlockNum                 uint16                       `mad:"2.7,9,mask=3"`
	MulticastForwardingTable smp.MulticastForwardingTable `mad:"8"`
	Unknown                  mad.Unknown
}

// SMInfoRecord describes one subnet manager, master or standby.
//
//mad:attribute class=ClassSA id=0x18 size=25
type SMInfoRecord struct {
	LID     mad.LID    `mad:"0,mask=0"`
	SMInfo  smp.SMInfo `mad:"4,mask=2"`
	Unknown mad.Unknown
}

// LinkRecord is one direction of a cable.
//
//mad:attribute class=ClassSA id=0x20 size=6
type LinkRecord struct {
	FromLID  mad.LID     `mad:"0,mask=0"`
	FromPort mad.PortNum `mad:"2,mask=1"`
	ToPort   mad.PortNum `mad:"3,mask=2"`
	ToLID    mad.LID     `mad:"4,mask=3"`
	Unknown  mad.Unknown
}

// GUIDInfoRecord holds 8 of a port's GUIDs. [Set] and [Delete] add and remove
// alias GUIDs.
//
//mad:attribute class=ClassSA id=0x30 size=72
type GUIDInfoRecord struct {
	LID      mad.LID      `mad:"0,mask=0"`
	BlockNum uint8        `mad:"2,mask=1"`
	GUIDInfo smp.GUIDInfo `mad:"8,mask=4"`
	Unknown  mad.Unknown
}

// PKeyTableRecord holds 32 of a port's P_Keys. Reading it takes a trusted SM_Key.
//
//mad:attribute class=ClassSA id=0x33 size=72 name=P_KeyTableRecord
type PKeyTableRecord struct {
	LID       mad.LID       `mad:"0,mask=0"`
	BlockNum  uint16        `mad:"2,mask=1"`
	PortNum   mad.PortNum   `mad:"4,mask=2"`
	PKeyTable smp.PKeyTable `mad:"8,name=P_KeyTable"`
	Unknown   mad.Unknown
}

// VLArbitrationTableRecord holds 32 entries of a port's arbitration tables.
//
//mad:attribute class=ClassSA id=0x36 size=72
type VLArbitrationTableRecord struct {
	LID                mad.LID                `mad:"0,mask=0"`
	OutputPortNum      mad.PortNum            `mad:"2,mask=1"`
	BlockNum           uint8                  `mad:"3,mask=2"` // 1 and 2 are low priority, 3 and 4 high
	VLArbitrationTable smp.VLArbitrationTable `mad:"8"`
	Unknown            mad.Unknown
}

// InformInfoRecord is one subscription that the SA holds.
//
//mad:attribute class=ClassSA id=0xf3 size=60
type InformInfoRecord struct {
	SubscriberGID mad.GID        `mad:"0,mask=0"`
	Enum          uint16         `mad:"16,mask=1"`
	InformInfo    mad.InformInfo `mad:"24,mask=3"`
	Unknown       mad.Unknown
}
