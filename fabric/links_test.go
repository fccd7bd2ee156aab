package fabric_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

func statusLine(p fabric.PortStatus) string {
	line := fmt.Sprint(place(p.At), " ", p.PortState, " ", p.PhysState)
	if p.Width != 0 {
		line += fmt.Sprint(" ", p.Width, p.Speed)
	}
	if p.Peer != (fabric.Endpoint{}) {
		line += " " + place(p.Peer)
	}
	return line
}

func wantRows[T any](t *testing.T, rows []T, line func(T) string, want ...string) {
	t.Helper()
	var got []string
	for _, row := range rows {
		got = append(got, line(row))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func wantCause(t *testing.T, err, cause error, says string) {
	t.Helper()
	if err == nil || cause != nil && !errors.Is(err, cause) || !strings.Contains(err.Error(), says) {
		t.Errorf("got %v, want %v and the words %q", err, cause, says)
	}
}

func TestLinks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, chain(), nil, nil)
		links := func(target string) ([]fabric.PortStatus, error) {
			return r.LinksAt(t.Context(), must(fabric.ParseTarget(target)))
		}
		r.do(r.port("c", 1).Degrade(mad.Width1x, 0))
		r.do(r.port("s1", 0).SetLinearRoutes(r.port("s2", 0).LID(), smp.NoPort)) // a LID needs no route
		s1, s2 := r.port("s1", 0), r.port("s2", 0)
		for _, target := range []string{"s2", "0,1,2", s2.LID().String(), s1.LID().String() + ":0,2", s2.GUID().String(), mad.NewGID(mad.DefaultSubnetPrefix, s2.GUID()).String()} {
			wantRows(t, must(links(target)), statusLine,
				"s2[1] Active LinkUp 1x EDR c[1]", "s2[2] Down Polling", "s2[3] Active LinkUp 4x EDR s1[2]", "s2[4] Active LinkUp 4x EDR s3[2]")
		}
		if all := must(r.Links(t.Context())); len(all) != 3*4+3 || all[4].BestWidth != mad.Width4x {
			t.Errorf("got %v", all)
		}
		for _, target := range []string{"nobody", "99", "0,1,3", "0,1,9", "0,2", "0,1,2,1,1", mad.NewGID(7, s2.GUID()).String()} {
			_, err := links(target)
			wantCause(t, err, fabric.ErrNotFound, "")
		}

		r.do(r.port("b", 1).SetSilent(true))
		wantRows(t, must(links("c")), statusLine, "c[1] Active LinkUp 1x EDR s2[1]")
		ports, err := links("s3")
		wantCause(t, err, fabric.ErrPartial, "Silent")
		wantRows(t, ports[2:3], statusLine, "s3[3] Active LinkUp 4x EDR")

		r.do(r.port("a", 1).Unplug())
		wantRows(t, must(links("dr:0")), statusLine, "a[1] Down Polling")
		_, err = links("s2")
		wantCause(t, err, nil, "is down")
		_, err = r.Links(t.Context())
		wantCause(t, err, nil, "is down")
	})
}

func TestLinearRoutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, chain(), nil, nil)
		line := func(e fabric.LinearRoute) string { return fmt.Sprint(e.LID, " ", e.PortNum, " ", place(e.Owner)) }
		r.do(r.port("s2", 0).SetLinearRoutes(6, smp.NoPort))
		wantRows(t, must(r.LinearRoutes(t.Context(), fabric.Target{Name: "s2"})), line, "1 3 a[1]", "2 4 b[1]", "3 1 c[1]", "4 3 s1[0]", "5 0 s2[0]")
		_, err := r.LinearRoutes(t.Context(), fabric.Target{Name: "b"})
		wantCause(t, err, nil, "no switch")

		r.do(r.port("b", 1).SetSilent(true))
		routes, err := r.LinearRoutes(t.Context(), fabric.Target{Name: "s2"})
		wantCause(t, err, fabric.ErrPartial, "Silent")
		wantRows(t, routes[:2], line, "1 3 a[1]", "2 4 [0]")

		must(r.AddRule(sim.Rule{AttributeID: attributeOf(&smp.LinearForwardingTable{}), Drop: true}))
		_, err = r.LinearRoutes(t.Context(), fabric.Target{Name: "s2"})
		wantCause(t, err, umad.ErrTimeout, "forwarding table")
	})
}

// joinGroup makes a port a member of the group with the given number, which it creates if need be.
func joinGroup(t testing.TB, port umad.Transport, number int) sa.MCMemberRecord {
	admin := must(sa.NewClient(t.Context(), port, nil))
	defer admin.Close()
	return must(admin.JoinGroup(t.Context(), sa.MCMemberQuery{MGID: new(mad.NewGID(0xff12<<48, mad.GUID(number+1))), QKey: new(mad.QKey(1))}))
}

func TestMulticastRoutes(t *testing.T) {
	for _, groups := range []int{2, 20} { // asked for singly, and as a table
		inFakeTime(t, fmt.Sprint(groups), func(t *testing.T) {
			r := newRig(t, chain(), nil, nil)
			b, c := must(r.Open(r.port("b", 1).GUID(), nil)), must(r.Open(r.port("c", 1).GUID(), nil))
			var named, bare []string
			for n := range groups {
				joinGroup(t, b, n)
				group := joinGroup(t, c, n)
				named, bare = append(named, fmt.Sprintf("%v [1 4] [%v]", group.MLID, group.MGID)), append(bare, fmt.Sprintf("%v [1 4] []", group.MLID))
			}
			line := func(e fabric.MulticastRoute) string { return fmt.Sprintf("%v %d %v", e.LID, e.Ports, e.MGIDs) }
			wantRows(t, must(r.MulticastRoutes(t.Context(), fabric.Target{Name: "s2"})), line, named...)

			remove := must(r.AddRule(sim.Rule{Class: mad.ClassSA, Drop: true}))
			defer remove()
			routes, err := r.MulticastRoutes(t.Context(), fabric.Target{Name: "s2"})
			wantCause(t, err, fabric.ErrPartial, "not named")
			wantRows(t, routes, line, bare...)
		})
	}
}

func memberLine(m fabric.PartitionMember) string {
	return fmt.Sprint(m.PKey, " ", m.Membership, " ", place(m.At))
}

func TestPartitions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, chain(), nil, nil)
		b, c := r.port("b", 1).GUID(), r.port("c", 1).GUID()
		r.do(r.SetPartitions([]sim.Partition{{PKey: 0x20, Full: []mad.GUID{c}}, {PKey: 0x8010, Full: []mad.GUID{b}, Limited: []mad.GUID{c}}}))
		members := must(r.Partitions(t.Context()))
		wantRows(t, members[:3], memberLine, "0x0010 Full b[1]", "0x0010 Limited c[1]", "0x0020 Full c[1]")
		if len(members) != 3+6 {
			t.Errorf("the default partition has %d members, not 6", len(members)-3)
		}

		must(r.AddRule(sim.Rule{Link: r.port("b", 1), AttributeID: attributeOf(&smp.PKeyTable{}), Drop: true}))
		members, err := r.Partitions(t.Context())
		wantCause(t, err, fabric.ErrPartial, `"b"`)
		wantRows(t, members[:2], memberLine, "0x0010 Limited c[1]", "0x0020 Full c[1]")
	})
}
