package ibsim

import (
	"errors"
	"fmt"
	"sync"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

// A relay serves this package's client. Each of the client's Conns is a Conn
// of the port, with the same Features, and packets pass unchanged.
type relay struct {
	*session
	out umad.Packet

	mu    sync.Mutex
	conns map[connID]umad.Conn
}

func (r *relay) control(kind controlType, data *controlData) error {
	id, binding := decodeBinding(data)
	r.mu.Lock()
	defer r.mu.Unlock()
	switch old := r.conns[id]; {
	case kind == controlUnbind:
		if old != nil {
			delete(r.conns, id)
			old.Close()
		}
		return nil
	case kind != controlBind:
		return errUnknownControl
	case old != nil:
		return fmt.Errorf("the client already has Conn %d", id)
	case len(r.conns) == maxConns:
		return errTooManyConns
	}
	conn, err := r.port.Bind(r.life, binding)
	if err != nil {
		return err
	}
	r.conns[id] = conn
	r.pump(conn, func(p *umad.Packet) { r.deliver(id, p) })
	*data = encodeFeatures(conn.Features())
	return nil
}

func (r *relay) forward(m *message) {
	r.mu.Lock()
	conn := r.conns[m.conn]
	r.mu.Unlock()
	if conn == nil {
		return
	}
	r.out = umad.Packet{Addr: m.destination(), Data: m.data, Timeout: m.timeout, Retries: m.retries}
	err := conn.Send(r.life, &r.out)
	if err != nil && m.timeout > 0 {
		r.deliver(m.conn, &umad.Packet{Addr: r.out.Addr, Data: m.data, Err: err})
	} else if err != nil && r.life.Err() == nil {
		r.log.Debug("ibsim: could not send a client's MAD", "error", err)
	}
	r.out.Data = nil
}

func (r *relay) deliver(id connID, p *umad.Packet) {
	m, err := incoming(p.Addr, p.Data), p.Err
	if err == nil && len(p.Data) > maxMessageSize {
		m.data, err = requestHeader(p.Data), fmt.Errorf("the answer has %d bytes; the limit is %d", len(p.Data), maxMessageSize)
	}
	if err != nil {
		m = outgoing(p.Addr, m.data[:mad.HeaderSize:mad.HeaderSize])
		m.status = statusTimeout
		if !errors.Is(err, umad.ErrTimeout) {
			m.status, m.data = statusFailed, append(m.data, err.Error()...)
		}
	}
	m.conn = id
	r.send(&m)
}
