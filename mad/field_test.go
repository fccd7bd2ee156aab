package mad_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/ibwire/ibwire/mad"
)

var sample = mad.Schema{Name: "Sample", Size: 32, Fields: []mad.Field{
	{Name: "LID", Width: 16},
	{Name: "Port", Kind: mad.KindStruct, Offset: 16, Width: 80, Fields: []mad.Field{
		{Name: "LID", Offset: 16, Width: 12},
		{Name: "Up", Offset: 28, Width: 1, Kind: mad.KindBool},
		{Name: "State", Offset: 29, Width: 3, Kind: mad.KindEnum, Names: map[uint64]string{1: "Down", 4: "Active", 9: "Wide"}},
		{Name: "M_Key", Offset: 32, Width: 64, Kind: mad.KindHex, Secret: true},
	}},
	{Name: "Lanes", Offset: 96, Width: 4, Count: 4, Mask: 0xf0},
	{Name: "Name", Offset: 112, Width: 32, Kind: mad.KindText},
	{Name: "Pairs", Offset: 144, Width: 8, Count: 2, Kind: mad.KindStruct, Fields: []mad.Field{{Name: "A", Offset: 148, Width: 4}}},
}}

func TestFindAndParse(t *testing.T) {
	for _, tc := range []struct{ name, text, want string }{
		{"lid", "0x102", "0102"},
		{"LID", "010", "000a"},
		{"port.lid", "4095", "0000fff0"},
		{"up", "TRUE", "00000008"},
		{"state", "active", "00000004"},
		{"state", "7", "00000007"},
		{"mkey", "1", "000000000000000000000001"},
		{"lanes", "1,2,3", "0000000000000000000000001230"},
		{"lanes[3]", "15", "000000000000000000000000000f"},
		{"name", "abcd", "000000000000000000000000000061626364"},
		{"pairs[1].a", "5", "0000000000000000000000000000000000000005"},
		{"lid", "65536", "from 0 to 65535"},
		{"lid", "", "from 0 to 65535"},
		{"state", "up", "Down, Active"},
		{"state", "wide", "does not fit"},
		{"mkey", "hunter2", "M_Key: not a key of 64 bits"},
		{"lanes", "1,2,16", "from 0 to 15"},
		{"lanes", "1,1,1,1,1", "5 elements"},
		{"name", "abcde", "5 bytes"},
		{"id", "", "it has LID, Port.LID, Port.Up, Port.State, Port.M_Key, Lanes, Name, Pairs[0].A"},
		{"a", "", "more than one"},
	} {
		b := make([]byte, sample.Size)
		f, err := sample.Field(tc.name)
		if err == nil {
			err = f.Parse(b, tc.text)
		}
		got := fmt.Sprintf("%x", b)
		if err == nil && got != tc.want+strings.Repeat("0", max(0, 64-len(tc.want))) ||
			err != nil && (!strings.Contains(err.Error(), tc.want) || strings.Trim(got, "0") != "" || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("%s=%s: %s, %v; want %s", tc.name, tc.text, got, err, tc.want)
		}
	}
	if f, _ := sample.Field("Lanes[2]"); f.Mask != 0x40 {
		t.Errorf("Lanes[2] has mask %#x", f.Mask)
	}
}

func FuzzFieldParse(f *testing.F) {
	f.Add("lanes", "1,2")
	f.Add("state", "0x3")
	f.Add("pairs[0].a", "9")
	f.Fuzz(func(t *testing.T, name, text string) {
		field, err := sample.Field(name)
		b, again := make([]byte, sample.Size), make([]byte, sample.Size)
		if err != nil || field.Parse(b, text) != nil || field.Secret || field.Kind == mad.KindText {
			return
		}
		if err := field.Parse(again, field.Format(b)); err != nil || !bytes.Equal(b, again) {
			t.Errorf("%x prints as %q, which parses as %x: %v", b, field.Format(b), again, err)
		}
	})
}

func TestQuantitiesAreNotCodes(t *testing.T) {
	var rate mad.Rate
	for text, want := range map[string]mad.Rate{"10": 3, "2.5": 2, "100gb/s": 16, "0xa": 10, "1600": 25, "0x3f": 63, "3": 0, "": 0} {
		rate = 0
		if err := rate.UnmarshalText([]byte(text)); rate != want || (err != nil) != (want == 0) {
			t.Errorf("%q is code %d: %v", text, rate, err)
		}
	}
	for rate := mad.Rate2_5; rate <= mad.Rate1600; rate++ {
		if rate.String() != fmt.Sprint(rate.Gbps(), "Gb/s") {
			t.Errorf("%v is %v Gb/s", rate, rate.Gbps())
		}
	}
	var width mad.Width
	if err := width.UnmarshalText([]byte("4|2X")); width != 18 || width.Widest() != mad.Width4x || width.Lanes() != 0 {
		t.Errorf("%d: %v", width, err)
	}
	if mad.Rate(26).Gbps() != 0 || mad.MTU(6).Bytes() != 0 || mad.Speed(0x200).Gbps() != 0 || mad.Speed(0x221).Fastest() != mad.SpeedEDR {
		t.Error("an unknown code has a size")
	}
}

func TestLinkRate(t *testing.T) {
	for speed, want := range map[mad.Speed][5]mad.Rate{ // 1x, 4x, 8x, 12x, 2x
		mad.SpeedSDR: {2, 3, 6, 4, 5}, mad.SpeedDDR: {5, 6, 7, 8, 3}, mad.SpeedQDR: {3, 7, 9, 10, 6}, mad.SpeedFDR10: {3, 7, 9, 10, 6},
		mad.SpeedFDR: {11, 12, 13, 14, 19}, mad.SpeedEDR: {15, 16, 17, 18, 20}, mad.SpeedHDR: {20, 17, 21, 22, 16},
		mad.SpeedNDR: {16, 21, 23, 24, 17}, mad.SpeedXDR: {17, 23, 25, 25, 21}, 0: {}, 3: {},
	} {
		for i, rate := range want {
			if got := mad.LinkRate(1<<i, speed); got != rate {
				t.Errorf("%v %v is %v, want %v", mad.Width(1<<i), speed, got, rate)
			}
		}
	}
}

func TestText(t *testing.T) {
	x := strings.Repeat("x", 61)
	for text, want := range map[string]string{
		"": "", "a b # c ": "a b # c ", "a\x00junk": "a", x + "xxx": x + "xxx", x + "xxxx": x + "xxx", x + "€": x + "€", x + "😀": x, x + "x€": x + "x",
	} {
		if got := mad.NewText(text).String(); got != want {
			t.Errorf("%q became %q", text, got)
		}
	}
	if new(mad.Text).UnmarshalText([]byte(x+"xxxx")) == nil {
		t.Error("65 bytes were cut")
	}
	if got := mad.Printable("é\"\x1b[0m\n\xff\u009b\u202e\ufffd"); got != `é"\x1b[0m\n\xff\u009b\u202e`+"\ufffd" || !utf8.ValidString(got) {
		t.Error(got)
	}
}

func TestNoticeHidesTheBadMKey(t *testing.T) {
	n := mad.Notice{IsGeneric: true, TrapNumber: 256}
	copy(n.DataDetails[13:], "\x01\xab\xab\xab\xab\xab\xab\xab\xab\x02")
	text, _ := mad.AppendText(nil, &n)
	encoded, _ := json.Marshal(n)
	wire, _ := n.AppendBinary(nil)
	n.Schema().Redact(wire)
	for _, form := range []string{string(text), string(encoded), fmt.Sprint(n), fmt.Sprintf("%#v", &n), fmt.Sprintf("%x", wire)} {
		if !strings.Contains(form, "01000000000000000002") {
			t.Error(form)
		}
	}
	if n.TrapNumber = 257; !strings.Contains(fmt.Sprint(n), "01abababababababab02") {
		t.Errorf("another trap lost its details: %v", n)
	}
}
