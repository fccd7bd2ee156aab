//go:build linux

package ibumad

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/ibwire/ibwire/mad"
)

type files map[string]string

// host is a built sysfs tree, with empty files for device nodes.
type host struct {
	*testing.T
	cfg   Config
	umads int
}

func newHost(t *testing.T) *host {
	dir := t.TempDir()
	h := &host{T: t, cfg: Config{SysDir: filepath.Join(dir, "sys"), DevDir: filepath.Join(dir, "dev")}}
	h.write(h.sys("infiniband_mad"), files{"abi_version": "5"})
	return h
}

func (h *host) sys(path string) string { return filepath.Join(h.cfg.SysDir, "class", path) }

func (h *host) portDir(device string, port int) string {
	return h.sys(fmt.Sprintf("infiniband/%s/ports/%d", device, port))
}

func (h *host) must(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

// absent, as a file's value, removes it.
const absent = "\x00"

// write replaces each file in one step, as sysfs shows no half-written value.
func (h *host) write(dir string, values files) {
	h.Helper()
	for name, value := range values {
		path := filepath.Join(dir, name)
		if value == absent {
			h.must(os.RemoveAll(path))
			continue
		}
		h.must(os.MkdirAll(filepath.Dir(path), 0o755))
		h.must(os.WriteFile(path+"~", []byte(value+"\n"), 0o644))
		h.must(os.Rename(path+"~", path))
	}
}

// add adds an active InfiniBand port under the next umad number, with changes.
func (h *host) add(device string, port int, changes ...files) *host {
	h.Helper()
	h.write(h.sys("infiniband/"+device), files{"node_type": "1: CA", "node_guid": "0002:c903:00a1:b2c0"})
	values := files{
		"state": "4: ACTIVE", "phys_state": "5: LinkUp", "link_layer": "InfiniBand", "rate": "100 Gb/sec (4X EDR)",
		"lid": "0x1c", "lid_mask_count": "2", "sm_lid": "0x3", "sm_sl": "1", "cap_mask": "0x2651e848",
		"gids/0": fmt.Sprintf("fec0:0000:0000:0000:0002:c903:00a1:%04x", h.umads+1), "pkeys/0": "0xffff",
	}
	for _, c := range changes {
		maps.Copy(values, c)
	}
	h.write(h.portDir(device, port), values)
	name := fmt.Sprint("umad", h.umads)
	h.write(h.sys("infiniband_mad/"+name), files{"ibdev": device, "port": strconv.Itoa(port)})
	h.write(h.cfg.DevDir, files{name: ""})
	h.umads++
	return h
}

// link adds a symbolic link to the PCI device behind an RDMA device.
func (h *host) link(device, name, target string) {
	h.Helper()
	dir := h.sys("infiniband/" + device + "/device")
	h.must(os.MkdirAll(dir, 0o755))
	h.must(os.Symlink(target, filepath.Join(dir, name)))
}

func (h *host) open(device string, port uint8) (*Transport, error) {
	cfg := h.cfg
	cfg.Device, cfg.Port = device, mad.PortNum(port)
	t, err := Open(h.Context(), &cfg)
	if err == nil {
		h.Cleanup(func() { t.Close() })
	}
	return t, err
}

func (h *host) mustOpen() *Transport {
	h.Helper()
	t, err := h.open("", 0)
	h.must(err)
	return t
}
