package device

import (
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
)

const (
	// agentVersion is the class version of the SMA and the PMA.
	agentVersion     = 1
	smpDataSize      = 64
	nodeRevision     = 0xa1
	protectKey       = 1 // of M_KeyProtectBits: a Get with a wrong key is answered, but without the key
	ProtectGetAndSet = 2
)

// checkMKey reports whether a request with the given key may go on. A refusal starts the port's lease,
// and if no request with the right key comes before that runs out, the key becomes readable.
func (a *Agents) checkMKey(at *wire.Port, key mad.Key, r *request) bool {
	if at.Settings().MKey == 0 {
		return true
	}
	info, expires := at.EditSettings(), peek(a.ports, at).mkeyExpires
	if expires != 0 && a.fabric.Clock.Now() >= expires {
		info.MKeyProtectBits = 0
	}
	if expires != 0 && (key == info.MKey || a.fabric.Clock.Now() >= expires) {
		expires, a.ports[at].mkeyExpires = 0, 0
	}
	switch {
	case key == info.MKey:
		return true
	case !r.isSet && info.MKeyProtectBits <= protectKey:
		r.hideMKey = info.MKeyProtectBits == protectKey
		return true
	case expires == 0 && info.MKeyLeasePeriod != 0:
		edit(a.ports, at).mkeyExpires = a.fabric.Clock.Now() + time.Duration(info.MKeyLeasePeriod)*time.Second
	}
	return false
}

// NodeInfo returns what a request that arrives on p is told.
func NodeInfo(p *wire.Port) smp.NodeInfo {
	n := p.Node
	info := smp.NodeInfo{
		BaseVersion: mad.BaseVersion, ClassVersion: agentVersion, SystemImageGUID: n.SystemGUID,
		PartitionCap: uint16(p.EndPort().PKeyCap()), DeviceID: n.Device, Revision: nodeRevision, VendorID: n.Vendor,
	}
	if n.Info != nil {
		info = *n.Info
	}
	info.NodeType, info.NumPorts, info.LocalPortNum = n.Kind, uint8(n.NumPorts()), p.Num
	info.NodeGUID, info.PortGUID = n.GUID, p.EndPort().GUID
	return info
}

func serveNodeInfo(r *request) mad.Status {
	info := NodeInfo(r.in)
	return encoded(info.AppendBinary(r.blank()))
}

// Description returns the node's NodeDescription.
func (a *Agents) Description(n *wire.Node) mad.Text {
	if renamed := peek(a.nodes, n).renamed; renamed != nil {
		return *renamed
	}
	return mad.NewText(n.Description)
}

func serveDescription(r *request) mad.Status {
	n := r.in.Node
	if r.isSet {
		edit(r.agents.nodes, n).renamed = new(mad.Text(r.data))
		r.agents.localChange(r.in.EndPort(), smp.ChangeNodeDescription)
	}
	text := r.agents.Description(n)
	copy(r.data, text[:])
	return 0
}

// SwitchInfo returns what a switch answers.
func SwitchInfo(sw *wire.Switch) smp.SwitchInfo {
	info := sw.Info
	info.LinearFDBTop = sw.Table.Top
	return info
}

func serveSwitchInfo(r *request) mad.Status {
	sw := r.in.Node.Switch
	info := &sw.Info
	if r.isSet {
		var in smp.SwitchInfo
		if in.UnmarshalBinary(r.data) != nil || uint16(in.LinearFDBTop) >= info.LinearFDBCap {
			return mad.StatusInvalidValue
		}
		sw.Table.Top, info.MulticastFDBTop, info.LifeTimeValue = in.LinearFDBTop, in.MulticastFDBTop, in.LifeTimeValue
		r.agents.fabric.Revise()
		info.DefaultPort = in.DefaultPort
		info.DefaultMulticastPrimaryPort, info.DefaultMulticastNotPrimaryPort = in.DefaultMulticastPrimaryPort, in.DefaultMulticastNotPrimaryPort
		info.PortStateChange = info.PortStateChange && !in.PortStateChange
	}
	out := SwitchInfo(sw)
	return encoded(out.AppendBinary(r.blank()))
}

func serveLedInfo(r *request) mad.Status {
	var info smp.LedInfo
	if r.isSet && info.UnmarshalBinary(r.data) == nil {
		edit(r.agents.nodes, r.in.Node).lit = info.LedMask
	}
	info = smp.LedInfo{LedMask: peek(r.agents.nodes, r.in.Node).lit}
	return encoded(info.AppendBinary(r.blank()))
}

// serveSMInfo answers for the built-in SM, which takes no commands. Another SM answers for itself.
func serveSMInfo(r *request) mad.Status {
	var asker smp.SMInfo
	if r.agents.Manager == nil || asker.UnmarshalBinary(r.data) != nil {
		return mad.StatusUnsupportedAttribute
	}
	info, isHere := r.agents.Manager.SMInfo(r.in.EndPort(), asker.SMKey)
	switch {
	case !isHere:
		return mad.StatusUnsupportedAttribute
	case r.isSet:
		return mad.StatusInvalidValue
	}
	return encoded(info.AppendBinary(r.blank()))
}
