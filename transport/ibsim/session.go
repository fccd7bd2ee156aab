package ibsim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

// A session is the server's side of one client.
type session struct {
	slot    uint32
	control *net.UnixAddr
	link    *link
	port    umad.Transport
	timeout time.Duration
	log     *slog.Logger
	carrier carrier

	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup
}

// A carrier moves one kind of client's MADs to and from its port.
type carrier interface {
	// forward sends a message from the client. Only the link's reader calls it.
	forward(m *message)
	// control serves the control messages that are special to the carrier.
	control(kind controlType, data *controlData) error
}

var errUnknownControl = errors.New("unknown type of control message")

func newSession(s *Server, slot uint32, control *net.UnixAddr, l *link, port umad.Transport) *session {
	c := &session{slot: slot, control: control, link: l, port: port, timeout: s.timeout, log: s.log.With("slot", slot)}
	c.life, c.end = context.WithCancel(s.life)
	return c
}

// start begins to carry MADs, and returns the reply to the client's greeting.
func (c *session) start(g greeting) (greeting, error) {
	info, err := c.port.Info(c.life)
	if err != nil {
		return greeting{}, err
	}
	// The C library warns unless it gets back the name that it gave.
	reply := greeting{id: c.slot, listens: g.listens, node: cmp.Or(g.node, info.Device)}
	if c.link.extended {
		reply.extension = extensionAccept
		c.carrier = &relay{session: c, conns: map[connID]umad.Conn{}}
	} else if c.carrier, err = newBridge(c, g.listens); err != nil {
		return greeting{}, err
	}
	c.workers.Go(func() {
		if err := c.link.read(c.log, c.carrier.forward); !errors.Is(err, net.ErrClosed) {
			c.log.Warn("ibsim: stopped reading from a client", "error", err)
		}
	})
	return reply, nil
}

func (c *session) close() {
	c.end()
	c.link.conn.Close()
	c.port.Close()
	c.workers.Wait()
}

func (c *session) handle(kind controlType, data *controlData) error {
	switch kind {
	case controlPort, controlVendor, controlGID, controlGUID, controlNodeInfo, controlPortInfo, controlPKeys:
		return c.describe(kind, data)
	}
	return c.carrier.control(kind, data)
}

// send writes m to the client. Waiting for room holds up this client alone.
func (c *session) send(m *message) {
	if err := c.link.write(c.life, c.life, m); err != nil && c.life.Err() == nil {
		c.log.Debug("ibsim: could not write to a client", "error", err)
	}
}

// pump passes conn's packets to handle until conn ends.
func (c *session) pump(conn umad.Conn, handle func(*umad.Packet)) {
	c.workers.Go(func() {
		var p umad.Packet
		for {
			if err := conn.Recv(c.life, &p); err != nil {
				if c.life.Err() == nil && !errors.Is(err, umad.ErrClosed) {
					c.log.Warn("ibsim: a client's Conn failed", "error", err)
				}
				return
			}
			if len(p.Data) >= mad.HeaderSize {
				handle(&p)
			}
		}
	})
}

var errTooManyConns = fmt.Errorf("the client already has %d Conns", maxConns)
