package devmgt

import (
	"encoding/binary"

	"github.com/ibwire/ibwire/mad"
)

// StatusNoController refuses a request for an empty slot. Linux also gives it for services
// that a controller lacks.
const StatusNoController mad.Status = 0x0100

// SlotState says what a slot of an I/O unit holds.
//
//mad:enum
type SlotState uint8

// The states of a slot.
const (
	SlotEmpty   SlotState = 0x0 // Empty
	SlotPresent SlotState = 0x1 // Present
	SlotAbsent  SlotState = 0xf // Absent
)

// IOUnitInfo lists the slots of an I/O unit.
//
//mad:attribute class=ClassDevMgt version=1 id=0x10 size=132
type IOUnitInfo struct {
	// ChangeID grows whenever the controllers change.
	ChangeID       uint16 `mad:"0"`
	MaxControllers uint8  `mad:"2"`
	// DiagROM has the flags DiagDeviceID and OptionROM. They are left together, since they
	// are 0x40 and 0x80 for OpenSM, and 0x02 and 0x01 for python-rdma.
	DiagROM uint8 `mad:"3,hex"`
	// ControllerList has one hex digit for each slot: see [IOUnitInfo.Slot].
	ControllerList [128]byte `mad:"4"`
	Unknown        mad.Unknown
}

// Slot returns the state of a slot. They count from 1 to MaxControllers, and any other is
// [SlotAbsent]. The order is that of Linux and srp_daemon; OpenSM's header reads the even
// slots one byte later.
func (u *IOUnitInfo) Slot(slot uint8) SlotState {
	if slot == 0 || slot > u.MaxControllers {
		return SlotAbsent
	}
	return SlotState(u.ControllerList[(slot-1)/2] >> (slot % 2 * 4) & 0xf)
}

// Operations are what a controller can do.
//
//mad:flags
type Operations uint8

// The operations, each to and from the controller.
const (
	SendTo     Operations = 1 << iota // SendTo
	SendFrom                          // SendFrom
	ReadTo                            // ReadTo
	ReadFrom                          // ReadFrom
	WriteTo                           // WriteTo
	WriteFrom                         // WriteFrom
	AtomicTo                          // AtomicTo
	AtomicFrom                        // AtomicFrom
)

// IOControllerProfile describes the controller in the slot that the modifier names.
//
//mad:attribute class=ClassDevMgt version=1 id=0x11 size=128
type IOControllerProfile struct {
	GUID mad.GUID `mad:"0"`
	// VendorID is where OpenSM and srp_daemon read it. Linux writes it one byte later, and
	// SubsystemVendorID too, so prefer [IOControllerProfile.Vendor].
	VendorID          mad.OUI    `mad:"8,24"`
	DeviceID          uint32     `mad:"12,hex"`
	DeviceVersion     uint16     `mad:"16"`
	SubsystemVendorID mad.OUI    `mad:"20,24"`
	SubsystemID       uint32     `mad:"24,hex"`
	IOClass           uint16     `mad:"28,hex"`
	IOSubclass        uint16     `mad:"30,hex"`
	Protocol          uint16     `mad:"32,hex"`
	ProtocolVersion   uint16     `mad:"34"`
	SendMessageDepth  uint16     `mad:"40"`
	RDMAReadDepth     uint8      `mad:"43"`
	SendMessageSize   uint32     `mad:"44"`
	RDMATransferSize  uint32     `mad:"48"`
	Operations        Operations `mad:"52"`
	NumServiceEntries uint8      `mad:"54"`
	IDString          mad.Text   `mad:"64"`
	Unknown           mad.Unknown
}

// Vendor returns VendorID, or the OUI one byte later if the reserved byte there shows that
// Linux wrote it. It cannot tell if that OUI ends in a zero byte.
func (p *IOControllerProfile) Vendor() mad.OUI {
	b, err := p.AppendBinary(nil)
	if err != nil || b[8] != 0 || b[11] == 0 {
		return p.VendorID
	}
	return mad.OUI(binary.BigEndian.Uint32(b[8:]))
}

// A ServiceEntry is a service of a controller. The ID is the ServiceID to connect to.
type ServiceEntry struct {
	// Name ends at a NUL if it has one. It comes from the fabric: see [mad.Printable].
	Name [40]byte `mad:"0,text"`
	ID   uint64   `mad:"40,hex"`
}

// ServiceEntries holds up to four services of a controller. [ServicesModifier] says which.
//
//mad:attribute class=ClassDevMgt version=1 id=0x12 size=192
type ServiceEntries struct {
	Entries [4]ServiceEntry `mad:"0,384"`
	Unknown mad.Unknown
}

// ServicesModifier returns the modifier of [ServiceEntries] for the services from first to
// last of the controller in a slot. Services count from 0.
func ServicesModifier(slot, first, last uint8) uint32 {
	return uint32(slot)<<16 | uint32(last)<<8 | uint32(first)
}
