//go:build kernel && linux

package ibumad

import (
	"os"
	"runtime"
	"syscall"

	"github.com/ibwire/ibwire/umad"
)

// Raise passes an event in where the kernel's channel does.
func (t *Transport) Raise(ev umad.Event) {
	id := uint64(ev.Port)
	if ev.Kind.Scope() == umad.ScopeQP {
		id = uint64(ev.QP)
	}
	t.monitor.publish(ev.Kind, id)
}

// RefuseRegister2 makes the kernel look like one without REGISTER_AGENT2.
func (t *Transport) RefuseRegister2() {
	t.ioctl = func(file *os.File) ioctlFunc {
		return func(request uint32, arg []byte) error {
			if request == ioctlsFor(runtime.GOARCH).register2 {
				return syscall.ENOTTY
			}
			return fileIoctl(file)(request, arg)
		}
	}
}
