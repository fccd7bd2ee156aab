package ibumad

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/ibwire/ibwire/mad"
)

// node is a character device: umadN, issmN or uverbsN.
type node struct {
	path   string // under DevDir
	sysDir string // the directory that describes it
}

// open opens the node for Go's poller. Its errors say what to do.
func (n node) open() (*os.File, error) {
	f, err := os.OpenFile(n.path, os.O_RDWR|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, explainOpen(n.path, err)
	}
	// A container can be given a node under any name, and so another port's.
	want, _ := readValue(filepath.Join(n.sysDir, "dev"), parseText)
	if got := deviceNumber(f); want != "" && got != want {
		f.Close()
		return nil, fmt.Errorf("%w: %s is not character device %s; pass it into the container under the name it has on the host",
			ErrNoDeviceNode, n.path, want)
	}
	return f, nil
}

func explainOpen(path string, err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%w %s; in a container pass it in, as with --device %[2]s", ErrNoDeviceNode, path)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w; run as root, or get read and write access to it", err)
	}
	return err
}

type portID struct {
	device string
	port   mad.PortNum
}

// madNodes maps ports to their nodes. The numbers in the names of nodes follow
// the order of discovery and say nothing about the port.
type madNodes struct {
	umad, issm map[portID]node
	err        error // why there are none
}

func scanMADNodes(cfg *Config) madNodes {
	class := filepath.Join(cfg.SysDir, "class", "infiniband_mad")
	version, err := readValue(filepath.Join(class, "abi_version"), parseNumber[uint32])
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return madNodes{err: fmt.Errorf("%w; run modprobe ib_umad on the host", ErrNoModule)}
	case err != nil:
		return madNodes{err: err}
	case version != abiVersion:
		return madNodes{err: fmt.Errorf("the kernel's umad ABI has version %d, not %d: %w", version, abiVersion, errors.ErrUnsupported)}
	}
	names, err := listNames(class)
	nodes := madNodes{umad: map[portID]node{}, issm: map[portID]node{}, err: err}
	for _, name := range names {
		f := &folder{path: filepath.Join(class, name)}
		id := portID{required(f, "ibdev", parseText), required(f, "port", parseNumber[mad.PortNum])}
		n := node{filepath.Join(cfg.DevDir, name), f.path}
		switch {
		case len(f.faults) > 0:
		case strings.HasPrefix(name, "umad"):
			nodes.umad[id] = n
		case strings.HasPrefix(name, "issm"):
			nodes.issm[id] = n
		}
	}
	return nodes
}

// assign gives p its nodes and finds out whether it can be opened.
func (m madNodes) assign(p *Port) {
	id := portID{p.Device, p.Port}
	p.umad, p.issm = m.umad[id], m.issm[id]
	p.Path = p.umad.path
	switch {
	case m.err != nil:
		p.Err = m.err
	case p.Path == "":
		p.Err = errors.New("the kernel lists no umad device for it; iWARP ports, for one, carry no MADs")
	default:
		var f *os.File
		if f, p.Err = p.umad.open(); p.Err == nil {
			f.Close()
		}
	}
}

func findVerbsNode(cfg *Config, device string) (node, error) {
	class := filepath.Join(cfg.SysDir, "class", "infiniband_verbs")
	names, _ := listNames(class)
	for _, name := range names {
		dir := filepath.Join(class, name)
		if owner, _ := readValue(filepath.Join(dir, "ibdev"), parseText); owner == device {
			return node{filepath.Join(cfg.DevDir, name), dir}, nil
		}
	}
	return node{}, fmt.Errorf("%s lists no device for %s", class, device)
}
