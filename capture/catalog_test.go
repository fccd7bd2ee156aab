package capture_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ibwire/ibwire/capture"
	"github.com/ibwire/ibwire/mad"
)

func TestOwnSchemaDecodesOnlyItsVersion(t *testing.T) {
	own, err := mad.NewCatalog(
		&mad.Schema{Name: "First", Class: 0x0d, ID: 0x10, ClassVersion: 1, Size: 1},
		&mad.Schema{Name: "Second", Class: 0x0d, ID: 0x10, ClassVersion: 2, Size: 1})
	if err != nil {
		t.Fatal(err)
	}
	for version, want := range map[byte]string{1: "First", 2: "Second", 3: ""} {
		b := [mad.Size]byte{1, 0x0d, version, byte(mad.MethodGet), 17: 0x10}
		m, err := capture.NewReader(strings.NewReader(fmt.Sprintf("%x\n", b)), &capture.ReaderConfig{Catalog: own}).Next()
		if err != nil {
			t.Fatal(err)
		}
		if s := m.Schema(); (s == nil) != (want == "") || s != nil && s.Name != want {
			t.Errorf("version %d was decoded as %v, want %q", version, s, want)
		}
	}
}

func TestBuiltinSchemaDecodesOnlyItsVersion(t *testing.T) {
	for version, isDecoded := range map[byte]bool{1: true, 2: false} {
		b := [mad.Size]byte{1, byte(mad.ClassDevMgt), version, byte(mad.MethodGetResp), 17: 0x11}
		m, err := capture.NewReader(strings.NewReader(fmt.Sprintf("%x\n", b)), nil).Next()
		if err != nil || (m.Attribute != nil) != isDecoded || (m.Schema() != nil) != isDecoded {
			t.Errorf("version %d gave %+v, %v", version, m, err)
		}
	}
}
