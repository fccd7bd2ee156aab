package main

import (
	"errors"
	"fmt"
	"go/ast"
	"math/bits"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ibwire/ibwire/internal/wire"
)

func lookUpTag(decl *ast.Field, key string) (string, bool) {
	if decl.Tag == nil {
		return "", false
	}
	tag, _ := strconv.Unquote(decl.Tag.Value)
	return reflect.StructTag(tag).Lookup(key)
}

var namePattern = regexp.MustCompile(`^\pL[\pL\p{Nd}_]*$`)

// checkName keeps out the characters with which a path or a command line joins names.
func checkName(name string) error {
	if !namePattern.MatchString(name) {
		return errors.New("a name is letters, digits and underscores, and starts with a letter")
	}
	return nil
}

// parseNumber reads a number in a tag or directive. A leading zero is refused: "0010" is
// 16 in InfiniBand's tables, 8 in Go, and 10 on a command line.
func parseNumber(text string, bits int) (uint64, error) {
	if len(text) > 1 && text[0] == '0' && startsWithDigit(text[1:]) {
		return 0, fmt.Errorf("%q starts with a zero; write it in decimal without one, or in hex after 0x", text)
	}
	return wire.ParseUint(text, bits)
}

// applyTag places f, whose type has been resolved.
func (f *field) applyTag(tag string) error {
	items := strings.Split(tag, ",")
	byteText, bitText, hasBit := strings.Cut(items[0], ".")
	offset, err := parseNumber(byteText, 16)
	bit, bitErr := strconv.ParseUint(bitText, 10, 3)
	if err != nil || hasBit && (bitErr != nil || len(bitText) > 1) {
		return fmt.Errorf("bad place %q; want BYTE or BYTE.BIT, with no leading zero and a BIT from 0 to 7", items[0])
	}
	f.offset, items = int(8*offset+bit), items[1:]
	if len(items) > 0 && startsWithDigit(items[0]) {
		if err := f.setWidth(items[0]); err != nil {
			return err
		}
		items = items[1:]
	}
	if f.width == 0 {
		return errors.New("a struct needs its width in bits, as in `mad:\"0,32\"`")
	}
	seen := map[string]bool{}
	for _, item := range items {
		key, _, _ := strings.Cut(item, "=")
		if seen[key] {
			return fmt.Errorf("option %s is given twice", key)
		}
		if err := f.applyOption(item); err != nil {
			return fmt.Errorf("option %q: %w", item, err)
		}
		seen[key] = true
	}
	return f.placeMasks()
}

func startsWithDigit(s string) bool { return s != "" && s[0] >= '0' && s[0] <= '9' }

func (f *field) setWidth(text string) error {
	n, err := parseNumber(text, 19)
	switch width := int(n); {
	case err != nil || width == 0:
		return fmt.Errorf("bad width %q", text)
	case f.goBits != 0 && width > f.goBits:
		return fmt.Errorf("type %s cannot hold %d bits", f.typeName, width)
	case f.goBits == 0 && f.width != 0 && width != f.width:
		return fmt.Errorf("type %s has %d bits, not %d", f.typeName, f.width, width)
	default:
		f.width = width
		return nil
	}
}

func (f *field) applyOption(item string) error {
	switch key, value, hasValue := strings.Cut(item, "="); {
	case key == "name" && hasValue:
		f.name = value
		return checkName(value)
	case key == "mask" && hasValue:
		for text := range strings.SplitSeq(value, "+") {
			n, err := parseNumber(text, 6)
			if err != nil {
				return fmt.Errorf("bad mask bit: %w", err)
			}
			if f.mask>>n&1 != 0 {
				return fmt.Errorf("mask bit %d is given twice", n)
			}
			f.mask |= 1 << n
		}
	case item == "hex":
		if f.goBits == 0 {
			return errors.New("needs an integer")
		}
		f.kind = kindHex
	case item == "text":
		if !f.isBytes() || f.kind == kindGID {
			return errors.New("needs an array of byte that is no GID")
		}
		f.kind = kindText
	case item == "secret":
		f.secret = true
	case item == "each":
		f.each = true
	case startsWithDigit(item):
		return errors.New("the width comes right after the place")
	default:
		return errors.New("unknown; there are name=, hex, text, secret, mask= and each, with no spaces between")
	}
	return nil
}

// placeMasks gives f the mask bits of all its elements or subfields, and moves those
// subfields to f's place.
func (f *field) placeMasks() error {
	base := bits.TrailingZeros64(f.mask) // 64 with no mask, which shifts the subfields' bits away
	var inner uint64
	for _, sub := range f.fields {
		inner |= sub.mask
	}
	switch {
	case f.each && (f.count == 0 || bits.OnesCount64(f.mask) != 1):
		return errors.New("each needs an array, and a mask of one bit")
	case f.mask != 0 && inner != 0 && (f.count != 0 || bits.OnesCount64(f.mask) != 1):
		return errors.New("a struct whose fields have mask bits takes a mask of one bit, and cannot be an array's element")
	case f.each && base+f.count > 64, f.mask != 0 && base+bits.Len64(inner) > 64:
		return errors.New("its mask bits go past bit 63")
	case f.each:
		f.mask *= 1<<f.count - 1
	case inner != 0:
		f.mask = inner << base
	}
	relocate(f.fields, f.offset, base)
	return nil
}

// relocate moves fields into their parent.
func relocate(fields []*field, offset, maskBase int) {
	for _, f := range fields {
		f.offset += offset
		f.mask <<= maskBase
		relocate(f.fields, offset, maskBase)
	}
}

func hasMask(fields []*field) bool {
	return slices.ContainsFunc(fields, func(f *field) bool { return f.mask != 0 })
}
