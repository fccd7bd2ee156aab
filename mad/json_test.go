package mad_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/smp"
)

func readsAs[T comparable](t *testing.T, text string, start, want T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &start); err != nil || start != want {
		t.Errorf("%s gave %v, %v; want %v", text, start, err, want)
	}
}

func TestJSONOfOthers(t *testing.T) {
	// What encoding/json alone made of these structs still reads.
	readsAs(t, `{"MKey":7,"GIDPrefix":18338657682652659712,"PortState":4,"PhysState":"LinkUp","lid":3}`, smp.PortInfo{},
		smp.PortInfo{MKey: 7, GIDPrefix: mad.DefaultSubnetPrefix, PortState: mad.PortActive, PhysState: smp.PhysLinkUp, LID: 3})
	readsAs(t, `{"NodeGUID":"0002000300000011","PortGUID":"0002:c903:0000:0011"}`, smp.NodeInfo{},
		smp.NodeInfo{NodeGUID: 0x0002000300000011, PortGUID: 0x0002c90300000011})
	readsAs(t, `{"DataDetails":[1,2]}`, mad.Notice{DataDetails: [54]byte{2: 3}}, mad.Notice{DataDetails: [54]byte{1, 2}})

	readsAs(t, ` {"Later":{"LID":1},"ToLID":null,"ToPort":2} `, sa.LinkRecord{ToLID: 5, ToPort: 1}, sa.LinkRecord{ToLID: 5, ToPort: 2})
	readsAs(t, `{"Rate":10,"MTU":2048}`, sa.PathRecord{}, sa.PathRecord{Rate: mad.Rate10, MTU: mad.MTU2048})
	readsAs(t, `{"NodeDescription":"edited","NodeDescriptionHex":"ff"}`, smp.NodeDescription{}, smp.NodeDescription{NodeDescription: mad.NewText("edited")})
}

func TestBadJSONChangesNothing(t *testing.T) {
	for text, cause := range map[string]string{
		`{"LID":9,"NodeInfo":{"VendorID":16777216}}`: "NodeRecord.NodeInfo.VendorID",
		`{"LID":-1}`:                      "NodeRecord.LID",
		`{"LID":1.5}`:                     "NodeRecord.LID",
		`{"LID":[1]}`:                     "NodeRecord.LID",
		`{"LID":1,"lid":2}`:               "given both",
		`{"NodeInfo":{"NodeType":"Hub"}}`: "CA, Switch",
		`{"NodeInfo":3}`:                  "want an object",
		`{"NodeDescription":3}`:           "want a string",
		`{"NodeDescription":"a\u0000b"}`:  "NUL",
		`{"NodeDescription":"` + strings.Repeat("x", 65) + `"}`: "65 bytes",
		`[]`: "want an object",
		`{`:  "unexpected end",
	} {
		var r sa.NodeRecord
		if err := r.UnmarshalJSON([]byte(text)); err == nil || !strings.Contains(err.Error(), cause) || r != (sa.NodeRecord{}) {
			t.Errorf("%s gave %v, %v; want an error about %s", text, r, err, cause)
		}
	}
	if err := json.Unmarshal([]byte(`{"GUIDs":[0,0,0,0,0,0,0,0,1]}`), new(smp.GUIDInfo)); err == nil {
		t.Error("a ninth GUID was dropped")
	}
}

func TestNoticeJSONAdmitsToAHiddenKey(t *testing.T) {
	for key, want := range map[byte]error{0: nil, 1: mad.ErrRedacted} {
		n := mad.Notice{IsGeneric: true, TrapNumber: 256, DataDetails: [54]byte{3: 7, 21: key}}
		text, _ := json.Marshal(n)
		var back mad.Notice
		err := json.Unmarshal(text, &back)
		if n.DataDetails[21] = 0; !errors.Is(err, want) || back != n {
			t.Errorf("%s gave %v, %v", text, back, err)
		}
	}
}
