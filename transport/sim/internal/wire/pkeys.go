package wire

import (
	"slices"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

// The sizes of P_Key tables.
const (
	adapterPKeyCap     = 64
	switchPKeyCap      = 8
	enforcementPKeyCap = 64 // of a switch's external ports
)

// A PKeyTable is a port's P_Keys without the trailing empty slots. A port replaces its table and never
// changes it, so one may be shared, and read without the lock.
type PKeyTable []mad.PKey

// DefaultPKeys is the table that a port starts with.
var DefaultPKeys = PKeyTable{mad.DefaultPKey}

// PKeys returns the port's table.
func (p *Port) PKeys() PKeyTable {
	if p.detail != nil && p.detail.pkeys != nil {
		return p.detail.pkeys
	}
	return DefaultPKeys
}

// PKeyCap returns the size of the port's table.
func (p *Port) PKeyCap() int {
	switch {
	case p.Node.Switch != nil && p.Num != 0:
		return int(p.Node.Switch.Info.PartitionEnforcementCap)
	case p.Node.Info != nil:
		return int(p.Node.Info.PartitionCap)
	case p.Node.Switch == nil:
		return adapterPKeyCap
	}
	return switchPKeyCap
}

// SetPKeys replaces the port's table, and retains table.
func (p *Port) SetPKeys(table PKeyTable) {
	if table = trimZeros(table); !slices.Equal(table, p.PKeys()) {
		p.edit().pkeys = table
		p.Notify(umad.EventPKeyChange)
	}
}

func trimZeros[T comparable](s []T) []T {
	var zero T
	for len(s) > 0 && s[len(s)-1] == zero {
		s = s[:len(s)-1]
	}
	return s
}

// Sending returns the entry for want: the same value, or else the same partition.
func (t PKeyTable) Sending(want mad.PKey) (found mad.PKey, ok bool) {
	for _, entry := range t {
		if entry.Partition() == want.Partition() && want.Partition() != 0 && (!ok || entry == want) {
			found, ok = entry, true
		}
	}
	return found, ok
}

// Accepting returns the entry that lets in a packet with the given P_Key.
func (t PKeyTable) Accepting(pkey mad.PKey) (mad.PKey, bool) {
	for _, entry := range t {
		if entry.Partition() == pkey.Partition() && pkey.Partition() != 0 && (entry | pkey).IsFullMember() {
			return entry, true
		}
	}
	return 0, false
}

// InPartition reports whether p is a member, full or limited, of the partition of pkey.
func (p *Port) InPartition(pkey mad.PKey) bool {
	_, ok := p.PKeys().Sending(pkey)
	return ok
}
