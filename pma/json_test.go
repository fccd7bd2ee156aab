package pma_test

import (
	"encoding/json"
	"math"
	"strings"
	"testing"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
)

func TestCountersComeBackFromJSON(t *testing.T) {
	basic := &pma.PortCounters{SymbolErrorCounter: math.MaxUint16, LinkDownedCounter: 2, PortXmitData: 5}
	wide := &mad.ClassPortInfo{CapabilityMask: pma.CapExtendedWidth}
	for _, want := range []pma.Counters{
		{},
		pma.NewCounters(nil, basic, nil),
		pma.NewCounters(wide, basic, &pma.PortCountersExtended{PortRcvPkts: 1<<63 + 1, PortRcvData: math.MaxUint64}),
	} {
		got := pma.NewCounters(wide, basic, new(pma.PortCountersExtended))
		if err := json.Unmarshal([]byte(want.String()), &got); err != nil || got != want {
			t.Errorf("%v came back as %v, %v", want, got, err)
		}
	}
}

func TestCountersFromOtherJSON(t *testing.T) {
	const want = `{"PortXmitData":8,"Saturated":[]}`
	var c pma.Counters
	for _, text := range []string{`{"LID":1,"Name":"a","PortXmitData":8,"VL15Dropped":null,"Later":3,"Saturated":["Later"]}`, `null`} {
		if err := json.Unmarshal([]byte(text), &c); err != nil || c.String() != want {
			t.Errorf("%s gave %v, %v; want %s", text, c, err, want)
		}
	}
	for text, cause := range map[string]string{`{"VL15Dropped":-1}`: "VL15Dropped", `{"Saturated":1}`: "Saturated", `[]`: "array"} {
		if err := json.Unmarshal([]byte(text), &c); err == nil || !strings.Contains(err.Error(), cause) || c.String() != want {
			t.Errorf("%s gave %v, %v; want no change and an error about %s", text, c, err, cause)
		}
	}
}
