package sa

import (
	"encoding/binary"
	"math/bits"

	"github.com/ibwire/ibwire/mad"
)

// ignoredByOpenSM lists mask bits that OpenSM accepts and then does not apply.
// The Client applies them, or it would return records that were not asked for.
var ignoredByOpenSM = map[*mad.Schema]Mask{
	&schemaPortInfoRecord:   1<<30 | 3<<43 | 1<<50 | 1<<52, // InitTypeReply, byte 51's flags, MaxCreditHint, LinkRoundTripLatency
	&schemaSMInfoRecord:     1 << 4,                        // ActCount
	&schemaGUIDInfoRecord:   0xff << 4,                     // the GUIDs
	&schemaServiceRecord:    1 << 4,                        // ServiceLease
	&schemaInformInfoRecord: (1<<16 - 1<<3) &^ (1 << 11),   // InformInfo, but for the QPN, which it may blank
}

// mend corrects the faults that OpenSM's answers to a Get or GetTable are known
// to have, and leaves a right answer alone.
func (r *request) mend(t *table) {
	if r.method != mad.MethodGet && r.method != mad.MethodGetTable {
		return
	}
	if r.asked == &schemaPKeyTableRecord {
		mendBlockNums(t, r.query)
	}
	t.keep(newWireFilter(r.asked, r.query.Record, r.query.Mask&ignoredByOpenSM[r.asked]))
}

// mendBlockNums undoes OpenSM's writing of a P_KeyTableRecord's BlockNum in its
// host's byte order. That shows in the first block after 0, which is known: it
// is the one asked for, or else 1.
func mendBlockNums(t *table, q Masked[[]byte]) {
	const offset, maskBlockNum = 2, 1 << 1
	blockNum := func(record []byte) uint16 {
		return uint16(byteAt(record, offset))<<8 | uint16(byteAt(record, offset+1))
	}
	want, swapped := uint16(1), false
	if q.Mask&maskBlockNum != 0 {
		want = blockNum(q.Record)
	}
	for _, record := range t.all() {
		got := blockNum(record)
		if swapped = swapped || got != want && got == bits.ReverseBytes16(want); swapped {
			binary.LittleEndian.PutUint16(record[offset:], got)
		} else if got != 0 {
			return
		}
	}
}
