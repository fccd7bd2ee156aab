package sa

import (
	"slices"

	"github.com/ibwire/ibwire/mad"
)

// Matches reports whether r has the value of m.Record in each field that m.Mask
// names. It is the rule that a [Server] applies, and has these exceptions:
//
//   - MTU, rate and packet lifetime follow their selectors.
//   - The P_Key of a path or group matches by partition.
//   - A path's ServiceID, QoSClass and NumbPath, a false Reversible and a port's
//     Options are hints for the SA, and match anything.
//   - Capability masks follow m.Modifier.
//
// A record that is not a [mad.Attribute], or cannot be encoded, matches nothing.
func (m Masked[R]) Matches(r *R) bool {
	attr, ok := any(r).(mad.Attribute)
	if !ok {
		return false
	}
	f, err := newFilter(m)
	if err != nil {
		return false
	}
	wire, err := attr.AppendBinary(nil)
	return err == nil && f.matches(r, wire)
}

// A filter is a query made ready for many records.
type filter[R any] struct {
	equal wireFilter
	rest  func(*R) bool // the fields that do not match by equality, or nil
}

// A specialMatcher is a record with fields that do not match by equality. As
// the template of a query, it returns their mask bits and the test for them.
type specialMatcher[R any] interface {
	specialMatch(mask Mask, modifier uint32) (Mask, func(*R) bool)
}

func newFilter[R any](m Masked[R]) (f filter[R], err error) {
	if m.Mask == 0 {
		return f, nil
	}
	var special Mask
	if s, ok := any(&m.Record).(specialMatcher[R]); ok {
		special, f.rest = s.specialMatch(m.Mask, m.Modifier)
	}
	attr := any(&m.Record).(mad.Attribute)
	if err := checkSchema(attr.Schema()); err != nil {
		return f, err
	}
	wire, err := attr.AppendBinary(nil)
	if err == nil {
		f.equal = newWireFilter(attr.Schema(), wire, m.Mask&^special)
	}
	return f, err
}

// matches tests r, whose encoding is wire.
func (f *filter[R]) matches(r *R, wire []byte) bool {
	return f.equal.matches(wire) && (f.rest == nil || f.rest(r))
}

// A wireFilter lists the bits that an encoded record must have.
type wireFilter []wantedByte

type wantedByte struct {
	index       int
	mask, value byte
}

func newWireFilter(s *mad.Schema, template []byte, mask Mask) wireFilter {
	if mask == 0 {
		return nil
	}
	care := make([]byte, s.Size)
	markFields(care, s.Fields, mask)
	var f wireFilter
	for i, c := range care {
		if c != 0 {
			f = append(f, wantedByte{i, c, byteAt(template, i) & c})
		}
	}
	return f
}

// markFields sets in care the bits of the fields that mask names.
func markFields(care []byte, fields []mad.Field, mask Mask) {
	for _, f := range fields {
		switch {
		case Mask(f.Mask)&mask == 0:
		case f.Count > 0:
			for i := range f.Count {
				markFields(care, []mad.Field{f.Index(i)}, mask)
			}
		case slices.ContainsFunc(f.Fields, func(sub mad.Field) bool { return sub.Mask != 0 }):
			markFields(care, f.Fields, mask)
		default:
			for bit := f.Offset; bit < min(f.Offset+f.Width, 8*len(care)); bit++ {
				care[bit/8] |= 0x80 >> (bit % 8)
			}
		}
	}
}

func (f wireFilter) matches(wire []byte) bool {
	for _, want := range f {
		if byteAt(wire, want.index)&want.mask != want.value {
			return false
		}
	}
	return true
}

// byteAt reads a short record as the codecs do: padded with zeros.
func byteAt(b []byte, i int) byte {
	if i < len(b) {
		return b[i]
	}
	return 0
}

// The mask bits of the fields that do not match by equality. Given a query
// struct, Template finds them, so that the tags stay their one source.
var (
	specialPathBits = PathQuery{
		ServiceID: new(uint64), QoSClass: new(uint16), NumbPath: new(uint8), Reversible: new(bool), PKey: new(mad.PKey),
		MTU: Best[mad.MTU](), Rate: Best[mad.Rate](), PacketLifeTime: Best[LifeTime](),
	}.Template().Mask
	specialMemberBits = MCMemberQuery{
		PKey: new(mad.PKey), MTU: Best[mad.MTU](), Rate: Best[mad.Rate](), PacketLifeTime: Best[LifeTime](),
	}.Template().Mask
)

const maskPortOptions Mask = 1 << 2

func (t *PathRecord) specialMatch(mask Mask, _ uint32) (Mask, func(*PathRecord) bool) {
	var q PathQuery
	q.SetTemplate(Masked[PathRecord]{Record: *t, Mask: mask})
	return specialPathBits, func(r *PathRecord) bool {
		return (q.Reversible == nil || !*q.Reversible || r.Reversible) && samePartition(q.PKey, r.PKey) &&
			q.MTU.Allows(r.MTU) && q.Rate.Allows(r.Rate) && q.PacketLifeTime.Allows(r.PacketLifeTime)
	}
}

func (t *MCMemberRecord) specialMatch(mask Mask, _ uint32) (Mask, func(*MCMemberRecord) bool) {
	var q MCMemberQuery
	q.SetTemplate(Masked[MCMemberRecord]{Record: *t, Mask: mask})
	return specialMemberBits, func(r *MCMemberRecord) bool {
		return samePartition(q.PKey, r.PKey) &&
			q.MTU.Allows(r.MTU) && q.Rate.Allows(r.Rate) && q.PacketLifeTime.Allows(r.PacketLifeTime)
	}
}

func (t *PortInfoRecord) specialMatch(mask Mask, modifier uint32) (Mask, func(*PortInfoRecord) bool) {
	if modifier&modifierCapabilitySubset == 0 {
		return maskPortOptions, nil
	}
	want, want2 := t.PortInfo.CapabilityMask, t.PortInfo.CapabilityMask2
	return maskPortOptions | maskPortCapability | maskPortCapability2, func(r *PortInfoRecord) bool {
		return (mask&maskPortCapability == 0 || r.PortInfo.CapabilityMask&want == want) &&
			(mask&maskPortCapability2 == 0 || r.PortInfo.CapabilityMask2&want2 == want2)
	}
}

func (*PortInfoExtendedRecord) specialMatch(Mask, uint32) (Mask, func(*PortInfoExtendedRecord) bool) {
	return maskPortOptions, nil
}

func samePartition(want *mad.PKey, got mad.PKey) bool {
	return want == nil || want.Partition() == got.Partition()
}
