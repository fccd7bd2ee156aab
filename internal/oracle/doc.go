// Package oracle has only tests. They check every attribute of mad, smp, pma and
// sa against implementations that share no code with ibwire: recorded traffic
// always, and libibmad, OpenSM's ib_types.h and tshark under the peers tag.
package oracle
