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
