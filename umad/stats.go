package umad

import "sync/atomic"

// Stats are an [Agent]'s counters since it was made.
type Stats struct {
	Requests  uint64 // requests and sends that got a place in the window
	Responses uint64 // answers matched to a request, whatever their status
	Retries   uint64 // tries after one that brought no whole answer
	Timeouts  uint64 // requests that used up their tries
	Canceled  uint64 // requests whose context ended first
	Busy      uint64 // BUSY answers
	Redirects uint64 // redirects followed

	Served        uint64 // requests passed to the Handler
	HandlerErrors uint64 // errors other than a status or ErrNoReply

	PacketsSent     uint64 // a whole transfer is one packet under Features.RMPP
	PacketsReceived uint64
	SendErrors      uint64
	SegmentsResent  uint64
	TransfersFailed uint64 // ended by STOP, ABORT, a limit or silence

	// Packets that were dropped.
	Late         uint64 // no request awaits it: a late answer, or a second one
	Duplicates   uint64 // repeats a segment, or a request that is being served
	Misaddressed uint64 // wrong class, OUI, source, method, attribute or modifier
	Malformed    uint64
	Overflow     uint64 // found the backlog or the memory full, or waited too long there

	InFlight int // requests that hold a place in the window now
}

// counters are those of Stats that several parts of an Agent add to. The
// requester keeps its own, under the lock that it holds anyway.
type counters struct {
	packetsSent, sendErrors         atomic.Uint64
	served, handlerErrors           atomic.Uint64
	segmentsResent, transfersFailed atomic.Uint64
	dropped                         [overflow + 1]atomic.Uint64 // by verdict
	packetsReceived                 atomic.Uint64               // not in the cache line of packetsSent
}

// Stats returns the counters.
func (a *Agent) Stats() Stats {
	a.requester.mu.Lock()
	s := a.requester.stats
	a.requester.mu.Unlock()
	c := &a.link.counters
	s.Served, s.HandlerErrors = c.served.Load(), c.handlerErrors.Load()
	s.PacketsSent, s.PacketsReceived, s.SendErrors = c.packetsSent.Load(), c.packetsReceived.Load(), c.sendErrors.Load()
	s.SegmentsResent, s.TransfersFailed = c.segmentsResent.Load(), c.transfersFailed.Load()
	s.Late, s.Duplicates, s.Misaddressed = c.dropped[late].Load(), c.dropped[duplicate].Load(), c.dropped[misaddressed].Load()
	s.Malformed, s.Overflow = c.dropped[malformed].Load(), c.dropped[overflow].Load()
	return s
}

// A verdict says why a packet was dropped.
type verdict uint8

const (
	accepted verdict = iota
	late
	duplicate
	misaddressed
	malformed
	overflow
)

func (v verdict) String() string {
	return [...]string{"accepted", "late", "duplicate", "misaddressed", "malformed", "overflow"}[v]
}
