package oracle

import "github.com/ibwire/ibwire/mellanox"

var _ = addParts(
	new(mellanox.MGIR), new(mellanox.MTCAP), new(mellanox.MTMP), new(mellanox.MFCR), new(mellanox.MFSM),
	new(mellanox.FORE), new(mellanox.MSPS), new(mellanox.MGPIR), new(mellanox.MCIA), new(mellanox.PPCNT),
)
