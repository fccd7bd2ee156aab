//go:build linux

package ibsim_test

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/ibwire/ibwire/internal/lab/vectors"
	"github.com/ibwire/ibwire/umad"
)

// The tests play the other end from the layouts in ibsim's include/ibsim.h,
// with none of the package's code.

var be, host = binary.BigEndian, binary.NativeEndian

// patience bounds waits for what must happen at once.
const patience = 20 * time.Second

func privateSocket() string { return "ibwire-test-" + rand.Text() }

func abstract(socket, suffix string) *net.UnixAddr {
	return &net.UnixAddr{Net: "unixgram", Name: "@" + socket + ":" + suffix + "\x00"}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func limited(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// datagram is struct sim_request.
type datagram struct {
	dlid, slid uint16
	dqp, sqp   uint32
	status     uint32
	mad        []byte
}

func (d datagram) bytes() []byte {
	b := slices.Repeat([]byte{0xa5}, 288) // the C library leaves junk in what it does not set
	host.PutUint32(b[0:], uint32(host.Uint16(be.AppendUint16(nil, d.dlid))))
	host.PutUint32(b[4:], uint32(host.Uint16(be.AppendUint16(nil, d.slid))))
	be.PutUint32(b[8:], d.dqp)
	be.PutUint32(b[12:], d.sqp)
	be.PutUint32(b[16:], d.status)
	be.PutUint64(b[24:], uint64(len(d.mad)))
	copy(b[32:], d.mad)
	return b
}

func readDatagram(t testing.TB, conn *net.UnixConn) datagram {
	t.Helper()
	b := make([]byte, 512)
	_ = conn.SetReadDeadline(time.Now().Add(patience))
	n, err := conn.Read(b)
	if err != nil || n != 288 {
		t.Fatalf("read %d bytes, %v; want a datagram of 288", n, err)
	}
	lid := func(b []byte) uint16 { return be.Uint16(host.AppendUint16(nil, uint16(host.Uint32(b)))) }
	return datagram{lid(b), lid(b[4:]), be.Uint32(b[8:]), be.Uint32(b[12:]), be.Uint32(b[16:]), b[32:][:be.Uint64(b[24:])]}
}

func recv(t testing.TB, c umad.Conn) umad.Packet {
	t.Helper()
	var p umad.Packet
	if err := c.Recv(limited(t), &p); err != nil {
		t.Fatal(err)
	}
	return p
}

func recorded(t testing.TB, name string) vectors.Exchange {
	t.Helper()
	all := vectors.Exchanges(t)
	i := slices.IndexFunc(all, func(e vectors.Exchange) bool { return e.Name == name })
	if i < 0 {
		t.Fatalf("no exchange is named %q", name)
	}
	return all[i]
}

// answering returns response with the TID of request.
func answering(request, response []byte) []byte {
	response = slices.Clone(response)
	copy(response[8:16], request[8:16])
	return response
}
