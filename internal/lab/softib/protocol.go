//go:build linux

package main

import (
	"encoding/binary"
	"unsafe"

	"github.com/ibwire/ibwire/internal/rawport"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

// The protocol of /dev/softib. module/softib.c describes it.
const (
	typeCreate = 1 + iota
	typeReceive
	typeEvent
	typeReturn
	typeSend
	typeProcessMAD
	typeQueryPort
	typeQueryPKey
	typeQueryGID
	typeSetIsSM

	flagNoQP0       = 1
	flagGRHRequired = 2

	// The kernel's IB_MAD_IGNORE_MKEY and IB_MAD_RESULT_*.
	ignoreMKey     = 1
	resultSuccess  = 1
	resultReply    = 2
	resultConsumed = 4
)

type message struct {
	kind, id, port, arg uint32
	body                [320]byte
}

type createBody struct {
	nodeGUID, systemGUID                      [8]byte
	ports, pkeys, gids, flags, vendor, device uint32
	description                               [64]byte
}

type portBody struct {
	state, physState, lid, lmc, smLID, smSL, capMask, capMask2 uint32
	width, speed, subnetTimeout                                uint32
}

type packetBody struct {
	localQP, remoteQP, qkey uint32
	remoteLID, pkeyIndex    uint16
	sl, pathBits, hasGRH    uint8
	_                       [5]byte
	grh                     struct {
		flow, length [4]byte // the last byte of length is the hop limit
		source, dest mad.GID
	}
	mad [mad.Size]byte
}

func (m *message) bytes() []byte { return unsafe.Slice((*byte)(unsafe.Pointer(m)), unsafe.Sizeof(*m)) }

// body is the C union.
func body[T createBody | portBody | packetBody | mad.GID](m *message) *T {
	return (*T)(unsafe.Pointer(&m.body))
}

func (b *packetBody) outgoing() *rawport.Packet {
	p := &rawport.Packet{
		LocalQP: mad.QPN(b.localQP), RemoteQP: mad.QPN(b.remoteQP), QKey: mad.QKey(b.qkey),
		RemoteLID: mad.LID(b.remoteLID), PKeyIndex: b.pkeyIndex, SL: mad.SL(b.sl & 0xf), PathBits: b.pathBits, Data: b.mad,
	}
	if b.hasGRH != 0 {
		flow := binary.BigEndian.Uint32(b.grh.flow[:])
		p.GRH = umad.GRH{
			LocalGID: b.grh.source, RemoteGID: b.grh.dest,
			HopLimit: b.grh.length[3], TrafficClass: uint8(flow >> 20), FlowLabel: flow & (1<<20 - 1),
		}
	}
	return p
}

func (b *packetBody) setIncoming(p *rawport.Packet) {
	*b = packetBody{
		localQP: uint32(p.LocalQP), remoteQP: uint32(p.RemoteQP), qkey: uint32(p.QKey),
		remoteLID: uint16(p.RemoteLID), pkeyIndex: p.PKeyIndex, sl: uint8(p.SL), pathBits: p.PathBits, mad: p.Data,
	}
	if g := &p.GRH; !g.RemoteGID.IsZero() {
		const version, payloadLength, nextHeader = 6, 280, 0x1b
		b.hasGRH, b.grh.source, b.grh.dest = 1, g.RemoteGID, g.LocalGID
		binary.BigEndian.PutUint32(b.grh.flow[:], version<<28|uint32(g.TrafficClass)<<20|g.FlowLabel)
		binary.BigEndian.PutUint32(b.grh.length[:], payloadLength<<16|nextHeader<<8|uint32(g.HopLimit))
	}
}
