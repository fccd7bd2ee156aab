package device

import (
	"fmt"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/mellanox"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
)

const (
	eepromHalfSize = 128
	eepromAddress  = 0x50
)

// An eepromHalf is the lower 128 bytes of a cable's EEPROM, or the upper ones of a page.
type eepromHalf [eepromHalfSize]byte

type eepromKey struct {
	module, page uint8
	upper        bool
}

// cageOf returns the port of the module that r names, or nil if r asks for bytes that no module has.
func cageOf(n *wire.Node, r *mellanox.MCIA) *wire.Port {
	if int(r.Size) > len(r.Data) || int(r.Offset)+int(r.Size) > 2*eepromHalfSize || mad.PortNum(r.Module) >= n.NumPorts() {
		return nil
	}
	return n.Port(mad.PortNum(r.Module) + 1)
}

// eepromByte locates byte i of the piece r.
func eepromByte(r *mellanox.MCIA, i int) (eepromKey, int) {
	at := int(r.Offset) + i
	if at < eepromHalfSize {
		return eepromKey{module: r.Module}, at
	}
	return eepromKey{r.Module, r.Page, true}, at - eepromHalfSize
}

// defaultEEPROM is that of a passive QSFP28 cable, by SFF-8636. It has only page 0.
func defaultEEPROM(key eepromKey) *eepromHalf {
	const qsfp28, flatMemory, vendorName = 0x11, 0x04, 148 - eepromHalfSize
	switch {
	case !key.upper:
		return &eepromHalf{0: qsfp28, 2: flatMemory}
	case key.page != 0:
		return nil
	}
	half := &eepromHalf{0: qsfp28}
	copy(half[vendorName:], "ibwire          ")
	return half
}

func readMCIA(a *Agents, n *wire.Node, r *mellanox.MCIA) bool {
	cage := cageOf(n, r)
	if cage == nil {
		return false
	}
	r.Status, r.Data = mellanox.ModuleOK, [len(r.Data)]byte{}
	if cage.Peer == nil {
		r.Status = mellanox.ModuleNotConnected
		return true
	}
	given := a.mellanoxOf(n).eeproms
	for i := range int(r.Size) {
		key, at := eepromByte(r, i)
		half := given[key]
		if half == nil {
			half = defaultEEPROM(key)
		}
		if half == nil || r.I2CAddress != eepromAddress {
			r.Status = mellanox.ModuleI2CError
			break
		}
		r.Data[i] = half[at]
	}
	return true
}

func (a *Agents) writeEEPROM(n *wire.Node, r *mellanox.MCIA) error {
	if cageOf(n, r) == nil {
		return fmt.Errorf("%v has no module %d with %d bytes at offset %d", n, r.Module, r.Size, r.Offset)
	}
	given := a.editMellanox(n).eeproms
	for i, b := range r.Data[:r.Size] {
		key, at := eepromByte(r, i)
		if given[key] == nil {
			given[key] = defaultEEPROM(key) // nil for a page that is new
		}
		edit(given, key)[at] = b
	}
	return nil
}
