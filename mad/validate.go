package mad

import (
	"errors"
	"fmt"

	"github.com/ibwire/ibwire/internal/wire"
)

const (
	// maxAttributeSize keeps counts of bits far from overflowing an int.
	maxAttributeSize = 1 << 24
	// maxNesting stops the walk through a struct that holds itself.
	maxNesting = 32
)

// Validate reports how a hand-written Schema contradicts itself: a field outside
// the attribute or its struct, a width that its Kind cannot have, two fields of
// one name, or an OUI or Offset that the class has no place for. Fields may
// overlap. Whatever takes a Schema and returns an error gives this one rather than
// panic.
func (s *Schema) Validate() error {
	err := s.checkLayout()
	if err != nil {
		return err
	}
	if err = wire.CheckPlace(uint8(s.Class), uint32(s.OUI), s.Offset); err == nil {
		err = checkNames(s.Fields)
	}
	return s.invalid(err)
}

func (s *Schema) invalid(cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("invalid Schema %s: %w", s.Name, cause)
}

// checkLayout is the part of Validate that keeps reading the fields from panicking.
// It does not allocate, so it can be called for each record.
func (s *Schema) checkLayout() error {
	switch {
	case s == nil:
		return errors.New("invalid Schema: it is nil")
	case s.Size < 0 || s.Size > maxAttributeSize:
		return s.invalid(fmt.Errorf("its Size of %d is not from 0 to %d", s.Size, maxAttributeSize))
	case s.MinSize < 0 || s.MinSize > s.Size:
		return s.invalid(fmt.Errorf("its MinSize of %d is not from 0 to its Size, %d", s.MinSize, s.Size))
	}
	return s.invalid(checkFields(s.Fields, 0, 8*s.Size, 0))
}

func checkFields(fields []Field, start, end, depth int) error {
	for i := range fields {
		if err := fields[i].checkLayout(start, end, depth); err != nil {
			return err
		}
	}
	return nil
}

// checkLayout wants f to be possible, and to lie within the bits from start to end.
func (f *Field) checkLayout(start, end, depth int) error {
	// A struct that only groups its fields need not give a width.
	if f.Kind == KindStruct && f.Width == 0 && f.Count == 0 && !f.Secret && depth < maxNesting {
		return checkFields(f.Fields, start, end, depth+1)
	}
	var flaw string
	switch {
	case depth >= maxNesting:
		flaw = "is nested too deeply"
	case f.Kind > KindStruct:
		flaw = fmt.Sprintf("has the unknown Kind %d", f.Kind)
	case f.Width <= 0 || f.Count < 0:
		flaw = fmt.Sprintf("has Width %d and Count %d", f.Width, f.Count)
	case f.Offset < start || f.Offset > end || f.Width > end-f.Offset || f.Count > 1 && f.Count > (end-f.Offset)/f.Width:
		flaw = fmt.Sprintf("has %d × %d bits at bit %d, which is not within bits %d to %d", max(f.Count, 1), f.Width, f.Offset, start, end-1)
	case f.Kind == KindStruct:
		if f.Count > 1 && f.Width%8 != 0 && holdsBytes(f.Fields, depth) {
			flaw = "repeats fields that must start on a byte, but is not whole bytes wide"
			break
		}
		return checkFields(f.Fields, f.Offset, f.Offset+f.Width, depth+1)
	case len(f.Fields) > 0:
		flaw = "has Fields, but not KindStruct"
	case f.Kind.IsInteger() && f.Width > 64:
		flaw = fmt.Sprintf("is an integer of %d bits, and the most is 64", f.Width)
	case f.Kind == KindGID && f.Width != 128:
		flaw = fmt.Sprintf("is a GID of %d bits, not 128", f.Width)
	case !f.Kind.IsInteger() && (f.Offset%8 != 0 || f.Width%8 != 0):
		flaw = "must start and end on a byte"
	default:
		return nil
	}
	return errors.New("field " + f.Name + " " + flaw)
}

func holdsBytes(fields []Field, depth int) bool {
	for i := range fields {
		if f := &fields[i]; depth >= maxNesting || f.Kind == KindStruct && holdsBytes(f.Fields, depth+1) || f.Kind != KindStruct && !f.Kind.IsInteger() {
			return true
		}
	}
	return false
}

// checkNames refuses fields that JSON and Schema.Field could not tell apart.
func checkNames(fields []Field) error {
	seen := make(map[string]bool, len(fields))
	for _, f := range jsonFields(fields) {
		name := wire.FoldName(f.Name)
		if seen[name] {
			return fmt.Errorf("two fields are named %s", f.Name)
		}
		seen[name] = true
		if err := checkNames(f.Fields); err != nil {
			return err
		}
	}
	return nil
}
