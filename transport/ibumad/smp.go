package ibumad

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/ibwire/ibwire/internal/rawmad"
	"github.com/ibwire/ibwire/mad"
)

// leavesThePort is true of an ordinary directed request to another node. The kernel may
// hand any other to the local firmware, and wait for it.
func leavesThePort(m rawmad.MAD) bool {
	const returning = 0x80 // the direction bit, at the top of the status
	return m[rawmad.StatusOffset]&returning == 0 && m.HopPointer() == 0 && m.HopCount() > 0
}

// whySMPIsRefused names the cause of a failed write, or returns "". The kernel
// says EINVAL for nearly all of them.
func (c *conn) whySMPIsRefused(data []byte, err error) string {
	if !c.class.IsSM() || !errors.Is(err, syscall.EINVAL) && !errors.Is(err, syscall.EPERM) {
		return ""
	}
	m, port := make(rawmad.MAD, mad.Size), c.port.Port.Port
	copy(m, data)
	isDirected, firstHop := c.class == mad.ClassSMDirected, mad.PortNum(m.InitialPath()[1])
	switch {
	case isDirected && leavesThePort(m) && m.DrSLID() == mad.PermissiveLID && port != 0 && firstHop != port:
		return fmt.Sprintf("the route leaves by port %d, but this is port %d of %s, and an adapter forwards nothing", firstHop, port, c.port.Device)
	case c.port.isVirtual || errors.Is(err, syscall.EPERM):
		return "the port may not send SMPs, as on a virtual function"
	case isDirected && m.HopCount() == 0:
		return "the local adapter did not answer the SMP"
	}
	return ""
}
