// Package stack spares a short-lived goroutine the cost of growing its stack.
package stack

import "runtime"

// Grow makes the caller's stack as large as sending a packet needs, while it is still cheap to copy. Growing
// step by step on the way down costs several times as much as the send.
//
//go:noinline
func Grow() {
	var frame [5 << 10]byte
	runtime.KeepAlive(&frame)
}
