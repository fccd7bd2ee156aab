package sim

import (
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

const (
	// agentVersion is the class version of the SMA and the PMA.
	agentVersion     = 1
	smpDataSize      = 64
	nodeRevision     = 0xa1
	protectKey       = 1 // of M_KeyProtectBits: a Get with a wrong key is answered, but without the key
	protectGetAndSet = 2
)

// A request is a Get or a Set that an SMA or a PMA is answering.
type request struct {
	in       *port // the port of arrival
	isSet    bool
	modifier uint32
	data     []byte // the attribute, which the answer replaces

	hideMKey bool
	// What must wait until the answer has left.
	retrain *port
	sweep   bool
}

// blank clears the attribute and returns the buffer to append the answer to.
func (r *request) blank() []byte {
	clear(r.data)
	return r.data[:0]
}

// encoded takes the results of an AppendBinary.
func encoded(_ []byte, err error) mad.Status {
	if err != nil {
		return mad.StatusInvalidValue
	}
	return 0
}

// The attribute IDs, as the codecs declare them.
var (
	idNodeInfo         = new(smp.NodeInfo).Schema().ID
	idPortInfo         = new(smp.PortInfo).Schema().ID
	idNodeDescription  = new(smp.NodeDescription).Schema().ID
	idSwitchInfo       = new(smp.SwitchInfo).Schema().ID
	idGUIDInfo         = new(smp.GUIDInfo).Schema().ID
	idPKeyTable        = new(smp.PKeyTable).Schema().ID
	idSLtoVL           = new(smp.SLtoVLMappingTable).Schema().ID
	idVLArbitration    = new(smp.VLArbitrationTable).Schema().ID
	idLinearTable      = new(smp.LinearForwardingTable).Schema().ID
	idMulticastTable   = new(smp.MulticastForwardingTable).Schema().ID
	idSMInfo           = new(smp.SMInfo).Schema().ID
	idLedInfo          = new(smp.LedInfo).Schema().ID
	idPortInfoExtended = new(smp.PortInfoExtended).Schema().ID
	idMlnxExtPortInfo  = new(smp.MlnxExtPortInfo).Schema().ID
)

// serveSMP is the SMA. It reports whether it took fr; what it does not know is left to the Conns.
func (f *Fabric) serveSMP(fr *frame) bool {
	m, at := &fr.data, fr.in.endPort()
	if m.method() == mad.MethodTrapRepress && f.repress(at, m) {
		f.frames.put(fr)
		return true
	}
	if !m.isGetOrSet() || m.version() != agentVersion {
		return false
	}
	r := request{in: fr.in, isSet: m.method() == mad.MethodSet, modifier: m.modifier(), data: m[offsetAttribute:][:smpDataSize]}
	if !f.checkMKey(at, m.mkey(), &r) {
		f.badMKey(at, fr)
		f.discard(fr, "M_Key violation")
		return true
	}
	status := f.serveAttribute(m.attribute(), &r)
	if status == mad.StatusUnsupportedAttribute {
		return false
	}
	f.answer(fr, status)
	if r.retrain != nil {
		f.retrain(r.retrain)
	} else if r.sweep {
		f.subnetChanged()
	}
	return true
}

// checkMKey reports whether a request with the given key may go on. A refusal starts the port's lease,
// and if no request with the right key comes before that runs out, the key becomes readable.
func (f *Fabric) checkMKey(at *port, key mad.Key, r *request) bool {
	d := at.detail
	if d == nil || d.info.MKey == 0 {
		return true
	}
	if d.mkeyExpires != 0 && f.clock.now() >= d.mkeyExpires {
		d.mkeyExpires, d.info.MKeyProtectBits = 0, 0
	}
	switch {
	case key == d.info.MKey:
		d.mkeyExpires = 0
		return true
	case !r.isSet && d.info.MKeyProtectBits <= protectKey:
		r.hideMKey = d.info.MKeyProtectBits == protectKey
		return true
	case d.mkeyExpires == 0 && d.info.MKeyLeasePeriod != 0:
		d.mkeyExpires = f.clock.now() + time.Duration(d.info.MKeyLeasePeriod)*time.Second
	}
	return false
}

func (f *Fabric) serveAttribute(id mad.AttributeID, r *request) mad.Status {
	isSwitch := r.in.node.sw != nil
	switch {
	case id == idNodeInfo && !r.isSet:
		info := r.in.nodeInfo()
		return encoded(info.AppendBinary(r.blank()))
	case id == idPortInfo:
		return f.servePortInfo(r)
	case id == idNodeDescription:
		return f.serveDescription(r)
	case id == idSwitchInfo && isSwitch:
		return serveSwitchInfo(r)
	case id == idLinearTable && isSwitch:
		return f.serveLinearTable(r)
	case id == idMulticastTable && isSwitch:
		return f.serveMulticastTable(r)
	case id == idGUIDInfo:
		return f.serveGUIDInfo(r)
	case id == idPKeyTable:
		return servePKeyTable(r)
	case id == idSLtoVL:
		return serveSLtoVL(r)
	case id == idVLArbitration:
		return serveVLArbitration(r)
	case id == idLedInfo:
		return serveLedInfo(r)
	case id == idPortInfoExtended:
		return servePortInfoExtended(r)
	case id == idMlnxExtPortInfo:
		return serveMlnxExtPortInfo(r)
	case id == idSMInfo && f.sm != nil && f.sm.port == r.in.endPort():
		return f.sm.serveSMInfo(r)
	}
	return mad.StatusUnsupportedAttribute
}

// port returns the port that a number in a modifier names, or nil. Except on a switch, 0 names the
// port of arrival.
func (r *request) port(num uint32) *port {
	switch {
	case num == 0:
		return r.in.endPort()
	case num > uint32(r.in.node.numPorts()):
		return nil
	}
	return r.in.node.port(mad.PortNum(num))
}

// switchPort is port for the attributes whose port number only a switch reads.
func (r *request) switchPort(num uint32) *port {
	if r.in.node.sw == nil {
		return r.in
	}
	return r.port(num)
}

// nodeInfo returns what a request that arrives on p is told.
func (p *port) nodeInfo() smp.NodeInfo {
	n := p.node
	return smp.NodeInfo{
		BaseVersion: mad.BaseVersion, ClassVersion: agentVersion, NodeType: n.kind, NumPorts: uint8(n.numPorts()),
		SystemImageGUID: n.systemGUID, NodeGUID: n.guid, PortGUID: p.endPort().guid, PartitionCap: uint16(p.endPort().pkeyCap()),
		DeviceID: n.device, Revision: nodeRevision, LocalPortNum: p.num, VendorID: n.vendor,
	}
}

func (f *Fabric) serveDescription(r *request) mad.Status {
	n := r.in.node
	if r.isSet {
		n.renamed = new(mad.Text(r.data))
		f.localChange(r.in.endPort(), smp.ChangeNodeDescription)
	}
	text := n.text()
	copy(r.data, text[:])
	return 0
}

func serveSwitchInfo(r *request) mad.Status {
	info := &r.in.node.sw.info
	if r.isSet {
		var in smp.SwitchInfo
		if in.UnmarshalBinary(r.data) != nil || uint16(in.LinearFDBTop) >= info.LinearFDBCap {
			return mad.StatusInvalidValue
		}
		info.LinearFDBTop, info.MulticastFDBTop, info.LifeTimeValue = in.LinearFDBTop, in.MulticastFDBTop, in.LifeTimeValue
		info.DefaultPort = in.DefaultPort
		info.DefaultMulticastPrimaryPort, info.DefaultMulticastNotPrimaryPort = in.DefaultMulticastPrimaryPort, in.DefaultMulticastNotPrimaryPort
		info.PortStateChange = info.PortStateChange && !in.PortStateChange
	}
	return encoded(info.AppendBinary(r.blank()))
}

func serveLedInfo(r *request) mad.Status {
	var info smp.LedInfo
	if r.isSet && info.UnmarshalBinary(r.data) == nil {
		r.in.node.lit = info.LedMask
	}
	info = smp.LedInfo{LedMask: r.in.node.lit}
	return encoded(info.AppendBinary(r.blank()))
}

// serveSMInfo answers for the built-in SM, which takes no commands: [Fabric.MoveSM] moves it.
func (m *manager) serveSMInfo(r *request) mad.Status {
	var asker smp.SMInfo
	if r.isSet || asker.UnmarshalBinary(r.data) != nil {
		return mad.StatusInvalidValue
	}
	info := m.smInfo(asker.SMKey == m.smKey)
	return encoded(info.AppendBinary(r.blank()))
}
