package sim_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ibwire/ibwire/internal/rawmad"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/rmpp"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

// The expected values here were observed on Linux 6.1 and 6.12, except for flow control, which was read
// in the patch for 6.17.

var likeLinux = umad.Features{Retry: true, RMPP: true}

// kernels returns Conns with Linux's features on host0 and host7. The second serves Get.
func (s subnet) kernels() (client, server umad.Conn) {
	return s.bind(s.openWith("host0", likeLinux), vendorBinding()), s.bind(s.openWith("host7", likeLinux), vendorBinding(mad.MethodGet))
}

// transfer returns a packet that is sent as RMPP, however short, and waits for no answer.
func transfer(to umad.Addr, method mad.Method, tid mad.TID, data []byte) *umad.Packet {
	p := vendorPacket(to, method, tid, data)
	p.Data = p.Data[:vendorClass.DataOffset()+len(data)]
	p.Data[rawmad.RMPPOffset+2] = rawmad.RMPPActive
	p.Timeout = 0
	return p
}

// watchRMPP returns the RMPP packets that have been sent so far, as "type segment length".
func (s subnet) watchRMPP() *[]string {
	seen := new([]string)
	must(s.AddRule(sim.Rule{Class: vendorClass, Match: func(b []byte) bool {
		if m := rawmad.MAD(b); m.IsRMPP() {
			*seen = append(*seen, fmt.Sprint(rmpp.Type(m.RMPPType()), m.RMPPSegment(), m.RMPPLength()))
		}
		return false
	}}))
	return seen
}

func TestKernelTransferOnTheWire(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		client, server := s.kernels()
		seen := s.watchRMPP()
		request := transfer(s.addr("host7"), mad.MethodGet, 1, pattern(70*segmentSize-16))
		request.Timeout = time.Minute
		check(client.Send(s.ctx, request))
		got, _ := s.recv(server)
		equal(t, "message", got.Data[vendorClass.DataOffset():], pattern(70*segmentSize-16))
		equal(t, "all but the middle segments", slices.DeleteFunc(*seen, func(p string) bool { return strings.HasSuffix(p, " 0") }),
			[]string{"DATA 1 15384", "ACK 1 65", "ACK 65 129", "DATA 70 204", "ACK 70 129", "ACK 0 1"})
	})
}

func TestKernelResendsOnlyUnderALongTimeoutOrNone(t *testing.T) {
	const never = -1
	for _, c := range []struct {
		timeout time.Duration
		retries int
		lost    uint32
		want    time.Duration
	}{
		{0, 1, 3, 2 * time.Second},
		{2001 * time.Millisecond, 1, 3, 2 * time.Second},
		{2001 * time.Millisecond, 0, 3, never},
		{2000 * time.Millisecond, 5, 3, never},
		{time.Millisecond, 5, 3, never},
		{time.Second, 1, 1, time.Second},
	} {
		onSmallTree(t, nil, func(t *testing.T, s subnet) {
			client, server := s.kernels()
			must(s.AddRule(sim.Rule{Segment: c.lost, Count: 1, Drop: true}))
			request := transfer(s.addr("host7"), mad.MethodGet, 1, pattern(5*segmentSize))
			request.Timeout, request.Retries = c.timeout, c.retries
			began := time.Now()
			check(client.Send(s.ctx, request))
			took := time.Duration(never)
			if _, ok := s.recv(server); ok {
				took = time.Since(began)
			}
			equal(t, fmt.Sprintf("time to arrive, with %+v", c), took, c.want)
		})
	}
}

func TestKernelRegainsItsRetriesWithProgress(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		client, server := s.kernels()
		for _, inEachWindow := range []uint32{3, 68} {
			must(s.AddRule(sim.Rule{Segment: inEachWindow, Count: 1, Drop: true}))
		}
		request, began := transfer(s.addr("host7"), mad.MethodGet, 1, pattern(70*segmentSize)), time.Now()
		request.Retries = 1
		check(client.Send(s.ctx, request))
		s.recv(server)
		equal(t, "time to arrive", time.Since(began), 4*time.Second)
	})
}

func TestKernelTimeoutRunsWhileTheAnswerArrives(t *testing.T) {
	onSmallTree(t, &sim.Config{Faults: sim.Faults{Delay: 100 * time.Millisecond}}, func(t *testing.T, s subnet) {
		client, server := s.kernels()
		began := time.Now()
		check(client.Send(s.ctx, vendorPacket(s.addr("host7"), mad.MethodGet, 1, nil)))
		request, _ := s.recv(server)
		check(server.Send(s.ctx, transfer(request.Addr, mad.MethodGetResp, headerOf(request).TID, pattern(1000*segmentSize))))
		p, _ := s.recv(client)
		fails(t, "an answer of 16 windows", p.Err, umad.ErrTimeout)
		equal(t, "after", time.Since(began), time.Second)
	})
}

func TestKernelJoinsTwoAnswersWithOneTID(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		client, server := s.kernels()
		must(s.AddRule(sim.Rule{Segment: 2, Count: 1, Drop: true}))
		get := vendorPacket(s.addr("host7"), mad.MethodGet, 1, nil)
		get.Timeout, get.Retries = 3*time.Second, 1
		check(client.Send(s.ctx, get))
		for _, fill := range []string{"a", "b"} {
			request, _ := s.recv(server)
			check(server.Send(s.ctx, transfer(request.Addr, mad.MethodGetResp, headerOf(request).TID, bytes.Repeat([]byte(fill), 3*segmentSize))))
		}
		p, _ := s.recv(client)
		equal(t, "segments", string(slices.Compact(p.Data[vendorClass.DataOffset():])), "aba")
	})
}

func TestKernelAbortsAWrongOrStalledTransfer(t *testing.T) {
	for want, corrupt := range map[rmpp.Status]func(b []byte){
		rmpp.StatusBadVersion: func(b []byte) { b[rawmad.RMPPOffset] = 2 },
		rmpp.StatusBadType:    func(b []byte) { b[rawmad.RMPPOffset+1] = 9 },
		rmpp.StatusBadSegment: func(b []byte) { b[rawmad.RMPPOffset+2] |= rawmad.RMPPFirst },
		rmpp.StatusBadStatus:  func(b []byte) { b[rawmad.RMPPOffset+3] = 1 },
		rmpp.StatusTooSlow:    func(b []byte) { b[0] = 0 }, // so it is dropped
	} {
		onSmallTree(t, nil, func(t *testing.T, s subnet) {
			client, _ := s.kernels()
			must(s.AddRule(sim.Rule{Segment: 2, Corrupt: corrupt}))
			check(client.Send(s.ctx, vendorPacket(s.addr("host7"), mad.MethodGet, 1, pattern(3*segmentSize))))
			p, _ := s.recv(client)
			equal(t, "error", fmt.Sprint(p.Err), (&rmpp.AbortError{Status: want, Remote: true}).Error())
		})
	}
}

func TestKernelQueuesRequestsBeyondItsLimit(t *testing.T) {
	for class, limit := range map[mad.Class]int{mad.ClassSM: 128, mad.ClassSA: 16, mad.ClassPerf: 0} {
		onSmallTree(t, nil, func(t *testing.T, s subnet) {
			check(s.port("host7", 0).SetSilent(true))
			c, to := s.bind(s.openWith("host0", likeLinux), umad.Binding{Class: class, Version: 1}), s.addr("host7")
			if class.IsSM() {
				to.QP = 0
			}
			const requests = 2 * 128
			began := time.Now()
			for tid := range mad.TID(requests) {
				data := encode(mad.Header{Class: class, Method: mad.MethodGet, TID: tid}, nil, nil)
				check(c.Send(s.ctx, &umad.Packet{Addr: to, Data: data, Timeout: time.Second, Retries: 1}))
			}
			for range requests {
				p, _ := s.recv(c)
				fails(t, "request", p.Err, umad.ErrTimeout)
			}
			rounds := 1
			if limit > 0 {
				rounds = requests / limit
			}
			equal(t, fmt.Sprint("time for two tries of each in class ", class), time.Since(began), time.Duration(2*rounds)*time.Second)
		})
	}
}

func TestZeroPKeyMeansTheDefaultPartition(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		client, server := s.kernels()
		check(s.smp("host7").SetPKeys(s.ctx, smp.Direct(), 0, []mad.PKey{0x8001, 0xffff}))
		check(s.smp("host0").SetPKeys(s.ctx, smp.Direct(), 0, []mad.PKey{0x8001, 0x7fff}))
		check(client.Send(s.ctx, vendorPacket(s.addr("host7"), mad.MethodGet, 1, nil)))
		p, _ := s.recv(server)
		equal(t, "P_Key at the receiver", p.Addr.PKey, 0xffff)

		check(s.smp("host0").SetPKeys(s.ctx, smp.Direct(), 0, []mad.PKey{0x8001}))
		equal(t, "without it", fmt.Sprint(client.Send(s.ctx, vendorPacket(s.addr("host7"), mad.MethodGet, 2, nil))),
			`sim: send from "host0" port 1: P_Key 0xffff is not in the port's table`)
	})
}

func TestLocalSMInfoGetsNoAnswerWithoutAnSM(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		c := s.smp("host0")
		fails(t, "the local port", errOf(smp.Get[smp.SMInfo](s.ctx, c, smp.Direct(), 0)), umad.ErrTimeout)
		fails(t, "another", errOf(smp.Get[smp.SMInfo](s.ctx, c, smp.Direct(1, 2), 0)), mad.StatusError{Status: mad.StatusUnsupportedAttribute})
		check(s.MoveSM(s.port("host0", 1)))
		equal(t, "with an SM there", must(smp.Get[smp.SMInfo](s.ctx, c, smp.Direct(), 0)).GUID, hostGUID(0))
	})
}

func TestATransferBegunInAnotherClassAnswersNothing(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		client, server := s.bind(s.openWith("host0", likeLinux), vendorBinding()), s.bind(s.open("host7"), vendorBinding())
		must(s.AddRule(sim.Rule{Method: mad.MethodGet, Drop: true}))
		for i, flag := range []uint8{rawmad.RMPPFirst, rawmad.RMPPLast} {
			get, segment := vendorPacket(s.addr("host7"), mad.MethodGet, 1, nil), transfer(s.addr("host0"), mad.MethodGetResp, 1<<32|1, nil)
			get.Data[1], segment.Data[1] = byte(vendorClass)+byte(i), byte(vendorClass)+byte(i)
			rawmad.MAD(segment.Data).SetRMPP(uint8(rmpp.TypeData), rawmad.RMPPActive|flag, 0, uint32(1+i), 220)
			check(client.Send(s.ctx, get))
			check(server.Send(s.ctx, segment))
			p, _ := s.recv(client)
			fails(t, "request", p.Err, umad.ErrTimeout)
		}
	})
}
