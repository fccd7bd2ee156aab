package smp

import (
	"context"
	"time"

	"github.com/ibwire/ibwire/internal/roundtrip"
	"github.com/ibwire/ibwire/mad"
)

// A Pipeline keeps many requests in flight from one goroutine, which takes the
// results in its own loop. Each request carries a tag of type T, to tell its result
// by. Once it is warm, a Pipeline allocates nothing. It is not safe for concurrent use.
//
// A switch's queue of SMPs is shallow and drops silently, so keep only a few in
// flight to any one node.
type Pipeline[T any] struct {
	typed *roundtrip.Pipeline[destination, T]
}

// NewPipeline returns a Pipeline whose requests end when ctx does. To give them
// a timeout or retries of their own, pass a ctx from umad.WithTries.
func NewPipeline[T any](ctx context.Context) *Pipeline[T] {
	return &Pipeline[T]{roundtrip.NewPipeline[destination, T](ctx)}
}

// Start is [Client.Do] without the wait: [Pipeline.Next] returns tag once the
// answer has overwritten a, or the request has failed. Leave a alone until then.
// Requests beyond [Client.Window] wait their turn, with no timeout running.
func (p *Pipeline[T]) Start(c *Client, method mad.Method, r Route, modifier uint32, a mad.Attribute, tag T) {
	p.typed.Start(c.sender, method, destination{route: r, mKey: *c.mKey}, modifier, a, tag)
}

// Len returns the number of requests that were started and that Next has not returned.
func (p *Pipeline[T]) Len() int { return p.typed.Len() }

// Next waits for a request to finish, and returns its tag and the error that
// [Client.Do] would. It fails at once if Len is 0.
func (p *Pipeline[T]) Next() (T, error) { return p.typed.Next() }

// Wait waits at most d for a result, and reports whether Next has one ready.
func (p *Pipeline[T]) Wait(d time.Duration) bool { return p.typed.Wait(d) }

// Close abandons the requests that are left.
func (p *Pipeline[T]) Close() { p.typed.Close() }
