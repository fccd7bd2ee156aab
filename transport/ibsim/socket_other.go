//go:build !linux

package ibsim

import (
	"errors"
	"fmt"
	"net"
	"syscall"
)

var errPlatform = fmt.Errorf("ibsim: abstract sockets exist only on Linux: %w", errors.ErrUnsupported)

func connect(*net.UnixConn, *net.UnixAddr) error { return errPlatform }

func writeNow(uintptr, *[datagramSize]byte) error { return errPlatform }

func readDatagrams(syscall.RawConn, func([]byte)) error { return errPlatform }
