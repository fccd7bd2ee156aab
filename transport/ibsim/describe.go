package ibsim

import (
	"context"
	"encoding/binary"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

// describe answers the control messages that ask about the client's port.
func (c *session) describe(kind controlType, data *controlData) error {
	be := binary.BigEndian
	p, err := c.port.Info(c.life)
	if err != nil {
		return err
	}
	var gid mad.GID
	if len(p.GIDs) > 0 {
		gid = p.GIDs[0]
	}
	*data = controlData{}
	switch kind {
	case controlPort:
		native.PutUint16(data[:], uint16(p.LID))
		data[2] = byte(p.State)
	case controlVendor:
		node := c.nodeInfo(&p)
		native.PutUint32(data[0:], be.Uint32(node[36:])&(1<<24-1)) // VendorID
		native.PutUint32(data[4:], uint32(be.Uint16(node[30:])))   // DeviceID
		native.PutUint32(data[8:], be.Uint32(node[32:]))           // Revision
		native.PutUint64(data[16:], 1)                             // firmware version
	case controlGID:
		copy(data[:], gid[:])
	case controlGUID:
		native.PutUint64(data[:], uint64(p.GUID))
	case controlNodeInfo:
		*data = c.nodeInfo(&p)
	case controlPortInfo:
		*data = c.askPort(attributePortInfo, p.Port, controlData{33: physLinkUp << 4})
		clear(data[:portInfoGIDPrefix]) // M_Key
		be.PutUint64(data[portInfoGIDPrefix:], gid.Prefix())
		be.PutUint16(data[portInfoLID:], uint16(p.LID))
		be.PutUint16(data[portInfoSMLID:], uint16(p.SM.LID))
		data[portInfoLocalPort] = byte(p.Port)
		data[portInfoState] = data[portInfoState]&^15 | byte(p.State)&15
		data[portInfoLMC] = data[portInfoLMC]&^7 | p.LMC&7
		data[portInfoSMSL] = data[portInfoSMSL]&^15 | byte(p.SM.SL)&15
	case controlPKeys:
		for i, key := range p.PKeys[:min(len(p.PKeys), len(data)/2)] {
			be.PutUint16(data[2*i:], uint16(key))
		}
	}
	return nil
}

const (
	attributeNodeInfo mad.AttributeID = 0x11
	attributePortInfo mad.AttributeID = 0x15
	physLinkUp                        = 5
)

func (c *session) nodeInfo(p *umad.LocalPort) controlData {
	node := c.askPort(attributeNodeInfo, 0, controlData{1, 1, 1, byte(p.Port)}) // versions, an adapter, its ports
	nodeGUID := p.NodeGUID
	if !c.link.extended {
		// The C library takes this plus the port number for the port's GUID,
		// which a subnet manager must know. Only ibstat shows the node's.
		nodeGUID = p.GUID - mad.GUID(p.Port)
	}
	binary.BigEndian.PutUint64(node[nodeInfoNodeGUID:], uint64(nodeGUID))
	binary.BigEndian.PutUint64(node[nodeInfoPortGUID:], uint64(p.GUID))
	return node
}

// askPort gets an attribute from the port's own SMA, for the fields that only
// the C library wants. A port may have no SMA, or one that needs an M_Key, and
// the client must attach all the same.
func (c *session) askPort(id mad.AttributeID, port mad.PortNum, fallback controlData) controlData {
	if c.link.extended {
		return fallback
	}
	ctx, cancel := context.WithTimeout(c.life, c.timeout)
	defer cancel()
	conn, err := c.port.Bind(ctx, umad.Binding{Class: mad.ClassSMDirected, Version: 1})
	if err != nil {
		return fallback
	}
	defer conn.Close()
	m := umad.Message{
		Header:      mad.Header{BaseVersion: 1, Class: mad.ClassSMDirected, ClassVersion: 1, Method: mad.MethodGet, AttributeID: id, Modifier: uint32(port)},
		ClassHeader: []byte{8: 0xff, 0xff, 0xff, 0xff}, // no M_Key; permissive DrSLID and DrDLID
	}
	p := umad.Packet{Addr: umad.Addr{LID: mad.PermissiveLID}, Timeout: c.timeout}
	p.Data, _ = m.AppendBinary(nil) // it fits
	if conn.Send(ctx, &p) != nil || conn.Recv(ctx, &p) != nil || p.Err != nil ||
		m.UnmarshalBinary(p.Data) != nil || m.Header.Err() != nil || len(m.Data) < len(fallback) {
		return fallback
	}
	return controlData(m.Data)
}
