package transporttest

import (
	"bytes"
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/ibwire/ibwire/internal/rawmad"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

func (f *fixture) info(t umad.Transport) umad.LocalPort {
	f.Helper()
	info, err := t.Info(f.soon())
	f.must("Info", err)
	return info
}

func testInfo(f *fixture) {
	info, addr := f.info(f.Server), f.ServerAddr
	if info.GUID == 0 || info.State != mad.PortActive || len(info.PKeys) == 0 || len(info.GIDs) == 0 {
		f.Fatalf("Info = %+v, want an active port with a GUID, a P_Key and a GID", info)
	}
	if info.GIDs[0].GUID() != info.GUID {
		f.Errorf("the first GID is %v, which lacks the port's GUID %v", info.GIDs[0], info.GUID)
	}
	if addr.LID>>info.LMC != info.LID>>info.LMC {
		f.Errorf("Info has LID %v with LMC %d, but the port is addressed as %v", info.LID, info.LMC, addr)
	}
	pkey, gid := info.PKeys[0], info.GIDs[0]
	info.PKeys[0], info.GIDs[0] = ^pkey, mad.GID{}
	if again := f.info(f.Server); again.PKeys[0] != pkey || again.GIDs[0] != gid {
		f.Error("changing the tables that Info returned changed the next result")
	}
}

func testRoundTrip(f *fixture) {
	client, server := f.conns()
	request := f.request(1)
	f.send(client, request)
	if !reflect.DeepEqual(request, f.request(1)) {
		f.Fatal("Send changed its Packet")
	}
	clear(request.Data) // shows if Send retained it

	got := &umad.Packet{Addr: umad.Addr{LID: 999, SL: 9}, Data: make([]byte, 3), Err: errors.New("left from an earlier Recv")}
	f.must("Recv", server.Recv(f.soon(), got))
	f.same(got, f.request(1))
	f.send(server, responseTo(got))
	f.expect(client, responseTo(got))

	f.roundTrip(client, server, 0xffffffff)
	f.same(got, f.request(1)) // shows if Recv kept using the buffer
}

func testPadding(f *fixture) {
	client, server := f.conns()
	f.roundTrip(client, server, 1) // leaves bytes behind in any buffer that is reused
	short, padded := f.request(2), f.request(2)
	short.Data = short.Data[:class.DataOffset()+4]
	clear(padded.Data[len(short.Data):])
	f.send(client, short)
	f.expect(server, padded)
}

func testAddress(f *fixture) {
	client, server := f.conns()
	check := func(side string, got umad.Addr, sender umad.LocalPort) {
		f.Helper()
		want := f.ServerAddr
		if got.QP != 1 || got.LID>>sender.LMC != sender.LID>>sender.LMC || got.SL != want.SL ||
			want.PKey != 0 && got.PKey.Partition() != want.PKey.Partition() {
			f.Errorf("the %s saw %#v; the sender has LID %v and used %#v", side, got, sender.LID, want)
		}
		if want.HasGRH() && (!slices.Contains(sender.GIDs, got.GRH.RemoteGID) ||
			got.GRH.TrafficClass != want.GRH.TrafficClass || got.GRH.FlowLabel != want.GRH.FlowLabel) {
			f.Errorf("the %s saw %+v; the sender has GIDs %v and used %+v", side, got.GRH, sender.GIDs, want.GRH)
		}
	}
	f.send(client, f.request(1))
	request := f.recv(server)
	check("server", request.Addr, f.info(f.Client))
	f.send(server, responseTo(request))
	response := f.recv(client)
	check("client", response.Addr, f.info(f.Server))

	if want := f.ServerAddr; want.PathBits != 0 {
		source, destination := f.info(f.Client).LID+mad.LID(want.PathBits), want.LID-f.info(f.Server).LID
		if got := request.Addr; got.LID != source || mad.LID(got.PathBits) != destination {
			f.Errorf("the server saw LID %v and path bits %d, want %v and %d", got.LID, got.PathBits, source, destination)
		}
		if got := response.Addr; got.LID != want.LID || got.PathBits != want.PathBits {
			f.Errorf("the client saw LID %v and path bits %d, want %v and %d", got.LID, got.PathBits, want.LID, want.PathBits)
		}
	}
}

func testBadPackets(f *fixture) {
	client, server := f.conns()
	const absentPartition = 0xd1ab
	var accepted []string
	for _, bad := range []struct {
		what  string
		spoil func(p *umad.Packet)
	}{
		{"no data", func(p *umad.Packet) { p.Data = nil }},
		{"half a header", func(p *umad.Packet) { p.Data = p.Data[:12] }},
		{"257 bytes without the RMPP Active flag", func(p *umad.Packet) { p.Data = append(p.Data, 0) }},
		{"a QP of 25 bits", func(p *umad.Packet) { p.Addr.QP = 1<<24 | 1 }},
		{"SL 16", func(p *umad.Packet) { p.Addr.SL = 16 }},
		{"a P_Key that is not in the table", func(p *umad.Packet) { p.Addr.PKey = absentPartition }},
		{"a local GID that is not in the table", func(p *umad.Packet) {
			p.Addr.GRH.RemoteGID = f.info(f.Server).GIDs[0]
			p.Addr.GRH.LocalGID = mad.NewGID(mad.DefaultSubnetPrefix, 0xbad0bad0bad0bad0)
		}},
	} {
		p := f.request(1)
		bad.spoil(p)
		if client.Send(f.soon(), p) == nil {
			accepted = append(accepted, bad.what)
		}
	}
	if accepted != nil {
		f.Fatalf("Send accepted %q", accepted)
	}
	f.roundTrip(client, server, 2)
}

func testResponseRouting(f *fixture) {
	first, server := f.conns()
	second := f.bind(f.Client)
	a, b := f.request(7), f.request(7) // one TID, which only the Conn can tell apart
	b.Data[mad.Size-1]++
	f.send(first, a)
	gotA := f.expect(server, a)
	f.send(second, b)
	gotB := f.expect(server, b)
	f.send(server, responseTo(gotB))
	f.expect(second, responseTo(b))
	f.send(server, responseTo(gotA))
	f.expect(first, responseTo(a))
}

func testRequestRouting(f *fixture) {
	client, getter := f.conns()
	setter := f.bind(f.Server, mad.MethodSet)
	set := f.request(1)
	rawmad.MAD(set.Data).SetMethod(mad.MethodSet)
	f.send(client, set)
	f.roundTrip(client, getter, 2)
	f.expect(setter, set)
}

func testInUse(f *fixture) {
	client, server := f.conns()
	_, err := f.Server.Bind(f.soon(), f.binding(mad.MethodSet, mad.MethodGet))
	f.wantError("a second Bind of Get", err, umad.ErrInUse)
	f.roundTrip(client, server, 1)

	f.must("Close", server.Close())
	f.roundTrip(client, f.bind(f.Server, mad.MethodSet, mad.MethodGet), 2)
}

func testConcurrentSenders(f *fixture) {
	const senders, each = 8, 8
	client, server := f.conns()
	ctx := f.soon()
	var sending sync.WaitGroup
	defer sending.Wait()
	for s := range uint32(senders) {
		sending.Go(func() {
			for i := range uint32(each) {
				if err := client.Send(ctx, f.request(s*each+i)); err != nil {
					f.Errorf("Send: %v", err)
				}
			}
		})
	}
	seen := map[uint32]bool{}
	for range senders * each {
		got := f.recv(server)
		f.same(got, f.request(idOf(got)))
		seen[idOf(got)] = true
	}
	if len(seen) != senders*each {
		f.Errorf("%d different packets arrived, want %d", len(seen), senders*each)
	}
}

func testRetries(f *fixture) {
	client, server := f.conns()
	request := f.request(1)
	request.Timeout, request.Retries = 20*time.Millisecond, 2
	f.send(client, request)
	first := f.expect(server, request)

	if !client.Features().Retry {
		// It may report the timeout, but must leave the retries to the Agent.
		ctx, cancel := context.WithTimeout(f.Context(), 3*request.Timeout)
		defer cancel()
		f.wantError("without Features.Retry, Recv after the only try", server.Recv(ctx, new(umad.Packet)), context.DeadlineExceeded)
		return
	}
	for range request.Retries {
		if again := f.recv(server); !bytes.Equal(again.Data, first.Data) {
			f.Fatalf("a retry is\n%x\nbut the first try was\n%x", again.Data, first.Data)
		}
	}
	report := f.recv(client)
	f.wantError("Packet.Err after the last try", report.Err, umad.ErrTimeout)
	if idOf(report) != 1 || !bytes.Equal(report.Data[:tidOffset], request.Data[:tidOffset]) {
		f.Fatalf("the timeout has the header %x, want that of %x", report.Data, request.Data)
	}

	// Each request ends once, so neither a late response nor a second one arrives.
	f.send(server, responseTo(first))
	f.send(client, f.request(2))
	response := responseTo(f.expect(server, f.request(2)))
	f.send(server, response)
	f.send(server, response)
	f.expect(client, response)
	f.roundTrip(client, server, 3)
}
