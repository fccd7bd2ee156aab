package capture

import (
	"encoding/binary"
	"fmt"
	"net/netip"

	"github.com/ibwire/ibwire/capture/internal/packets"
	"github.com/ibwire/ibwire/mad"
)

// The headers around a MAD are read here and not by gopacket's layers, which fill tables
// at start-up that cost more than all else in a short command.

// A headerReader reads one header, and returns the reader of the next. It returns nil
// at the MAD, and at traffic that holds none.
type headerReader func(*frameReader) headerReader

// firstHeader returns nil for a link type whose frames cannot hold MADs.
func firstHeader(link linkType) headerReader {
	switch link {
	case packets.LinkERF:
		return readERF
	case 247: // InfiniBand with no framing, as ibdump writes without ERF
		return readLRH
	case 1:
		return readEthernet
	case 113: // Linux's cooked header
		return func(f *frameReader) headerReader { return f.byEthernetType(16, 14) }
	case 276: // its second version, as "tcpdump -i any" writes
		return func(f *frameReader) headerReader { return f.byEthernetType(20, 0) }
	case 101, 228, 229: // bare IP
		return readIP
	}
	return nil
}

// A frameReader finds the MAD in a frame.
type frameReader struct {
	rest     []byte
	missing  int  // bytes beyond rest, by the innermost header that states a length
	isMAD    bool // rest is one
	from, to Endpoint
}

// findMAD returns where the frame's MAD travelled and as much of it as was
// captured, or false for any other traffic.
func findMAD(fr frame) (m Message, b []byte, ok bool) {
	f := frameReader{rest: fr.data}
	for read := firstHeader(fr.link); read != nil; {
		read = read(&f)
	}
	m = Message{Time: fr.time, Source: f.from, Destination: f.to}
	switch size := len(f.rest) + f.missing; {
	case !f.isMAD:
	case size > mad.Size:
		m.Err = fmt.Errorf("%w: the packet carries %d bytes, and a MAD has %d", mad.ErrMalformed, size, mad.Size)
	case len(f.rest) < mad.Size:
		m.Err = fmt.Errorf("%w: the frame holds %d of the MAD's %d bytes", ErrIncomplete, len(f.rest), mad.Size)
	}
	return m, f.rest[:min(len(f.rest), mad.Size)], f.isMAD
}

// take returns the next n bytes, or nil if there are fewer.
func (f *frameReader) take(n int) (header []byte) {
	if len(f.rest) >= n {
		header, f.rest = f.rest[:n], f.rest[n:]
	}
	return header
}

// trim cuts what follows a header to the size that it states.
func (f *frameReader) trim(size int) {
	f.missing = max(0, size-len(f.rest))
	f.rest = f.rest[:min(len(f.rest), size)]
}

func uint16At(b []byte, at int) int  { return int(binary.BigEndian.Uint16(b[at:])) }
func qpnAt(b []byte, at int) mad.QPN { return mad.QPN(binary.BigEndian.Uint32(b[at:]) & (1<<24 - 1)) }

func readERF(f *frameReader) headerReader {
	kind, size := packets.ERFHeader(f.rest)
	h := f.take(size)
	if h == nil {
		return nil
	}
	f.trim(uint16At(h, 14))
	switch kind {
	case packets.ERFInfiniBand:
		return readLRH
	case packets.ERFEthernet:
		return readEthernet
	}
	return nil
}

func readEthernet(f *frameReader) headerReader { return f.byEthernetType(14, 12) }
func readVLAN(f *frameReader) headerReader     { return f.byEthernetType(4, 2) }

// byEthernetType reads a header of the given size that has an Ethernet type at typeAt.
func (f *frameReader) byEthernetType(size, typeAt int) headerReader {
	h := f.take(size)
	if h == nil {
		return nil
	}
	switch uint16At(h, typeAt) {
	case 0x8100, 0x88a8, 0x9100:
		return readVLAN
	case 0x0800, 0x86dd:
		return readIP
	case packets.EthernetTypeRoCE:
		return readGRH
	}
	return nil
}

func readIP(f *frameReader) headerReader {
	if len(f.rest) > 0 && f.rest[0]>>4 == 6 {
		return readIPv6
	}
	h := f.take(packets.IPv4Size)
	if h == nil {
		return nil
	}
	// A first fragment is read like a frame that was cut, since UDP states the whole length.
	size, total, isLaterFragment := 4*int(h[0]&0x0f), uint16At(h, 2), uint16At(h, 6)&0x1fff != 0
	if isLaterFragment || size < packets.IPv4Size || total != 0 && total < size || f.take(size-packets.IPv4Size) == nil {
		return nil
	}
	if total != 0 { // it is 0 where the adapter fills it in
		f.trim(total - size)
	}
	// The GID of an IPv4 address is its mapped form.
	f.from.GID, f.to.GID = netip.AddrFrom4([4]byte(h[12:])).As16(), netip.AddrFrom4([4]byte(h[16:])).As16()
	return byIPProtocol(h[9])
}

func byIPProtocol(protocol uint8) headerReader {
	switch protocol {
	case 17:
		return readUDP
	case 4, 41: // IP in IP
		return readIP
	}
	return nil
}

// readGlobal reads a GRH or an IPv6 header, which are laid out alike, and returns its next header.
func (f *frameReader) readGlobal() (next uint8, ok bool) {
	h := f.take(packets.GRHSize)
	if h == nil {
		return 0, false
	}
	f.from.GID, f.to.GID = mad.GID(h[8:]), mad.GID(h[24:])
	f.trim(uint16At(h, 4))
	return h[6], true
}

func readIPv6(f *frameReader) headerReader {
	const hopByHop, routing, fragment, destination = 0, 43, 44, 60
	next, ok := f.readGlobal()
	for ok && len(f.rest) >= 8 && (next == hopByHop || next == routing || next == fragment || next == destination) {
		size := 8 + 8*int(f.rest[1])
		if next == fragment { // it has no length, and only the first one has headers behind it
			size, ok = 8, uint16At(f.rest, 2)>>3 == 0
		}
		next = f.rest[0]
		ok = ok && f.take(size) != nil
	}
	if !ok {
		return nil
	}
	return byIPProtocol(next)
}

func readUDP(f *frameReader) headerReader {
	h := f.take(packets.UDPSize)
	if h == nil || uint16At(h, 0) != packets.UDPPortRoCE && uint16At(h, 2) != packets.UDPPortRoCE {
		return nil
	}
	if size := uint16At(h, 4); size != 0 {
		f.trim(max(0, size-packets.UDPSize))
	}
	return readBTH
}

func readLRH(f *frameReader) headerReader {
	h := f.take(packets.LRHSize)
	if h == nil {
		return nil
	}
	f.to.LID, f.from.LID = mad.LID(uint16At(h, 2)), mad.LID(uint16At(h, 6))
	f.trim(max(0, 4*(uint16At(h, 4)&0x7ff)-packets.LRHSize))
	switch h[1] & 3 {
	case packets.LRHNextBTH:
		return readBTH
	case packets.LRHNextGRH:
		return readGRH
	}
	return nil
}

func readGRH(f *frameReader) headerReader {
	if next, _ := f.readGlobal(); next == packets.GRHNextBTH {
		return readBTH
	}
	return nil
}

// readBTH also reads the DETH, which follows it in every packet that holds a MAD.
func readBTH(f *frameReader) headerReader {
	h := f.take(packets.BTHSize + packets.DETHSize)
	if h == nil || h[0] != packets.OpcodeUDSend {
		return nil
	}
	trailer := int(h[1]>>4&3) + packets.ICRCSize
	if len(f.rest)+f.missing < trailer {
		return nil
	}
	f.trim(len(f.rest) + f.missing - trailer)
	deth := h[packets.BTHSize:]
	f.to.QP, f.from.QP = qpnAt(h, 4), qpnAt(deth, 4)
	f.isMAD = f.to.QP <= 1 || f.from.QP <= 1 || mad.QKey(binary.BigEndian.Uint32(deth)) == mad.DefaultQKey
	return nil
}
