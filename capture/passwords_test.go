package capture_test

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/ibwire/ibwire/mad"
)

// mstflint packs the password of a cable module into bytes 12 to 15 and 144 to 147 of the register MCIA.
func TestCablePasswords(t *testing.T) {
	const mcia, mtmp = 0x9014, 0x900a
	for name, c := range map[string]struct {
		class          mad.Class
		id             mad.AttributeID
		idAt, register int
	}{
		"AccessRegister": {0x0a, 0x51, 22, 36},
		"TLVs":           {0x0a, 0xff52, 36, 52},
		"TLVs in an SMP": {mad.ClassSM, 0xff52, 68, 84},
	} {
		t.Run(name, func(t *testing.T) {
			b := message(c.class, mad.MethodSet, c.id, mad.Size-c.class.DataOffset())
			clear(b[24:32])                                  // the class's key
			if plant(b, c.register+12, 4); !c.class.IsSM() { // an SMP has room for only 44 bytes
				plant(b, c.register+144, 4)
			}
			binary.BigEndian.PutUint16(b[c.idAt:], mcia)
			checkKeys(t, b)

			binary.BigEndian.PutUint16(b[c.idAt:], mtmp)
			if got := mads(record(false, nil).send(b).Bytes()); !bytes.Equal(got[0], b) {
				t.Errorf("another register was changed:\n got %x\nwant %x", got[0], b)
			}
		})
	}
}
