package ibsim

import (
	"net"
	"os"
	"syscall"
)

var errPlatform error

// connect gives a bound socket its peer, which package net cannot do.
func connect(conn *net.UnixConn, peer *net.UnixAddr) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	if closed := raw.Control(func(fd uintptr) { err = syscall.Connect(int(fd), &syscall.SockaddrUnix{Name: peer.Name}) }); closed != nil {
		return closed
	}
	return os.NewSyscallError("connect", err)
}

// writeNow sends a datagram, or fails with EAGAIN instead of waiting.
func writeNow(fd uintptr, b []byte) error {
	_, err := syscall.Write(int(fd), b)
	return err
}
