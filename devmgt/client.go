package devmgt

import (
	"context"
	"errors"
	"fmt"

	"github.com/ibwire/ibwire/gsi"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

// Config holds a [Client]'s settings. A nil Config or a zero field means the default.
type Config struct {
	// Agent holds timeouts, retries and the window. Its Handler must be nil.
	Agent umad.Config
	// PKey is the partition for addresses that name none. By default it is chosen as by package pma.
	PKey mad.PKey
}

// A Client sends device management requests from one port. It is safe for concurrent use.
type Client struct{ gsi *gsi.Client }

// NewClient registers the class on t. ctx covers only the registration, and closing the
// Client leaves t open.
func NewClient(ctx context.Context, t umad.Transport, cfg *Config) (*Client, error) {
	if cfg == nil {
		cfg = new(Config)
	}
	c, err := gsi.NewClient(ctx, t, umad.Binding{Class: mad.ClassDevMgt}, &gsi.Config{Agent: cfg.Agent, PKey: cfg.PKey})
	if err != nil {
		return nil, err
	}
	return &Client{c}, nil
}

// Close fails the requests under way with [umad.ErrClosed].
func (c *Client) Close() error { return c.gsi.Close() }

// Stats returns the counters of the Client's requests.
func (c *Client) Stats() umad.Stats { return c.gsi.Stats() }

// Do sends a with a method, and overwrites it with the answer. It is for an attribute
// chosen at run time. Every error is a [*umad.OpError].
func (c *Client) Do(ctx context.Context, method mad.Method, to umad.Addr, modifier uint32, a mad.Attribute) error {
	err := c.gsi.Do(ctx, method, to, modifier, a)
	if op, ok := errors.AsType[*umad.OpError](err); ok && errors.Is(err, mad.StatusError{Status: StatusNoController}) {
		op.Err = fmt.Errorf("no such controller or service: %w", op.Err)
	}
	return err
}

// Get reads an attribute.
func Get[T any, P mad.Ptr[T]](ctx context.Context, c *Client, to umad.Addr, modifier uint32) (T, error) {
	var value, zero T
	if err := c.Do(ctx, mad.MethodGet, to, modifier, P(&value)); err != nil {
		return zero, err
	}
	return value, nil
}

// A Controller is all that an I/O unit says about one of its slots.
type Controller struct {
	Slot     uint8
	Profile  IOControllerProfile
	Services []ServiceEntry
}

// Controllers reads every controller of the I/O unit at to, with its services. It returns
// all of them or an error, which is also the result if the unit's ChangeID moves meanwhile.
// A unit has at most 255 controllers of 255 services each.
func (c *Client) Controllers(ctx context.Context, to umad.Addr) ([]Controller, error) {
	unit, err := Get[IOUnitInfo](ctx, c, to, 0)
	if err != nil {
		return nil, err
	}
	var all []Controller
	for i := range unit.MaxControllers {
		if slot := i + 1; unit.Slot(slot) == SlotPresent {
			controller, err := c.controller(ctx, to, slot)
			if err != nil {
				return nil, err
			}
			all = append(all, controller)
		}
	}
	after, err := Get[IOUnitInfo](ctx, c, to, 0)
	if err != nil {
		return nil, err
	}
	if after.ChangeID != unit.ChangeID {
		return nil, fmt.Errorf("devmgt: the I/O unit at %v changed while it was read: its ChangeID went from %d to %d", to, unit.ChangeID, after.ChangeID)
	}
	return all, nil
}

func (c *Client) controller(ctx context.Context, to umad.Addr, slot uint8) (Controller, error) {
	profile, err := Get[IOControllerProfile](ctx, c, to, uint32(slot))
	if err != nil {
		return Controller{}, err
	}
	var services []ServiceEntry
	for first, total := 0, int(profile.NumServiceEntries); first < total; first = len(services) {
		count := min(total-first, len(ServiceEntries{}.Entries))
		block, err := Get[ServiceEntries](ctx, c, to, ServicesModifier(slot, uint8(first), uint8(first+count-1)))
		if err != nil {
			return Controller{}, err
		}
		services = append(services, block.Entries[:count]...)
	}
	return Controller{slot, profile, services}, nil
}
