package sim

import (
	"context"
	"errors"
	"fmt"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/umad"
)

// The bits of the SA's ClassPortInfo that the built-in one sets.
const (
	saCapTraps             = 1 << 1
	saCapOptionalRecords   = 1 << 8
	saCapMulticast         = 1 << 9
	saCapMultiPath         = 1 << 10
	saCapCapabilityMatch   = 1 << 13
	saCap2ExtendedSpeeds   = 1 << 7
	saCap2Capability2Match = 1 << 10
	saCap2SendOnlyFull     = 1 << 12
	saCap2Width2x          = 1 << 13
	saCap2HDR              = 1 << 15
)

// An saServer is the built-in SA on one port.
type saServer struct {
	*sa.Server
	transport *Transport
}

// startSA must be called without the fabric's lock.
func (m *manager) startSA(p *port) (*saServer, error) {
	f := m.fabric
	f.mu.Lock()
	t := f.open(p, nil)
	f.mu.Unlock()
	server, err := sa.NewServer(f.life, t, &sa.ServerConfig{
		Agent:    umad.Config{Logger: f.log},
		Handlers: m.handlers(),
		SMKey:    m.smKey,
		ClassPortInfo: mad.ClassPortInfo{
			CapabilityMask:  saCapTraps | saCapOptionalRecords | saCapMulticast | saCapMultiPath | saCapCapabilityMatch,
			CapabilityMask2: saCap2ExtendedSpeeds | saCap2Capability2Match | saCap2SendOnlyFull | saCap2Width2x | saCap2HDR,
			RedirectQP:      1, RedirectQKey: mad.DefaultQKey, TrapQKey: mad.DefaultQKey,
		},
		Wrap: func(next umad.Handler) umad.Handler {
			return umad.HandlerFunc(func(ctx context.Context, req, resp *umad.Message) error {
				if err := m.divert(p, resp); err != nil {
					return err
				}
				return next.ServeMAD(ctx, req, resp)
			})
		},
	})
	if err != nil {
		t.Close()
		return nil, fmt.Errorf("sim: start the SA: %w", err)
	}
	return &saServer{server, t}, nil
}

// stop must be called without the fabric's lock. It accepts nil.
func (s *saServer) stop() {
	if s != nil {
		s.Close()
		s.transport.Close()
	}
}

// divert answers with busy or a redirect, if a scenario has asked for that of the SA on port p.
func (m *manager) divert(p *port, resp *umad.Message) (err error) {
	m.fabric.mu.Lock()
	defer m.fabric.mu.Unlock()
	status := mad.StatusBusy
	switch {
	case m.redirected != nil && m.redirected.transport.port != p:
		status = mad.StatusRedirect
		to := mad.ClassPortInfo{
			BaseVersion: mad.BaseVersion, ClassVersion: resp.Header.ClassVersion,
			RedirectLID: m.redirected.transport.port.lid, RedirectPKey: mad.DefaultPKey, RedirectQP: 1, RedirectQKey: mad.DefaultQKey,
		}
		if resp.Data, err = to.AppendBinary(resp.Data[:0]); err != nil {
			return err
		}
	case m.busy > 0:
		m.busy--
	default:
		return nil
	}
	resp.RMPP, resp.ClassHeader = false, resp.ClassHeader[:0]
	return mad.StatusError{Class: mad.ClassSA, Status: status}
}

func (m *manager) handlers() []sa.Handler {
	paths := source(m, m.pathRecords)
	return append(m.portHandlers(),
		sa.HandleGet(paths),
		sa.HandleGetMulti(paths),
		sa.HandleGetTraceTable(source(m, m.traceRecords)),
		sa.HandleGet(source(m, m.memberRecords)),
		sa.HandleSet(update(m, m.join)),
		sa.HandleDelete(update(m, m.leave)),
		sa.HandleGet(source(m, m.serviceRecords)),
		sa.HandleGet(source(m, m.serviceAssociationRecords)),
		sa.HandleSet(update(m, m.registerService)),
		sa.HandleDelete(update(m, m.unregisterService)),
		sa.HandleGet(source(m, m.informInfoRecords)),
		sa.HandleSet(update(m, m.subscribe)),
		sa.HandleSet(update(m, m.addAliases)),
		sa.HandleDelete(update(m, m.removeAliases)),
	)
}

// source runs fn with the fabric locked, so that a table shows one moment, and tells it who asks.
func source[Q, R any](m *manager, fn func(asker *port, req *sa.Request[Q], yield func(*R) bool) error) func(context.Context, *sa.Request[Q], func(*R) bool) error {
	return func(_ context.Context, req *sa.Request[Q], yield func(*R) bool) error {
		return m.serve(req.From, func(asker *port) error { return fn(asker, req, yield) })
	}
}

// update is source for a Set or a Delete.
func update[R any](m *manager, fn func(asker *port, req *sa.Request[R]) (R, error)) func(context.Context, *sa.Request[R]) (R, error) {
	return func(_ context.Context, req *sa.Request[R]) (r R, err error) {
		err = m.serve(req.From, func(asker *port) (err error) {
			r, err = fn(asker, req)
			return err
		})
		return r, err
	}
}

func (m *manager) serve(from umad.Addr, fn func(asker *port) error) error {
	err := m.fabric.change(func() error {
		if asker := m.byLID(from.LID); asker != nil {
			return fn(asker)
		}
		return umad.ErrNoReply
	})
	if errors.Is(err, umad.ErrClosed) {
		return umad.ErrNoReply
	}
	return err
}
