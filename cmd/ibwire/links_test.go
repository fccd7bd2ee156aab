package main

import (
	"context"
	"testing"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/transport/sim"
)

func TestLinksCommand(t *testing.T) {
	worn := setup{scenario: func(f *sim.Fabric) {
		must(0, must(f.Port("host2", 1)).Unplug())
		must(0, must(f.Port("host3", 1)).Degrade(mad.Width1x, 0))
	}}
	worn.run(t, small+"links leaf1").exits(0).prints(`Node   LID  Port  State   Physical  Width  Speed  Peer    LID  Port
leaf1   10     1  Down    Polling   -      -      -         -     -
leaf1   10     2  Active  LinkUp    1x/4x  EDR    host3     4     1
leaf1   10     3  Active  LinkUp    4x     EDR    spine0   13     2
`).lines(5)
	worn.run(t, small+"links 10 --json").exits(0).lines(4).
		keys(0, "At PortState PortPhysicalState").keys(1, "At Peer PortState PortPhysicalState Width Speed BestWidth")
	ibwire(t, small+"links --json").exits(0).lines(32)
	setup{scenario: silence("host5")}.run(t, small+"links --json").exits(3).lines(31).says("Silent", "leaf2")
}

func TestRoutesCommand(t *testing.T) {
	ibwire(t, small+"routes leaf0").exits(0).lines(15).prints("  2    2  host1      1  0x0002c90300000021\n", "  9    0  leaf0      0")
	ibwire(t, small+"routes leaf0 --json").exits(0).lines(14).keys(0, "LID PortNum Owner")
	setup{scenario: silence("host5")}.run(t, small+"routes leaf0 --json").exits(3).lines(14).keys(5, "LID PortNum")

	joined := setup{scenario: func(f *sim.Fabric) {
		for _, host := range []string{"host2", "host3"} {
			c := must(sa.NewClient(context.Background(), must(f.Open(must(f.Port(host, 1)).GUID(), nil)), nil))
			must(c.JoinGroup(context.Background(), sa.MCMemberQuery{MGID: new(mad.NewGID(0xff12<<48, 1)), QKey: new(mad.QKey(1))}))
			must(0, c.Close())
		}
	}}
	joined.run(t, small+"routes leaf1 --multicast").exits(0).lines(2).prints(" 1,2", " ff12::1\n")
	joined.run(t, small+"routes leaf1 --multicast --json").exits(0).keys(0, "LID Ports MGIDs").prints(`"Ports":[1,2`, `"MGIDs":["ff12::1"]`)
}

func TestPartitionsCommand(t *testing.T) {
	s := setup{scenario: func(f *sim.Fabric) {
		must(0, f.SetPartitions([]sim.Partition{{PKey: 0x10, Limited: []mad.GUID{must(f.Port("host3", 1)).GUID()}}}))
	}}
	s.run(t, small+"partitions").exits(0).lines(16).prints("0x0010  Limited     host3      1    4  0x0002c90300000041\n")
	s.run(t, small+"partitions --json").exits(0).lines(15).keys(0, "PKey Membership At")
	setup{scenario: silence("host5")}.run(t, small+"partitions --json").exits(3).lines(13)
}

func TestPortCommand(t *testing.T) {
	ibwire(t, small+"port leaf1 2 disable").exits(0).lines(2).prints("leaf1   10     2  Down   Disabled      -      -  host3    4     1")
	ibwire(t, small+"port leaf1 2 reset --json").exits(0).lines(1).keys(0, "At Peer PortState PortPhysicalState Width Speed")
	ibwire(t, small+"port host3 1 disable").exits(1).lines(0).says("host3", "leaf1", "only way", "--force")
	ibwire(t, small+"port host3 1 disable --force --json").exits(0).keys(0, "At Peer PortPhysicalState").prints("Disabled")
	ibwire(t, small+"port dr:0 1 disable --force").exits(0).prints("Disabled", "leaf0")
}
