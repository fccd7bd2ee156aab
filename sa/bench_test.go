package sa_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/umad"
)

// BenchmarkRecords reads a NodeRecord table through the iterator, from a peer
// that sends real segments and allocates nothing. B/wireB is all that the
// client allocates for each byte of the table, which bounds its peak.
func BenchmarkRecords(b *testing.B) {
	for _, count := range []int{4_800, 48_000, 480_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			peer := &tablePeer{port: newSubnet(b, umad.Features{}).port(clientLID), size: 112 * count}
			c, err := sa.NewClient(b.Context(), peer, nil)
			check(b, err)
			defer c.Close()
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			for b.Loop() {
				seen := 0
				for _, err := range sa.Records[sa.NodeRecord](b.Context(), c, nil) {
					if seen++; err != nil {
						b.Fatal(err)
					}
				}
				if seen != count {
					b.Fatalf("read %d records", seen)
				}
			}
			runtime.ReadMemStats(&after)
			b.ReportMetric(float64(after.TotalAlloc-before.TotalAlloc)/float64(b.N)/float64(peer.size), "B/wireB")
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/float64(count), "ns/record")
		})
	}
}

// A tablePeer is a Transport on which each request is answered with size zero bytes.
type tablePeer struct {
	*port
	size int
}

func (p *tablePeer) Bind(context.Context, umad.Binding) (umad.Conn, error) {
	return &tableConn{size: p.size, due: make(chan dueSegments, 64), closed: make(chan struct{})}, nil
}

type dueSegments struct {
	header [mad.HeaderSize]byte
	last   int
	isNew  bool
}

type tableConn struct {
	size   int
	due    chan dueSegments
	closed chan struct{}
	once   sync.Once
	window dueSegments
	sent   int
}

func (c *tableConn) Features() umad.Features { return umad.Features{} }

func (c *tableConn) Close() error {
	c.once.Do(func() { close(c.closed) })
	return nil
}

func (c *tableConn) Send(_ context.Context, p *umad.Packet) error {
	due := dueSegments{header: [mad.HeaderSize]byte(p.Data), last: 1, isNew: p.Data[26]&1 == 0}
	if !due.isNew {
		due.last = int(binary.BigEndian.Uint32(p.Data[32:]))
	}
	c.due <- due
	return nil
}

func (c *tableConn) Recv(ctx context.Context, p *umad.Packet) error {
	segments := (c.size + 199) / 200
	for c.sent >= min(c.window.last, segments) {
		select {
		case c.window = <-c.due:
			if c.window.isNew {
				c.sent = 0
			}
		case <-c.closed:
			return umad.ErrClosed
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	c.sent++
	p.Addr, p.Data = umad.Addr{LID: smLID, QP: 1}, slices.Grow(p.Data[:0], mad.Size)[:mad.Size]
	clear(p.Data)
	copy(p.Data, c.window.header[:])
	flags, length := byte(1), 0
	switch c.sent {
	case 1:
		flags, length = flags|2, c.size+20*segments
	case segments:
		flags, length = flags|4, 20+c.size-200*(segments-1)
	}
	p.Data[3], p.Data[24], p.Data[25], p.Data[26], p.Data[45] = 0x92, 1, 1, flags, 14
	binary.BigEndian.PutUint32(p.Data[28:], uint32(c.sent))
	binary.BigEndian.PutUint32(p.Data[32:], uint32(length))
	return nil
}
