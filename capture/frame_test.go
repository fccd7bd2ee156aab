package capture_test

import (
	"encoding/binary"
	"errors"
	"slices"
	"testing"

	"github.com/ibwire/ibwire/capture"
	"github.com/ibwire/ibwire/mad"
)

// tshark finds an InfiniBand packet in each of these frames.
func TestUnusualFramesAreNeitherSkippedNorMisread(t *testing.T) {
	const ethernetLink, erfLink = 1, 197
	be16 := func(n int) []byte { return binary.BigEndian.AppendUint16(nil, uint16(n)) }
	udp := func(size int) []byte {
		payload := append([]byte{1, 4, 1, 1}, make([]byte, size-4)...)
		transport := slices.Concat([]byte{0: 0x64, 7: 1, 19: 1}, payload, []byte("ICRC"))
		return slices.Concat(be16(50000), be16(4791), be16(8+len(transport)), be16(0), transport)
	}
	ipv4 := func(fragment int, p []byte) []byte {
		return slices.Concat(be16(0x0800), []byte{0x45, 0}, be16(20+len(p)), be16(1), be16(fragment), []byte{64, 17, 11: 0}, p)
	}
	ipv6 := func(next byte, extensions ...byte) []byte {
		p := append(extensions, udp(mad.Size)...)
		return slices.Concat(be16(0x86dd), []byte{0x60, 0, 0, 0}, be16(len(p)), []byte{next, 64, 33: 0}, p)
	}
	ethernet := func(p []byte) []byte { return append(make([]byte, 12), p...) }
	// Its length on the wire counts a checksum that was not captured.
	erf := func(p []byte) []byte {
		return slices.Concat([]byte{8: 2, 9: 4}, be16(18+len(p)), be16(0), be16(len(p)+4), be16(0), p)
	}
	whole := ethernet(ipv4(0, udp(mad.Size)))
	longAck := ethernet(ipv4(0, udp(1024)))
	copy(longAck[62:], []byte{1, byte(mad.ClassSA), 2, 0x12, 24: 1, 2, 1})
	for name, c := range map[string]struct {
		link  uint32
		frame []byte
		want  error
	}{
		"an old outer VLAN tag":          {ethernetLink, ethernet(slices.Concat(be16(0x9100), be16(5), ipv4(0, udp(mad.Size)))), nil},
		"IPv6 options and routing":       {ethernetLink, ethernet(ipv6(60, 43, 0, 1, 4, 0, 0, 0, 0, 17, 0, 4, 0, 0, 0, 0, 0)), nil},
		"IPv6 in a single fragment":      {ethernetLink, ethernet(ipv6(44, 17, 1, 0, 0, 0, 0, 0, 1)), nil},
		"cut inside the ICRC":            {ethernetLink, whole[:len(whole)-2], nil},
		"cut two bytes into the MAD":     {ethernetLink, whole[:64], capture.ErrIncomplete},
		"a first fragment":               {ethernetLink, ethernet(ipv4(0x2000, udp(mad.Size)[:160])), capture.ErrIncomplete},
		"a short MAD, and then its ICRC": {erfLink, erf(ethernet(ipv4(0, udp(mad.Size-4)))), capture.ErrIncomplete},
		"more than an RMPP ACK":          {ethernetLink, longAck, mad.ErrMalformed},
		"more than a MAD":                {ethernetLink, ethernet(ipv4(0, udp(1024))), mad.ErrMalformed},
	} {
		size := uint32(len(c.frame))
		file := must(binary.Append(nil, binary.LittleEndian, []uint32{0xa1b2c3d4, 4<<16 | 2, 0, 0, 65535, c.link, 1, 0, size, size}))
		t.Run(name, func(t *testing.T) {
			if m := read(t, append(file, c.frame...), 1)[0]; !errors.Is(m.Err, c.want) {
				t.Errorf("got %v, want %v", m.Err, c.want)
			}
		})
	}
}
