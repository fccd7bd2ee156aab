package umad

// HeldByTransfers returns the bytes that open transfers hold, plus one for each.
func HeldByTransfers(a *Agent) int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.transfers.total.memory + len(a.transfers.open)
}
