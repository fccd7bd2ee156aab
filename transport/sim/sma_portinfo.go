package sim

import (
	"cmp"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/umad"
)

const (
	baseSpeeds     = mad.SpeedSDR | mad.SpeedDDR | mad.SpeedQDR
	extendedSpeeds = mad.SpeedFDR | mad.SpeedEDR | mad.SpeedHDR | mad.SpeedNDR
	allWidths      = 0xff // in LinkWidthEnabled
	allSpeedsExt2  = 7    // in LinkSpeedExt2Enabled, with 6 for none
	mellanoxOUI    = 0x0002c9

	// portModifierFlags are the top bits of PortInfo's modifier, in which an SM says which speeds it knows.
	portModifierFlags = 3 << 30
)

func (p *port) capabilities() smp.Capability {
	caps := smp.CapTrap | smp.CapSLMapping | smp.CapLedInfo | smp.CapSystemImageGUID | smp.CapCapabilityMask2 |
		smp.CapDRNotice | smp.CapCapabilityMaskNotice | smp.CapOtherLocalChangesNotice
	if p.node.sw == nil {
		caps |= smp.CapClientReregistration
	} else {
		caps |= smp.CapPKeySwitchExternalPortTrap
	}
	if p.node.speeds&extendedSpeeds != 0 {
		caps |= smp.CapExtendedSpeeds
	}
	if p.host != nil && p.host.managers > 0 {
		caps |= smp.CapSM
	}
	return caps
}

func (n *node) capabilities2() smp.Capability2 {
	caps := smp.Cap2SetNodeDescription | smp.Cap2PortInfoExtended
	if n.widths&mad.Width2x != 0 {
		caps |= smp.Cap2Width2x
	}
	if n.speeds&mad.SpeedHDR != 0 {
		caps |= smp.Cap2SpeedHDR
	}
	if n.speeds&mad.SpeedNDR != 0 {
		caps |= smp.Cap2SpeedNDR
	}
	if n.speeds&mad.SpeedXDR != 0 {
		caps |= smp.Cap2ExtendedSpeeds2 | smp.Cap2SpeedXDR
	}
	return caps
}

// splitSpeeds spreads a set of speeds over the three fields of PortInfo that carry one.
func splitSpeeds(s mad.Speed) (smp.LinkSpeed, smp.LinkSpeedExt, smp.LinkSpeedExt2) {
	return smp.LinkSpeed(s & baseSpeeds), smp.LinkSpeedExt(s & extendedSpeeds / mad.SpeedFDR), smp.LinkSpeedExt2(s / mad.SpeedXDR)
}

// portInfo returns p's PortInfo as a request that arrived on the port with the given number sees it.
func (p *port) portInfo(arrival mad.PortNum) smp.PortInfo {
	info := *p.settings()
	info.LocalPortNum, info.PortState, info.PhysState = arrival, p.state, p.physState()

	widths, speeds := p.enabled()
	info.LinkWidthSupported, info.LinkWidthEnabled, info.LinkWidthActive = p.widths, widths, p.width
	info.LinkSpeedSupported, info.LinkSpeedExtSupported, info.LinkSpeedExt2Supported = splitSpeeds(p.speeds)
	info.LinkSpeedEnabled, info.LinkSpeedExtEnabled, info.LinkSpeedExt2Enabled = splitSpeeds(speeds)
	// At a higher speed the fields for the lower ones show their best.
	info.LinkSpeedActive, info.LinkSpeedExtActive, info.LinkSpeedExt2Active =
		splitSpeeds(p.speed | min(p.speed, mad.SpeedQDR) | min(p.speed, mad.SpeedNDR))

	if p.isEndPort() {
		info.LID, info.LMC, info.MasterSMLID, info.GUIDCap = p.lid, p.lmc, p.smLID, uint8(p.guidCap())
		info.CapabilityMask, info.CapabilityMask2 = p.capabilities(), p.node.capabilities2()
	} else {
		info.GIDPrefix, info.SubnetTimeOut, info.RespTimeValue = 0, 0, 0
	}
	return info
}

func (f *Fabric) servePortInfo(r *request) mad.Status {
	p := r.port(r.modifier &^ portModifierFlags)
	if p == nil {
		return mad.StatusInvalidValue
	}
	var status mad.Status
	if r.isSet {
		var in smp.PortInfo
		if in.UnmarshalBinary(r.data) != nil || !f.setPortInfo(p, &in, r) {
			status = mad.StatusInvalidValue
		}
	}
	info := p.portInfo(r.in.num)
	if r.hideMKey {
		info.MKey = 0
	}
	return cmp.Or(encoded(info.AppendBinary(r.blank())), status)
}

// setPortInfo applies all of a Set, or none of it and reports false.
func (f *Fabric) setPortInfo(p *port, in *smp.PortInfo, r *request) bool {
	widths, speeds, ok := p.enabledAfter(in)
	if !ok || !p.acceptsStates(in) || in.NeighborMTU > defaultSettings.MTUCap || in.OperationalVLs > defaultSettings.VLCap ||
		p.isEndPort() && (in.LID > mad.MaxUnicastLID || in.MasterSMLID > mad.MaxUnicastLID) {
		return false
	}
	d := p.change()
	d.offWidths, d.offSpeeds = p.widths&^widths, p.speeds&^speeds
	s := &d.info
	s.LinkDownDefaultState = cmp.Or(in.LinkDownDefaultState, s.LinkDownDefaultState)
	s.NeighborMTU, s.OperationalVLs = cmp.Or(in.NeighborMTU, s.NeighborMTU), cmp.Or(in.OperationalVLs, s.OperationalVLs)
	s.VLHighLimit, s.VLStallCount, s.HOQLife = in.VLHighLimit, in.VLStallCount, in.HOQLife
	s.LocalPhyErrors, s.OverrunErrors = in.LocalPhyErrors, in.OverrunErrors
	if p.isEndPort() {
		f.setEndPortInfo(p, in, r)
	} else {
		s.PartitionEnforcementInbound, s.PartitionEnforcementOutbound = in.PartitionEnforcementInbound, in.PartitionEnforcementOutbound
		s.FilterRawInbound, s.FilterRawOutbound = in.FilterRawInbound, in.FilterRawOutbound
	}

	switch {
	case p.isBasePort0():
	case p.num == 0 && in.PortState == mad.PortDown:
		p.setState(mad.PortInit)
		r.sweep = true
	case p.num != 0 && (in.PhysState != smp.PhysNoChange || in.PortState == mad.PortDown):
		if in.PhysState != smp.PhysNoChange {
			p.disabled = in.PhysState == smp.PhysDisabled
		}
		r.retrain = p
	case in.PortState != mad.PortNoChange:
		p.setState(in.PortState)
	}
	return true
}

func (p *port) isBasePort0() bool { return p.num == 0 && !p.node.sw.info.EnhancedPort0 }

// acceptsStates reports whether the port's state machine allows what a Set commands.
func (p *port) acceptsStates(in *smp.PortInfo) bool {
	if p.isBasePort0() {
		return true
	}
	if in.PhysState > smp.PhysDisabled || in.LinkDownDefaultState > smp.PhysPolling {
		return false
	}
	switch in.PortState {
	case mad.PortNoChange, mad.PortDown:
		return true
	case mad.PortArmed, mad.PortActive:
		return p.state == in.PortState-1
	}
	return false
}

// enabledAfter returns the widths and speeds that a Set would leave enabled, and whether it may.
// They take effect when the link next trains.
func (p *port) enabledAfter(in *smp.PortInfo) (widths mad.Width, speeds mad.Speed, ok bool) {
	widths, speeds = p.enabled()
	if in.LinkWidthEnabled == allWidths {
		widths = p.widths
	} else if in.LinkWidthEnabled != 0 {
		widths = in.LinkWidthEnabled
	}
	ok = widths&^p.widths == 0
	// A field's largest value means all that is supported, and in the extended ones the next means none.
	set := func(group, unit mad.Speed, value, all uint8) {
		asked := mad.Speed(value) * unit
		switch {
		case value == 0:
			return
		case value == all:
			asked = p.speeds & group
		case value == all-1 && group != baseSpeeds:
			asked = 0
		}
		ok = ok && asked&^(p.speeds&group) == 0
		speeds = speeds&^group | asked
	}
	set(baseSpeeds, mad.SpeedSDR, uint8(in.LinkSpeedEnabled), uint8(smp.LinkSpeedAll))
	set(extendedSpeeds, mad.SpeedFDR, uint8(in.LinkSpeedExtEnabled), uint8(smp.LinkSpeedExtAll))
	set(mad.SpeedXDR, mad.SpeedXDR, uint8(in.LinkSpeedExt2Enabled), allSpeedsExt2)
	return widths, speeds, ok
}

func (f *Fabric) setEndPortInfo(p *port, in *smp.PortInfo, r *request) {
	s := &p.detail.info
	s.MKey, s.MKeyProtectBits, s.MKeyLeasePeriod = in.MKey, in.MKeyProtectBits, in.MKeyLeasePeriod
	s.SubnetTimeOut = in.SubnetTimeOut
	// The counters can only be cleared.
	clearIfZero := func(count *uint16, asked uint16) {
		if asked == 0 {
			*count = 0
		}
	}
	clearIfZero(&s.MKeyViolations, in.MKeyViolations)
	clearIfZero(&s.PKeyViolations, in.PKeyViolations)
	clearIfZero(&s.QKeyViolations, in.QKeyViolations)

	if s.GIDPrefix != in.GIDPrefix {
		s.GIDPrefix = in.GIDPrefix
		p.notify(umad.EventGIDChange)
	}
	if p.lid != in.LID || p.lmc != in.LMC {
		p.lid, p.lmc = in.LID, in.LMC
		p.notify(umad.EventLIDChange)
		// The built-in SM adopts a LID that is free. One that is taken stays a fault until its next sweep.
		r.sweep = f.sm != nil && f.sm.lids.available(p, int(p.lid))
	}
	if p.smLID != in.MasterSMLID || s.MasterSMSL != in.MasterSMSL {
		p.smLID, s.MasterSMSL = in.MasterSMLID, in.MasterSMSL
		p.notify(umad.EventSMChange)
	}
	if in.ClientReregister && p.node.sw == nil {
		p.notify(umad.EventClientReregister)
	}
}

// extendedInfo offers no error correction, Fire code and Reed-Solomon at each speed that the port has.
func (p *port) extendedInfo() smp.PortInfoExtended {
	const hasFECMode, reedSolomon = 1, 2
	modes := func(speed mad.Speed) uint16 {
		if p.speeds&speed == 0 {
			return 0
		}
		return 1<<(reedSolomon+1) - 1
	}
	fdr, edr, hdr, ndr := modes(mad.SpeedFDR), modes(mad.SpeedEDR), modes(mad.SpeedHDR), modes(mad.SpeedNDR)
	info := smp.PortInfoExtended{
		CapabilityMask:      hasFECMode,
		FDRFECModeSupported: fdr, EDRFECModeSupported: edr, HDRFECModeSupported: hdr, NDRFECModeSupported: ndr,
	}
	if p.state != mad.PortDown && p.speed >= mad.SpeedEDR {
		info.FECModeActive = reedSolomon
	}
	if p.detail != nil && p.detail.extended != nil {
		set := p.detail.extended
		fdr, edr, hdr, ndr = fdr&set.FDRFECModeEnabled, edr&set.EDRFECModeEnabled, hdr&set.HDRFECModeEnabled, ndr&set.NDRFECModeEnabled
	}
	info.FDRFECModeEnabled, info.EDRFECModeEnabled, info.HDRFECModeEnabled, info.NDRFECModeEnabled = fdr, edr, hdr, ndr
	return info
}

func servePortInfoExtended(r *request) mad.Status {
	p := r.port(r.modifier)
	if p == nil {
		return mad.StatusInvalidValue
	}
	if r.isSet {
		in := new(smp.PortInfoExtended)
		if in.UnmarshalBinary(r.data) != nil {
			return mad.StatusInvalidValue
		}
		p.change().extended = in
	}
	info := p.extendedInfo()
	return encoded(info.AppendBinary(r.blank()))
}

func serveMlnxExtPortInfo(r *request) mad.Status {
	if n := r.in.node; n.vendor != mellanoxOUI && n.speeds&mad.SpeedFDR10 == 0 {
		return mad.StatusUnsupportedAttribute
	}
	p := r.port(r.modifier)
	if p == nil {
		return mad.StatusInvalidValue
	}
	var in smp.MlnxExtPortInfo
	if r.isSet && in.UnmarshalBinary(r.data) == nil && in.StateChangeEnable&1 != 0 {
		d := p.change()
		if d.offSpeeds |= mad.SpeedFDR10; in.LinkSpeedEnabled&smp.MlnxLinkSpeedFDR10 != 0 {
			d.offSpeeds &^= mad.SpeedFDR10
		}
	}
	fdr10 := func(s mad.Speed) smp.MlnxLinkSpeed { return smp.MlnxLinkSpeed(s / mad.SpeedFDR10 & 1) }
	_, enabled := p.enabled()
	info := smp.MlnxExtPortInfo{LinkSpeedSupported: fdr10(p.speeds), LinkSpeedEnabled: fdr10(enabled), LinkSpeedActive: fdr10(p.speed)}
	return encoded(info.AppendBinary(r.blank()))
}
