//go:build softib

package ibtests

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/ibwire/ibwire/fabric"
)

func TestEveryCommand(t *testing.T) {
	startFabric(t, "--no-sm host0 host7")
	startOpenSM(t, second)
	spawn(t, "ibwire -C %s ping --serve", second).Await("answering")
	pcap := filepath.Join(t.TempDir(), "nodes.pcap")
	for _, c := range [][2]string{
		{"ports", "Active"},
		{"sa NR --pcap " + pcap, "spine1"},
		{"smp ND 0,1,3", "spine0"},
		{"smp PortInfo leaf1 2", "Active"},
		{"smp SMInfo host7", "Master"},
		{"perf leaf2 --json", `"PortNum":4`},
		{"perf host0 --reset --json", "PortXmitData"},
		{"ping host7 -c 1 -s 5000", "5000 bytes"},
		{"discover", "host5"},
		{"trace host0 host7", "leaf3"},
		{"check", ""},
	} {
		wantText(t, run(t, "ibwire -C %s %s", first, c[0]), c[1])
	}
	wantText(t, run(t, "ibwire decode --long %s", pcap), "spine1")
}

func TestDiscoveryEqualsIbnetdiscover(t *testing.T) {
	startFabric(t, "--sim fattree:6x3 host0")
	read := func(command string) *fabric.Topology {
		return must(fabric.Read(strings.NewReader(run(t, "%s", command))))(t)
	}
	theirs, ours := read("ibnetdiscover"), read("ibwire discover")
	if changes := fabric.Diff(theirs, ours); len(changes) > 0 || len(ours.Nodes) != 54+45 {
		t.Errorf("%d nodes; changes: %v", len(ours.Nodes), changes)
	}
}

func TestMinismBringsAFabricUp(t *testing.T) {
	startFabric(t, "--no-sm host0 host7")
	if out := run(t, "minism -device %s", first); strings.Count(out, " Active ") != 14 {
		t.Errorf("want 14 active ports:\n%s", out)
	}
	awaitActive(t, second)
	wantText(t, run(t, "perfquery -C %s %v 1", second, info(t, first).LID), "PortXmitData")
}

func TestLimitedMemberOfTheDefaultPartition(t *testing.T) {
	startFabric(t, "--no-sm host0 host7")
	partitions := writeFile(t, "Default=0x7fff: ALL=limited, SELF=full;\nblue=0x0123,indx0: ALL=full;\n")
	startOpenSM(t, second, "partition_config_file "+partitions)
	leaf := strings.TrimSpace(run(t, "saquery -C %s -l leaf2", first))
	run(t, "perfquery -C %s %s 1", first, leaf)

	for _, command := range []string{"perf " + leaf + " 1", "perf leaf2", "perf host5 --pkey 0x8123", "check", "trace host0 host5"} {
		run(t, "ibwire -C %s %s", first, command)
	}
	wantText(t, try(t, "ibwire -C %s perf %s 1 --pkey 0x7fff", first, leaf).stderr, "limited")
}

func TestErrorsNameTheRealCause(t *testing.T) {
	startFabric(t, "host0")
	wantFailure := func(command, cause string) {
		t.Helper()
		r := try(t, "ibwire %s", command)
		t.Logf("%s: %s", command, r.stderr)
		if r.status != 1 || !strings.Contains(r.stderr, cause) || strings.Contains(r.stderr, "virtual function") || strings.Contains(r.stderr, "M_Key") {
			t.Errorf("%s: status %d, want 1 and %q", command, r.status, cause)
		}
	}
	wantFailure("smp ND 0,2", "port 1")
	run(t, "softib unplug host0")
	for _, command := range []string{"discover", "smp ND 0,1", "smp ND 4", "sa NR", "perf 4 1", "ping 4 -c 1", "trace host0 host7"} {
		wantFailure(command, "is down")
	}
}

// The command reaches into Go's runtime for this, so a new release of Go may undo it.
func TestCommandStartsWithoutHugePages(t *testing.T) {
	startFabric(t, "host0")
	wantText(t, run(t, "cat /sys/kernel/mm/transparent_hugepage/enabled"), "[always]")
	spawn(t, "ibwire ping --serve").Await("answering")
	usage := run(t, "cat /proc/%s/smaps_rollup", strings.TrimSpace(run(t, "pidof ibwire")))
	wantText(t, strings.Join(strings.Fields(usage), " "), "AnonHugePages: 0 kB")
}
