package capture

import (
	"encoding/binary"
	"net"
	"net/netip"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"

	"github.com/ibwire/ibwire/mad"
)

const (
	linkInfiniBand linkType = 247 // no framing: what ibdump writes without ERF
	linkCooked2    linkType = 276 // what "tcpdump -i any" writes
	cooked2Size             = 20
)

// firstLayer returns the layer that a frame starts with, and whether frames of
// that link type can hold MADs at all.
func firstLayer(link linkType, data []byte) (gopacket.LayerType, bool) {
	switch link {
	case linkType(LinkTypeERF):
		return LayerTypeERF, true
	case linkInfiniBand:
		return LayerTypeLRH, true
	case linkType(layers.LinkTypeEthernet):
		return layers.LayerTypeEthernet, true
	case linkType(layers.LinkTypeLinuxSLL):
		return layers.LayerTypeLinuxSLL, true
	case linkCooked2:
		if len(data) < cooked2Size {
			return gopacket.LayerTypeZero, true
		}
		return layers.EthernetType(binary.BigEndian.Uint16(data)).LayerType(), true
	case linkType(layers.LinkTypeRaw), linkType(layers.LinkTypeIPv4), linkType(layers.LinkTypeIPv6):
		if len(data) > 0 && data[0]>>4 == 6 {
			return layers.LayerTypeIPv6, true
		}
		return layers.LayerTypeIPv4, true
	}
	return gopacket.LayerTypeZero, false
}

// A frameDecoder finds the MAD in a frame.
type frameDecoder struct {
	erf      ERF
	ethernet layers.Ethernet
	vlan     layers.Dot1Q
	cooked   layers.LinuxSLL
	ipv4     layers.IPv4
	ipv6     layers.IPv6
	udp      layers.UDP
	lrh      LRH
	grh      GRH
	bth      BTH
	deth     DETH

	parsers map[gopacket.LayerType]*gopacket.DecodingLayerParser
	found   []gopacket.LayerType
}

func (d *frameDecoder) parser(first gopacket.LayerType) *gopacket.DecodingLayerParser {
	if d.parsers == nil {
		d.parsers = map[gopacket.LayerType]*gopacket.DecodingLayerParser{}
	}
	if d.parsers[first] == nil {
		d.parsers[first] = gopacket.NewDecodingLayerParser(first,
			&d.erf, &d.ethernet, &d.vlan, &d.cooked, &d.ipv4, &d.ipv6, &d.udp, &d.lrh, &d.grh, &d.bth, &d.deth)
		d.parsers[first].IgnoreUnsupported = true
	}
	return d.parsers[first]
}

// decode returns where the frame's MAD travelled and as much of it as was
// captured, or false for any other traffic.
func (d *frameDecoder) decode(f frame) (m Message, b []byte, ok bool) {
	first, _ := firstLayer(f.link, f.data)
	if first == gopacket.LayerTypeZero {
		return m, nil, false
	}
	if f.link == linkCooked2 {
		f.data = f.data[cooked2Size:]
	}
	d.found = d.found[:0]
	parser := d.parser(first)
	if parser.DecodeLayers(f.data, &d.found) != nil || len(d.found) == 0 || d.found[len(d.found)-1] != LayerTypeDETH {
		return m, nil, false
	}
	if d.bth.DestinationQP > 1 && d.deth.NextLayerType() != LayerTypeMAD {
		return m, nil, false
	}
	m.Time = f.time
	for _, layer := range d.found {
		switch layer {
		case LayerTypeLRH:
			m.Source.LID, m.Destination.LID = d.lrh.SLID, d.lrh.DLID
		case LayerTypeGRH:
			m.Source.GID, m.Destination.GID = d.grh.SGID, d.grh.DGID
		case layers.LayerTypeIPv4:
			m.Source.GID, m.Destination.GID = gidOf(d.ipv4.SrcIP), gidOf(d.ipv4.DstIP)
		case layers.LayerTypeIPv6:
			m.Source.GID, m.Destination.GID = gidOf(d.ipv6.SrcIP), gidOf(d.ipv6.DstIP)
		}
	}
	m.Source.QP, m.Destination.QP = d.deth.SourceQP, d.bth.DestinationQP
	b = d.deth.Payload
	if parser.Truncated {
		b = b[:len(b)+int(d.bth.PadCount)+icrcSize] // what the BTH took for its trailer
	}
	return m, b[:min(len(b), mad.Size)], true
}

// gidOf returns the GID of a RoCE v2 address, which for IPv4 is the mapped form.
func gidOf(ip net.IP) mad.GID {
	addr, _ := netip.AddrFromSlice(ip)
	return addr.As16()
}
