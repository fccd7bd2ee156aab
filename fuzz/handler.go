package fuzz

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
	"pgregory.net/rapid"
)

// HandlerProperty returns a property that serves b with the Handler from start, and sends it up to
// eight NearlyValid [Requests] of the given attributes across the simulator, one at a time. It fails if
// the Handler
//
//   - panics, or takes more than a minute of fake time;
//   - makes an answer that cannot be sent, or that a client would drop for its method or attribute;
//   - leaves a goroutine blocked when the test case ends.
//
// start is called once for each test case, inside a synctest bubble. It may draw values and call
// t.Cleanup. To check what the answers mean, wrap the Handler in one that calls t.Errorf.
//
// The simulator's nodes answer the SM and performance classes themselves. A Handler of one of those
// is therefore called directly, and its answer is only checked.
func HandlerProperty(b umad.Binding, start func(t *rapid.T) umad.Handler, attributes ...*mad.Schema) func(*rapid.T) {
	requests := rapid.SliceOfN(Requests(b, NearlyValid, attributes...), 1, 8)
	return func(t *rapid.T) {
		if len(b.Methods) == 0 {
			t.Fatal("fuzz: the Binding of a Handler needs Methods")
		}
		rapid.SyncTest(t, func(t *rapid.T) {
			w := &watcher{handler: start(t)}
			exchange := w.direct(t)
			if !b.Class.IsSM() && b.Class != mad.ClassPerf {
				exchange = w.acrossFabric(newRig(t), b)
			}
			for _, r := range requests.Draw(t, "requests") {
				err := exchange(&r.Message)
				if flaw := w.verdict(); flaw != nil {
					err = flaw
				}
				if err != nil {
					t.Fatalf("%#v: %v", r, err)
				}
			}
		})
	}
}

// CatchPanics returns a wrapper for sa.ServerConfig.Wrap, or for any Handler, that turns a panic into
// a failure of t. A panic in a server's goroutine would otherwise end the test binary, with no case
// shown or shrunk.
func CatchPanics(t *rapid.T) func(umad.Handler) umad.Handler {
	return func(next umad.Handler) umad.Handler {
		return umad.HandlerFunc(func(ctx context.Context, req, resp *umad.Message) error {
			err, panicked := guarded(ctx, next, req, resp)
			if panicked != nil {
				t.Errorf("%v %v of attribute %v: %v", req.Header.Class, req.Header.Method, req.Header.AttributeID, panicked)
			}
			return err
		})
	}
}

func guarded(ctx context.Context, h umad.Handler, req, resp *umad.Message) (err, panicked error) {
	defer func() {
		if v := recover(); v != nil {
			err, panicked = mad.StatusError{Status: mad.StatusInvalidValue}, fmt.Errorf("the Handler panicked: %v%s", v, panicSite())
		}
	}()
	return h.ServeMAD(ctx, req, resp), nil
}

// panicSite leaves out the addresses of debug.Stack, since rapid shrinks only a failure whose text repeats.
func panicSite() (trace string) {
	callers := make([]uintptr, 32)
	const fromDeferred = 3
	frames := runtime.CallersFrames(callers[:runtime.Callers(fromDeferred, callers)])
	for {
		f, more := frames.Next()
		if strings.HasSuffix(f.Function, "/fuzz.guarded") || !more {
			return trace
		}
		if !strings.HasPrefix(f.Function, "runtime.") {
			trace += fmt.Sprintf("\n\t%s (%s:%d)", f.Function, f.File, f.Line)
		}
	}
}

// A watcher stands between a Handler and its Agent, and keeps the first thing that goes wrong.
type watcher struct {
	handler umad.Handler

	mu     sync.Mutex
	flaw   error
	silent bool   // the last request was left unanswered on purpose
	answer []byte // or else the data of its answer
}

func (w *watcher) verdict() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.flaw
}

func (w *watcher) ServeMAD(ctx context.Context, req, resp *umad.Message) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	asked := req.Header
	_, isAnswered := asked.Class.ResponseMethod(asked.Method)
	err, flaw := guarded(ctx, w.handler, req, resp)
	status, isStatus := errors.AsType[mad.StatusError](err)
	sendsData := err == nil || isStatus && status.Status != 0
	switch {
	case flaw != nil:
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		flaw = fmt.Errorf("the Handler took more than %v", patience)
	case isAnswered && sendsData:
		flaw = checkAnswer(&asked, resp, resp.Header.Status|status.Status)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.silent = errors.Is(err, umad.ErrNoReply)
	if sendsData {
		w.answer = bytes.Clone(resp.Data)
	}
	if w.flaw == nil {
		w.flaw = flaw
	}
	return err
}

func checkAnswer(asked *mad.Header, resp *umad.Message, status mad.Status) error {
	sent := *resp
	sent.Header.Class = asked.Class
	if _, err := sent.AppendBinary(nil); err != nil {
		return fmt.Errorf("the answer cannot be sent: %w", err)
	}
	if asked.Class.IsSM() && len(trimZeros(resp.Data)) > mad.SMDataSize && asked.Class != mad.ClassSMDirected {
		return fmt.Errorf("the answer has %d bytes, and an SMP holds %d", len(resp.Data), mad.SMDataSize)
	}
	h := &resp.Header
	if method, _ := asked.Class.ResponseMethod(asked.Method); h.Method != method && h.Method != asked.Method|mad.MethodResponseBit &&
		(h.Method != mad.MethodGetResp || status == 0) {
		return fmt.Errorf("the answer has method %v, not %v", h.Method, method)
	}
	// Two methods of the SA are answered with another record, and a redirect may be.
	changes := status.Redirect() || asked.Class == mad.ClassSA && (asked.Method == mad.MethodGetMulti || asked.Method == mad.MethodGetTraceTable)
	if h.AttributeID != asked.AttributeID && !changes {
		return fmt.Errorf("the answer has attribute %v, not %v", h.AttributeID, asked.AttributeID)
	}
	return nil
}

// direct calls the Handler as an Agent would.
func (w *watcher) direct(t *rapid.T) func(*umad.Message) error {
	return func(m *umad.Message) error {
		wire, err := m.AppendBinary(nil)
		req := umad.Message{Addr: umad.Addr{LID: 1}}
		if err == nil {
			err = req.UnmarshalBinary(wire)
		}
		if err != nil {
			return err
		}
		resp := umad.Message{Addr: req.Addr, Header: req.Header, ClassHeader: bytes.Clone(req.ClassHeader)}
		resp.Header.Method, _ = req.Header.Class.ResponseMethod(req.Header.Method)
		resp.Header.Status = 0
		_ = w.ServeMAD(t.Context(), &req, &resp)
		return nil
	}
}

func (w *watcher) acrossFabric(r *rig, b umad.Binding) func(*umad.Message) error {
	server, err := umad.NewAgent(r.Context(), r.open(r.server, umad.Features{}), b, &umad.Config{Handler: w})
	r.must(err)
	r.Cleanup(func() { _ = server.Close() })
	client := r.newClient(b, umad.Config{Timeout: 2 * patience, Retries: umad.NoRetries, BusyTimeout: -1})
	return func(req *umad.Message) error {
		w.mu.Lock()
		w.silent, w.answer = false, nil
		w.mu.Unlock()
		req.Addr = umad.Addr{LID: r.server.LID()}
		if _, isAnswered := b.Class.ResponseMethod(req.Header.Method); !isAnswered {
			defer time.Sleep(2 * patience) // for the Handler to finish
			return client.Send(r.Context(), req)
		}
		var resp umad.Message
		err := client.Do(r.Context(), req, &resp)
		w.mu.Lock()
		defer w.mu.Unlock()
		if _, isStatus := errors.AsType[mad.StatusError](err); err != nil && !isStatus {
			if w.silent {
				return nil
			}
			return err
		}
		if !bytes.Equal(trimZeros(resp.Data), trimZeros(w.answer)) {
			return errors.New("the client got other data than the Handler had written when it returned")
		}
		return nil
	}
}
