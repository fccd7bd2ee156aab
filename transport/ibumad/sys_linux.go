package ibumad

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

func readFD(fd uintptr, b []byte) (int, error) {
	for {
		if n, err := unix.Read(int(fd), b); err != unix.EINTR {
			return n, err
		}
	}
}

// batch reads several messages with one readv. The kernel gives one message to
// each vector, and stops after one that is short and before one that is long.
type batch struct {
	buffer  [batchSize * plainSize]byte
	vectors [batchSize]unix.Iovec
	wasLong bool
}

// fewVectors is as many as Linux takes without allocating. More are offered only while messages pile up.
const fewVectors = 8

func (b *batch) read(fd uintptr) ([]byte, error) {
	if b.vectors[0].Base == nil {
		for i := range b.vectors {
			b.vectors[i].Base = &b.buffer[i*plainSize]
			b.vectors[i].SetLen(plainSize)
		}
	}
	offered := fewVectors
	if b.wasLong {
		offered = batchSize
	}
	n, err := rawIO(unix.SYS_READV, fd, unsafe.Pointer(&b.vectors), offered)
	b.wasLong = n == offered*plainSize
	return b.buffer[:n], err
}

func writeQuickly(fd uintptr, b []byte) error {
	_, err := rawIO(unix.SYS_WRITE, fd, unsafe.Pointer(unsafe.SliceData(b)), len(b))
	return err
}

// rawIO is for calls that do not sleep. It keeps the scheduler out of it, which
// would otherwise wake a thread for most packets.
func rawIO(call, fd uintptr, data unsafe.Pointer, size int) (int, error) {
	for {
		n, _, errno := unix.RawSyscall(call, fd, uintptr(data), uintptr(size))
		switch errno {
		case 0:
			return int(n), nil
		case unix.EINTR:
		default:
			return 0, errno
		}
	}
}

// readFile takes three system calls, a third of what package os does to offer
// each file to the poller. One read gives all of a sysfs value.
func readFile(path string, b []byte) (int, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	for err == unix.EINTR {
		fd, err = unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	return readFD(uintptr(fd), b)
}

// writeFD needs no count: a write to a umad device is all or nothing.
func writeFD(fd uintptr, b []byte) error {
	for {
		if _, err := unix.Write(int(fd), b); err != unix.EINTR {
			return err
		}
	}
}

// control runs f on the descriptor without making it blocking, as File.Fd may.
func control(file *os.File, f func(fd uintptr) error) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	closed := raw.Control(func(fd uintptr) { err = f(fd) })
	return cmp.Or(closed, err)
}

func fileIoctl(file *os.File) ioctlFunc {
	return func(request uint32, arg []byte) error {
		return control(file, func(fd uintptr) error {
			_, _, errno := unix.Syscall(unix.SYS_IOCTL, fd, uintptr(request), uintptr(unsafe.Pointer(unsafe.SliceData(arg))))
			if errno != 0 {
				return errno
			}
			return nil
		})
	}
}

// deviceNumber returns "major:minor" as sysfs prints it, or "" for another kind of file.
func deviceNumber(file *os.File) string {
	info, err := file.Stat()
	if err != nil || info.Mode()&os.ModeCharDevice == 0 {
		return ""
	}
	number := uint64(info.Sys().(*syscall.Stat_t).Rdev) //nolint:unconvert // 32 bits on mips
	return fmt.Sprintf("%d:%d", unix.Major(number), unix.Minor(number))
}

func openEventChannel(n node) (*eventChannel, error) {
	verbs, err := n.open()
	if err != nil {
		return nil, err
	}
	events, err := createContext(verbs)
	if err != nil {
		verbs.Close()
		return nil, fmt.Errorf("create a verbs context on %s: %w", n.path, err)
	}
	return &eventChannel{verbs, events}, nil
}

func createContext(verbs *os.File) (events *os.File, err error) {
	// The command holds the answer's address as a number, so that memory must not move.
	response, err := unix.Mmap(-1, 0, contextResponseSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Munmap(response) }()
	const untouched = ^uint32(0)
	binary.NativeEndian.PutUint32(response, untouched)
	request := contextRequest(uintptr(unsafe.Pointer(&response[0])))
	if err := control(verbs, func(fd uintptr) error { return writeFD(fd, request) }); err != nil {
		return nil, err
	}
	fd := binary.NativeEndian.Uint32(response)
	if fd == untouched {
		return nil, unix.ENODEV // some other file took the write
	}
	if err := unix.SetNonblock(int(fd), true); err != nil {
		unix.Close(int(fd))
		return nil, err
	}
	return os.NewFile(uintptr(fd), "event channel"), nil
}
