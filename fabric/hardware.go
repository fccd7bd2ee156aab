package fabric

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ibwire/ibwire/internal/prose"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/mellanox"
	"github.com/ibwire/ibwire/smp"
)

// Hardware is a node's firmware and sensors. What the node does not offer is empty, with no Err.
type Hardware struct {
	// At is the port that was asked.
	At Endpoint
	// GeneralInfo is nil on a node that lacks NVIDIA's vendor class, and on one that could not be read.
	GeneralInfo   *mellanox.GeneralInfo
	Temperatures  []Temperature
	Fans          []Fan
	PowerSupplies []PowerSupply
	// Err is the first failure. Each list above is then either whole or empty.
	Err error
}

// A Temperature is the reading of one sensor. Sensor 0 is the chip, and the others are in the chassis.
type Temperature struct {
	Sensor uint16
	// Name is the firmware's, made safe to print.
	Name    string `json:",omitempty"`
	Celsius float64
}

// A Fan is the reading of one tachometer.
type Fan struct {
	Tachometer uint8
	RPM        uint16
	// TooSlow and TooFast are the firmware's alarms, if it has them.
	TooSlow, TooFast bool
}

// A PowerSupply is the state of one bay of a switch, as far as [mellanox.PowerSupply] is understood.
type PowerSupply struct {
	Index int
	// OK is false for an empty bay too.
	OK bool
	// FanOK is the state of the supply's own fan, or nil if the switch does not say.
	FanOK *bool `json:",omitzero"`
	// Watts is 0 if the switch does not say.
	Watts uint32 `json:",omitzero"`
}

// Hardware reads the firmware and sensors of every node of t, many at a time, and returns them in the order
// of t's nodes. It addresses them by the LIDs in t, and sends nothing to a vendor that may give NVIDIA's
// class another meaning.
//
// A node that cannot be read costs only its own result: it holds an Err, and the error wraps [ErrPartial].
// With any other error there are no results.
func (c *Client) Hardware(ctx context.Context, t *Topology) ([]Hardware, error) {
	return c.HardwareOf(ctx, t, t.nodesWhere(func(NodeID) bool { return true }))
}

// HardwareOf is [Client.Hardware] for the given nodes of t, in their order.
func (c *Client) HardwareOf(ctx context.Context, t *Topology, nodes []NodeID) ([]Hardware, error) {
	if err := t.Validate(); err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(nodes, func(id NodeID) bool { return id < 0 || int(id) >= len(t.Nodes) }); i >= 0 {
		return nil, fmt.Errorf("fabric: no node has ID %d", nodes[i])
	}
	call := c.newCall(ctx)
	defer call.end()
	call.progress.Nodes = len(t.Nodes)
	all, err := call.readHardware(t, nodes, true)
	if err != nil {
		return nil, err
	}
	failed := slices.DeleteFunc(slices.Clone(all), func(h Hardware) bool { return h.Err == nil })
	if len(failed) > 0 {
		return all, fmt.Errorf("%w: the hardware of %s is not wholly read, the first at %v: %s",
			ErrPartial, prose.Count(len(failed), "node"), failed[0].At, mad.Printable(failed[0].Err.Error()))
	}
	return all, nil
}

// HardwareAt is [Client.Hardware] for one node, which is found as by [Client.Resolve]. The error wraps
// [ErrPartial] if GeneralInfo was read but not every sensor, and [errors.ErrUnsupported] if the node lacks the class.
func (c *Client) HardwareAt(ctx context.Context, target Target) (Hardware, error) {
	call := c.newCall(ctx)
	defer call.end()
	at, err := call.resolveAddressed(target)
	if err != nil {
		return Hardware{}, err
	}
	all, err := call.readHardware(at.topology(), []NodeID{0}, true)
	if err != nil {
		return Hardware{}, err
	}
	switch h := all[0]; {
	case h.GeneralInfo == nil && h.Err == nil:
		return Hardware{}, fmt.Errorf("fabric: %v, of vendor %v, does not answer NVIDIA's vendor class: %w",
			h.At, at.info.VendorID, errors.ErrUnsupported)
	case h.GeneralInfo == nil:
		return Hardware{}, fmt.Errorf("fabric: %v: %w", h.At, h.Err)
	case h.Err != nil:
		return h, fmt.Errorf("%w: %v: %w", ErrPartial, h.At, h.Err)
	}
	return all[0], nil
}

// readHardware reads each node's GeneralInfo, and with sensors its registers too. Its error is one that
// ended the call.
func (c *call) readHardware(t *Topology, nodes []NodeID, sensors bool) ([]Hardware, error) {
	all, shared := make([]Hardware, len(nodes)), c.doubtfulLIDs(t, nodes)
	var asked []*Hardware
	var lids []mad.LID
	for i, id := range nodes {
		h, at := &all[i], t.portToAsk(id, shared)
		_, isShared := shared[at]
		switch h.At = t.Endpoint(at); {
		case !t.hasVendorClass(id):
		case !h.At.LID.IsUnicast():
			h.Err = errNoLID
		case isShared:
			h.Err = errSharedLID
		default:
			asked, lids = append(asked, h), append(lids, h.At.LID)
		}
	}
	if asked == nil {
		return all, context.Cause(c.ctx)
	}
	vendor, err := c.client.mellanox(c.ctx)
	if err != nil {
		return nil, err
	}
	finder, jobs := c.pathFinder(), c.newPool()
	finder.find(lids)
	for _, h := range asked {
		jobs.addOne(func() {
			keyed := vendor.WithKey(c.client.classKey(mellanox.Class, h.At.PortGUID))
			(&hardwareReader{Hardware: h, pool: jobs, vendor: keyed, addr: finder.addr(h.At.LID)}).read(sensors)
		})
	}
	return all, jobs.drain()
}

// hasVendorClass reports whether a node's vendor is one for which NVIDIA's class has no other meaning.
func (t *Topology) hasVendorClass(id NodeID) bool {
	return slices.Contains(fdr10Vendors, t.Nodes[id].VendorID)
}

func (c *Client) mellanox(ctx context.Context) (*mellanox.Client, error) {
	return bindOnce(c, &c.vendor, func() (*mellanox.Client, error) {
		return mellanox.NewClient(ctx, c.transport, &mellanox.Config{Agent: c.cfg.Agent, PKey: c.cfg.PKey})
	})
}

// portToAsk returns a switch's port 0, or the port of another node that is likeliest to answer.
func (t *Topology) portToAsk(id NodeID, shared map[End]End) End {
	best, bestRank := End{Node: id}, -1
	for num := 1; t.Nodes[id].Type != smp.Switch && num < len(t.Nodes[id].Ports); num++ {
		at := End{id, mad.PortNum(num)}
		_, isShared := shared[at]
		p, rank := t.Port(at), 0
		mayAnswer := p.LID.IsUnicast() && !isShared && !isInactive(p)
		for _, good := range []bool{mayAnswer, p.State == mad.PortActive, p.Linked(), p.GUID != 0} { // the weightiest first
			if rank *= 2; good {
				rank++
			}
		}
		if rank > bestRank {
			best, bestRank = at, rank
		}
	}
	return best
}

// isNotOffered reports whether err is a node's word that it lacks a class, an attribute or a register.
func isNotOffered(err error) bool {
	refusal, ok := errors.AsType[mad.StatusError](err)
	return ok && slices.Contains([]mad.Status{
		mad.StatusBadVersion, mad.StatusUnsupportedMethod, mad.StatusUnsupportedAttribute, mellanox.StatusNoSuchRegister,
	}, refusal.Status)
}
