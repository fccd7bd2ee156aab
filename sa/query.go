package sa

import "github.com/ibwire/ibwire/mad"

// Mask is a component mask: one bit for each field of a record that counts.
type Mask uint64

// A Query picks records of type R. Each record has a query struct, such as
// [NodeQuery], whose mask follows from the fields that are set. A nil Query
// matches everything.
type Query[R any] interface {
	Template() Masked[R]
}

// Masked is a query as it travels: a record, and which of its fields count.
// Masked[[]byte] holds a record in wire form.
type Masked[R any] struct {
	Record R
	Mask   Mask
	// Modifier is the request's attribute modifier. In a query for
	// PortInfoRecords, its top bit matches the ports that have at least the
	// bits of the capability masks, as [PortInfoQuery] does.
	Modifier uint32
}

// Template returns m, which makes it a [Query].
func (m Masked[R]) Template() Masked[R] { return m }

func template[R any](q Query[R]) Masked[R] {
	if q == nil {
		return Masked[R]{}
	}
	return q.Template()
}

const (
	modifierCapabilitySubset uint32 = 1 << 31

	maskPortCapability  Mask = 1 << 7
	maskPortCapability2 Mask = 1 << 53
)

// queryModifier returns the attribute modifier that a query struct implies.
func queryModifier(s *mad.Schema, mask Mask) uint32 {
	if s == &schemaPortInfoRecord && mask&(maskPortCapability|maskPortCapability2) != 0 {
		return modifierCapabilitySubset
	}
	return 0
}

// put copies a query's field to its record, and returns the bits to set.
func put[T any](from, to *T, bits Mask) Mask {
	if from == nil {
		return 0
	}
	*to = *from
	return bits
}

// take returns a record's field as a query's.
func take[T any](value T, mask, bits Mask) *T {
	if mask&bits == 0 {
		return nil
	}
	return new(value)
}
