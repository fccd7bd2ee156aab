package device

import (
	"errors"
	"slices"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
	"github.com/ibwire/ibwire/umad"
)

// A Handler serves the Gets and Sets of its Layout on every node, ahead of the node's own agents.
type Handler struct {
	Layout
	// Serve replaces data, which is the attribute's part of the request fr, with the answer. Its error is
	// a mad.StatusError to refuse, umad.ErrNoReply to stay silent, or errors.ErrUnsupported to leave the
	// request, unchanged, to whoever is next.
	Serve func(fr *wire.Frame, data []byte) error
}

// AddHandler puts h ahead of the handlers added before it.
func (a *Agents) AddHandler(h *Handler) { a.handlers = append(a.handlers, h) }

// RemoveHandler ends h, if it is in force.
func (a *Agents) RemoveHandler(h *Handler) {
	a.handlers = slices.DeleteFunc(a.handlers, func(other *Handler) bool { return other == h })
}

// serveByHandler reports whether a handler took fr.
func (a *Agents) serveByHandler(fr *wire.Frame) bool {
	for _, h := range slices.Backward(a.handlers) {
		if !h.matches(&fr.Data) {
			continue
		}
		err := h.Serve(fr, h.in(&fr.Data))
		switch refusal, refused := errors.AsType[mad.StatusError](err); {
		case err == nil || refused:
			a.Answer(fr, refusal.Status)
		case errors.Is(err, errors.ErrUnsupported):
			continue
		case errors.Is(err, umad.ErrNoReply):
			a.fabric.Discard(fr, "its handler gave no reply")
		default:
			if log := a.fabric.Log; log != nil {
				log.Warn("a handler failed", "port", fr.In.String(), "attribute", fr.Data.View().AttributeID(), "err", err)
			}
			a.Answer(fr, mad.StatusInvalidValue)
		}
		return true
	}
	return false
}
