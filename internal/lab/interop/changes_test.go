//go:build peers

package interop

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/ibwire/ibwire/internal/lab"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

func TestMulticastJoinShowsInSaquery(t *testing.T) {
	t.Parallel()
	f := subnet(t)
	ctx, c := soon(t), client(t, attach(t, f, "host3"), sa.NewClient)
	group := must(mad.ParseGID("ff12:1234::1:2"))
	members := func() string { return f.Run("host5", "saquery", "--smkey", "1", "MCMR", "--mgid", group.String()) }

	m := must(c.JoinGroup(ctx, sa.MCMemberQuery{MGID: &group, QKey: new(mad.QKey(0x1234))}))
	oneDump(t, members()).agree(t, "the member", values{
		"MGID": group, "PortGid": portOf(t, f, "host3").GIDs[0], "qkey": uint32(0x1234), "JoinState": sa.JoinFullMember,
		"mlid": m.MLID, "pkey": m.PKey, "mtu": selected(m.MTUSelector, m.MTU), "rate": selected(m.RateSelector, m.Rate),
	})
	check(t, c.LeaveGroup(ctx, m))
	if printed := members(); printed != "" {
		t.Errorf("after leaving:\n%s", printed)
	}
}

func TestServiceShowsInSaquery(t *testing.T) {
	t.Parallel()
	f := subnet(t)
	ctx, c := soon(t), client(t, attach(t, f, "host3"), sa.NewClient)
	s := must(c.RegisterService(ctx, sa.ServiceRecord{ServiceID: 0x1122, ServiceName: mad.NewText("storage")}))
	oneDump(t, f.Run("host5", "saquery", "SR")).agree(t, "the service", values{
		"ServiceID": uint64(0x1122), "ServiceName": "storage", "ServiceGID": portOf(t, f, "host3").GIDs[0],
	})
	check(t, c.UnregisterService(ctx, s))
	if printed := f.Run("host5", "saquery", "SR"); printed != "" {
		t.Errorf("after unregistering:\n%s", printed)
	}
}

// awaitEvent reads events until one is wanted.
func awaitEvent(t *testing.T, sub *sa.Subscription, what string, wanted func(sa.Event) bool) {
	t.Helper()
	for ev, err := range sub.Events(soon(t)) {
		if err != nil {
			t.Fatalf("awaiting %s: %v", what, err)
		}
		if wanted(ev) {
			return
		}
	}
}

func leftService(gid mad.GID) func(sa.Event) bool {
	return func(ev sa.Event) bool {
		details, ok := smp.Details(&ev.Notice).(*smp.GIDDetails)
		return ok && ev.Notice.TrapNumber == smp.TrapGIDOutOfService && details.GID == gid
	}
}

func linkChanged(lid mad.LID) func(sa.Event) bool {
	return func(ev sa.Event) bool {
		details, ok := smp.Details(&ev.Notice).(*smp.LinkStateDetails)
		return ok && details.LID == lid
	}
}

func disable(p *smp.PortInfo) { p.PhysState = smp.PhysDisabled }

func TestDisabledPortRaisesItsTrap(t *testing.T) {
	t.Parallel()
	f := lab.Start(t, lab.FatTree(t, 4, 2))
	opensm := f.StartSM("host0")
	tr, leaf, host := attach(t, f, "host3"), portOf(t, f, "leaf3"), portOf(t, f, "host7")
	ctx, sm, admin := soon(t), client(t, tr, smp.NewClient), client(t, tr, sa.NewClient)
	subscriptions := func() []dump { return dumps(f.Run("host5", "saquery", "--smkey", "1", "IIR")) }
	links := must(admin.Subscribe(ctx, sa.Interest{Traps: []mad.Trap{smp.TrapLinkStateChange}}))
	ports := must(admin.Subscribe(ctx, sa.Interest{Traps: []mad.Trap{smp.TrapGIDOutOfService}}))
	if len(subscriptions()) == 0 {
		t.Error("saquery shows no subscription")
	}

	must(smp.Update(ctx, sm, smp.ByLID(leaf.LID), 2, disable))
	oneDump(t, f.Run("host5", "smpquery", "PI", leaf.LID.String(), "2")).agree(t, "the port", values{"PhysLinkState": "Disabled"})
	if _, err := smp.Get[smp.NodeInfo](ctx, sm, smp.ByLID(host.LID), 0); !errors.Is(err, umad.ErrTimeout) {
		t.Errorf("asking the host behind the port: %v", err)
	}
	// ibsim's switch says nothing of a disabled port, so OpenSM is told to look.
	opensm.Signal(syscall.SIGHUP)
	awaitEvent(t, ports, "trap 65", leftService(host.GIDs[0]))
	f.Console("Unlink " + leaf3 + "[1]")
	awaitEvent(t, links, "trap 128", linkChanged(leaf.LID))

	links.Close()
	ports.Close()
	if left := subscriptions(); len(left) != 0 {
		t.Errorf("after Close, saquery shows %v", left)
	}
}

func TestClientFollowsAFailover(t *testing.T) {
	t.Parallel()
	t.Run("on ibsim", func(t *testing.T) {
		f := lab.Start(t, lab.FatTree(t, 4, 2))
		failOver(t, f, func() { f.Console("Unlink " + leaf3 + "[2]") })
	})
	t.Run("on our server", func(t *testing.T) {
		f, simulated := serveFatTree(t, &sim.Config{NoSM: true})
		failOver(t, f, func() { check(t, must(simulated.Port("host7", 0)).Unplug()) })
	})
}

// failOver kills the master of two OpenSMs under a subscriber.
func failOver(t *testing.T, f *lab.Fabric, unplugHost7 func()) {
	config := filepath.Join(t.TempDir(), "opensm.conf")
	check(t, os.WriteFile(config, []byte("sminfo_polling_timeout 200\npolling_retry_number 5\n"), 0o600))
	master := f.StartSM("host0", "--priority", "9")
	standby := f.SpawnSM("host4", "--priority", "1", "--config", config)
	standby.Await("Entering STANDBY state")

	tr, successor, host := attach(t, f, "host3"), portOf(t, f, "host4"), portOf(t, f, "host7")
	ctx, c := soon(t), client(t, tr, sa.NewClient)
	sub, events := must(c.Subscribe(ctx, sa.Interest{Traps: []mad.Trap{smp.TrapGIDOutOfService}})), tr.Events(ctx)

	master.Kill()
	for ev, err := range events {
		if err != nil {
			t.Fatalf("awaiting the change of SM: %v\n%s", err, standby.Log())
		}
		if ev.Kind == umad.EventSMChange {
			break
		}
	}
	standby.Await("SUBNET UP")
	awaitEvent(t, sub, "a gap", func(ev sa.Event) bool { return ev.Gap })
	if sm := must(sa.Get(ctx, c, sa.SMInfoQuery{LID: &successor.LID})); sm.SMInfo.GUID != successor.GUID || sm.SMInfo.SMState != smp.SMMaster {
		t.Errorf("the SA describes itself as %+v", sm)
	}
	if printed := f.Run("host5", "sminfo"); !strings.Contains(printed, fmt.Sprintf("sm lid %v ", successor.LID)) {
		t.Errorf("sminfo printed %q", printed)
	}
	unplugHost7()
	awaitEvent(t, sub, "trap 65 from the new SM", leftService(host.GIDs[0]))
}
