package capture

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/bits"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
)

const (
	icrcSize = 4
	vcrcSize = 2
	udpSize  = 8
	ipv4Size = 20 // without options
	ipv4Max  = 60
)

// ICRC computes the invariant CRC of a packet, as [BTH.ICRC] holds it.
//
// The packet runs from a header of type first up to, but not including, the
// ICRC. That header is an LRH for InfiniBand, a GRH for RoCE v1, and
// layers.LayerTypeIPv4 or layers.LayerTypeIPv6 for RoCE v2.
func ICRC(first gopacket.LayerType, packet []byte) (uint32, error) {
	if first == LayerTypeLRH && len(packet) >= lrhSize && NextHeader(packet[1]&3) == NextGRH {
		first, packet = LayerTypeGRH, packet[lrhSize:]
	}

	// Fields that a switch or a router may change count as all ones. Where a
	// router may replace the LRH, or there is none, a whole LRH of ones counts.
	var scratch [lrhSize + ipv4Max + udpSize + bthSize]byte
	setOnes(scratch[:lrhSize])
	start, head := 0, scratch[lrhSize:]
	copy(head, packet)
	var bth int
	switch first {
	case LayerTypeLRH:
		start, bth = lrhSize, lrhSize
		head[0] |= 0xf0 // virtual lane
	case LayerTypeGRH, layers.LayerTypeIPv6:
		bth = grhSize
		head[0] |= 0x0f
		setOnes(head[1:4]) // traffic class, flow label
		head[7] = 0xff     // hop limit
	case layers.LayerTypeIPv4:
		bth = max(4*int(head[0]&0x0f), ipv4Size)
		head[1], head[8] = 0xff, 0xff // type of service, time to live
		setOnes(head[10:12])          // checksum
	default:
		return 0, fmt.Errorf("capture: no ICRC is defined from a %v header", first)
	}
	if first == layers.LayerTypeIPv4 || first == layers.LayerTypeIPv6 {
		bth += udpSize
		setOnes(head[bth-2 : bth]) // UDP checksum
	}
	head[bth+4] = 0xff // congestion marks
	end := bth + bthSize
	if len(packet) < end {
		return 0, errShort("packet", len(packet), end)
	}
	sum := crc32.ChecksumIEEE(scratch[start : lrhSize+end])
	// The low byte is sent first; the field reads as tshark shows it.
	return bits.ReverseBytes32(crc32.Update(sum, crc32.IEEETable, packet[end:])), nil
}

// VCRC computes the variant CRC of an InfiniBand packet that runs from the
// LRH to the end of the ICRC, as [LRH.VCRC] holds it.
func VCRC(packet []byte) uint16 {
	sum := uint16(0xffff)
	for _, b := range packet {
		sum = sum>>8 ^ vcrcTable[byte(sum)^b]
	}
	return bits.ReverseBytes16(^sum)
}

var vcrcTable = func() (table [256]uint16) {
	const polynomial = 0xd008 // x^16 + x^12 + x^3 + x + 1, bits reversed
	for i := range table {
		sum := uint16(i)
		for range 8 {
			sum = sum>>1 ^ (sum&1)*polynomial
		}
		table[i] = sum
	}
	return table
}()

// fillICRC overwrites the last four bytes of packet with the ICRC of the rest.
func fillICRC(first gopacket.LayerType, packet []byte) error {
	end := max(len(packet)-icrcSize, 0)
	sum, err := ICRC(first, packet[:end])
	if err == nil {
		binary.BigEndian.PutUint32(packet[end:], sum)
	}
	return err
}

func setOnes(b []byte) {
	for i := range b {
		b[i] = 0xff
	}
}
