package wire

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// ParseUint reads a decimal or 0x number of at most width bits. A leading zero
// does not mean octal.
func ParseUint(text string, width int) (uint64, error) {
	digits, base := text, 10
	if hasHexPrefix(text) {
		digits, base = text[2:], 16
	}
	v, err := strconv.ParseUint(digits, base, width)
	if err != nil {
		return 0, fmt.Errorf("%q is not a number from 0 to %d", text, ^uint64(0)>>(64-width))
	}
	return v, nil
}

// FoldName makes names that differ only in case and underscores equal.
func FoldName(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }

func hasHexPrefix(text string) bool {
	return strings.HasPrefix(text, "0x") || strings.HasPrefix(text, "0X")
}

// AppendHex appends the last digits of v in hex, with no prefix. It appends at most 16.
func AppendHex(b []byte, v uint64, digits int) []byte {
	digits = min(digits, 16)
	v <<= 64 - 4*digits
	all := binary.BigEndian.AppendUint64(b, eightHexDigits(v>>32))
	if digits > 8 {
		all = binary.BigEndian.AppendUint64(all, eightHexDigits(v))
	}
	return all[:len(b)+digits]
}

// eightHexDigits spreads the low 32 bits of v over 8 bytes, and turns each into its digit.
func eightHexDigits(v uint64) uint64 {
	const each = 0x0101010101010101
	v = (v&0xffff0000)<<16 | v&0xffff
	v = (v | v<<8) & 0x00ff00ff00ff00ff
	v = (v | v<<4) & (0xf * each)
	isLetter := (v + 6*each) >> 4 & each
	return v + '0'*each + ('a'-'0'-10)*isLetter
}

// AppendEnum appends the name of v, or v in hex if it has none.
func AppendEnum(b []byte, names map[uint64]string, v uint64) []byte {
	if name, ok := names[v]; ok {
		return append(b, name...)
	}
	return strconv.AppendUint(append(b, "0x"...), v, 16)
}

// AppendFlags appends the name of v, or else the names of its bits joined by
// "|", with the nameless bits last in hex.
func AppendFlags(b []byte, names map[uint64]string, v uint64) []byte {
	if name, ok := names[v]; ok {
		return append(b, name...)
	}
	nameless := v
	for rest := v; rest != 0; rest &= rest - 1 {
		if name, ok := names[rest&-rest]; ok {
			b = append(append(b, name...), '|')
			nameless &^= rest & -rest
		}
	}
	if nameless == 0 && v != 0 {
		return b[:len(b)-1]
	}
	return strconv.AppendUint(append(b, "0x"...), nameless, 16)
}

// ParseEnum reads a name in any case, or a number of at most width bits.
//
// Where names are quantities, such as "10Gb/s", a decimal number is the
// quantity without its unit and a code must be written in hex: rate 10 and
// rate code 10 are different things.
func ParseEnum(names map[uint64]string, text string, width int) (uint64, error) {
	quantities := false
	var matches []uint64
	for v, name := range names {
		if name == text {
			return v, nil
		}
		quantity := name[:len(name)-len(strings.TrimLeft(name, "0123456789."))]
		quantities = quantities || quantity != ""
		if strings.EqualFold(name, text) || quantity != "" && quantity == text {
			matches = append(matches, v)
		}
	}
	if len(matches) == 1 {
		return matches[0], nil
	}
	if !quantities || hasHexPrefix(text) {
		if v, err := ParseUint(text, width); err == nil || len(names) == 0 {
			return v, err
		}
	}
	var valid []string
	for _, v := range slices.Sorted(maps.Keys(names)) {
		valid = append(valid, names[v])
	}
	return 0, fmt.Errorf("%q is not one of %s, or a code up to %#x", text, strings.Join(valid, ", "), ^uint64(0)>>(64-width))
}

// ParseFlags reads what ParseEnum does, any number of times, joined by "|".
func ParseFlags(names map[uint64]string, text string, width int) (uint64, error) {
	var all uint64
	for part := range strings.SplitSeq(text, "|") {
		v, err := ParseEnum(names, part, width)
		if err != nil {
			return 0, err
		}
		all |= v
	}
	return all, nil
}
