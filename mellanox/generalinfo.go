package mellanox

import (
	"bytes"
	"fmt"

	"github.com/ibwire/ibwire/mad"
)

// Class is the vendor class. It has no OUI, so another vendor may give it another meaning.
const Class mad.Class = 0x0a

// GeneralInfo identifies a device and its firmware.
//
//mad:attribute class=Class id=0x17 size=132
type GeneralInfo struct {
	HWRevision uint16 `mad:"0,hex"`
	DeviceID   uint16 `mad:"2,hex"`
	// Uptime is the seconds since the last reset.
	Uptime uint32 `mad:"28"`
	// The short firmware version is zero or cut off on newer devices. Use [GeneralInfo.Firmware].
	FWMajor    uint8  `mad:"33"`
	FWMinor    uint8  `mad:"34"`
	FWSubMinor uint8  `mad:"35"`
	FWBuildID  uint32 `mad:"36,hex"`
	// The firmware's date and time read as decimal when printed in hex: 0x1743 is 17:43.
	FWMonth            uint8  `mad:"40,hex"`
	FWDay              uint8  `mad:"41,hex"`
	FWYear             uint16 `mad:"42,hex"`
	FWHour             uint16 `mad:"46,hex"`
	PSID               PSID   `mad:"48,text"`
	INIVersion         uint32 `mad:"64"`
	FWExtendedMajor    uint32 `mad:"68"`
	FWExtendedMinor    uint32 `mad:"72"`
	FWExtendedSubMinor uint32 `mad:"76"`
	// The driver's version.
	SWMajor        uint8      `mad:"97"`
	SWMinor        uint8      `mad:"98"`
	SWSubMinor     uint8      `mad:"99"`
	CapabilityMask Capability `mad:"128,hex"`
	Unknown        mad.Unknown
}

// Capability is the first word of a device's capabilities in this class.
type Capability uint32

// CapAccessRegister says that the device answers [AccessRegister].
const CapAccessRegister Capability = 1 << 20

// Firmware returns the firmware's version, from whichever fields hold it.
//
// vendstat chooses by a list of devices that ends before Quantum-2. This goes by the
// values: devices from before the extended fields have their driver's version in
// FWExtendedMajor, and zero in the other two.
func (g *GeneralInfo) Firmware() Version {
	short := Version{uint32(g.FWMajor), uint32(g.FWMinor), uint32(g.FWSubMinor)}
	if g.FWExtendedMinor == 0 && g.FWExtendedSubMinor == 0 && short != (Version{}) {
		return short
	}
	return Version{g.FWExtendedMajor, g.FWExtendedMinor, g.FWExtendedSubMinor}
}

// A Version is that of a device's firmware.
type Version struct {
	Major, Minor, SubMinor uint32
}

// String returns the version as ibstat prints it, such as "20.39.1002".
func (v Version) String() string { return fmt.Sprintf("%d.%d.%04d", v.Major, v.Minor, v.SubMinor) }

// A PSID names the board, and so the firmware image that fits it.
type PSID [16]byte

// String returns text that is safe to print, such as "MT_0000000063".
func (p PSID) String() string { return printable(p[:]) }

func printable(text []byte) string {
	text, _, _ = bytes.Cut(text, []byte{0})
	return mad.Printable(string(text))
}
