package sa_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

// simulate returns a fat tree of 8 hosts, and a client on the first.
func simulate(ctx context.Context) (*sim.Fabric, *sa.Client) {
	subnet := must(sim.New(must(fabric.FatTree(4, nil)), nil))
	return subnet, must(sa.NewClient(ctx, must(subnet.Open(0, nil)), nil))
}

func ExampleGetTable() {
	ctx := context.Background()
	subnet, c := simulate(ctx)
	defer subnet.Close()
	defer c.Close()

	switches, err := sa.GetTable(ctx, c, sa.NodeQuery{NodeType: new(smp.Switch)})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(switches), "switches; the first is", switches[0].NodeDescription)
	// Output: 6 switches; the first is leaf0
}

func ExampleRecords() {
	ctx := context.Background()
	subnet, c := simulate(ctx)
	defer subnet.Close()
	defer c.Close()

	widths := map[mad.Width]int{}
	for port, err := range sa.Records(ctx, c, sa.PortInfoQuery{PortState: new(mad.PortActive)}) {
		if err != nil {
			log.Fatal(err)
		}
		if port.PortNum != 0 {
			widths[port.PortInfo.LinkWidthActive]++
		}
	}
	fmt.Println(widths)
	// Output: map[4x:32]
}

func ExampleClient_ResolvePath() {
	ctx := context.Background()
	subnet, c := simulate(ctx)
	defer subnet.Close()
	defer c.Close()
	dst := must(subnet.Port("host7", 1)).LID()

	path := must(c.ResolvePath(ctx, sa.PathQuery{DLID: &dst, MTU: sa.GreaterThan(mad.MTU1024)}))
	addr := must(c.PathAddr(ctx, path))
	fmt.Println(path.Rate, addr.LID == dst)

	_, err := c.ResolvePath(ctx, sa.PathQuery{DLID: &dst, Rate: sa.GreaterThan(mad.Rate800)})
	fmt.Println(errors.Is(err, sa.ErrNoRecords))
	// Output:
	// 100Gb/s true
	// true
}

func ExampleClient_JoinGroup() {
	ctx := context.Background()
	subnet, c := simulate(ctx)
	defer subnet.Close()
	defer c.Close()

	// With a QKey, the join creates the group if need be.
	mgid := must(mad.ParseGID("ff12:601b:ffff::42"))
	member := must(c.JoinGroup(ctx, sa.MCMemberQuery{MGID: &mgid, QKey: new(mad.QKey(0xb1b))}))
	fmt.Println(member.JoinState, member.MLID.IsMulticast())
	fmt.Println(c.LeaveGroup(ctx, member))
	// Output:
	// FullMember true
	// <nil>
}

func ExampleClient_RegisterService() {
	ctx := context.Background()
	subnet, c := simulate(ctx)
	defer subnet.Close()
	defer c.Close()

	name := mad.NewText("metadata")
	service := must(c.RegisterService(ctx, sa.ServiceRecord{ServiceID: 0x1234, ServiceName: name}))
	found := must(sa.Get(ctx, c, sa.ServiceQuery{ServiceName: &name}))
	fmt.Printf("%#x\n", found.ServiceID)
	fmt.Println(c.UnregisterService(ctx, service))
	// Output:
	// 0x1234
	// <nil>
}

func ExampleClient_Subscribe() {
	ctx := context.Background()
	subnet, c := simulate(ctx)
	defer subnet.Close()
	defer c.Close()

	sub := must(c.Subscribe(ctx, sa.Interest{Traps: []mad.Trap{smp.TrapGIDInService, smp.TrapGIDOutOfService}}))
	defer sub.Close()
	if err := must(subnet.Port("host7", 1)).Unplug(); err != nil {
		log.Fatal(err)
	}
	for ev, err := range sub.Events(ctx) {
		if err != nil {
			log.Fatal(err)
		}
		if ev.Gap {
			continue // a daemon would read the NodeRecords again here
		}
		if details, ok := smp.Details(&ev.Notice).(*smp.GIDDetails); ok {
			fmt.Println(ev.Notice.TrapNumber, details.GID)
			break
		}
	}
	// Output: 65 fe80::2:c903:0:81
}

func ExampleParseQuery() {
	ctx := context.Background()
	subnet, c := simulate(ctx)
	defer subnet.Close()
	defer c.Close()

	schema := must(sa.ParseRecordType("NR"))
	q := must(sa.ParseQuery(schema, "NodeType=switch", "NodeDescription=spine1"))
	for _, r := range must(c.GetAttributes(ctx, schema, q)) {
		fmt.Println(r.(*sa.NodeRecord).NodeInfo.NodeGUID)
	}
	_, err := sa.ParseQuery(must(sa.ParseRecordType("LinkRecord")), "LID=1")
	fmt.Println(err)
	// Output:
	// 0x0002c90200000006
	// cannot ask for field "LID"; a query for LinkRecord takes FromLID, FromPort, ToPort, ToLID
}

func ExampleNewServer() {
	ctx := context.Background()
	subnet := must(sim.New(must(fabric.FatTree(4, nil)), nil))
	defer subnet.Close()
	home := must(subnet.Port("host7", 1))

	// The Source lists everything, and the Server keeps what the query matches.
	links := func(_ context.Context, _ *sa.Request[sa.LinkRecord], yield func(*sa.LinkRecord) bool) error {
		for lid := range mad.LID(1000) {
			if !yield(&sa.LinkRecord{FromLID: lid + 1, FromPort: mad.PortNum(lid % 4)}) {
				break
			}
		}
		return nil
	}
	server := must(sa.NewServer(ctx, must(subnet.Open(home.GUID(), nil)), &sa.ServerConfig{
		Handlers: []sa.Handler{sa.HandleGet(links)},
	}))
	defer server.Close()

	c := must(sa.NewClient(ctx, must(subnet.Open(0, nil)), &sa.Config{Addr: umad.Addr{LID: home.LID()}}))
	defer c.Close()
	fmt.Println(len(must(sa.GetTable(ctx, c, sa.LinkQuery{FromPort: new(mad.PortNum(0))}))))
	// Output: 250
}
