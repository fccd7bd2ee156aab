package ibsim

import (
	"encoding/binary"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/umad"
)

// describe answers the control messages that ask about the client's port.
func (c *session) describe(kind controlType, data *controlData) error {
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
		native.PutUint32(data[0:], uint32(node.VendorID))
		native.PutUint32(data[4:], uint32(node.DeviceID))
		native.PutUint32(data[8:], node.Revision)
		native.PutUint64(data[16:], 1) // firmware version
	case controlGID:
		copy(data[:], gid[:])
	case controlGUID:
		native.PutUint64(data[:], uint64(p.GUID))
	case controlNodeInfo:
		_, err = c.nodeInfo(&p).AppendBinary(data[:0])
	case controlPortInfo:
		port := smp.PortInfo{PhysState: smp.PhysLinkUp}
		c.askPort(&port, p.Port)
		port.MKey, port.GIDPrefix, port.LocalPortNum, port.PortState = 0, gid.Prefix(), p.Port, p.State
		port.LID, port.LMC, port.MasterSMLID, port.MasterSMSL = p.LID, p.LMC, p.SM.LID, p.SM.SL
		_, err = port.AppendBinary(data[:0])
	case controlPKeys:
		for i, key := range p.PKeys[:min(len(p.PKeys), len(data)/2)] {
			binary.BigEndian.PutUint16(data[2*i:], uint16(key))
		}
	}
	return err
}

func (c *session) nodeInfo(p *umad.LocalPort) *smp.NodeInfo {
	node := &smp.NodeInfo{BaseVersion: 1, ClassVersion: 1, NodeType: smp.CA, NumPorts: uint8(p.Port)}
	c.askPort(node, 0)
	node.NodeGUID, node.PortGUID = p.NodeGUID, p.GUID
	if !c.link.extended {
		// The C library takes this plus the port number for the port's GUID,
		// which a subnet manager must know. Only ibstat shows the node's.
		node.NodeGUID = p.GUID - mad.GUID(p.Port)
	}
	return node
}

// askPort gets an attribute from the port's own SMA, for the fields that only
// the C library wants. A port may have no SMA, or one that needs an M_Key; the
// attribute is then left as it is, and the client attaches all the same.
func (c *session) askPort(attribute mad.Attribute, port mad.PortNum) {
	if c.link.extended {
		return
	}
	client, err := smp.NewClient(c.life, c.port, &smp.Config{Agent: umad.Config{Timeout: c.timeout, Retries: umad.NoRetries}})
	if err == nil {
		defer client.Close()
		err = client.Do(c.life, mad.MethodGet, smp.Direct(), uint32(port), attribute)
	}
	if err != nil {
		c.log.Debug("ibsim: described a port without its SMA", "error", err)
	}
}
