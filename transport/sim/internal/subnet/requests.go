package subnet

import "github.com/ibwire/ibwire/transport/sim/internal/wire"

// TakeAnswer implements [device.Manager].
func (m *Manager) TakeAnswer(*wire.Frame) bool { return false }
