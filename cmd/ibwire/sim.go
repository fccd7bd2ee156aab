package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/transport/ibsim"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

func (a *app) sim(c *command) action {
	c.Example = "  ibwire --sim fattree:8 sim serve"
	c.AddCommand(a.command("serve", 0, 0, "Offer the --sim fabric to other programs, as ibsim does", a.serve))
	return func(context.Context, []string) error { return usagef("the only command of sim is serve") }
}

func (a *app) serve(c *command) action {
	c.Long = `Offer the --sim fabric on the ibsim sockets named by IBSIM_SOCKNAME, to C tools
that preload libumad2sim and to "ibwire --ibsim". Prints "ready" once the sockets
are bound, and runs until it is interrupted.`
	c.Example = `  ibwire --sim fattree:8 sim serve &
  ibsim-run ibnetdiscover
  ibwire --ibsim sa NodeRecord`
	noSM := c.Flags().Bool("no-sm", false, "leave the fabric unconfigured, for a subnet manager of your own")
	flap := c.flapFlag()
	return func(ctx context.Context, _ []string) error {
		switch {
		case a.flags.sim == "":
			return usagef("sim serve needs --sim, as in --sim fattree:8")
		case a.flags.pcap != "":
			return usagef("--pcap records one port, and sim serve has many; give it to an 'ibwire --ibsim' client")
		case a.mKey != 0 || a.smKey != 0: // any local process can attach, and the SA would show it the keys
			a.diag.printf("warning: sim serve ignores IBWIRE_M_KEY and IBWIRE_SM_KEY, as its clients could read them")
			a.mKey, a.smKey = 0, 0
		}
		own, err := a.startSimulator(*noSM)
		if err != nil {
			return err
		}
		server, err := ibsim.NewServer(func(_ context.Context, node string) (umad.Transport, error) {
			if node == "" {
				return a.openSimulated(own)
			}
			port, err := a.simulator.Port(node, 0)
			if err != nil {
				return nil, err
			}
			return a.openSimulated(port.GUID())
		}, &ibsim.ServerConfig{Socket: a.getenv("IBSIM_SOCKNAME"), Timeout: a.agent.Timeout, Logger: a.agent.Logger})
		if err != nil {
			return err
		}
		a.onClose(server.Close)
		if err := a.startFlapping(ctx, *flap); err != nil {
			return err
		}
		a.out.linef("ready")
		_ = a.out.flush() // a failure cancels ctx
		<-ctx.Done()
		return nil
	}
}

// startSimulator builds the fabric of --sim. It returns the GUID of the port that --from and --port choose,
// or without them 0, for the first adapter.
func (a *app) startSimulator(noSM bool) (mad.GUID, error) {
	s, err := a.readSimulated()
	if err != nil {
		return 0, err
	}
	s.Topology.ApplyNames(a.names)
	cfg := &sim.Config{Faults: a.faults, NoSM: noSM, MKey: a.mKey, SMKey: a.smKey, Logger: a.agent.Logger}
	if a.replaying = s.HasAnswers(); a.replaying {
		a.simulator, err = sim.FromSnapshot(s, cfg)
		a.moveBaseline(s.Time)
	} else {
		a.simulator, err = a.simulate(s.Topology, cfg)
	}
	if err != nil {
		return 0, err
	}
	a.onClose(a.simulator.Close)
	if a.flags.from == "" {
		return 0, nil
	}
	port, err := a.simulator.Port(a.flags.from, mad.PortNum(a.flags.port))
	if err != nil {
		return 0, err
	}
	a.warnOfUnreachable(s, port)
	return port.GUID(), nil
}

// readSimulated makes a fat tree, or reads a topology, a snapshot or a .db_csv.
func (a *app) readSimulated() (*fabric.Snapshot, error) {
	shape, isTree := strings.CutPrefix(a.flags.sim, "fattree:")
	if !isTree {
		return readInput(a, a.flags.sim, fabric.ReadSnapshotFile)
	}
	radixText, levelsText, hasLevels := strings.Cut(shape, "x")
	if !hasLevels {
		levelsText = "2"
	}
	radix, radixErr := strconv.Atoi(radixText)
	levels, levelsErr := strconv.Atoi(levelsText)
	if radixErr != nil || levelsErr != nil || levels == 0 {
		return nil, usagef("--sim %q: want fattree:RADIX or fattree:RADIXxLEVELS, as in fattree:8 or fattree:20x3", a.flags.sim)
	}
	t, err := fabric.FatTree(radix, &fabric.FatTreeConfig{Levels: levels})
	return &fabric.Snapshot{Topology: t}, usage(err)
}

// readInput accepts a file that says it is partial, and has the command's result count as partial too.
func readInput[T any](a *app, path string, read func(path string) (T, error)) (T, error) {
	a.inputs = append(a.inputs, path)
	content, err := read(path)
	if errors.Is(err, fabric.ErrPartial) {
		a.diag.printf("warning: %v", err)
		a.partialInput, err = path, nil
	}
	return content, err
}

// moveBaseline has --since give rates over the time between two files. A replay is read now, whenever it was
// saved, so the baseline moves forward as far. There are no rates unless it is known to be the earlier one.
func (a *app) moveBaseline(saved time.Time) {
	if a.baseline == nil {
		return
	}
	age := time.Since(saved)
	for _, n := range a.baseline.Nodes {
		for i := range n.Ports {
			if read := &n.Ports[i].CountersTime; saved.IsZero() || !read.Before(saved) {
				*read = time.Time{}
			} else if !read.IsZero() {
				*read = read.Add(age)
			}
		}
	}
}

// warnOfUnreachable does for the port of --from what reading the file has done for the default one.
func (a *app) warnOfUnreachable(s *fabric.Snapshot, port sim.Port) {
	for i, n := range s.Topology.Nodes {
		at := fabric.End{Node: fabric.NodeID(i), Port: port.Num()}
		if int(at.Port) >= len(n.Ports) || s.Topology.EndPort(at).GUID != port.GUID() || at == s.Local {
			continue
		}
		if err := s.Topology.CheckReach(at); err != nil {
			a.diag.printf("warning: %s: %v", a.flags.sim, err)
			a.partialInput = a.flags.sim
		}
		return
	}
}

func (a *app) openSimulated(guid mad.GUID) (umad.Transport, error) {
	asKernel := a.flags.rmpp == "kernel"
	t, err := a.simulator.Open(guid, &sim.PortConfig{Features: umad.Features{Retry: asKernel, RMPP: asKernel}})
	if err != nil {
		return nil, err
	}
	return t, nil
}

const flapInterval = time.Second

func (c *command) flapFlag() *string {
	return c.Flags().String("flap", "", "with --sim, pull and restore the cable of `NODE[:PORT]` in turn, once a second")
}

// startFlapping gives a simulated fabric something to report.
func (a *app) startFlapping(ctx context.Context, where string) error {
	if where == "" {
		return nil
	}
	node, num := where, uint64(0)
	if i := strings.LastIndex(where, ":"); i > 0 {
		if n, err := strconv.ParseUint(where[i+1:], 10, 8); err == nil {
			node, num = where[:i], n
		}
	}
	port, err := a.simulator.Port(node, mad.PortNum(num))
	if err != nil {
		return fmt.Errorf("--flap: %w", err)
	}
	if port.Peer() == (sim.Port{}) {
		return fmt.Errorf("--flap: port %d of %q has no cable; name another as NODE:PORT", port.Num(), node)
	}
	ctx, cancel := context.WithCancel(ctx)
	var flapping sync.WaitGroup
	flapping.Go(func() {
		for n := 0; pause(ctx, flapInterval) == nil; n++ {
			if err := []func() error{port.Unplug, port.Plug}[n%2](); err != nil {
				a.diag.printf("--flap: %v", err)
				return
			}
		}
	})
	a.onClose(func() error {
		cancel()
		flapping.Wait()
		return nil
	})
	return nil
}

// pause waits for d, or returns ctx's error.
func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}
