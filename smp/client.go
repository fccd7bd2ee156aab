package smp

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/ibwire/ibwire/internal/wire"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

// Config holds a [Client]'s settings. A nil Config or a zero field means the default.
type Config struct {
	// Agent holds timeouts, retries and the window, which applies to LID-routed
	// and to directed requests separately. Its Handler must be nil.
	Agent umad.Config
	// MKey is sent with every request. The default is 0.
	MKey mad.Key

	// The rest is for a subnet manager. The functions may run concurrently,
	// should return soon after ctx ends, and must not call [Client.Close].

	// IsSM marks the local port as running a subnet manager.
	IsSM bool
	// OnTrap receives traps. When it returns nil the trap is repressed. After
	// an error it is not, and the node will send it again.
	OnTrap func(ctx context.Context, from umad.Addr, n mad.Notice) error
	// OnSMInfo answers a Get or Set of SMInfo. Its error is treated as that of
	// a [umad.Handler].
	OnSMInfo func(ctx context.Context, req SMInfoRequest) (SMInfo, error)
}

// A Client sends subnet management requests from one port. It is safe for
// concurrent use.
type Client struct {
	transport       umad.Transport
	byLID, directed *umad.Agent
	mKey            mad.Key
}

// NewClient registers both subnet management classes on t. It fails on a port
// that has no QP0, such as a virtual function or RoCE. ctx covers only the
// registration, and closing the Client leaves t open.
func NewClient(ctx context.Context, t umad.Transport, cfg *Config) (*Client, error) {
	var s server
	if cfg != nil {
		s.Config = *cfg
	}
	if s.Agent.Handler != nil {
		return nil, errors.New("smp: Config.Agent.Handler must be nil; use OnTrap and OnSMInfo")
	}
	byLID, err := s.bind(ctx, t, mad.ClassSM)
	if err != nil {
		return nil, err
	}
	directed, err := s.bind(ctx, t, mad.ClassSMDirected)
	if err != nil {
		_ = byLID.Close()
		return nil, err
	}
	return &Client{transport: t, byLID: byLID, directed: directed, mKey: s.MKey}, nil
}

// WithMKey returns a Client that sends another M_Key, for a subnet whose ports
// have different ones. The two share everything else, and closing one closes both.
func (c *Client) WithMKey(key mad.Key) *Client {
	other := *c
	other.mKey = key
	return &other
}

// Close fails the requests under way with [umad.ErrClosed].
func (c *Client) Close() error { return errors.Join(c.byLID.Close(), c.directed.Close()) }

// Get reads an attribute. The attribute's type says what its modifier means.
func Get[T any, P mad.Ptr[T]](ctx context.Context, c *Client, r Route, modifier uint32) (T, error) {
	var zero T
	return do[T, P](ctx, c, mad.MethodGet, r, modifier, zero)
}

// Set writes every field of an attribute, and returns the node's new value. To
// change only some fields, use [Update].
func Set[T any, P mad.Ptr[T]](ctx context.Context, c *Client, r Route, modifier uint32, value T) (T, error) {
	return do[T, P](ctx, c, mad.MethodSet, r, modifier, value)
}

func do[T any, P mad.Ptr[T]](ctx context.Context, c *Client, method mad.Method, r Route, modifier uint32, value T) (T, error) {
	if err := c.Do(ctx, method, r, modifier, P(&value)); err != nil {
		var zero T
		return zero, err
	}
	return value, nil
}

// knowsExtendedSpeeds, in the modifier of a PortInfo, tells the port that
// LinkSpeedExtEnabled is meant.
const knowsExtendedSpeeds = 1 << 31

// Update reads an attribute, lets change edit it, writes it back, and returns the
// node's new value. Unknown bits go back as they came. It is not atomic: it undoes
// what another manager writes in between.
//
// Sending back what was read is not neutral, since some fields are commands in a
// Set. So change sees PortState and PhysState as "no change", and
// ClientReregister and PortStateChange as false.
func Update[T any, P mad.Ptr[T]](ctx context.Context, c *Client, r Route, modifier uint32, change func(*T)) (T, error) {
	value, err := Get[T, P](ctx, c, r, modifier)
	if err != nil {
		return value, err
	}
	switch a := any(&value).(type) {
	case *PortInfo:
		a.PortState, a.PhysState, a.ClientReregister = mad.PortNoChange, PhysNoChange, false
		// The ports of a switch report no capabilities of their own.
		if a.CapabilityMask&CapExtendedSpeeds != 0 || a.LinkSpeedExtSupported != 0 {
			modifier |= knowsExtendedSpeeds
		}
	case *SwitchInfo:
		a.PortStateChange = false
	}
	change(&value)
	return Set[T, P](ctx, c, r, modifier, value)
}

var messages = sync.Pool{New: func() any { return new(umad.Message) }}

// Do sends a with a method, and overwrites it with the answer. It is for an
// attribute chosen at run time, a Get that carries data, a Trap, and loops that
// must not allocate. Every error is a [*umad.OpError].
func (c *Client) Do(ctx context.Context, method mad.Method, r Route, modifier uint32, a mad.Attribute) error {
	schema := a.Schema()
	m := messages.Get().(*umad.Message)
	defer messages.Put(m)
	m.Header = mad.Header{Method: method, AttributeID: schema.ID, Modifier: modifier}
	agent, err := c.encode(ctx, m, &r, a)
	failure := umad.OpError{Addr: m.Addr, Class: m.Header.Class, Method: method, AttributeID: schema.ID, Modifier: modifier}
	if err == nil {
		err = agent.Do(ctx, m, m)
	}
	if err == nil {
		if err = a.UnmarshalBinary(m.Data[:min(len(m.Data), mad.SMDataSize)]); err == nil {
			return nil
		}
		failure.Response = &umad.Message{Addr: m.Addr, Header: m.Header, ClassHeader: m.ClassHeader, Data: m.Data}
		*m = umad.Message{}
	}
	return describe(err, failure, schema, r)
}

// describe returns err as an OpError that names the attribute and the route.
func describe(err error, fallback umad.OpError, schema *mad.Schema, r Route) error {
	op, ok := errors.AsType[*umad.OpError](err)
	if !ok || op.AttributeID != schema.ID {
		op, fallback.Err = &fallback, err
	}
	op.What = schema.Name
	if !r.byLID || r.hops > 0 || r.lid == mad.PermissiveLID {
		op.What += " via " + r.String()
	}
	if errors.Is(op.Err, umad.ErrTimeout) {
		op.Err = fmt.Errorf("%w (or the M_Key is wrong)", op.Err)
	}
	return op
}

// encode fills in m around its method and attribute ID, and picks the agent.
func (c *Client) encode(ctx context.Context, m *umad.Message, r *Route, a mad.Attribute) (*umad.Agent, error) {
	m.Addr, m.Header.Class = umad.Addr{LID: mad.PermissiveLID}, mad.ClassSMDirected
	if r.byLID {
		m.Addr.LID = r.lid
		if r.hops == 0 {
			m.Header.Class = mad.ClassSM
		}
	}
	err := r.Validate()
	if err != nil {
		return nil, err
	}
	if m.Data, err = appendData(m.Data[:0], a); err != nil {
		return nil, err
	}
	if m.Header.Class == mad.ClassSM {
		m.ClassHeader, err = (&mad.SMHeader{MKey: c.mKey}).AppendBinary(m.ClassHeader[:0])
		return c.byLID, err
	}

	header := mad.DirectedHeader{MKey: c.mKey, DrSLID: mad.PermissiveLID, DrDLID: mad.PermissiveLID}
	if r.byLID {
		if header.DrSLID, err = c.localLID(ctx); err != nil {
			return nil, err
		}
	}
	m.Header.ClassSpecific = uint16(r.hops)
	m.Data = append(m.Data, 0) // hops count from 1
	for _, port := range r.ports[:r.hops] {
		m.Data = append(m.Data, byte(port))
	}
	m.ClassHeader, err = header.AppendBinary(m.ClassHeader[:0])
	return c.directed, err
}

// localLID is read each time, since an SM may change it.
func (c *Client) localLID(ctx context.Context) (mad.LID, error) {
	port, err := c.transport.Info(ctx)
	if err == nil && !port.LID.IsUnicast() {
		err = errors.New("the local port has no LID for the answer to return to; a route that is directed all the way needs none")
	}
	return port.LID, err
}

// appendData appends a as the data of an SMP to the empty b.
func appendData(b []byte, a mad.Attribute) ([]byte, error) {
	schema := a.Schema()
	if schema.Class != 0 && !schema.Class.IsSM() || schema.ID == 0 {
		return b, fmt.Errorf("%s is not an attribute of subnet management", schema.Name)
	}
	b, err := a.AppendBinary(b)
	if err != nil {
		return b, err
	}
	// A Notice is longer than an SMP, and fits while its IssuerGID is zero.
	if b = wire.TrimZeros(b); len(b) > mad.SMDataSize {
		return b, fmt.Errorf("%s has %d bytes, and an SMP holds %d", schema.Name, len(b), mad.SMDataSize)
	}
	return wire.Grow(b, mad.SMDataSize-len(b)), nil
}
