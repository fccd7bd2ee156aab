package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/rmpp"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/smp"
)

func TestTableOverTheLimit(t *testing.T) {
	ibwire(t, "--sim fattree:16x3 sa PR").exits(1).lines(0).says("insufficient resources", "limit of 64 MiB", "such as SLID=")

	// On a real port it is our end that stops the transfer.
	paths := must(sa.ParseRecordType("PR"))
	stopped := fmt.Errorf("GetTable: %w", &rmpp.AbortError{Status: rmpp.StatusNoResources})
	got := new(app).explainLargeTable(stopped, paths, must(sa.ParseQuery(paths, "SLID=1"))).Error()
	if !strings.Contains(got, "limit of 64 MiB") || !strings.Contains(got, "such as DLID=") {
		t.Error(got)
	}
}

func TestGUIDInfoByAnotherPortsGUID(t *testing.T) {
	node := ibwire(t, small+"sa NR LID=5 --fields PortGUID").exits(0).lines(2)
	ibwire(t, small+"sa GIR --json", "GUIDs[0]="+strings.Fields(node.stdout)[1]).exits(0).lines(1).prints(`"LID":5,`)
}

func TestWatchHidesTheKeyOfTrap256(t *testing.T) {
	notice := mad.Notice{IsGeneric: true, TrapNumber: smp.TrapBadMKey}
	copy(notice.DataDetails[:], must((&smp.BadMKeyDetails{MKey: 0xabababababababab}).AppendBinary(nil)))
	e := trapEvent(sa.Event{Notice: notice})
	for _, printed := range []string{e.text, string(must(json.Marshal(e)))} {
		if strings.Contains(printed, "abab") || !strings.Contains(printed, "redacted") {
			t.Error(printed)
		}
	}
}

func TestAMappedNameFollowsItsRecord(t *testing.T) {
	names := writeFile(t, "names", "0x0002c90300000020 \"<a>\tb\u202e\"\n")
	plain := ibwire(t, small+"sa NR LID=2 --json").stdout
	ibwire(t, small+"sa NR LID=2 --json --node-name-map", names).lines(1).
		prints(strings.TrimSuffix(plain, "}\n") + `,"Name":"<a>\u0009b\u202e"}`)
}
