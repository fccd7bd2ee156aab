package sim

import (
	"errors"
	"fmt"

	"github.com/ibwire/ibwire/mellanox"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
)

// SetRegister gives the port's node a value for one of NVIDIA's registers, yours included. In those of
// package mellanox, it is for the sensor, fan or port that r selects, and a [mellanox.MCIA] writes its
// Size bytes into the module's EEPROM. Module n is the cage of port n+1.
//
// Until then, a node of vendor 0x0002c9 is healthy: its chip is at 45 degrees, a switch has four fans and
// two power supplies, and cables are passive and free of errors. Its PSID is IBWIRE_SIM, and its firmware
// 1.0.1000. To change those, or to give another vendor's node the class, pass a [mellanox.GeneralInfo] to
// [Port.SetAttribute].
func (p Port) SetRegister(r mellanox.Register) error {
	if r == nil || r.Schema() == nil {
		return errors.New("sim: the register or its Schema is nil")
	}
	return p.change(func(at *wire.Port) error {
		if err := p.f.agents.SetRegister(at.Node, r); err != nil {
			return fmt.Errorf("sim: set register %s: %w", r.Schema().Name, err)
		}
		return nil
	})
}
