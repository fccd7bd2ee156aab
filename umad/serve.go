package umad

import (
	"errors"
	"log/slog"
	"slices"

	"github.com/ibwire/ibwire/mad"
)

// server is the backlog between the receive loop and the workers.
type server struct {
	queue   chan *job
	spare   []*job
	serving map[exchangeKey]struct{}
	memory  int // of the transfers that wait in queue
}

type job struct {
	key    exchangeKey
	packet Packet
	memory int
}

func (a *Agent) startServer() {
	a.server = server{queue: make(chan *job, a.cfg.Backlog), serving: map[exchangeKey]struct{}{}}
	for range a.cfg.Workers {
		a.goroutines.Go(a.work)
	}
}

// enqueue takes the whole request in p, in exchange for a spare buffer.
func (a *Agent) enqueue(p *Packet, h *mad.Header) verdict {
	s := &a.server
	if s.queue == nil {
		return misaddressed
	}
	key := theirKey(p.Addr, h.TID)
	_, isAnswered := h.Class.ResponseMethod(h.Method)
	if _, ok := s.serving[key]; isAnswered && (ok || a.transfers.isSending(key)) {
		return duplicate
	}
	memory := 0
	if len(p.Data) > mad.Size {
		memory = cap(p.Data)
	}
	if !a.hasBacklogRoom() || memory > 0 && memory > a.cfg.MaxMemory-s.memory {
		return overflow
	}
	var j *job
	if n := len(s.spare); n > 0 {
		j, s.spare = s.spare[n-1], s.spare[:n-1]
	} else {
		j = new(job)
	}
	j.key, j.memory, j.packet.Addr = key, memory, p.Addr
	j.packet.Data, p.Data = p.Data, j.packet.Data
	s.memory += memory
	if isAnswered {
		s.serving[key] = struct{}{}
	}
	s.queue <- j
	return accepted
}

func (a *Agent) hasBacklogRoom() bool { return len(a.server.queue) < cap(a.server.queue) }

// A worker's buffers last from one request to the next.
type worker struct {
	req, resp    Message
	out, scratch Packet
	paths        [directedPathsSize]byte
	// resp starts on these each time, since a Handler may point it at its own memory.
	classHeader [64]byte
	data        [mad.Size]byte
}

// A directed-route SMP ends in its two paths, by which its answer returns.
const directedPathsSize = 128

func (a *Agent) work() {
	var w worker
	for {
		select {
		case j := <-a.server.queue:
			a.serve(&w, j)
		case <-a.Done():
			return
		}
	}
}

func (a *Agent) serve(w *worker, j *job) {
	key := j.key
	if a.binding.Class == mad.ClassSMDirected {
		copy(w.paths[:], j.packet.Data[mad.Size-directedPathsSize:])
	}
	moveInto(&w.req, &j.packet)
	j.packet.Data = trimmed(j.packet.Data)
	a.mu.Lock()
	a.server.memory -= j.memory
	a.server.spare = append(a.server.spare, j)
	a.mu.Unlock()

	addr, header := w.req.Addr, w.req.Header
	reply := a.handle(w)
	if reply {
		a.encodeReply(w, addr, &header)
	}
	// The request stops counting as being served only once a transfer of its
	// answer has begun, so that a retry cannot start a second one in between.
	var x *exchange
	a.mu.Lock()
	if reply && a.runsRMPP() && isRMPP(a.binding.Class, w.out.Data) {
		if x = a.startReply(key, &w.out); x == nil {
			a.encodeRefusal(w, addr, &header, mad.StatusBusy)
		}
	}
	delete(a.server.serving, key)
	a.mu.Unlock()

	if x != nil {
		w.out.Data = nil // the Sender has it now
		a.pump(x, &w.scratch)
	} else if reply {
		w.out.Retries = a.segmentRetries(&w.out)
		if err := a.send(a.ctx, &w.out); err != nil && a.Err() == nil {
			a.log(slog.LevelWarn, "cannot send an answer", addr, &header, err.Error())
		}
	}
	w.req.Data, w.resp.Data, w.out.Data = trimmed(w.req.Data), nil, trimmed(w.out.Data)
}

// handle fills in w.resp and reports whether to send it.
func (a *Agent) handle(w *worker) bool {
	req, resp := &w.req, &w.resp
	method, isAnswered := req.Header.Class.ResponseMethod(req.Header.Method)
	*resp = Message{Addr: req.Addr, Header: req.Header, ClassHeader: append(w.classHeader[:0], req.ClassHeader...), Data: w.data[:0], RMPP: req.RMPP}
	resp.Header.Method, resp.Header.Status = method, 0
	resp.RMPP = resp.RMPP && method != mad.MethodTrapRepress
	switch {
	case req.Header.ClassVersion != a.binding.Version:
		resp.Header.Status = mad.StatusBadVersion
		return isAnswered
	case !slices.Contains(a.binding.Methods, req.Header.Method):
		resp.Header.Status = mad.StatusUnsupportedMethod
		return isAnswered
	}
	a.count(&a.stats.Served)
	err := a.cfg.Handler.ServeMAD(a.ctx, req, resp)
	if err == nil {
		return isAnswered
	}
	if errors.Is(err, ErrNoReply) || a.Err() != nil {
		return false
	}
	if status, ok := errors.AsType[mad.StatusError](err); ok && status.Status != 0 {
		resp.Header.Status = status.Status
		return isAnswered
	}
	a.handlerFailed(req.Addr, &req.Header, err)
	resp.Header.Status, resp.Data = mad.StatusInvalidValue, nil
	return isAnswered
}

func (a *Agent) handlerFailed(addr Addr, h *mad.Header, err error) {
	a.count(&a.stats.HandlerErrors)
	a.log(slog.LevelWarn, "cannot serve a request", addr, h, err.Error())
}

// saNoResources is the SA's status for an answer that it cannot hold.
const saNoResources mad.Status = 0x0100

func (a *Agent) encodeReply(w *worker, addr Addr, request *mad.Header) {
	w.resp.Header.TID = request.TID
	if err := a.encodeResponse(w); err != nil {
		a.handlerFailed(addr, request, err)
		status := mad.StatusInvalidValue
		if request.Class == mad.ClassSA {
			status = saNoResources
		}
		a.encodeRefusal(w, addr, request, status)
	}
}

// encodeRefusal replaces the answer with a status alone.
func (a *Agent) encodeRefusal(w *worker, addr Addr, request *mad.Header, status mad.Status) {
	w.resp = Message{Addr: addr, Header: *request}
	if request.Class == mad.ClassSMDirected {
		w.resp.ClassHeader = w.req.ClassHeader
	}
	w.resp.Header.Method, _ = request.Class.ResponseMethod(request.Method)
	w.resp.Header.Status = status
	if a.encodeResponse(w) != nil { // the Conn gave an address that it will refuse in turn
		w.out.Data = w.out.Data[:0]
	}
}

func (a *Agent) encodeResponse(w *worker) error {
	directed := a.binding.Class == mad.ClassSMDirected
	if directed {
		w.resp.Header.Status |= mad.StatusDirection
	}
	err := a.encode(&w.out, &w.resp)
	if err == nil && directed {
		copy(w.out.Data[mad.Size-directedPathsSize:], w.paths[:])
	}
	return err
}
