//go:build softib

package ibtests

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ibwire/ibwire/internal/lab"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/ibumad"
)

func TestLeavingKeepsTheKernelsMembership(t *testing.T) {
	startFabric(t, "--no-sm host0 host7")
	startOpenSM(t, second)
	c := saClient(t, ibumad.Config{Device: first}, trusted)
	must(c.JoinGroup(soon(t), sa.MCMemberQuery{MGID: &broadcast}))(t) // as IPoIB does
	mine := must(c.JoinGroup(soon(t), sa.MCMemberQuery{MGID: &broadcast, JoinState: new(sa.JoinSendOnlyNonMember)}))(t)
	check(t, c.LeaveGroup(soon(t), mine))
	members := run(t, "saquery -C %s --smkey 1 MCMR --gid %v", first, mine.PortGID)
	wantText(t, members, "JoinState...............0x1\n")
}

// startTwoOpenSMs returns the master, on the second adapter, and the standby, on the third.
func startTwoOpenSMs(t *testing.T) (master, standby *lab.Process) {
	startFabric(t, "--no-sm host0 host7 host3")
	master = startOpenSM(t, second, "sm_priority 9")
	standby = spawnOpenSM(t, third, "sm_priority 1", "sminfo_polling_timeout 500", "polling_retry_number 2", "transaction_timeout 1000")
	standby.Await("STANDBY")
	return master, standby
}

func TestSubscriptionFollowsAFailover(t *testing.T) {
	master, standby := startTwoOpenSMs(t)
	c := saClient(t, ibumad.Config{Device: first}, nil)
	s := closing(t, must(c.Subscribe(soon(t), sa.Interest{Traps: []mad.Trap{smp.TrapGIDOutOfService}}))(t))
	master.Kill()
	standby.Await("SUBNET UP")

	gaps := 0
	for ev, err := range s.Events(soon(t)) {
		check(t, err)
		if !ev.Gap {
			if newSM := info(t, third).LID; gaps != 1 || ev.From.LID != newSM {
				t.Errorf("a notice from %v after %d gaps, want one from LID %v after 1", ev.From, gaps, newSM)
			}
			return
		}
		if gaps++; gaps == 1 {
			run(t, "softib unplug host5")
		}
	}
}

func TestWatchPrintsOneGapForAFailover(t *testing.T) {
	master, standby := startTwoOpenSMs(t)
	watch := spawn(t, "ibwire -C %s watch --json", first)
	watch.Await("watching")
	master.Kill()
	standby.Await("SUBNET UP")
	watch.Await(`"Gap"`)
	run(t, "softib unplug host5")
	watch.Await(`"TrapNumber":65`)
	for _, once := range []string{`"Gap"`, `"SMChange"`} {
		if n := strings.Count(watch.Log(), once); n != 1 {
			t.Errorf("%s %d times:\n%s", once, n, watch.Log())
		}
	}
}

func TestOsmtestPassesAgainstOurSA(t *testing.T) {
	startFabric(t, "host0")
	guid, dir := info(t, first).GUID, t.TempDir()
	// The first flow writes the inventory against which the others check.
	for _, flow := range "cvsemqa" {
		log := filepath.Join(dir, string(flow))
		r := try(t, "osmtest -g %v -f %c -t 5000 -i %s/inventory -l %s", guid, flow, dir, log)
		if r.status != 0 || !strings.Contains(r.stdout, "PASS") {
			text := string(must(os.ReadFile(log))(t))
			t.Errorf("flow %c: status %d\n%s\n%s", flow, r.status, r.stdout, text[max(0, len(text)-3000):])
		}
	}
}
