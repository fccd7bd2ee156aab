package ibumad

import (
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

// x/sys has no umad requests, but has others from this architecture's headers.
func TestIoctlEncodingMatchesLinux(t *testing.T) {
	const (
		none      = uint32(unix.BLKRRPART) - 0x125f              // _IO(0x12, 95)
		readWrite = uint32(unix.FIDEDUPERANGE) - 24<<16 - 0x9436 // _IOWR(0x94, 54, 24 bytes)
	)
	want := ioctls{readWrite | 28<<16 | 0x1b01, none | 0x1b03, readWrite | 40<<16 | 0x1b04}
	if got := ioctlsFor(runtime.GOARCH); got != want {
		t.Errorf("%#x, want %#x", got, want)
	}
}
