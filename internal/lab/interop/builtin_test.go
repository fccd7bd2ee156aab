//go:build peers

package interop

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

// These tests do the same to two copies of a fabric, one under OpenSM and one under the simulator's
// built-in SM, and expect the same of both.

// A managed is one of the two copies.
type managed struct {
	*sim.Fabric
	t *testing.T
	// tables gives a port on which the SA's tables arrive whole.
	tables func(node string) umad.Transport
}

func (m managed) port(node string) sim.Port { return must(m.Port(node, 0)) }

func (m managed) gid(node string) mad.GID {
	return mad.NewGID(mad.DefaultSubnetPrefix, m.port(node).GUID())
}

func (m managed) open(node string) umad.Transport { return must(m.Open(m.port(node).GUID(), nil)) }

func (m managed) sa(port umad.Transport, key mad.Key) *sa.Client {
	c := must(sa.NewClient(m.t.Context(), port, &sa.Config{SMKey: key, CheckInterval: -1, Agent: umad.Config{Timeout: patience}}))
	m.t.Cleanup(func() { c.Close() })
	return c
}

func builtIn(t *testing.T, topology *fabric.Topology, cfg *sim.Config) managed {
	m := managed{Fabric: must(sim.New(topology, cfg)), t: t}
	t.Cleanup(func() { m.Close() })
	m.tables = m.open
	return m
}

// bothSMs gives the built-in SM the LIDs that OpenSM has chosen.
func bothSMs(t *testing.T, topology *fabric.Topology, cfg sim.Config, args ...string) (theirs, ours managed) {
	f, devices := serve(t, topology, &sim.Config{NoSM: true}, &sim.PortConfig{Features: umad.Features{Retry: true, RMPP: true}})
	tap := f.StartTappedSM("host0", args...)
	theirs = managed{devices, t, func(node string) umad.Transport { return tapped{attach(t, f, node), tap} }}
	for _, n := range topology.Nodes {
		for num := range n.Ports {
			if p := &n.Ports[num]; (num == 0) == (n.Type == smp.Switch) {
				if p.LID = must(devices.Port(n.Description, mad.PortNum(num))).LID(); num != 0 {
					p.LMC = cfg.LMC
				}
			}
		}
	}
	cfg.SM = theirs.port("host0").GUID()
	return theirs, builtIn(t, topology, &cfg)
}

// makeRecords gives an SA some of each record that clients make, and returns what it said.
func (m managed) makeRecords(c *sa.Client) (said []string) {
	ctx, me, other := soon(m.t), m.gid("host7"), m.gid("host0")
	note := func(what string, result string, err error) {
		if status, ok := errors.AsType[mad.StatusError](err); ok {
			result = status.Error()
		} else {
			check(m.t, err)
		}
		said = append(said, what+": "+result)
	}
	for i := range uint8(2) {
		mgid := must(mad.ParseGID(fmt.Sprint("ff12:1234::", i+1)))
		must(c.JoinGroup(ctx, sa.MCMemberQuery{
			MGID: &mgid, QKey: new(mad.QKey(i)), SL: new(mad.SL(i)), TClass: &i, FlowLabel: new(uint32(i)), HopLimit: &i,
			MTU: sa.Exactly(mad.MTU1024 + mad.MTU(i)), Rate: sa.Exactly(mad.Rate2_5), PacketLifeTime: sa.Exactly(sa.LifeTime(10 + i)),
		}))
		must(c.JoinGroup(ctx, sa.MCMemberQuery{MGID: &mgid, PortGID: &other, JoinState: new(sa.JoinNonMember)}))
		must(c.RegisterService(ctx, sa.ServiceRecord{ServiceID: uint64(i), ServiceKey: sa.ServiceKey{i}, ServiceLease: 1000}))

		member := sa.MCMemberQuery{MGID: &mgid, PortGID: &me, JoinState: new(sa.JoinNonMember | sa.JoinSendOnlyNonMember)}
		r, err := sa.Set(ctx, c, member)
		note("second join", fmt.Sprint(r.JoinState), err)
		member.JoinState = new(sa.JoinNonMember)
		for range 2 {
			r, err = sa.Delete(ctx, c, member)
			note("leave", fmt.Sprint(r.JoinState), err)
		}
		for _, q := range []sa.PathQuery{
			{DGID: &mgid, MTU: sa.Exactly(mad.MTU256)}, {DGID: &mgid, PKey: new(mad.PKey(0x7fff))}, {DGID: &mgid, SL: new(mad.SL(1))},
			{DGID: &mgid, SGID: &other}, {DGID: &mgid, SGID: new(m.gid("twin"))},
			{SGID: &me, DGID: &other, NumbPath: new(uint8(1)), SL: new(mad.SL(i)), TClass: &i, FlowLabel: new(uint32(i)), HopLimit: &i},
		} {
			t := q.Template()
			paths, err := c.GetRawTable(ctx, t.Record.Schema().ID, sa.Masked[[]byte]{Record: must(t.Record.AppendBinary(nil)), Mask: t.Mask})
			var p sa.PathRecord
			if len(paths) > 0 {
				check(m.t, p.UnmarshalBinary(paths[0]))
			}
			if p.DGID.IsMulticast() {
				p.FlowLabel = 0 // OpenSM sends a group's with its bytes out of order
			}
			note(fmt.Sprint("path ", t), fmt.Sprint(len(paths), p.PKey, p.SL, p.TClass, p.FlowLabel, p.HopLimit, p.MTU), err)
		}
	}
	_, err := sa.Get(ctx, c, sa.Masked[sa.PathRecord]{Mask: 1})
	note("half a ServiceID", "found", err)
	_, err = c.GetMulti(ctx, sa.MultiPathQuery{SGIDs: []mad.GID{me}, DGIDs: []mad.GID{mad.NewGID(mad.DefaultSubnetPrefix, 9)}})
	note("GetMulti for a GID that no port has", "found", err)

	info := mad.InformInfo{LIDRangeBegin: mad.PermissiveLID, IsGeneric: 1, Type: mad.AnyNoticeType, TrapNumber: 1, QPN: 1, ProducerType: mad.AnyProducer}
	for i, change := range []func(*mad.InformInfo){
		func(in *mad.InformInfo) { in.Subscribe, in.QPN = 1, 0 },
		func(in *mad.InformInfo) { in.Subscribe, in.TrapNumber = 1, smp.TrapBadMKey },
		func(in *mad.InformInfo) { in.Subscribe, in.LIDRangeBegin, in.LIDRangeEnd = 1, 1, 9000 },
		func(in *mad.InformInfo) { in.Subscribe, in.LIDRangeBegin = 1, 9000 },
		func(in *mad.InformInfo) { in.QPN = 0 },
		func(in *mad.InformInfo) { in.RespTimeValue = 5 },
		func(*mad.InformInfo) {},
		func(*mad.InformInfo) {},
	} {
		q := sa.Masked[mad.InformInfo]{Record: info}
		change(&q.Record)
		_, err := sa.Set(ctx, c, q)
		note(fmt.Sprint("InformInfo ", i), "done", err)
	}
	return said
}

func TestBuiltInSAMatchesAsOpenSM(t *testing.T) {
	t.Parallel()
	theirs, ours := bothSMs(t, must(fabric.ReadFile("testdata/mixed.topo")), sim.Config{LMC: 2}, "--lmc", "2", "--qos")
	clients := [...]*sa.Client{theirs.sa(theirs.tables("host7"), 1), ours.sa(ours.tables("host7"), 1)}
	if diff := cmp.Diff(theirs.makeRecords(clients[0]), ours.makeRecords(clients[1])); diff != "" {
		t.Errorf("answers (-OpenSM +ours):\n%s", diff)
	}
	compared := 0
	for _, name := range strings.Fields("NR PIR SL2VL SWIR LFTR SMIR LR GIR SR PKTR VLAR MCMR IIR") {
		s := must(sa.ParseRecordType(name))
		ask := func(q sa.Masked[[]byte]) (tables [2][][]byte) {
			for i, c := range clients {
				tables[i] = must(c.GetRawTable(soon(t), s.ID, q))
			}
			return tables
		}
		all := ask(sa.Masked[[]byte]{})
		if len(all[0]) == 0 || len(all[0]) != len(all[1]) {
			t.Errorf("%s: OpenSM has %d records, and we have %d", name, len(all[0]), len(all[1]))
		}
		for f := range s.Leaves() {
			if f.Mask == 0 || cannotAudit(name, f.Name[strings.LastIndex(f.Name, ".")+1:]) {
				continue
			}
			for _, record := range templates(s, f, all[0]) {
				holding := func(table [][]byte) int {
					return len(slices.DeleteFunc(slices.Clone(table), func(r []byte) bool { return !sameField(f, r, record) }))
				}
				if holding(all[0]) != holding(all[1]) {
					continue // the two SMs choose this value differently
				}
				q := sa.Masked[[]byte]{Record: record, Mask: sa.Mask(f.Mask)}
				if selector, err := s.Field(f.Name + "Selector"); err == nil {
					check(t, selector.SetUint(record, uint64(sa.SelectorExactly)))
					q.Mask |= sa.Mask(selector.Mask)
				}
				compared++
				if got := ask(q); len(got[0]) != len(got[1]) {
					t.Errorf("%s %s=%s: OpenSM gives %d records, and we give %d", name, f.Name, f.Format(record), len(got[0]), len(got[1]))
				}
			}
		}
	}
	if t.Logf("%d queries", compared); compared < 400 {
		t.Error("too few queries were compared")
	}
}

func TestBuiltInSMReportsAndListsAsOpenSM(t *testing.T) {
	t.Parallel()
	theirs, ours := bothSMs(t, must(fabric.FatTree(4, nil)), sim.Config{})
	run := func(m managed) (seen []string) {
		ctx, c, trusted := soon(t), m.sa(m.open("host3"), 0), m.sa(m.tables("host2"), 1)
		sub := must(c.Subscribe(ctx, sa.Interest{}))
		await := func(trap mad.Trap) {
			awaitEvent(t, sub, smp.TrapName(trap), func(ev sa.Event) bool { return ev.Notice.TrapNumber == trap })
		}
		service := must(c.RegisterService(ctx, sa.ServiceRecord{ServiceID: 1, ServiceLease: 1000}))

		// The broadcast group outlives its members, but has traps 66 and 67 all the same.
		ipoib := must(c.JoinGroup(ctx, sa.MCMemberQuery{MGID: new(must(mad.ParseGID("ff12:401b:ffff::ffff:ffff")))}))
		await(smp.TrapGroupCreated)
		check(t, c.LeaveGroup(ctx, ipoib))
		await(smp.TrapGroupDeleted)

		// A host gives itself a P_Key. Its switch refuses that, and tells a subscriber without the SM_Key.
		port := m.open("host6")
		check(t, client(t, port, smp.NewClient).SetPKeys(ctx, smp.Direct(), 1, []mad.PKey{mad.DefaultPKey, 0x8005}))
		conn := must(port.Bind(ctx, umad.Binding{Class: mad.ClassPerf, Version: 1}))
		get := umad.Message{Header: mad.Header{BaseVersion: 1, Class: mad.ClassPerf, ClassVersion: 1, Method: mad.MethodGet, AttributeID: 1}}
		check(t, conn.Send(ctx, &umad.Packet{Addr: umad.Addr{LID: m.port("host1").LID(), QP: 1, PKey: 0x8005}, Data: must(get.AppendBinary(nil))}))
		await(smp.TrapSwitchBadPKey)

		standby := must(smp.NewClient(ctx, m.open("host5"), &smp.Config{IsSM: true, OnSMInfo: func(context.Context, smp.SMInfoRequest) (smp.SMInfo, error) {
			return smp.SMInfo{GUID: m.port("host5").GUID(), SMKey: 1, ActCount: 7, SMState: smp.SMStandby}, nil
		}}))
		defer standby.Close()
		var record sa.SMInfoRecord
		eventually(t, func() string {
			var err error
			if record, err = sa.Get(ctx, trusted, sa.SMInfoQuery{LID: new(m.port("host5").LID())}); err != nil {
				return err.Error()
			}
			return ""
		})
		time.Sleep(2 * time.Second) // of the lease
		return []string{
			fmt.Sprint(record), fmt.Sprint("SM_Keys ", record.SMInfo.SMKey == 0, must(sa.Get(ctx, trusted, sa.SMInfoQuery{SMState: new(smp.SMMaster)})).SMInfo.SMKey == 0),
			fmt.Sprint("lease ", must(sa.Get(ctx, trusted, sa.ServiceQuery{ServiceID: &service.ServiceID})).ServiceLease),
		}
	}
	if diff := cmp.Diff(run(theirs), run(ours)); diff != "" {
		t.Errorf("(-OpenSM +ours):\n%s", diff)
	}
}

func TestBuiltInSMRepartitionsAsOpenSM(t *testing.T) {
	t.Parallel()
	topology, file := must(fabric.FatTree(4, nil)), filepath.Join(t.TempDir(), "partitions.conf")
	write := func(partitions []sim.Partition) {
		text := "Default=0x7fff: ALL=full;\n"
		for _, p := range partitions {
			flags, member := map[bool]string{true: ",indx0"}[p.Index0], fmt.Sprint(slices.Concat(p.Full, p.Limited)[0])
			text += fmt.Sprintf("P%d=%#x%s: %s=%s;\n", p.PKey, uint16(p.PKey), flags, member, map[bool]string{true: "full", false: "limited"}[p.Full != nil])
		}
		check(t, os.WriteFile(file, []byte(text), 0o600))
	}
	write(nil)
	f, devices := serve(t, topology, &sim.Config{NoSM: true}, nil)
	openSM, theirs, ours := f.StartSM("host0", "--Pconfig", file), managed{Fabric: devices, t: t}, builtIn(t, topology, nil)
	tables := func(m managed) func() string {
		c := client(t, m.open("host1"), smp.NewClient)
		return func() string {
			return fmt.Sprint(must(c.PKeys(soon(t), smp.Direct(), 1)), must(c.PKeys(soon(t), smp.Direct(1), 2)))
		}
	}
	theirTables, ourTables, host := tables(theirs), tables(ours), []mad.GUID{ours.port("host1").GUID()}
	for step, partitions := range [][]sim.Partition{
		{{PKey: 1, Full: host}, {PKey: 2, Full: host}},
		{{PKey: 2, Full: host}, {PKey: 3, Full: host}},
		nil,
		{{PKey: 3, Full: host}},
		{{PKey: 3, Limited: host}},
		{{PKey: 2, Full: host, Index0: true}},
		{{PKey: 2, Full: host}},
	} {
		write(partitions)
		openSM.Signal(syscall.SIGHUP)
		check(t, ours.SetPartitions(partitions))
		eventually(t, func() string {
			if got, want := ourTables(), theirTables(); got != want {
				return fmt.Sprintf("step %d: the host and its switch have\n%s, and under OpenSM\n%s", step, got, want)
			}
			return ""
		})
	}
}
