package sim_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/internal/rawmad"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/rmpp"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

// drain returns the number of messages that are waiting on a Conn.
func (s subnet) drain(c umad.Conn) (count int) {
	ctx, cancel := context.WithTimeout(s.ctx, time.Nanosecond)
	defer cancel()
	for p := new(umad.Packet); c.Recv(ctx, p) == nil; {
		count++
	}
	return count
}

func TestLimitOfUnreadMessages(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		const limit = 200_000
		c := s.bind(s.open("host0"), vendorBinding(mad.MethodSend))
		p := vendorPacket(s.addr("host0"), mad.MethodSend, 1, nil)
		p.Timeout = 0
		for range limit + 1 {
			check(c.Send(s.ctx, p))
		}
		equal(t, "kept", s.drain(c), limit)
		check(c.Send(s.ctx, p))
		equal(t, "after reading", s.drain(c), 1)
	})
}

func TestLimitOfDelayedPackets(t *testing.T) {
	onSmallTree(t, &sim.Config{Faults: sim.Faults{Delay: time.Second}}, func(t *testing.T, s subnet) {
		const limit = 262_144
		// One Conn could not hold them all.
		conns := [...]umad.Conn{s.bind(s.open("host0"), vendorBinding(mad.MethodSend)), s.bind(s.open("host1"), vendorBinding(mad.MethodSend))}
		packets := [...]*umad.Packet{vendorPacket(s.addr("host0"), mad.MethodSend, 1, nil), vendorPacket(s.addr("host1"), mad.MethodSend, 1, nil)}
		for i := range limit + 1 {
			packets[i%2].Timeout = 0
			check(conns[0].Send(s.ctx, packets[i%2]))
		}
		time.Sleep(time.Second)
		synctest.Wait()
		equal(t, "arrivals", s.drain(conns[0])+s.drain(conns[1]), limit)
	})
}

// stopped sends a transfer as a request, and reports whether the peer refused it for want of room.
func (s subnet) stopped(c umad.Conn, p *umad.Packet) bool {
	p.Timeout = 3 * time.Second
	check(c.Send(s.ctx, p))
	end, _ := s.recv(c)
	abort, ok := errors.AsType[*rmpp.AbortError](end.Err)
	return ok && abort.Remote && abort.Status == rmpp.StatusNoResources
}

func TestLimitOfIncomingTransfers(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		const limit = 65_536
		client, server := s.kernels()
		p := transfer(s.addr("host7"), mad.MethodGet, 0, nil)
		for tid := range mad.TID(limit + 1) {
			rawmad.MAD(p.Data).SetTID(tid)
			if tid < limit {
				check(client.Send(s.ctx, p))
			}
		}
		equal(t, "one more is stopped", s.stopped(client, p), true)
		equal(t, "delivered", s.drain(server), limit)
		time.Sleep(10 * time.Second)
		synctest.Wait()
		equal(t, "stopped once the others are forgotten", s.stopped(client, p), false)
	})
}

func TestLimitOfMemoryForIncomingTransfers(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		const limit = 256
		client, server := s.kernels()
		p := transfer(s.addr("host7"), mad.MethodGet, 0, make([]byte, mebibyte))
		sent := 0
		for ; sent <= limit && !s.stopped(client, p); sent++ {
			rawmad.MAD(p.Data).SetTID(mad.TID(sent + 1))
		}
		// The last transfer's buffer may be twice its size.
		if sent >= limit || sent < limit-2 {
			t.Errorf("%d unread MiB were taken, want just under %d", sent, limit)
		}
		s.recv(server)
		s.recv(server)
		equal(t, "stopped after reading two", s.stopped(client, p), false)
	})
}

func TestLimitOfTablesOnTheirWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit = 256
		s := start(t, must(fabric.FatTree(24, nil)), nil)
		request := encode(mad.Header{Class: mad.ClassSA, ClassVersion: 2, Method: mad.MethodGetTable, AttributeID: new(sa.SMInfoRecord).Schema().ID}, nil, nil)
		for i := range limit + 1 {
			c := s.bind(s.open(fmt.Sprint("host", i)), umad.Binding{Class: mad.ClassSA, Version: 2}) // it acknowledges nothing
			check(c.Send(s.ctx, &umad.Packet{Addr: s.addr("leaf0"), Data: request, Timeout: time.Second}))
			p, _ := s.recv(c)
			equal(t, fmt.Sprint("host ", i, " is told busy"), headerOf(p).Status == mad.StatusBusy, i == limit)
		}
	})
}
