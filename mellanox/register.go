package mellanox

import (
	"fmt"

	"github.com/ibwire/ibwire/mad"
)

// A RegisterID is the number of a register.
type RegisterID uint16

// String returns the number in hex.
func (id RegisterID) String() string { return fmt.Sprintf("0x%04x", uint16(id)) }

// A Register is the layout of one of a device's registers. Those of this package have the
// names that NVIDIA's tools use. To read another, give madgen its struct with no id, and
// add this method.
type Register interface {
	mad.Attribute
	RegisterID() RegisterID
}

// AccessRegister carries one block of the register whose ID is the modifier.
//
//mad:attribute class=Class id=0x51 size=224
type AccessRegister struct {
	Block uint16 `mad:"0"`
	// Data is the block in an answer. In a request it is the start of the register, whatever the block.
	Data    [220]byte `mad:"4"`
	Unknown mad.Unknown
}

// StatusNoSuchRegister refuses an [AccessRegister] for a register that the device lacks.
const StatusNoSuchRegister mad.Status = 0x0014

const (
	blockSize = len(AccessRegister{}.Data)
	maxBlocks = 16
)

// MGIR is the register of the firmware. Beyond [GeneralInfo], it says how the image is secured.
//
//mad:attribute size=160
type MGIR struct {
	HWRevision uint16 `mad:"0,hex"`
	DeviceID   uint16 `mad:"2,hex"`
	// Uptime is the seconds since the last reset.
	Uptime uint32 `mad:"28"`
	Debug  bool   `mad:"32.5"`
	Signed bool   `mad:"32.6"`
	// Secured says that the device takes only signed updates.
	Secured            bool   `mad:"32.7"`
	PSID               PSID   `mad:"48,text"`
	FWExtendedMajor    uint32 `mad:"68"`
	FWExtendedMinor    uint32 `mad:"72"`
	FWExtendedSubMinor uint32 `mad:"76"`
	Unknown            mad.Unknown
}

// RegisterID implements [Register].
func (*MGIR) RegisterID() RegisterID { return 0x9020 }

// Firmware returns the firmware's version.
func (r *MGIR) Firmware() Version {
	return Version{r.FWExtendedMajor, r.FWExtendedMinor, r.FWExtendedSubMinor}
}
