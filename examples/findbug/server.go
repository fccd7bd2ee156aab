// Package findbug is a small subnet administrator with a bug planted in it, and a test that finds
// the bug and shrinks it to one record and one query:
//
//	go test ./examples/findbug -run TestPlanted -planted
package findbug

import (
	"context"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
)

// Links serves LinkRecords, with an index for the common question: what is on this port?
type Links struct {
	all    []sa.LinkRecord
	byPort map[uint32][]sa.LinkRecord
	key    Key
}

// A Key packs a port's address into a number for the index.
type Key func(mad.LID, mad.PortNum) uint32

// PlantedKey takes a switch to have under 128 ports, so the top bit of a port number runs into the
// LID. A test with the port numbers of a real switch would pass.
func PlantedKey(lid mad.LID, port mad.PortNum) uint32 { return uint32(lid)<<7 | uint32(port) }

// MendedKey leaves room for all 8 bits of the port number.
func MendedKey(lid mad.LID, port mad.PortNum) uint32 { return uint32(lid)<<8 | uint32(port) }

// NewLinks indexes records by key.
func NewLinks(records []sa.LinkRecord, key Key) *Links {
	l := &Links{all: records, byPort: map[uint32][]sa.LinkRecord{}, key: key}
	for _, r := range records {
		k := key(r.FromLID, r.FromPort)
		l.byPort[k] = append(l.byPort[k], r)
	}
	return l
}

var portBits = sa.LinkQuery{FromLID: new(mad.LID), FromPort: new(mad.PortNum)}.Template().Mask

// Source is an [sa.Source].
func (l *Links) Source(ctx context.Context, req *sa.Request[sa.LinkRecord], yield func(*sa.LinkRecord) bool) error {
	records := l.all
	if q := &req.Query; q.Mask&portBits == portBits {
		records = l.byPort[l.key(q.Record.FromLID, q.Record.FromPort)]
		q.Mask &^= portBits // the index has settled these, and the Server checks the rest
	}
	return sa.SliceSource(records)(ctx, req, yield)
}
