package capture_test

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/ibwire/ibwire/capture"
	"github.com/ibwire/ibwire/internal/catalog"
	"github.com/ibwire/ibwire/mad"
)

const filler, secret = 0x55, 0xee

// message returns a message whose data is size bytes of filler.
func message(class mad.Class, method mad.Method, id mad.AttributeID, size int) []byte {
	h := mad.Header{BaseVersion: 1, Class: class, ClassVersion: 1, Method: method, TID: 7, AttributeID: id}
	b := must(h.AppendBinary(nil))
	b = append(b, make([]byte, class.DataOffset()-len(b))...)
	return append(b, bytes.Repeat([]byte{filler}, size)...)
}

func table(id mad.AttributeID, stride, count int) []byte {
	b := message(mad.ClassSA, mad.MethodGetTableResp, id, stride*count)
	copy(b[24:], []byte{1, 1, 1})
	binary.BigEndian.PutUint16(b[44:], uint16(stride/8))
	return b
}

// checkKeys wants every secret byte of whole, and no other, to be zeroed on
// each way through the package, and kept on request.
func checkKeys(t *testing.T, whole []byte) {
	t.Helper()
	if !slices.Contains(whole, secret) {
		t.Fatal("the message has no key")
	}
	clean := bytes.ReplaceAll(whole, []byte{secret}, []byte{0})
	withKeys, want := segments(whole), segments(clean)
	if !slices.Contains(slices.Concat(withKeys...), secret) {
		t.Error("the Recorder did not keep the keys when asked")
	}
	for way, r := range map[string]*recording{
		"sent whole": record(true, nil).send(whole), "received whole": record(true, nil).receive(whole),
		"sent in segments": record(false, nil).send(withKeys...), "received in segments": record(false, nil).receive(withKeys...),
	} {
		if got := mads(r.Bytes()); !slices.EqualFunc(got, want, bytes.Equal) {
			t.Errorf("%s:\n got %x\nwant %x", way, got, want)
		}
	}
	for _, text := range [][]byte{hexText(whole), hexText(withKeys...)} {
		m := read(t, text, 1)[0]
		if got := slices.Concat(m.ClassHeader, m.Data); !bytes.HasSuffix(clean, got) || len(got) < len(clean)-36 || !m.KeysZeroed {
			t.Errorf("read:\n got %x\nwant %x", got, clean)
		}
		m = must(readAll(bytes.NewReader(text), &capture.ReaderConfig{KeepKeys: true}))[0]
		if !bytes.HasSuffix(whole, slices.Concat(m.ClassHeader, m.Data)) || m.KeysZeroed {
			t.Error("the Reader did not keep the keys when asked")
		}
	}
}

func plant(b []byte, offset, size int) []byte {
	copy(b[offset:], bytes.Repeat([]byte{secret}, size))
	return b
}

// The offsets are those of OpenSM's ib_types.h, libibmad, mstflint and ibutils.
func TestKeysInHeadersAndSingleAttributes(t *testing.T) {
	single := func(class mad.Class, id mad.AttributeID) []byte {
		return message(class, mad.MethodSet, id, mad.Size-class.DataOffset())
	}
	trap := func(class mad.Class, number uint16) []byte {
		b := single(class, 2)
		binary.BigEndian.PutUint16(b[class.DataOffset()+4:], number)
		return b
	}
	for name, b := range map[string][]byte{
		"M_Key":                      plant(single(mad.ClassSM, 0x11), 24, 8),
		"directed M_Key":             plant(single(mad.ClassSMDirected, 0x11), 24, 8),
		"SM_Key":                     plant(single(mad.ClassSA, 0x11), 36, 8),
		"PM_Key":                     plant(single(mad.ClassPerf, 0x12), 24, 8),
		"VS_Key":                     plant(single(0x0a, 0x17), 24, 8),
		"class 0x09":                 plant(single(0x09, 0x50), 24, 8),
		"configuration space by SMP": plant(single(mad.ClassSM, 0xff50), 64, 8),
		"the same, directed":         plant(single(mad.ClassSMDirected, 0xff50), 64, 8),
		"AM_Key and its info":        plant(plant(single(0x0b, 0x10), 24, 8), 64, 192),
		"N2N_Key and its info":       plant(single(0x0c, 0x0f), 24, 232),
		"Access_Key":                 plant(single(mad.ClassDevMgt, 0x10), 40, 8),
		"B_Key and BKeyInfo":         plant(plant(single(mad.ClassBaseboard, 0x10), 24, 8), 64, 8),
		"CC_Key and its info":        plant(plant(single(mad.ClassCongestion, 0x12), 24, 8), 64, 8),
		"directed PortInfo":          plant(single(mad.ClassSMDirected, 0x15), 64, 8),
		"trap 256":                   plant(trap(mad.ClassSM, 256), 64+24, 8),
		"report of trap 256":         plant(trap(mad.ClassSA, 256), 56+24, 8),
		"B_Key violation":            plant(trap(mad.ClassBaseboard, 259), 64+24, 8),
		"CC_Key violation":           plant(trap(mad.ClassCongestion, 0), 64+26, 8),
		"trap 64 keeps its GID":      plant(trap(mad.ClassSA, 64), 36, 8),
	} {
		t.Run(name, func(t *testing.T) { checkKeys(t, b) })
	}
}

func TestEveryKeyThatASchemaKnows(t *testing.T) {
	found := 0
	for _, s := range catalog.Builtin().Schemas() {
		record := bytes.Repeat([]byte{filler}, (s.Size+7)&^7)
		for f := range s.Leaves() {
			if f.Secret {
				plant(record, f.Offset/8, f.Width*max(f.Count, 1)/8)
			}
		}
		if !slices.Contains(record, secret) {
			continue
		}
		found++
		t.Run(s.Name, func(t *testing.T) {
			single := message(s.Class, mad.MethodGetResp, s.ID, mad.Size-s.Class.DataOffset())
			copy(single[cmp.Or(s.Offset, s.Class.DataOffset()):], record)
			checkKeys(t, single)
			if s.Class == mad.ClassSA {
				// Among 25 records, one starts at each multiple of 8 in a segment.
				whole := table(s.ID, len(record), 25)
				copy(whole[56:], bytes.Repeat(record, 25))
				checkKeys(t, whole)
			}
		})
	}
	if found < 6 {
		t.Errorf("only %d attributes have keys", found)
	}
}

func TestKeysWhereTheLayoutIsUncertain(t *testing.T) {
	whole := table(0x12, 72, 10)
	for i := range 10 {
		plant(whole, 56+72*i+4, 8)
	}
	noStride, ack := segments(whole)[1], segments(whole)[1]
	clear(noStride[44:46])
	ack[25] = 2
	for name, b := range map[string][]byte{
		"a segment without AttributeOffset": noStride,
		"an ACK that repeats data":          ack,
		"a MAD cut inside its class header": plant(message(mad.ClassSM, mad.MethodGet, 0x11, 0), 24, 8)[:30],
	} {
		if got := mads(record(false, nil).receive(b).Bytes()); len(got) != 1 || slices.Contains(got[0], secret) {
			t.Errorf("%s: %x", name, got)
		}
	}
}
