package umad

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ibwire/ibwire/mad"
)

// The backoff after BUSY doubles between these.
const (
	firstBusyWait = 10 * time.Millisecond
	lastBusyWait  = time.Second
)

// Do sends req and decodes its answer into resp, reusing resp's buffers. The two
// may be the same Message.
//
// Every error is an [*OpError] made for this call. An answer with a non-zero
// status is one too, and resp then holds that answer; after any other error
// resp holds nothing of use.
func (a *Agent) Do(ctx context.Context, req, resp *Message) error {
	header := req.Header
	expected, ok := a.binding.Class.ResponseMethod(header.Method)
	if !ok {
		return a.opError(req.Addr, &header, errors.New("the method has no answer; use Send"))
	}
	c, err := a.prepare(ctx, req, expected)
	if err != nil {
		return a.opError(req.Addr, &header, err)
	}
	defer a.release(c)
	offending, err := a.converse(ctx, c, resp)
	if err == nil {
		return nil
	}
	opErr := a.opError(c.request.Addr, &header, err)
	opErr.Response = offending
	return opErr
}

// Send sends a message that gets no answer, such as a Send or a TrapRepress. A
// response keeps its TID. Send waits for the end of a transfer that the Agent
// runs itself. Otherwise a nil error means only that the Conn took the message.
func (a *Agent) Send(ctx context.Context, m *Message) error {
	c, err := a.prepare(ctx, m, 0)
	if err != nil {
		return a.opError(m.Addr, &m.Header, err)
	}
	defer a.release(c)
	if c.header.IsResponse() {
		c.key = theirKey(c.request.Addr, c.header.TID)
	} else {
		a.register(c)
	}
	if c.segmented {
		err = a.sendSegments(ctx, c, 0)
	} else {
		c.request.Timeout, c.request.Retries = 0, a.segmentRetries(&c.request)
		err = a.send(ctx, &c.request)
	}
	if err != nil {
		return a.opError(m.Addr, &m.Header, err)
	}
	return nil
}

// segmentRetries returns the Retries of a packet that awaits no answer.
func (a *Agent) segmentRetries(p *Packet) int {
	if isRMPP(a.binding.Class, p.Data) {
		return a.cfg.RMPP.Retries
	}
	return 0
}

func (a *Agent) opError(addr Addr, h *mad.Header, err error) *OpError {
	return &OpError{Addr: addr, Class: a.binding.Class, Method: h.Method, AttributeID: h.AttributeID, Modifier: h.Modifier, Err: err}
}

// prepare takes a place in the window and encodes m into it.
func (a *Agent) prepare(ctx context.Context, m *Message, expected mad.Method) (*call, error) {
	c, err := a.acquire(ctx)
	if err != nil {
		return nil, err
	}
	if err := a.encode(&c.request, m); err != nil {
		a.release(c)
		return nil, err
	}
	c.header, c.expected = m.Header, expected
	c.header.Class = a.binding.Class
	c.segmented = a.runsRMPP() && isRMPP(a.binding.Class, c.request.Data)
	a.requests.Add(1)
	return c, nil
}

// converse makes round trips until the answer is neither BUSY nor a redirect.
// With an error it returns the answer that caused it, if there was one.
func (a *Agent) converse(ctx context.Context, c *call, resp *Message) (*Message, error) {
	first := c.request.Addr
	redirected := a.recallRedirect(&c.request.Addr)
	var busy error
	var busySince time.Time
	busyWait, redirects := firstBusyWait, 0
	for {
		if err := a.roundTrip(ctx, c); err != nil {
			// Even a cancelled request forgets: callers may never wait out a dead target.
			if redirected {
				a.forgetRedirect(first)
			}
			if ctx.Err() != nil && busy != nil {
				err = fmt.Errorf("%w while the answer was %w", err, busy)
			}
			return a.offendingResponse(c), err
		}
		moveInto(resp, &c.response)
		c.mismatch = ""
		err := resp.Header.Err()
		switch status := resp.Header.Status; {
		case err == nil:
			return nil, nil
		case status.Busy():
			a.count(&a.stats.Busy)
			if busy == nil {
				busySince = time.Now()
			}
			busy = err
			if time.Since(busySince)+busyWait > a.cfg.BusyTimeout {
				return resp.clone(), err
			}
			if err := a.pause(ctx, busyWait); err != nil {
				return resp.clone(), fmt.Errorf("%w while the answer was %w", err, busy)
			}
			busyWait = min(2*busyWait, lastBusyWait)
		case status.Redirect() && !a.binding.Class.IsSM():
			if redirects++; redirects > a.cfg.MaxRedirects {
				a.forgetRedirect(first)
				return resp.clone(), fmt.Errorf("after %d redirects: %w", redirects-1, err)
			}
			target, err := redirectTarget(c.request.Addr, resp.Data)
			if err != nil {
				return resp.clone(), err
			}
			a.redirect(c, first, a.complete(target))
			redirected = true
		case redirected && redirects == 0 && isUnserved(status):
			// The remembered target has gone, and its kernel answers for it.
			a.forgetRedirect(first)
			c.request.Addr, redirected = first, false
		default:
			return resp.clone(), err
		}
	}
}

func isUnserved(s mad.Status) bool {
	return s.InvalidField() != 0 && s.InvalidField() != mad.StatusInvalidValue
}

func (a *Agent) pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		a.count(&a.stats.Canceled)
		return ctx.Err()
	case <-a.Done():
		return a.Err()
	}
}

func (a *Agent) offendingResponse(c *call) *Message {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !c.answered && c.mismatch == "" {
		return nil
	}
	m := &Message{Addr: c.response.Addr}
	if m.UnmarshalBinary(c.response.Data[:min(len(c.response.Data), mad.Size)]) != nil {
		return nil
	}
	return m
}
