package mad

// Unknown holds the bits of a decoded value that no field claims, so that
// encoding it again loses nothing. The zero value means that they are all zero.
type Unknown struct{ bits string }

// Equal reports whether u and v hold the same bits.
func (u Unknown) Equal(v Unknown) bool { return u == v }
