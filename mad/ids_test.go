package mad_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/ibwire/ibwire/mad"
)

func checkParse[T fmt.Stringer](t *testing.T, parse func(string) (T, error), good map[string]string, bad ...string) {
	t.Helper()
	for text, want := range good {
		if v, err := parse(text); err != nil || v.String() != want {
			t.Errorf("%q gave %v, %v; want %s", text, v, err, want)
		}
	}
	for _, text := range append(bad, "", "-1", "0x", "1_0", " 1") {
		if v, err := parse(text); err == nil {
			t.Errorf("%q gave %T %v", text, v, v)
		}
	}
}

func TestParseIdentifiers(t *testing.T) {
	checkParse(t, mad.ParseLID, map[string]string{"7": "7", "010": "10", "0xBFFF": "49151"}, "65536", "ff")
	checkParse(t, mad.ParsePKey, map[string]string{"0x8001": "0x8001", "65535": "0xffff"}, "0x10000")
	checkParse(t, mad.ParseGUID, map[string]string{"0x2c90300000011": "0x0002c90300000011", "0002:c903:0000:0011": "0x0002c90300000011", "10": "0x0000000000000010"}, "0x10000000000000000", "2:c903:0:11")
	checkParse(t, mad.ParseGID, map[string]string{"fe80:0000:0000:0000:0002:c903:0000:0011": "fe80::2:c903:0:11"}, "10.0.0.1", "fe80::1%eth0")
	checkParse(t, mad.ParseKey, map[string]string{"0": "0", "0x1234": "redacted"})
}

func TestKeyIsNeverPrinted(t *testing.T) {
	holder := struct{ Key mad.Key }{0x77777}
	var out bytes.Buffer
	for _, verb := range []string{"%v", "%+v", "%#v", "%d", "%x", "%s", "%08x"} {
		fmt.Fprintf(&out, verb+verb, holder, holder.Key)
	}
	if err := json.NewEncoder(&out).Encode(holder); err != nil {
		t.Fatal(err)
	}
	slog.New(slog.NewTextHandler(&out, nil)).Info("", "key", holder.Key)
	_, err := mad.ParseKey("0x77777z")
	if text := out.String() + err.Error(); strings.Contains(text, "77777") || strings.Contains(text, "489335") || strings.Count(text, "redacted") != 16 {
		t.Error(text)
	}
}
