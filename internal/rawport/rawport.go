// Package rawport shows a port of the simulator as an adapter's driver sees it, so that a real kernel
// can be cabled to a simulated fabric. It keeps that out of the simulator's own API.
package rawport

import (
	"errors"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

// A Packet is a MAD with its addresses, from the local port's point of view.
type Packet struct {
	LocalQP, RemoteQP mad.QPN
	RemoteLID         mad.LID
	PathBits          uint8
	SL                mad.SL
	PKeyIndex         uint16
	QKey              mad.QKey
	GRH               umad.GRH // absent if RemoteGID is zero
	Data              [mad.Size]byte
}

// A Port does nothing that the kernel does. It leaves TIDs and hop pointers alone, and hands over every
// packet that passes the port's P_Key and Q_Key checks, those for the SMA and the PMA included.
type Port interface {
	// Send puts a packet on the wire. An error means that it was dropped at this port.
	Send(*Packet) error
	// Process puts a MAD to the port's SMA or PMA, as a driver's process_mad does, and reports whether
	// they took it. If they also answered, the answer has replaced data. As with mlx5, SMInfo is the
	// only attribute whose Gets and Sets they leave to software.
	Process(data *[mad.Size]byte, from mad.LID, ignoreMKey bool) (taken, answered bool)
	// SetIsSM sets or clears the port's IsSM bit.
	SetIsSM(bool)
	// Close detaches the Port, and the simulated node answers by itself again.
	Close() error
}

// Implementation is Attach. Package sim sets it when it is initialised.
var Implementation func(t umad.Transport, virtual bool, receive func(*Packet)) (Port, error)

// ErrNotSimulated means that Attach was given a Transport that did not come from sim.Fabric.Open.
var ErrNotSimulated = errors.New("rawport: the transport is not a port of the simulator")

// Attach takes over the adapter's port that t, from sim.Fabric.Open, is on. The port must have no Conn.
// The Transport goes on giving the port's tables and events.
//
// Receive is called with the fabric locked, so it must not block or call into the fabric. If virtual is
// set, the node keeps its SMPs and its PMA's requests, as it does from a virtual function.
func Attach(t umad.Transport, virtual bool, receive func(*Packet)) (Port, error) {
	if Implementation == nil {
		return nil, ErrNotSimulated
	}
	return Implementation(t, virtual, receive)
}
