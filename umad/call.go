package umad

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ibwire/ibwire/internal/rawmad"
	"github.com/ibwire/ibwire/mad"
)

type callKind uint8

const (
	askAndWait callKind = iota
	sendOnly
	sendWithTID
	// A probe asks whether the peer of a long try is alive.
	probe
	// A placeholder stands for a try that nobody awaits, which cannot be recalled.
	placeholder
)

type callState uint8

const (
	unstarted    callState = iota
	queued                 // for a place in the window
	due                    // for the requester's goroutine to send
	posting                // inside Conn.Send
	awaiting               // its answer, until its deadline
	transferring           // the Agent is sending its segments
	receiving              // its answer's segments, under RMPP's own time limits
	pausing                // until its deadline, and then to be sent
	finished
)

// A call is one request from start to finish. It belongs to the requester, under
// its lock, until it is delivered to its caller. Calls are reused, so that a
// request allocates nothing.
type call struct {
	request  Packet // its Data is not changed while a Send may be reading it
	response Packet

	// It is delivered to a Pipeline's inbox, or else by done.
	inbox *inbox
	index int // in its Pipeline
	done  chan struct{}

	progress
}

// progress is the part of a call that starts at zero for each request.
type progress struct {
	ctx        context.Context
	kind       callKind
	header     mad.Header
	isTransfer bool
	schedule

	state      callState
	hasPlace   bool // in the window
	tid        uint32
	earlier    []uint32    // the TIDs of earlier tries whose answers still count
	retried    bool        // a try went unanswered, whatever came after
	copies     int         // sent under tid
	key        exchangeKey // of its transfers
	repeats    *repeats    // of the present try, if the Agent sends its segments
	deadline   time.Duration
	tryEnds    time.Duration // of a placeholder
	heapPlace  int           // 1 + its index among the ordered deadlines, or 0
	prev, next *call         // in the callList that its state has put it in

	asked, addr Addr // where the caller sent it, and where it goes now
	redirected  bool
	redirects   int
	busy        error // the last BUSY
	busySince   time.Duration
	busyWait    time.Duration

	probe, probed *call

	observer     func(context.Context, RequestInfo)
	sends        int           // under any TID
	began, ended time.Duration // only for the observer

	err      error
	answered bool   // response is for the caller
	evidence bool   // response is what went wrong
	mismatch string // what was wrong with the dropped answer in response
}

func (c *call) wantsAnswer() bool { return c.kind == askAndWait || c.kind == probe }

// prepare encodes m into c.
func (c *call) prepare(l *link, m *Message) error {
	c.header, c.addr = m.Header, m.Addr
	c.header.Class = l.binding.Class
	if _, ok := c.header.Class.ResponseMethod(c.header.Method); !ok && c.wantsAnswer() {
		return errors.New("the method has no answer; use Send")
	}
	if err := l.err(); err != nil {
		return err
	}
	if err := c.ctx.Err(); err != nil {
		return err
	}
	if err := l.encode(&c.request, m); err != nil {
		return err
	}
	if c.kind == sendOnly && c.header.IsResponse() {
		c.kind = sendWithTID
	}
	c.asked, c.addr = c.request.Addr, c.request.Addr
	c.isTransfer = rawmad.MAD(c.request.Data).IsRMPP()
	return nil
}

// deliver gives a finished call back to its caller.
func (c *call) deliver() {
	if c.inbox != nil {
		c.inbox.put(c)
	} else {
		c.done <- struct{}{}
	}
}

// result decodes the answer of a delivered call, and makes the call ready for reuse.
func (c *call) result(resp *Message) (err error) {
	if c.observer != nil {
		c.observe()
	}
	if c.answered {
		moveInto(resp, &c.response)
	}
	if c.err != nil {
		h := &c.header
		op := &OpError{Addr: c.addr, Class: h.Class, Method: h.Method, AttributeID: h.AttributeID, Modifier: h.Modifier, Retried: c.retried, Err: c.err}
		if c.answered {
			op.Response = resp.clone()
		} else if c.evidence {
			op.Response = &Message{Addr: c.response.Addr}
			_ = op.Response.UnmarshalBinary(c.response.Data[:min(len(c.response.Data), mad.Size)]) // checked on arrival
		}
		err = op
	}
	c.progress = progress{}
	c.request.Data, c.response.Data = trimmed(c.request.Data), trimmed(c.response.Data)
	return err
}

// roomyCalls is how many spare calls may keep the buffers of a transfer.
const roomyCalls = 64

// spareCalls are those that Do and Send have finished with.
type spareCalls struct {
	mu    sync.Mutex
	calls []*call
}

func (s *spareCalls) get() *call {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := len(s.calls) - 1
	if last < 0 {
		return &call{done: make(chan struct{}, 1)}
	}
	c := s.calls[last]
	s.calls = s.calls[:last]
	return c
}

func (s *spareCalls) put(c *call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.calls) >= roomyCalls && cap(c.request.Data)+cap(c.response.Data) > 4*mad.Size {
		c.request.Data, c.response.Data = nil, nil
	}
	if len(s.calls) < maxWindow {
		s.calls = append(s.calls, c)
	}
}

// A callList is a queue that a call can leave from the middle.
type callList struct{ first, last *call }

func (l *callList) push(c *call) {
	if c.prev = l.last; l.last == nil {
		l.first = c
	} else {
		l.last.next = c
	}
	l.last = c
}

func (l *callList) remove(c *call) {
	if c.prev == nil {
		l.first = c.next
	} else {
		c.prev.next = c.next
	}
	if c.next == nil {
		l.last = c.prev
	} else {
		c.next.prev = c.prev
	}
	c.prev, c.next = nil, nil
}
