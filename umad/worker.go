package umad

import (
	"errors"
	"log/slog"
	"slices"

	"github.com/ibwire/ibwire/internal/rawmad"
	"github.com/ibwire/ibwire/mad"
)

// A worker is a goroutine that runs the Handler. It owns these buffers, which
// last from one request to the next.
type worker struct {
	*link
	server *server

	request   Packet
	req, resp Message
	out       Packet
	// A directed-route SMP ends in its two paths, by which its answer returns.
	paths [mad.Size - rawmad.InitialPathOffset]byte
	// resp starts on these each time, since a Handler may point it at its own memory.
	classHeader [64]byte
	data        [mad.Size]byte
}

func (s *server) work() {
	w := worker{link: s.link, server: s}
	for s.take(&w.request) {
		w.serve()
		w.request.Data, w.req.Data = trimmed(w.request.Data), trimmed(w.req.Data)
		w.resp.Data, w.out.Data = nil, trimmed(w.out.Data)
	}
}

func (w *worker) serve() {
	if w.binding.Class == mad.ClassSMDirected {
		copy(w.paths[:], w.request.Data[rawmad.InitialPathOffset:])
	}
	moveInto(&w.req, &w.request)
	addr, header := w.req.Addr, w.req.Header
	key := theirKey(addr, header.TID)
	reply := w.handle()
	if reply {
		w.encodeReply(addr, &header)
	}
	if reply && !w.features.RMPP && rawmad.MAD(w.out.Data).IsRMPP() {
		if w.server.transfers.sendAnswer(key, &w.out) {
			w.out.Data, reply = nil, false // the transfer has it now
		} else {
			w.encodeRefusal(addr, &header, mad.StatusBusy)
		}
	}
	// Only now, so that a retry cannot start a second answer before the transfer of this one.
	w.server.served(key)
	if !reply {
		return
	}
	w.out.Retries = w.segmentRetries(&w.out)
	if err := w.send(w.ctx, &w.out); err != nil && w.err() == nil {
		w.log(slog.LevelWarn, "cannot send an answer", addr, &header, err.Error())
	}
}

// handle fills in w.resp and reports whether to send it.
func (w *worker) handle() bool {
	req, resp := &w.req, &w.resp
	method, isAnswered := req.Header.Class.ResponseMethod(req.Header.Method)
	*resp = Message{Addr: req.Addr, Header: req.Header, ClassHeader: append(w.classHeader[:0], req.ClassHeader...), Data: w.data[:0], RMPP: req.RMPP}
	resp.Header.Method, resp.Header.Status = method, 0
	resp.RMPP = resp.RMPP && method != mad.MethodTrapRepress
	switch {
	case req.Header.ClassVersion != w.binding.Version:
		resp.Header.Status = mad.StatusBadVersion
		return isAnswered
	case !slices.Contains(w.binding.Methods, req.Header.Method):
		resp.Header.Status = mad.StatusUnsupportedMethod
		return isAnswered
	}
	w.counters.served.Add(1)
	err := w.cfg.Handler.ServeMAD(w.ctx, req, resp)
	if err == nil {
		return isAnswered
	}
	if errors.Is(err, ErrNoReply) || w.err() != nil {
		return false
	}
	if status, ok := errors.AsType[mad.StatusError](err); ok && status.Status != 0 {
		resp.Header.Status = status.Status
		return isAnswered
	}
	w.handlerFailed(req.Addr, &req.Header, err)
	resp.Header.Status, resp.Data = mad.StatusInvalidValue, nil
	return isAnswered
}

func (w *worker) handlerFailed(addr Addr, h *mad.Header, err error) {
	w.counters.handlerErrors.Add(1)
	w.log(slog.LevelWarn, "cannot serve a request", addr, h, err.Error())
}

func (w *worker) encodeReply(addr Addr, request *mad.Header) {
	w.resp.Header.TID = request.TID
	if err := w.encodeResponse(); err != nil {
		w.handlerFailed(addr, request, err)
		w.encodeRefusal(addr, request, rawmad.NoRoomStatus(request.Class))
	}
}

// encodeRefusal replaces the answer with a status alone.
func (w *worker) encodeRefusal(addr Addr, request *mad.Header, status mad.Status) {
	w.resp = Message{Addr: addr, Header: *request}
	if request.Class == mad.ClassSMDirected {
		w.resp.ClassHeader = w.req.ClassHeader
	}
	w.resp.Header.Method, _ = request.Class.ResponseMethod(request.Method)
	w.resp.Header.Status = status
	if w.encodeResponse() != nil { // the Conn gave an address that it will refuse in turn
		w.out.Data = w.out.Data[:0]
	}
}

func (w *worker) encodeResponse() error {
	directed := w.binding.Class == mad.ClassSMDirected
	if directed {
		w.resp.Header.Status |= mad.StatusDirection
	}
	err := w.encode(&w.out, &w.resp)
	if err == nil && directed {
		copy(w.out.Data[rawmad.InitialPathOffset:], w.paths[:])
	}
	return err
}
