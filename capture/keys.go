package capture

import (
	"encoding/binary"
	"slices"

	"github.com/ibwire/ibwire/mad"
)

// Keys are found by position and not by decoding, so that they also vanish
// from malformed attributes, from classes that ibwire has no types for, and
// from a table's segments, where a key may straddle two MADs.

// A span is a range of bytes.
type span struct{ start, end int64 }

// headerKeys says where in a MAD each class keeps its key.
var headerKeys = map[mad.Class]span{
	mad.ClassSM:         {24, 32}, // M_Key
	mad.ClassSMDirected: {24, 32},
	mad.ClassSA:         {36, 44}, // SM_Key
	mad.ClassPerf:       {24, 32}, // PM_Key
	mad.ClassBaseboard:  {24, 32}, // B_Key
	mad.ClassCongestion: {24, 32}, // CC_Key
	mad.ClassDevMgt:     {36, 64}, // Access_Key, among bytes that are otherwise reserved
	0x0a:                {24, 32}, // the classes of NVIDIA devices: VS_Key,
	0x0b:                {24, 32}, // AM_Key
	0x0c:                {24, 32}, // and N2N_Key
}

type attributeKind struct {
	class mad.Class
	id    mad.AttributeID
}

func kindOf(h *mad.Header) attributeKind {
	if h.Class == mad.ClassSMDirected {
		return attributeKind{mad.ClassSM, h.AttributeID}
	}
	return attributeKind{h.Class, h.AttributeID}
}

const noticeID mad.AttributeID = 0x0002

// attributeKeys says where in an attribute or record its key is.
var attributeKeys = map[attributeKind]span{
	{mad.ClassSM, 0x0015}:           {0, 8},   // PortInfo
	{mad.ClassSM, 0x0020}:           {8, 16},  // SMInfo
	{mad.ClassSA, 0x0012}:           {4, 12},  // PortInfoRecord
	{mad.ClassSA, 0x0018}:           {12, 20}, // SMInfoRecord
	{mad.ClassSA, 0x0031}:           {32, 48}, // ServiceRecord
	{mad.ClassSA, 0x003b}:           {0, 16},  // ServiceAssociationRecord
	{mad.ClassBaseboard, 0x0010}:    {0, 8},   // BKeyInfo
	{mad.ClassCongestion, 0x0012}:   {0, 8},   // CongestionKeyInfo
	{mad.ClassSM, noticeID}:         {24, 32}, // the M_Key that trap 256 complains of
	{mad.ClassSA, noticeID}:         {24, 32},
	{mad.ClassBaseboard, noticeID}:  {24, 32}, // the B_Key of a violation
	{mad.ClassCongestion, noticeID}: {26, 34}, // the CC_Key of a violation
}

// zeroKeys clears the keys in one MAD or one whole transfer.
func zeroKeys(b []byte) {
	p, err := parsePacket(b)
	if err != nil {
		if len(b) > 1 {
			zeroHeaderKey(mad.Class(b[1]), b)
		}
		return
	}
	zeroHeaderKey(p.Class, b)
	switch {
	case p.isControl():
		// Whatever follows the headers was copied from an unknown place.
		if _, ok := attributeKeys[kindOf(&p.Header)]; ok {
			clear(p.data)
		}
	case p.isSegment():
		zeroDataKeys(&p, p.offset(), p.data)
	default:
		zeroDataKeys(&p, 0, p.data)
	}
}

// wipe clears the part of b from start to end that exists, and reports whether
// that changed anything. So do the functions that use it.
func wipe(b []byte, start, end int64) bool {
	size := int64(len(b))
	b = b[min(max(start, 0), size):min(max(end, 0), size)]
	changed := !isZero(b)
	clear(b)
	return changed
}

func isZero(b []byte) bool { return !slices.ContainsFunc(b, func(c byte) bool { return c != 0 }) }

func zeroHeaderKey(class mad.Class, b []byte) bool {
	return wipe(b, headerKeys[class].start, headerKeys[class].end)
}

// zeroDataKeys clears the keys in data, which starts at the given offset in
// the data of the message that p heads.
func zeroDataKeys(p *packet, offset int64, data []byte) (changed bool) {
	kind := kindOf(&p.Header)
	key, ok := attributeKeys[kind]
	if !ok || offset == 0 && !p.isTable() && isHarmlessNotice(kind, data) {
		return false
	}
	stride, size := int64(p.stride()), int64(len(data))
	if stride < key.end {
		if p.isTable() && p.isActive() || offset > 0 {
			return wipe(data, 0, size) // no telling where the records start
		}
		return wipe(data, key.start, key.end)
	}
	for record := -(offset % stride); record < size; record += stride {
		changed = wipe(data, record+key.start, record+key.end) || changed
	}
	return changed
}

// isHarmlessNotice reports whether data is a Notice of the subnet that has
// something other than a key where trap 256 has one.
func isHarmlessNotice(kind attributeKind, data []byte) bool {
	const badMKey = 256
	return kind.id == noticeID && (kind.class == mad.ClassSM || kind.class == mad.ClassSA) &&
		len(data) >= 6 && binary.BigEndian.Uint16(data[4:]) != badMKey
}
