package pma

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

// AllPorts selects the sum over a node's ports. It needs [CapAllPortSelect].
const AllPorts mad.PortNum = 255

// Config holds a [Client]'s settings. A nil Config or a zero field means the default.
type Config struct {
	// Agent holds timeouts, retries and the window. Its Handler must be nil.
	Agent umad.Config
}

// A Client sends performance management requests from one port. It is safe for
// concurrent use.
type Client struct {
	agent        *umad.Agent
	capabilities capabilityCache
}

// NewClient registers the class on t. ctx covers only the registration, and
// closing the Client leaves t open.
func NewClient(ctx context.Context, t umad.Transport, cfg *Config) (*Client, error) {
	if cfg == nil {
		cfg = &Config{}
	}
	agent, err := umad.NewAgent(ctx, t, umad.Binding{Class: mad.ClassPerf}, &cfg.Agent)
	if err != nil {
		return nil, fmt.Errorf("pma: registering for performance management: %w", err)
	}
	return &Client{agent: agent}, nil
}

// Close fails the requests under way with [umad.ErrClosed].
func (c *Client) Close() error { return c.agent.Close() }

// Get reads an attribute of a port from the agent at to. The port goes into the
// field named PortSelect, and is ignored by an attribute with none, such as
// [mad.ClassPortInfo].
func Get[T any, P mad.Ptr[T]](ctx context.Context, c *Client, to umad.Addr, port mad.PortNum) (T, error) {
	var value, zero T
	if err := c.do(ctx, mad.MethodGet, to, 0, P(&value), &port); err != nil {
		return zero, err
	}
	return value, nil
}

// Do sends a with a method, and overwrites it with the answer. It is for an
// attribute chosen at run time, a Set, and loops that must not allocate. Every
// error is a [*umad.OpError].
func (c *Client) Do(ctx context.Context, method mad.Method, to umad.Addr, modifier uint32, a mad.Attribute) error {
	return c.do(ctx, method, to, modifier, a, nil)
}

var messages = sync.Pool{New: func() any { return new(umad.Message) }}

// do is Do, with a port in place of a's PortSelect unless that is nil.
func (c *Client) do(ctx context.Context, method mad.Method, to umad.Addr, modifier uint32, a mad.Attribute, port *mad.PortNum) error {
	schema := a.Schema()
	m := messages.Get().(*umad.Message)
	defer messages.Put(m)
	m.Addr, m.ClassHeader = to, m.ClassHeader[:0]
	m.Header = mad.Header{Method: method, AttributeID: schema.ID, Modifier: modifier}
	selected, err := encode(m, a, port)
	if err == nil {
		err = c.agent.Do(ctx, m, m)
	}
	var response *umad.Message
	if err == nil {
		if err = a.UnmarshalBinary(m.Data); err == nil {
			return nil
		}
		response, *m = new(*m), umad.Message{}
	}
	op, ok := errors.AsType[*umad.OpError](err)
	if !ok {
		op = &umad.OpError{Addr: to, Class: mad.ClassPerf, Method: method, AttributeID: schema.ID, Modifier: modifier, Response: response, Err: err}
	}
	if op.What = schema.Name; selected >= 0 {
		op.What += fmt.Sprint(" of port ", selected)
	}
	if selected == 0 && errors.Is(err, mad.StatusError{Status: mad.StatusInvalidValue}) {
		op.Err = fmt.Errorf("%w; port 0 has counters only on a switch with EnhancedPort0", op.Err)
	}
	return op
}

// encode sets m's data, and returns the port that it selects, or -1.
func encode(m *umad.Message, a mad.Attribute, port *mad.PortNum) (selected int, err error) {
	schema := a.Schema()
	if schema.Class != 0 && schema.Class != mad.ClassPerf || schema.ID == 0 {
		return -1, fmt.Errorf("%s is not an attribute of performance management", schema.Name)
	}
	if !m.Addr.LID.IsUnicast() && !m.Addr.HasGRH() {
		return -1, fmt.Errorf("LID %v is not the address of a port", m.Addr.LID)
	}
	if m.Data, err = a.AppendBinary(m.Data[:0]); err != nil {
		return -1, err
	}
	for i := range schema.Fields {
		if f := &schema.Fields[i]; f.Name == "PortSelect" && f.Offset+f.Width <= 8*len(m.Data) {
			if port != nil {
				err = f.SetUint(m.Data, uint64(*port))
			}
			return int(f.Uint(m.Data)), err
		}
	}
	return -1, nil
}

// Counters reads the best form of each counter of a port, in one or two requests.
// The agent's capabilities take one more, and are remembered for a minute.
//
// A switch's port 0 has counters only if it is enhanced. Without
// [CapAllPortSelect], asking for [AllPorts] fails with [errors.ErrUnsupported].
func (c *Client) Counters(ctx context.Context, to umad.Addr, port mad.PortNum) (Counters, error) {
	caps, err := c.capabilitiesFor(ctx, to, port)
	if err != nil {
		return Counters{}, err
	}
	var basic PortCounters
	var extended PortCountersExtended
	if !caps.hasAdditional() {
		basic, err = Get[PortCounters](ctx, c, to, port)
	}
	if err == nil && caps.hasExtended() {
		extended, err = Get[PortCountersExtended](ctx, c, to, port)
	}
	if err != nil {
		c.capabilities.forget(to) // the LID may have gone to another node
		return Counters{}, err
	}
	return caps.best(&basic, &extended), nil
}

// Reset clears the given counters of a port in every width, or all that it has if
// none is given. Naming one that it lacks fails with [errors.ErrUnsupported]
// before anything is cleared. To clear [PortRcvErrorDetails] or
// [PortXmitDiscardDetails], Set them with [Client.Do].
func (c *Client) Reset(ctx context.Context, to umad.Addr, port mad.PortNum, counters ...Counter) error {
	caps, err := c.capabilitiesFor(ctx, to, port)
	if err != nil {
		return err
	}
	chosen := caps.supported()
	if len(counters) > 0 {
		chosen = 0
	}
	for _, counter := range counters {
		if !caps.supported().has(counter) {
			return fmt.Errorf("the agent at %v has no counter %v: %w", to, counter, errors.ErrUnsupported)
		}
		chosen |= 1 << counter
	}
	if low, high := selectBits(chosen&caps.inBasic(), basicSelect); low != 0 || high != 0 {
		err = c.Do(ctx, mad.MethodSet, to, 0, &PortCounters{PortSelect: port, CounterSelect: low, CounterSelect2: uint8(high)})
	}
	if low, high := selectBits(chosen&caps.inExtended(), extendedSelect); err == nil && (low != 0 || high != 0) {
		err = c.Do(ctx, mad.MethodSet, to, 0, &PortCountersExtended{PortSelect: port, CounterSelect: low, CounterSelect2: high})
	}
	return err
}

// selectBits returns the CounterSelect and CounterSelect2 that name chosen.
func selectBits(chosen counterSet, bit func(Counter) Counter) (low uint16, high uint32) {
	var all uint32
	for c := range numCounters {
		if chosen.has(c) {
			all |= 1 << bit(c)
		}
	}
	return uint16(all), all >> 16
}

// basicSelect returns a counter's select bit in PortCounters; from 16 on they are
// in CounterSelect2.
func basicSelect(c Counter) Counter {
	switch {
	case c == PortXmitWait:
		return 16
	case c == QP1Dropped:
		return 17
	case c >= PortXmitData:
		return c - PortXmitData + 12
	}
	return c
}

// extendedSelect is basicSelect for PortCountersExtended.
func extendedSelect(c Counter) Counter {
	switch {
	case c == PortXmitWait:
		return 16 + 12
	case c == QP1Dropped:
		return 16 + 13
	case c >= PortXmitData:
		return c - PortXmitData
	}
	return 16 + c
}
