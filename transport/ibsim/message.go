package ibsim

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

const (
	datagramHeaderSize = 32
	datagramSize       = datagramHeaderSize + mad.Size
	// maxMessageSize bounds a transfer between our client and our server.
	maxMessageSize = 64 << 20
)

// status says why a message came back. The values are Linux's error numbers.
type status uint32

const (
	statusOK      status = 0
	statusFailed  status = 22 // extension: the reason follows the common header
	statusTimeout status = 110
)

// A message is a MAD with its addresses: one datagram or, under the extension,
// as many as a whole transfer needs.
type message struct {
	dlid, slid mad.LID
	dqp, sqp   mad.QPN
	status     status
	data       []byte

	// Only under the extension.
	conn    connID
	timeout time.Duration
	retries int
}

// outgoing returns the message that sends data, a MAD, to addr.
func outgoing(addr umad.Addr, data []byte) message {
	m := message{dlid: addr.LID, dqp: addr.QP, sqp: homeQP(mad.Class(data[1])), data: data}
	if addr.LID == mad.PermissiveLID {
		m.slid = mad.PermissiveLID // the simulator fills in any other
	}
	return m
}

// incoming returns the message that delivers data, a MAD, from addr.
func incoming(addr umad.Addr, data []byte) message {
	m := outgoing(addr, data)
	m.dlid, m.slid, m.dqp, m.sqp = m.slid, m.dlid, m.sqp, m.dqp
	return m
}

func homeQP(c mad.Class) mad.QPN { return mad.QPN(flag(!c.IsSM())) }

func (m *message) destination() umad.Addr { return address(m.dlid, m.dqp) }
func (m *message) source() umad.Addr      { return address(m.slid, m.sqp) }

func address(lid mad.LID, qp mad.QPN) umad.Addr {
	if qp == 0 {
		return umad.Addr{LID: lid}
	}
	return umad.Addr{LID: lid, QP: qp, QKey: mad.DefaultQKey}
}

// header decodes the common header, which every message has.
func (m *message) header() (h mad.Header) {
	_ = h.UnmarshalBinary(m.data)
	return h
}

// The C library stores a big-endian LID in a 32-bit integer, so where it lands
// depends on the host.
var lidOffset = 2 * int(flag(native.Uint16([]byte{0, 1}) == 1))

const maxTimeoutMillis = 1<<24 - 1

// encode fills d with the datagram that holds m's data from offset on.
func (m *message) encode(d *[datagramSize]byte, offset int, extended bool) {
	be := binary.BigEndian
	clear(d[:])
	be.PutUint16(d[lidOffset:], uint16(m.dlid))
	be.PutUint16(d[4+lidOffset:], uint16(m.slid))
	be.PutUint32(d[8:], uint32(m.dqp))
	be.PutUint32(d[12:], uint32(m.sqp))
	be.PutUint32(d[16:], uint32(m.status))
	be.PutUint32(d[28:], uint32(len(m.data)))
	copy(d[datagramHeaderSize:], m.data[offset:])
	if extended {
		timeout := min(max(m.timeout, 0), maxTimeoutMillis*time.Millisecond)
		millis := (timeout + time.Millisecond - 1) / time.Millisecond
		be.PutUint32(d[20:], uint32(millis)<<8|uint32(min(max(m.retries, 0), math.MaxUint8)))
		be.PutUint16(d[24:], uint16(m.conn))
		d[26] = flag(offset > 0)
	}
}

// A decoder turns datagrams into messages.
type decoder struct {
	extended bool
	message  message // valid until the next decode
	missing  int     // bytes that message still lacks
}

// decode reports whether d completes a message.
func (dec *decoder) decode(d []byte) (bool, error) {
	be, m := binary.BigEndian, &dec.message
	if len(d) != datagramSize {
		return false, fmt.Errorf("datagram has %d bytes, want %d", len(d), datagramSize)
	}
	if dec.extended && d[26] != 0 {
		if dec.missing == 0 {
			return false, errors.New("datagram continues no message")
		}
	} else {
		// A sender that gave up on a long message simply starts the next.
		dec.missing = 0
		if cap(m.data) > mad.Size {
			m.data = nil
		}
		*m = message{
			dlid: mad.LID(be.Uint16(d[lidOffset:])), slid: mad.LID(be.Uint16(d[4+lidOffset:])),
			dqp: mad.QPN(be.Uint32(d[8:])) & mad.MaxQPN, sqp: mad.QPN(be.Uint32(d[12:])) & mad.MaxQPN,
			status: status(be.Uint32(d[16:])), data: m.data[:0],
		}
		length, limit := be.Uint64(d[24:]), uint64(mad.Size)
		if dec.extended {
			m.timeout, m.retries = time.Duration(be.Uint32(d[20:])>>8)*time.Millisecond, int(d[23])
			m.conn = connID(be.Uint16(d[24:]))
			length, limit = uint64(be.Uint32(d[28:])), maxMessageSize
		}
		if length < mad.HeaderSize || length > limit {
			return false, fmt.Errorf("MAD length %d is outside %d to %d", length, mad.HeaderSize, limit)
		}
		dec.missing = int(length)
	}
	n := min(dec.missing, mad.Size)
	m.data = append(m.data, d[datagramHeaderSize:][:n]...)
	dec.missing -= n
	return dec.missing == 0, nil
}
