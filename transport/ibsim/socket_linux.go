package ibsim

import (
	"net"
	"os"
	"syscall"
	"unsafe"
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

// The calls below never block, so they bypass the scheduler, which would hand
// the processor to another thread each time that a write wakes the peer.

// writeNow sends a datagram, or fails with EAGAIN instead of waiting.
func writeNow(fd uintptr, d *[datagramSize]byte) error {
	if _, _, errno := syscall.RawSyscall(syscall.SYS_WRITE, fd, uintptr(unsafe.Pointer(d)), datagramSize); errno != 0 {
		return errno
	}
	return nil
}

// readDatagrams passes each datagram to handle until the socket fails or is
// closed. It takes all that are waiting with one system call.
func readDatagrams(raw syscall.RawConn, handle func([]byte)) error {
	const batch = 32
	var (
		buffers [batch][datagramSize + 1]byte // one more, to see that a datagram is too long
		vectors [batch]syscall.Iovec
		headers [batch]struct { // struct mmsghdr
			syscall.Msghdr
			length uint32
		}
		count uintptr
		errno syscall.Errno
	)
	for i := range batch {
		vectors[i].Base = &buffers[i][0]
		vectors[i].SetLen(len(buffers[i]))
		headers[i].Iov, headers[i].Iovlen = &vectors[i], 1
	}
	receive := func(fd uintptr) bool {
		count, _, errno = syscall.RawSyscall6(syscall.SYS_RECVMMSG, fd, uintptr(unsafe.Pointer(&headers)), batch, 0, 0, 0)
		return errno != syscall.EAGAIN
	}
	for {
		if err := raw.Read(receive); err != nil {
			return err
		}
		if errno != 0 {
			return os.NewSyscallError("recvmmsg", errno)
		}
		for i := range count {
			handle(buffers[i][:headers[i].length])
		}
	}
}
