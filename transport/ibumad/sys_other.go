//go:build !linux

package ibumad

import (
	"errors"
	"os"
)

// Open and Devices fail before they reach any of these.

func readFD(uintptr, []byte) (int, error) { return 0, errors.ErrUnsupported }

type batch struct{ buffer [batchSize * plainSize]byte }

func (*batch) read(uintptr) ([]byte, error) { return nil, errors.ErrUnsupported }

func writeQuickly(uintptr, []byte) error { return errors.ErrUnsupported }

func readFile(string, []byte) (int, error) { return 0, errors.ErrUnsupported }

func writeFD(uintptr, []byte) error { return errors.ErrUnsupported }

func fileIoctl(*os.File) ioctlFunc {
	return func(uint32, []byte) error { return errors.ErrUnsupported }
}

func deviceNumber(*os.File) string { return "" }

func openEventChannel(node) (*eventChannel, error) { return nil, errors.ErrUnsupported }
