//go:build peers

package sa_test

import (
	"testing"
	"time"

	"github.com/ibwire/ibwire/internal/lab"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/transport/ibsim"
)

// These are the places where the Client relies on how OpenSM behaves.
func TestAssumptionsAboutOpenSM(t *testing.T) {
	f := lab.Start(t, lab.FatTree(t, 4, 2))
	f.StartSM("host0")
	port, err := ibsim.Open(t.Context(), &ibsim.Config{Socket: f.Socket, Node: "host3"})
	check(t, err)
	defer port.Close()
	ctx, here, there := t.Context(), mustGID("fe80::2:c903:0:41"), mustGID("fe80::2:c903:0:81")
	c := must(sa.NewClient(ctx, port, &sa.Config{CheckInterval: 20 * time.Millisecond}))
	defer c.Close()
	trusted := must(sa.NewClient(ctx, port, &sa.Config{SMKey: 1}))
	defer trusted.Close()

	path, err := c.ResolvePath(ctx, sa.PathQuery{DGID: there, MTU: sa.Best[mad.MTU](), Rate: sa.Best[mad.Rate](), PacketLifeTime: sa.Best[sa.LifeTime]()})
	check(t, err)

	paths, err := c.GetMulti(ctx, sa.MultiPathQuery{SGIDs: []mad.GID{*here}, DGIDs: []mad.GID{*there}, NumbPath: new(uint8(1))})
	if err != nil || len(paths) != 1 || paths[0].DLID != path.DLID {
		t.Errorf("GetMulti gave %v, %v", paths, err)
	}

	group := []mad.GID{*mustGID("ff12:401b:ffff::ffff:ffff")}
	wantError(t, errorOf(c.GetMulti(ctx, sa.MultiPathQuery{SGIDs: group, DGIDs: []mad.GID{*there}})), sa.ErrInvalidGID)
	wantError(t, errorOf(c.GetMulti(ctx, sa.MultiPathQuery{SGIDs: []mad.GID{*here}, DGIDs: group})), sa.ErrInvalidGID)

	blocks, err := sa.GetTable(ctx, trusted, sa.PKeyTableQuery{LID: &path.DLID})
	if err != nil || len(blocks) != 2 || blocks[1].BlockNum != 1 {
		t.Errorf("P_Key blocks are %v, %v", blocks, err)
	}

	if ports, err := sa.GetTable(ctx, c, sa.PortInfoQuery{EndportLID: &path.DLID, MaxCreditHint: new(uint16(9))}); err != nil || len(ports) != 0 {
		t.Errorf("a MaxCreditHint that no port has matches %d, %v", len(ports), err)
	}

	service, err := c.RegisterService(ctx, sa.ServiceRecord{ServiceID: 5, ServiceKey: sa.ServiceKey{1}, ServiceName: mad.NewText("keyed")})
	check(t, err)
	check(t, c.UnregisterService(ctx, service))

	// The checks find the subscription, and notice once it is gone.
	sub := subscribe(t, c, 65)
	wantEvents(t, sub, 200*time.Millisecond, "")
	held, err := sa.Get(ctx, trusted, sa.InformInfoQuery{SubscriberGID: here})
	check(t, err)
	held.InformInfo.Subscribe = 0
	check(t, errorOf(sa.Set(ctx, trusted, sa.Masked[mad.InformInfo]{Record: held.InformInfo})))
	wantEvents(t, sub, time.Second, "gap")
	check(t, sub.Close())
	if left, err := sa.GetTable[sa.InformInfoRecord](ctx, trusted, nil); err != nil || len(left) != 0 {
		t.Errorf("after Close the SA holds %v, %v", left, err)
	}
}
