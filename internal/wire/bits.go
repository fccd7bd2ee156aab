// Package wire holds the table of management classes, and the bit and text
// helpers that codecs share. Bits are numbered as InfiniBand numbers them: bit 0
// is the most significant bit of byte 0.
package wire

import (
	"encoding/binary"
	"fmt"
	"slices"
)

// Get returns the width bits, at most 64, that start at bit offset of b.
func Get(b []byte, offset, width int) uint64 {
	if first, skip := offset>>3, offset&7; first+8 <= len(b) && uint(width-1) < uint(64-skip) {
		return binary.BigEndian.Uint64(b[first:first+8]) << skip >> (-width & 63)
	}
	var v uint64
	for width > 0 {
		n := min(8-offset%8, width)
		v = v<<n | uint64(b[offset/8]>>(8-offset%8-n))&(1<<n-1)
		offset, width = offset+n, width-n
	}
	return v
}

// Put stores the low width bits of v at bit offset of b.
func Put(b []byte, offset, width int, v uint64) {
	for width > 0 {
		n := min(8-offset%8, width)
		shift := 8 - offset%8 - n
		mask := byte(1<<n-1) << shift
		b[offset/8] = b[offset/8]&^mask | byte(v>>(width-n))<<shift&mask
		offset, width = offset+n, width-n
	}
}

// Grow appends n zero bytes to b.
func Grow(b []byte, n int) []byte {
	b = slices.Grow(b, n)[:len(b)+n]
	clear(b[len(b)-n:])
	return b
}

// TrimZeros returns b without its trailing zero bytes.
func TrimZeros(b []byte) []byte {
	for len(b) >= 8 && binary.LittleEndian.Uint64(b[len(b)-8:]) == 0 {
		b = b[:len(b)-8]
	}
	for len(b) > 0 && b[len(b)-1] == 0 {
		b = b[:len(b)-1]
	}
	return b
}

// Bit returns 1 for true and 0 for false.
func Bit(v bool) uint8 {
	if v {
		return 1
	}
	return 0
}

// TooWide returns the error for a value that does not fit its field.
func TooWide(field string, v uint64, width int) error {
	return fmt.Errorf("%s: %d does not fit in %d bits", field, v, width)
}
