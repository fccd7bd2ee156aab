//go:build !linux

package ibsim

import (
	"errors"
	"fmt"
	"net"
)

var errPlatform = fmt.Errorf("ibsim: abstract sockets exist only on Linux: %w", errors.ErrUnsupported)

func connect(*net.UnixConn, *net.UnixAddr) error { return errPlatform }

func writeNow(uintptr, []byte) error { return errPlatform }
