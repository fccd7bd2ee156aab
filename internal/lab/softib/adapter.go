//go:build linux

package main

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/ibwire/ibwire/internal/rawport"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

// tracing makes every packet a line of the log.
var tracing atomic.Bool

// An adapter is one node of the fabric, shown to the kernel as an InfiniBand device.
type adapter struct {
	name  string
	isVF  bool
	file  *os.File
	ports []*port
	// queries counts the kernel's questions about ports and their tables. On real
	// adapters each costs firmware commands.
	queries atomic.Int64
}

type port struct {
	wire      rawport.Port
	transport *sim.Transport // for the port's tables and events only
}

// attach takes NODE, or NODE+vf for a device that has no QP0 and wants a GRH in every address.
func attach(f *sim.Fabric, spec string) (a *adapter, err error) {
	name, isVF := strings.CutSuffix(spec, "+vf")
	a = &adapter{name: name, isVF: isVF}
	if a.file, err = os.OpenFile("/dev/softib", os.O_RDWR, 0); err != nil {
		return nil, err
	}
	var node smp.NodeInfo
	for num := 1; num == 1 || num <= int(node.NumPorts); num++ {
		p, err := a.openPort(f, mad.PortNum(num))
		if err != nil {
			a.close()
			return nil, err
		}
		a.ports = append(a.ports, p)
		p.get(&node)
	}
	var info smp.PortInfo
	a.ports[0].get(&info)
	m := message{kind: typeCreate}
	c := body[createBody](&m)
	*c = createBody{
		ports: uint32(node.NumPorts), pkeys: uint32(node.PartitionCap), gids: uint32(info.GUIDCap),
		vendor: uint32(node.VendorID), device: uint32(node.DeviceID),
	}
	if isVF {
		c.flags = flagNoQP0 | flagGRHRequired
	}
	binary.BigEndian.PutUint64(c.nodeGUID[:], uint64(node.NodeGUID))
	binary.BigEndian.PutUint64(c.systemGUID[:], uint64(node.SystemImageGUID))
	copy(c.description[:], a.ports[0].get(new(smp.NodeDescription)))

	go a.serve() // the kernel asks questions while it registers the device
	if err := a.write(&m); err != nil {
		a.close()
		return nil, fmt.Errorf("create the adapter of %s: %w", name, err)
	}
	return a, nil
}

func (a *adapter) openPort(f *sim.Fabric, num mad.PortNum) (*port, error) {
	at, err := f.Port(a.name, num)
	if err != nil {
		return nil, err
	}
	p := new(port)
	if p.transport, err = f.Open(at.GUID(), nil); err != nil {
		return nil, err
	}
	if p.wire, err = rawport.Attach(p.transport, a.isVF, func(pkt *rawport.Packet) { a.receive(num, pkt) }); err != nil {
		p.transport.Close()
		return nil, err
	}
	events := p.transport.Events(context.Background())
	go func() {
		for ev, err := range events {
			if err != nil {
				return
			}
			// Of Linux's drivers only qib and hfi1 report a new SM; mlx4 and mlx5 do not.
			if ev.Kind != umad.EventSMChange {
				_ = a.write(&message{kind: typeEvent, port: uint32(num), arg: uint32(ev.Kind)})
			}
		}
	}()
	return p, nil
}

// close is a hot unplug. It returns when the kernel has removed the device.
func (a *adapter) close() {
	for _, p := range a.ports {
		p.wire.Close()
	}
	a.file.Close()
	for _, p := range a.ports {
		p.transport.Close()
	}
}

// write bypasses the File's lock on writes, which a create holds while it waits for other writes.
func (a *adapter) write(m *message) error {
	raw, err := a.file.SyscallConn()
	if err != nil {
		return err
	}
	return errors.Join(raw.Control(func(fd uintptr) { _, err = syscall.Write(int(fd), m.bytes()) }), err)
}

func (a *adapter) receive(num mad.PortNum, pkt *rawport.Packet) {
	a.trace("<-", pkt)
	m := message{kind: typeReceive, port: uint32(num)}
	body[packetBody](&m).setIncoming(pkt)
	if err := a.write(&m); err != nil {
		log.Printf("%s: dropped an arrival: %v", a.name, err)
	}
}

// serve carries out the kernel's sends and answers its calls, in order, until the file is closed.
func (a *adapter) serve() {
	var m message
	for {
		if _, err := a.file.Read(m.bytes()); err != nil {
			return
		}
		p := a.ports[m.port-1]
		if m.kind == typeSend {
			pkt := body[packetBody](&m).outgoing()
			a.trace("->", pkt)
			if err := p.wire.Send(pkt); err != nil {
				log.Printf("%s: dropped a send: %v", a.name, err)
			}
			continue
		}
		if m.kind == typeQueryPort || m.kind == typeQueryPKey || m.kind == typeQueryGID {
			a.queries.Add(1)
		}
		p.answer(&m)
		m.kind = typeReturn
		_ = a.write(&m) // fails if the caller has given up
	}
}

// answer replaces a call with its result.
func (p *port) answer(m *message) {
	switch m.kind {
	case typeProcessMAD:
		b := body[packetBody](m)
		taken, answered := p.wire.Process(&b.mad, mad.LID(b.remoteLID), m.arg&ignoreMKey != 0)
		if m.arg = resultSuccess; answered {
			m.arg |= resultReply
		} else if taken {
			m.arg |= resultConsumed
		}
	case typeQueryPort:
		var info smp.PortInfo
		p.get(&info)
		link := info.Link(&info, nil)
		*body[portBody](m) = portBody{
			state: uint32(info.PortState), physState: uint32(info.PhysState), lid: uint32(info.LID), lmc: uint32(info.LMC),
			smLID: uint32(info.MasterSMLID), smSL: uint32(info.MasterSMSL),
			capMask: uint32(info.CapabilityMask), capMask2: uint32(info.CapabilityMask2),
			// A port that is down shows 4x SDR, as mlx5's do.
			width: uint32(cmp.Or(link.Width, mad.Width4x)), speed: uint32(cmp.Or(link.Speed, mad.SpeedSDR)),
			subnetTimeout: uint32(info.SubnetTimeOut),
		}
	case typeQueryPKey:
		info, _ := p.transport.Info(context.Background())
		m.arg = uint32(slot(info.PKeys, m.arg))
	case typeQueryGID:
		// Drivers show an unassigned GUID as the bare prefix.
		info, _ := p.transport.Info(context.Background())
		*body[mad.GID](m) = mad.NewGID(slot(info.GIDs, 0).Prefix(), slot(info.GIDs, m.arg).GUID())
	case typeSetIsSM:
		p.wire.SetIsSM(m.arg != 0)
	}
}

func slot[T any](table []T, index uint32) (value T) {
	if int(index) < len(table) {
		value = table[index]
	}
	return value
}

// get reads an attribute from the port's own SMA, and also returns its bytes.
func (p *port) get(into mad.Attribute) []byte {
	data := [mad.Size]byte{mad.BaseVersion, byte(mad.ClassSM), 1, byte(mad.MethodGet)}
	binary.BigEndian.PutUint16(data[16:], uint16(into.Schema().ID))
	p.wire.Process(&data, 0, true)
	if err := into.UnmarshalBinary(data[64:128]); err != nil {
		log.Fatal(err)
	}
	return data[64:128]
}

func (a *adapter) trace(direction string, p *rawport.Packet) {
	if tracing.Load() {
		log.Printf("%s %s lid %d qp %d sl %d bits %d pkey[%d] grh %t: %x | %x", a.name, direction,
			p.RemoteLID, p.RemoteQP, p.SL, p.PathBits, p.PKeyIndex, !p.GRH.RemoteGID.IsZero(), p.Data[:24], p.Data[24:64])
	}
}
