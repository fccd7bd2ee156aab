package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/ibping"
	"github.com/ibwire/ibwire/internal/echo"
	"github.com/ibwire/ibwire/internal/localport"
	"github.com/ibwire/ibwire/internal/prose"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

// A pinger speaks our own echo protocol, or that of the stock ibping.
type pinger struct {
	*app
	size, count int
	interval    time.Duration
	ibping      bool
}

func (a *app) ping(c *command) action {
	c.Long = `Send bytes to a port that runs "ibwire ping --serve", and check what comes back.
More than one MAD holds goes by RMPP. With --sim every port answers.

With --ibping it speaks the protocol of the stock ibping instead, in either role:
the answer is the server's host name, and there is no --size.

` + targetHelp + `
On RoCE it must be a GID.

With --rmpp kernel and no --timeout, a long ping waits from 10 s up, by its size.

The exit status is 1 if no ping came back or any came back changed, and 3 if
only some came back. Otherwise it is 1 if a --count above 0 was interrupted.`
	c.Example = `  ibwire --sim fattree:8 ping host9
  ibwire --sim fattree:8 --faults loss=0.05 ping host9 --size 100000 --count 1
  ibwire --sim fattree:8 ping --ibping host9
  ibwire ping --serve`
	p := &pinger{app: a}
	c.Flags().IntVarP(&p.size, "size", "s", 64, "send this many `BYTES`, up to 32 MiB")
	c.Flags().IntVarP(&p.count, "count", "c", 3, "send `N` pings; 0 goes on until interrupted")
	c.Flags().DurationVarP(&p.interval, "interval", "i", 200*time.Millisecond, "wait this `DURATION` between pings")
	c.Flags().BoolVar(&p.ibping, "ibping", false, "speak the protocol of the stock ibping")
	serve := c.Flags().Bool("serve", false, "answer pings until interrupted")
	return func(ctx context.Context, args []string) error {
		switch {
		case *serve == (len(args) == 1):
			return usagef("ping takes either a TARGET or --serve")
		case p.ibping && c.given("size"):
			return usagef("--size does not go with --ibping, whose pings carry no bytes")
		case *serve && a.flags.sim != "":
			return usagef("no other program can reach a --sim fabric, and every port in it answers 'ping TARGET';\n" +
				"to serve in a shared one, use 'sim serve' and --ibsim")
		case *serve:
			return p.serve(ctx)
		case p.size < 0 || p.size > echo.MaxSize:
			return usagef("--size must be from 0 to %d", echo.MaxSize)
		case p.count < 0 || p.interval < 0:
			return usagef("--count and --interval must not be negative")
		}
		return p.run(ctx)
	}
}

// listen answers pings on t. An empty host means this machine's name.
func (p *pinger) listen(ctx context.Context, t umad.Transport, host string, onPing func()) (server *umad.Agent, err error) {
	if p.ibping {
		cfg := ibping.ServerConfig{Agent: p.agent, Host: host, IsSM: p.flags.ibsim, OnPing: func(umad.Addr) { onPing() }}
		server, err = ibping.Serve(ctx, t, &cfg)
	} else {
		server, err = echo.Serve(ctx, t, &echo.Config{Agent: p.agent, IsSM: p.flags.ibsim, OnPing: onPing})
	}
	if err == nil {
		p.onClose(server.Close)
	}
	return server, err
}

func (p *pinger) serve(ctx context.Context) error {
	t, err := p.connect(ctx)
	if err != nil {
		return err
	}
	var answered atomic.Int64
	server, err := p.listen(ctx, t, "", func() { answered.Add(1) })
	if err != nil {
		return err
	}
	port, err := t.Info(ctx)
	if err != nil {
		return err
	}
	where := umad.Addr{LID: port.LID, GRH: umad.GRH{RemoteGID: firstGID(port)}}
	p.diag.printf("answering pings on %s port %d, at %v", port.Device, port.Port, where)
	select {
	case <-ctx.Done():
		p.diag.printf("answered %s", prose.Count(int(answered.Load()), "ping"))
		return nil
	case <-server.Done():
		return server.Err()
	}
}

// find returns the target's address. In a simulated fabric it also has the target answer pings.
func (p *pinger) find(ctx context.Context) (umad.Addr, error) {
	finder, err := p.connectFabric(ctx)
	if err != nil {
		return umad.Addr{}, err
	}
	addr, err := finder.ResolveAddr(ctx, p.targets[0])
	if err != nil || p.simulator == nil {
		return addr, err
	}
	at, err := finder.Resolve(ctx, fabric.Target{LID: addr.LID})
	if err != nil {
		return addr, err
	}
	t, err := p.openSimulated(at.Endpoint.PortGUID)
	if err != nil {
		return addr, err
	}
	p.onClose(t.Close)
	_, err = p.listen(ctx, t, cmp.Or(at.Endpoint.NodeDescription, "unnamed"), func() {})
	return addr, err
}

// dial returns a function that sends one ping. Only the reply of the stock protocol has a Host.
func (p *pinger) dial(ctx context.Context, to umad.Addr, cfg umad.Config) (func() (ibping.Reply, error), error) {
	if p.ibping {
		client, err := ibping.NewClient(ctx, p.port, &ibping.Config{Agent: cfg})
		if err != nil {
			return nil, err
		}
		p.onClose(client.Close)
		p.size = 0
		return func() (ibping.Reply, error) { return client.Ping(ctx, to) }, nil
	}
	client, err := echo.NewClient(ctx, p.port, &echo.Config{Agent: cfg})
	if err != nil {
		return nil, err
	}
	p.onClose(client.Close)
	if p.agent.Timeout == 0 && p.size > echo.MaxInOneMAD {
		ctx = umad.WithTries(ctx, umad.Tries{TransferTimeout: echoTime(p.size)})
	}
	return func() (ibping.Reply, error) {
		took, err := client.Ping(ctx, to, p.size)
		return ibping.Reply{RoundTrip: took}, err
	}, nil
}

// echoTime is how long size bytes may take to come back where the kernel does
// RMPP, and takes 2 s to repeat each lost segment.
func echoTime(size int) time.Duration {
	const perByte, lossPerByte, mostLoss = 10 * time.Microsecond, 200 * time.Microsecond, 30 * time.Second
	return 10*time.Second + time.Duration(size)*perByte + min(time.Duration(size)*lossPerByte, mostLoss)
}

// replyJSON is the answer to one ping.
type replyJSON struct {
	Sequence int
	LID      mad.LID `json:",omitzero"`
	GID      mad.GID `json:",omitzero"`
	Size     int
	Seconds  float64
	Host     string `json:",omitempty"` // with --ibping
}

func (p *pinger) run(ctx context.Context) error {
	// Few retries are asked for to show the pings that get lost, which must not fail the lookup.
	const fewestForLookup = 3
	cfg := p.briefAgent()
	if p.agent.Retries < fewestForLookup {
		p.agent.Retries = 0 // the default
	}
	addr, err := p.find(ctx)
	if err != nil {
		return err
	}
	p.diag.endProgress()
	ping, err := p.dial(ctx, addr, cfg)
	if err != nil {
		return err
	}

	var tally pingTally
	for n := 1; p.count == 0 || n <= p.count; n++ {
		if n > 1 && pause(ctx, p.interval) != nil {
			break
		}
		reply, err := ping()
		if ctx.Err() != nil {
			break
		}
		tally.add(reply.RoundTrip, err)
		switch {
		case errors.Is(err, umad.ErrTimeout):
			p.diag.printf("ping %d: %v", n, localport.Of(p.port).Tables(ctx).WhySilent(err, addr.PKey))
		case err != nil:
			p.diag.printf("ping %d: %v", n, err)
		case p.flags.json:
			p.out.json(replyJSON{n, addr.LID, addr.GRH.RemoteGID, p.size, reply.RoundTrip.Seconds(), reply.Host})
		case p.ibping:
			p.out.linef("pong from %s (%v): seq=%d time=%s", reply.Host, addr, n, milliseconds(reply.RoundTrip))
		default:
			p.out.linef("%s from %v: seq=%d time=%s", prose.Count(p.size, "byte"), addr, n, milliseconds(reply.RoundTrip))
		}
		_ = p.out.flush() // a failure cancels ctx
		if _, fatal := errors.AsType[*umad.FatalError](err); fatal {
			break
		}
	}
	return p.summarize(ctx, tally)
}

type pingTally struct {
	sent, answered, corrupt int
	least, most, total      time.Duration
}

func (t *pingTally) add(took time.Duration, err error) {
	t.sent++
	if errors.Is(err, echo.ErrCorrupt) {
		t.corrupt++
	}
	if err != nil {
		return
	}
	if t.answered++; t.answered == 1 {
		t.least = took
	}
	t.least, t.most, t.total = min(t.least, took), max(t.most, took), t.total+took
}

func (p *pinger) summarize(ctx context.Context, t pingTally) error {
	if !p.flags.json && t.answered > 0 {
		p.out.linef("%d of %d answered; min %s, mean %s, max %s", t.answered, t.sent,
			milliseconds(t.least), milliseconds(t.total/time.Duration(t.answered)), milliseconds(t.most))
	}
	switch {
	case t.sent == 0:
		return ctx.Err()
	case t.corrupt > 0:
		return fmt.Errorf("%d of %s came back with other bytes", t.corrupt, prose.Count(t.sent, "ping"))
	case t.answered == 0 && p.ibping:
		return errors.New("no ping came back; the target must run 'ibping -S' or 'ibwire ping --serve --ibping'")
	case t.answered == 0:
		return errors.New("no ping came back; the target must run 'ibwire ping --serve'")
	case t.answered < t.sent:
		return partialf("%d of %s did not come back", t.sent-t.answered, prose.Count(t.sent, "ping"))
	case t.sent < p.count:
		return ctx.Err()
	}
	return nil
}

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.3f ms", d.Seconds()*1000) }
