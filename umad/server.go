package umad

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/ibwire/ibwire/internal/rawmad"
	"github.com/ibwire/ibwire/mad"
)

const (
	// shortBacklog is how many single MADs may wait whatever MaxMemory says.
	shortBacklog = 256
	// jobMemory is about what a waiting MAD costs, with its bookkeeping.
	jobMemory = 512
	// longestQueueing bounds the wait beyond the short backlog. By then the peer
	// has given up, and serving it would only make later requests as late.
	longestQueueing = 10 * time.Second
)

// The server owns the backlog between the receive loop and the workers, and
// knows which requests are repeats.
type server struct {
	*link
	transfers *transfers

	// These are atomic so that transfers can ask for room under its own lock.
	// Only the receive loop adds to them.
	waiting, memory atomic.Int64

	mu          sync.Mutex // guards what follows
	hasWork     sync.Cond
	closed      bool
	first, last *job
	spare       []*job
	serving     map[exchangeKey]struct{} // waiting or with a worker, and to be answered
}

type job struct {
	packet Packet
	place  backlogPlace
	next   *job
}

// A backlogPlace is the room that one request takes.
type backlogPlace struct {
	memory  int
	expires time.Time // zero within the short backlog
}

func (s *server) init(l *link, t *transfers) {
	s.link, s.transfers, s.hasWork.L = l, t, &s.mu
	if l.cfg.Handler == nil {
		return
	}
	s.serving = map[exchangeKey]struct{}{}
	for range l.cfg.Workers {
		l.goroutines.Go(s.work)
	}
}

func (s *server) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.hasWork.Broadcast()
}

// hasRoom reports whether one more request may wait. A long backlog leaves half
// of the memory to transfers.
func (s *server) hasRoom() bool {
	waiting := int(s.waiting.Load())
	return waiting < s.cfg.Backlog && (waiting < shortBacklog || s.memory.Load()+jobMemory <= int64(s.cfg.MaxMemory/2))
}

// reserve takes a place for a request that hasRoom has allowed.
func (s *server) reserve(request []byte) (place backlogPlace) {
	if len(request) > mad.Size {
		place.memory = cap(request)
	}
	if s.waiting.Add(1) > shortBacklog {
		place.memory += jobMemory
		// A transfer has been acknowledged, and so must be served.
		if !rawmad.MAD(request).IsRMPP() {
			place.expires = time.Now().Add(longestQueueing)
		}
	}
	s.memory.Add(int64(place.memory))
	return place
}

func (s *server) release(place backlogPlace) {
	s.waiting.Add(-1)
	s.memory.Add(-int64(place.memory))
}

// receiveRequest takes a whole request from the Conn, perhaps in exchange for a spare buffer.
func (s *server) receiveRequest(p *Packet) verdict {
	if s.cfg.Handler == nil {
		return misaddressed
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.isRepeat(p):
		return duplicate
	case !s.hasRoom(), len(p.Data) > mad.Size && s.memory.Load()+int64(cap(p.Data)) > int64(s.cfg.MaxMemory):
		return overflow
	}
	s.enqueue(p, s.reserve(p.Data))
	return accepted
}

// transferEnded takes a request that transfers has reassembled and found a place for.
func (s *server) transferEnded(e *ending) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isRepeat(&e.message) {
		s.release(e.place)
		return
	}
	s.enqueue(&e.message, e.place)
}

// keyOfRequest also reports whether the request gets an answer. One that does
// not is never repeated, and another with its TID is a new message.
func keyOfRequest(p *Packet) (key exchangeKey, isAnswered bool) {
	m := rawmad.MAD(p.Data)
	_, isAnswered = m.Class().ResponseMethod(m.Method())
	return theirKey(p.Addr, m.TID()), isAnswered
}

func (s *server) isRepeat(p *Packet) bool {
	key, isAnswered := keyOfRequest(p)
	_, serving := s.serving[key]
	return isAnswered && (serving || s.transfers.isSending(key))
}

func (s *server) enqueue(p *Packet, place backlogPlace) {
	if key, isAnswered := keyOfRequest(p); isAnswered {
		s.serving[key] = struct{}{}
	}
	var j *job
	if n := len(s.spare); n > 0 {
		j, s.spare = s.spare[n-1], s.spare[:n-1]
	} else {
		j = new(job)
	}
	j.packet.Addr, j.place = p.Addr, place
	if len(p.Data) > mad.Size {
		j.packet.Data, p.Data = p.Data, j.packet.Data
	} else {
		// p's buffer may be left from a transfer, and far larger than is accounted for.
		j.packet.Data = append(j.packet.Data[:0], p.Data...)
	}
	if s.last == nil {
		s.first = j
	} else {
		s.last.next = j
	}
	s.last = j
	s.hasWork.Signal()
}

// take waits for the oldest request and moves it into p. It reports false once
// the Agent has ended.
func (s *server) take(p *Packet) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for !s.closed {
		j := s.first
		if j == nil {
			s.hasWork.Wait()
			continue
		}
		if s.first, j.next = j.next, nil; s.first == nil {
			s.last = nil
		}
		s.release(j.place)
		p.Addr, p.Data, j.packet.Data = j.packet.Addr, j.packet.Data, p.Data
		if cap(j.packet.Data) > mad.Size {
			j.packet.Data = nil
		}
		if len(s.spare) < shortBacklog {
			s.spare = append(s.spare, j)
		}
		if j.place.expires.IsZero() || time.Now().Before(j.place.expires) {
			return true
		}
		s.counters.dropped[overflow].Add(1)
		key, _ := keyOfRequest(p)
		delete(s.serving, key)
	}
	return false
}

// served makes the next request with this key a new one.
func (s *server) served(key exchangeKey) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.serving, key)
}
