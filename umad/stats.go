package umad

// Stats are an [Agent]'s counters since it was made.
type Stats struct {
	Requests  uint64 // calls of Do and Send that got their turn
	Responses uint64 // answers matched to a request, whatever their status
	Retries   uint64 // tries after an unanswered one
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
	Misaddressed uint64 // wrong class, OUI, source, method or attribute
	Malformed    uint64
	Overflow     uint64 // found the backlog or the memory full

	InFlight int // requests that hold a place in the window now
}

// Stats returns the counters.
func (a *Agent) Stats() Stats {
	a.mu.Lock()
	defer a.mu.Unlock()
	stats := a.stats
	stats.Requests, stats.PacketsSent = a.requests.Load(), a.packetsSent.Load()
	stats.InFlight = cap(a.idleCalls) - len(a.idleCalls)
	return stats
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

func (s *Stats) count(v verdict) {
	s.PacketsReceived++
	switch v {
	case late:
		s.Late++
	case duplicate:
		s.Duplicates++
	case misaddressed:
		s.Misaddressed++
	case malformed:
		s.Malformed++
	case overflow:
		s.Overflow++
	}
}
