package umad

// HeldByTransfers returns the bytes that open transfers hold, plus one for each.
func HeldByTransfers(a *Agent) int {
	t := &a.transfers
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.table.total.memory + len(t.table.open)
}

// HeldByBacklog returns the bytes that waiting requests are charged.
func HeldByBacklog(a *Agent) int { return int(a.server.memory.Load()) }

// HeldBySpareCalls returns the bytes in the buffers of calls that wait to be reused.
func HeldBySpareCalls(a *Agent) (bytes int) {
	s := &a.requester.spare
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.calls {
		bytes += cap(c.request.Data) + cap(c.response.Data)
	}
	return bytes
}

// SetLastTID makes the next request count on from tid.
func SetLastTID(a *Agent, tid uint32) {
	a.requester.mu.Lock()
	defer a.requester.mu.Unlock()
	a.requester.pending.last = tid
}
