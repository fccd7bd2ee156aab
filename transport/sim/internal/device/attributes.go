package device

import (
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
)

// A class is one of a node's own agents.
type class struct {
	version    uint8
	dataSize   int
	attributes []attribute
}

// An attribute is one thing that an agent serves. To simulate another, add an entry below.
type attribute struct {
	id mad.AttributeID
	// serve replaces the request's data with the answer. With StatusUnsupportedAttribute it leaves the
	// request, unchanged, to the port's software.
	serve func(*request) mad.Status
	only  restriction
}

type restriction uint8

const (
	onSwitches restriction = 1 + iota
	forGet
)

func idOf(attr mad.Attribute) mad.AttributeID { return attr.Schema().ID }

var sma = class{version: agentVersion, dataSize: smpDataSize, attributes: []attribute{
	{id: idOf(new(smp.NodeInfo)), serve: serveNodeInfo, only: forGet},
	{id: idOf(new(smp.PortInfo)), serve: servePortInfo},
	{id: idOf(new(smp.NodeDescription)), serve: serveDescription},
	{id: idOf(new(smp.SwitchInfo)), serve: serveSwitchInfo, only: onSwitches},
	{id: idOf(new(smp.LinearForwardingTable)), serve: serveLinearTable, only: onSwitches},
	{id: idOf(new(smp.MulticastForwardingTable)), serve: serveMulticastTable, only: onSwitches},
	{id: idOf(new(smp.GUIDInfo)), serve: serveGUIDInfo},
	{id: idOf(new(smp.PKeyTable)), serve: servePKeyTable},
	{id: idOf(new(smp.SLtoVLMappingTable)), serve: serveSLtoVL},
	{id: idOf(new(smp.VLArbitrationTable)), serve: serveVLArbitration},
	{id: idOf(new(smp.LedInfo)), serve: serveLedInfo},
	{id: idOf(new(smp.PortInfoExtended)), serve: servePortInfoExtended},
	{id: idOf(new(smp.MlnxExtPortInfo)), serve: serveMlnxExtPortInfo},
	{id: idOf(new(smp.SMInfo)), serve: serveSMInfo},
}}

var perf = class{version: agentVersion, dataSize: mad.Size - wire.OffsetAttribute, attributes: []attribute{
	{id: idOf(new(pma.PortCounters)), serve: selecting(serveCounters)},
	{id: idOf(new(pma.PortCountersExtended)), serve: selecting(serveExtendedCounters)},
	{id: idOf(new(pma.PortRcvErrorDetails)), serve: selecting(serveRcvErrorDetails)},
	{id: idOf(new(pma.PortXmitDiscardDetails)), serve: selecting(serveXmitDiscardDetails)},
	{id: idOf(new(mad.ClassPortInfo)), serve: servePerfClassPortInfo, only: forGet},
}}

// classOf returns the agent that every node has for a class, or nil.
func classOf(c mad.Class) *class {
	switch c {
	case mad.ClassSM, mad.ClassSMDirected:
		return &sma
	case mad.ClassPerf:
		return &perf
	}
	return nil
}

func (c *class) serve(id mad.AttributeID, r *request) mad.Status {
	for i := range c.attributes {
		switch attr := &c.attributes[i]; {
		case attr.id != id:
		case attr.only == onSwitches && r.in.Node.Switch == nil, attr.only == forGet && r.isSet:
		default:
			return attr.serve(r)
		}
	}
	return mad.StatusUnsupportedAttribute
}
