package sim_test

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/internal/rawmad"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

var portLeft = sa.Interest{Traps: []mad.Trap{smp.TrapGIDOutOfService}}

// killedSubscriber leaves a subscription behind that nobody answers for.
func (s subnet) killedSubscriber(name string) {
	port := s.open(name)
	must(closing(s, must(sa.NewClient(s.ctx, port, nil))).Subscribe(s.ctx, portLeft))
	check(port.Close())
}

// arrivals counts a subscription's events. Its result lets no time pass.
func (s subnet) arrivals(name string) func() int {
	sub, count := must(s.sa(name).Subscribe(s.ctx, portLeft)), 0
	go func() {
		for _, err := range sub.Events(s.ctx) {
			if err == nil {
				count++
			}
		}
	}()
	return func() int {
		synctest.Wait()
		return count
	}
}

func TestDeadSubscribersDelayNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t, must(fabric.FatTree(24, nil)), nil)
		for i := range 200 {
			s.killedSubscriber(fmt.Sprint("host", 1+i))
		}
		live := s.arrivals("host0")
		for i := range 12 {
			check(s.port(fmt.Sprint("host", 250+i), 1).Unplug())
		}
		equal(t, "notices", live(), 12)
		equal(t, "notices for a process that replaces a dead one", s.arrivals("host1")(), 12)
	})
}

// reports lists the Reports that cross the fabric, with their times and TIDs.
func (s subnet) reports() *[]string {
	seen, began := new([]string), time.Now()
	must(s.AddRule(sim.Rule{Method: mad.MethodReport, Match: func(b []byte) bool {
		var n mad.Notice
		check(n.UnmarshalBinary(rawmad.MAD(b).Data()))
		*seen = append(*seen, fmt.Sprint(time.Since(began), " ", smp.TrapName(n.TrapNumber), " ", uint32(rawmad.MAD(b).TID())))
		return false
	}}))
	return seen
}

func TestAReportIsTriedFourTimesAndNotAfterTheSAsEnd(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		s.killedSubscriber("host1")
		seen := s.reports()
		check(s.port("host6", 1).Unplug())
		check(s.port("host7", 1).Unplug())
		time.Sleep(4500 * time.Millisecond)
		check(s.port("leaf0", 0).Raise(umad.Event{Kind: umad.EventQPFatal, QP: 1}))
		time.Sleep(time.Minute)
		synctest.Wait()
		equal(t, "Reports", *seen, []string{
			"0s GIDOutOfService 1", "1s GIDOutOfService 1", "2s GIDOutOfService 1", "3s GIDOutOfService 1", "4s GIDOutOfService 2",
		})
	})
}

func TestReportsTakeTheNewRoutes(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		uplink := must(s.smp("host0").LinearRoutes(s.ctx, s.route("leaf0")))[s.lid("host7")]
		s.notices(s.sa("host7"))
		seen := s.reports()
		check(s.port("leaf0", uplink).Unplug())
		synctest.Wait()
		equal(t, "Reports", *seen, []string{"0s LinkStateChange 1", "0s LinkStateChange 2"})
	})
}

func TestOneSeedGivesOneOrderOfReports(t *testing.T) {
	var first []string
	for run := range 10 {
		onSmallTree(t, nil, func(t *testing.T, s subnet) {
			var subscribers []func() []string
			for i := range 5 {
				subscribers = append(subscribers, s.notices(s.sa(fmt.Sprint("host", i)), smp.TrapGIDInService, smp.TrapGIDOutOfService))
			}
			check(s.SetFaults(sim.Faults{Seed: 3, Loss: 0.1, Duplicate: 0.1, Reorder: 0.3, Delay: time.Millisecond}))
			seen := s.reports()
			var want []string
			for _, name := range []string{"host5", "host6", "host7", "host5"} {
				check(s.port(name, 1).Unplug())
				check(s.port(name, 1).Plug())
				want = append(want, "GIDOutOfService "+s.gid(name).String(), "GIDInService "+s.gid(name).String())
			}
			time.Sleep(20 * time.Second)
			for _, notices := range subscribers {
				equal(t, "one port's notices, across its two subscriptions", notices(), want)
			}
			if run == 0 {
				first = slices.Clone(*seen)
			}
			equal(t, "Reports on the wire", *seen, first)
		})
	}
	if len(first) <= 5*8 {
		t.Errorf("none of the %d Reports was a repeat", len(first))
	}
}

func TestSAServesRequestsInTheirOrder(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		const count = 200
		conn := s.bind(s.open("host0"), umad.Binding{Class: mad.ClassSA, Version: 2})
		create := sa.MCMemberQuery{
			MGID: new(mad.GID), PortGID: new(s.gid("host0")), JoinState: new(sa.JoinFullMember),
			QKey: new(mad.QKey), PKey: new(mad.DefaultPKey), SL: new(mad.SL), FlowLabel: new(uint32), TClass: new(uint8),
		}.Template()
		for i := range count {
			h := mad.Header{Class: mad.ClassSA, ClassVersion: 2, Method: mad.MethodSet, TID: mad.TID(i), AttributeID: create.Record.Schema().ID}
			data := encode(h, must((&mad.SAHeader{ComponentMask: uint64(create.Mask)}).AppendBinary(nil)), must(create.Record.AppendBinary(nil)))
			check(conn.Send(s.ctx, &umad.Packet{Addr: s.addr("leaf0"), Data: data, Timeout: time.Second}))
		}
		for i := range count {
			p, _ := s.recv(conn)
			var r sa.MCMemberRecord
			check(r.UnmarshalBinary(rawmad.MAD(p.Data).Data()))
			if tid := uint32(headerOf(p).TID); tid != uint32(i) || r.MLID != mad.MinMulticastLID+1+mad.LID(i) {
				t.Fatalf("answer %d is to request %d, with MLID %v", i, tid, r.MLID)
			}
		}
	})
}
