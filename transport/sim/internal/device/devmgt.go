package device

import (
	"github.com/ibwire/ibwire/devmgt"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// A node has a device management agent once SetAttribute has given it an I/O unit or a controller. It
// refuses with the statuses of Linux's ib_srpt.
var devMgtAgent = class{version: agentVersion, afterSoftware: true, attributes: []attribute{
	{id: idOf(new(mad.ClassPortInfo)), serve: ofUnit((*ioUnit).serveClassPortInfo), only: forGet},
	{id: idOf(new(devmgt.IOUnitInfo)), serve: ofUnit((*ioUnit).serveInfo), load: loadUnitInfo, only: forGet},
	{id: idOf(new(devmgt.IOControllerProfile)), serve: ofUnit((*ioUnit).serveProfile), load: loadProfile, only: forGet},
	{id: idOf(new(devmgt.ServiceEntries)), serve: ofUnit((*ioUnit).serveServices), load: loadServices, only: forGet},
}}

const maxSlots, maxServices = 255, 255

type ioUnit struct {
	info        devmgt.IOUnitInfo
	controllers map[uint8]*controller // by slot
}

type controller struct {
	profile  devmgt.IOControllerProfile
	services [maxServices]devmgt.ServiceEntry
}

func ofUnit(serve func(*ioUnit, *request) mad.Status) func(*request) mad.Status {
	return func(r *request) mad.Status {
		if unit := peek(r.agents.nodes, r.in.Node).unit; unit != nil {
			return serve(unit, r)
		}
		return mad.StatusUnsupportedAttribute
	}
}

// editUnit returns the node's I/O unit. A new one is announced in the PortInfo of each end port.
func (r *request) editUnit() *ioUnit {
	node := edit(r.agents.nodes, r.in.Node)
	if node.unit != nil {
		return node.unit
	}
	node.unit = &ioUnit{controllers: map[uint8]*controller{}}
	for i := range r.in.Node.Ports {
		if p := &r.in.Node.Ports[i]; p.IsEndPort() {
			info := PortInfo(p, 0)
			info.CapabilityMask = info.CapabilityMask&^smp.CapSM | smp.CapDeviceManagement
			*p.EditSettings(), p.InfoGiven = info, true
		}
	}
	r.agents.fabric.Revise()
	return node.unit
}

func (u *ioUnit) serveClassPortInfo(r *request) mad.Status {
	return r.answer(&mad.ClassPortInfo{BaseVersion: mad.BaseVersion, ClassVersion: agentVersion, RespTimeValue: r.in.EndPort().Settings().RespTimeValue})
}

func (u *ioUnit) serveInfo(r *request) mad.Status { return r.answer(&u.info) }

func (u *ioUnit) controller(slot uint32) (*controller, mad.Status) {
	switch {
	case slot == 0 || slot > uint32(u.info.MaxControllers):
		return nil, mad.StatusInvalidValue
	case u.info.Slot(uint8(slot)) != devmgt.SlotPresent || u.controllers[uint8(slot)] == nil:
		return nil, devmgt.StatusNoController
	}
	return u.controllers[uint8(slot)], 0
}

func (u *ioUnit) serveProfile(r *request) mad.Status {
	c, status := u.controller(r.modifier)
	if status != 0 {
		return status
	}
	return r.answer(&c.profile)
}

// serviceRange returns the services that a modifier names, from first to before end, and whether one
// attribute can hold them.
func serviceRange(modifier uint32) (first, end int, ok bool) {
	first, end = int(uint8(modifier)), int(uint8(modifier>>8))+1
	return first, end, first < end && end-first <= len(devmgt.ServiceEntries{}.Entries) && end <= maxServices
}

func (u *ioUnit) serveServices(r *request) mad.Status {
	c, status := u.controller(r.modifier >> 16)
	if status != 0 {
		return status
	}
	first, end, ok := serviceRange(r.modifier)
	if !ok || end > int(c.profile.NumServiceEntries) {
		return devmgt.StatusNoController
	}
	var block devmgt.ServiceEntries
	copy(block.Entries[:], c.services[first:end])
	return r.answer(&block)
}

func loadUnitInfo(r *request) mad.Status {
	r.decode(&r.editUnit().info)
	return 0
}

// loadProfile also lists the slot as present.
func loadProfile(r *request) mad.Status {
	if r.modifier == 0 || r.modifier > maxSlots {
		return mad.StatusInvalidValue
	}
	u, slot := r.editUnit(), uint8(r.modifier)
	r.decode(&edit(u.controllers, slot).profile)
	pair, shift := &u.info.ControllerList[(slot-1)/2], slot%2*4
	*pair = *pair&^(0xf<<shift) | uint8(devmgt.SlotPresent)<<shift
	u.info.MaxControllers = max(u.info.MaxControllers, slot)
	u.info.ChangeID++
	return 0
}

// loadServices needs the controller's profile, and raises its number of services.
func loadServices(r *request) mad.Status {
	return ofUnit(func(u *ioUnit, r *request) mad.Status {
		c, status := u.controller(r.modifier >> 16)
		first, end, ok := serviceRange(r.modifier)
		if status != 0 || !ok {
			return mad.StatusInvalidValue
		}
		var block devmgt.ServiceEntries
		r.decode(&block)
		copy(c.services[first:end], block.Entries[:])
		c.profile.NumServiceEntries = max(c.profile.NumServiceEntries, uint8(end))
		u.info.ChangeID++
		return 0
	})(r)
}
