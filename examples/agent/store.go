package main

import (
	"bytes"
	"context"
	"sync"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

// The protocol: one attribute, whose modifier is a slot number. Set stores a
// note in the slot and Get returns it. Use your own company's OUI; this one is
// locally administered.
const (
	class    mad.Class       = 0x3b
	oui      mad.OUI         = 0x024942
	attrNote mad.AttributeID = 0x0010

	slots       = 16
	maxNoteSize = 1 << 20
)

// store is the server. The Agent calls it from several goroutines.
type store struct {
	mu    sync.Mutex
	notes [slots][]byte
}

func serve(ctx context.Context, t umad.Transport) (*umad.Agent, error) {
	binding := umad.Binding{Class: class, OUI: oui, Methods: []mad.Method{mad.MethodGet, mad.MethodSet}}
	return umad.NewAgent(ctx, t, binding, &umad.Config{Handler: new(store)})
}

func (s *store) ServeMAD(_ context.Context, req, resp *umad.Message) error {
	slot := req.Header.Modifier
	switch {
	case req.Header.AttributeID != attrNote:
		return mad.StatusError{Class: class, Status: mad.StatusUnsupportedAttribute}
	case slot >= slots || len(req.Data) > maxNoteSize:
		return mad.StatusError{Class: class, Status: mad.StatusInvalidValue}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if req.Header.Method == mad.MethodSet {
		s.notes[slot] = bytes.Clone(req.Data) // the Agent reuses req
	}
	// RMPP keeps the exact length, where a plain MAD would be padded.
	resp.Data, resp.RMPP = append(resp.Data, s.notes[slot]...), true
	return nil
}

// client talks to one store.
type client struct {
	*umad.Agent
	server umad.Addr
}

func dial(ctx context.Context, t umad.Transport, server umad.Addr) (client, error) {
	agent, err := umad.NewAgent(ctx, t, umad.Binding{Class: class, OUI: oui}, nil)
	return client{agent, server}, err
}

func (c client) set(ctx context.Context, slot uint32, note []byte) error {
	req := c.request(mad.MethodSet, slot)
	req.Data, req.RMPP = note, true
	return c.Do(ctx, req, new(umad.Message))
}

func (c client) get(ctx context.Context, slot uint32) ([]byte, error) {
	var resp umad.Message
	if err := c.Do(ctx, c.request(mad.MethodGet, slot), &resp); err != nil {
		return nil, err
	}
	return resp.Data, nil
}

func (c client) request(method mad.Method, slot uint32) *umad.Message {
	return &umad.Message{Addr: c.server, Header: mad.Header{Method: method, AttributeID: attrNote, Modifier: slot}}
}
