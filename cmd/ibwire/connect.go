package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/ibwire/ibwire/capture"
	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/internal/prose"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/transport/ibsim"
	"github.com/ibwire/ibwire/transport/ibumad"
	"github.com/ibwire/ibwire/transport/lasting"
	"github.com/ibwire/ibwire/umad"
)

const simHint = "to try ibwire without hardware, add --sim fattree:8"

// connect opens the port that the flags choose, until the command is over.
func (a *app) connect(ctx context.Context) (umad.Transport, error) {
	if err := a.readMKeys(); err != nil {
		return nil, err
	}
	t, err := a.openPort(ctx)
	if err != nil {
		return nil, err
	}
	if a.port = t; a.flags.pcap != "" {
		if a.port, err = a.record(ctx, t); err != nil {
			return nil, errors.Join(fmt.Errorf("--pcap: %w", err), t.Close())
		}
	}
	a.onClose(a.port.Close)
	if a.flags.verbose {
		if port, err := t.Info(ctx); err == nil {
			a.log.Info("attached", "device", port.Device, "port", port.Port, "state", port.State, "lid", port.LID, "sm", port.SM)
		}
	}
	return a.port, nil
}

func (a *app) readMKeys() (err error) {
	dir := a.flags.mKeys
	if dir == "" {
		return nil
	}
	if info, err := os.Stat(dir); err != nil {
		return fmt.Errorf("--m-keys: %w", err)
	} else if !info.IsDir() {
		return usagef("--m-keys: %s is a file; want OpenSM's cache folder, which holds guid2mkey and neighbors", dir)
	}
	if a.portKeys, err = fabric.ReadMKeys(os.DirFS(dir)); err != nil {
		return fmt.Errorf("--m-keys %s: %w", dir, err)
	}
	for _, name := range []string{"guid2mkey", "neighbors", "guid2lid", "guid2vskey", "guid2pmkey", "guid2cckey"} {
		a.inputs = append(a.inputs, filepath.Join(dir, name))
	}
	return nil
}

// classKey returns the key that --m-keys has for a class at an address, or else otherwise.
func (a *app) classKey(class mad.Class, to umad.Addr, otherwise mad.Key) mad.Key {
	if a.portKeys != nil {
		if key, ok := a.portKeys(fabric.MKeyQuery{Class: class, LID: to.LID}); ok {
			return key
		}
	}
	return otherwise
}

// openPort gives an endless command a port that goes on when its adapter is reset or comes back.
func (a *app) openPort(ctx context.Context) (t umad.Transport, err error) {
	switch {
	case a.flags.sim != "":
		own, err := a.startSimulator(false)
		if err != nil {
			return nil, err
		}
		open := func(context.Context, mad.GUID) (umad.Transport, error) { return a.openSimulated(own) }
		if a.endless.Load() {
			return lasting.Open(ctx, &lasting.Config{Open: open})
		}
		return open(ctx, 0)
	case a.flags.ibsim:
		node := cmp.Or(a.flags.from, a.getenv("SIM_HOST"))
		return ibsim.Open(ctx, &ibsim.Config{Socket: a.getenv("IBSIM_SOCKNAME"), Node: node, Logger: a.agent.Logger})
	case a.endless.Load():
		t, err = lasting.Open(ctx, &lasting.Config{Port: *a.localConfig()})
	default:
		t, err = ibumad.Open(ctx, a.localConfig())
	}
	if err != nil {
		return nil, fmt.Errorf("%w\n%s", err, simHint)
	}
	return t, nil
}

func (a *app) localConfig() *ibumad.Config {
	return &ibumad.Config{
		Device: a.flags.device, Port: mad.PortNum(a.flags.port), KernelRMPP: a.flags.rmpp == "kernel", Logger: a.agent.Logger,
		SysDir: a.sysDir, DevDir: a.devDir,
	}
}

func (a *app) record(ctx context.Context, t umad.Transport) (*capture.Recorder, error) {
	if target, err := os.Stat(a.flags.pcap); err == nil && target.Mode().IsRegular() {
		for _, input := range append(a.inputs, a.flags.nameMap) {
			if source, err := os.Stat(input); err == nil && os.SameFile(source, target) {
				return nil, usagef("recording would overwrite the input %s", input)
			}
		}
	}
	file, err := a.createCapture(ctx)
	if err != nil {
		return nil, err
	}
	return capture.NewRecorder(ctx, t, file, nil)
}

// connectSA is connect with a client for the SA.
func (a *app) connectSA(ctx context.Context) (*sa.Client, error) {
	t, err := a.connect(ctx)
	if err != nil {
		return nil, err
	}
	c, err := sa.NewClient(ctx, t, &sa.Config{Agent: a.agent, SMKey: a.smKey})
	if err != nil {
		return nil, err
	}
	a.onClose(func() error {
		a.log.Info("SA traffic", "stats", c.Stats())
		if err := c.Close(); err != nil {
			a.diag.printf("warning: %v", err) // the result stands
		}
		return nil
	})
	return c, nil
}

// briefAgent is a.agent for requests that are answered at once. A simulator
// answers far sooner than the library's defaults allow for, and may be told to
// lose far more.
func (a *app) briefAgent() umad.Config {
	cfg := a.agent
	// A longer --timeout keeps the backoff and the retries, or it would give up sooner.
	if brief := 50*time.Millisecond + 8*a.faults.Delay; a.flags.sim != "" && (cfg.Timeout == 0 || cfg.Timeout >= brief) {
		cfg.Timeout = cmp.Or(cfg.Timeout, brief)
		cfg.MaxTimeout = max(cfg.Timeout, time.Second)
		cfg.Retries = cmp.Or(cfg.Retries, 7)
	}
	return cfg
}

// connectFabric is connect with a client for the jobs that span the fabric.
func (a *app) connectFabric(ctx context.Context) (*fabric.Client, error) {
	t, err := a.connect(ctx)
	if err != nil {
		return nil, err
	}
	return a.fabricClient(ctx, t, func(p fabric.Progress) {
		a.diag.progressf("%s, %s, %s", prose.Count(p.Nodes, "node"), prose.Count(p.Links, "link"), prose.Count(p.Requests, "request"))
	})
}

// onFabric makes the action of a command that has nothing to check before it connects.
func (a *app) onFabric(job func(context.Context, *fabric.Client) error) action {
	return func(ctx context.Context, _ []string) error {
		client, err := a.connectFabric(ctx)
		if err != nil {
			return err
		}
		return job(ctx, client)
	}
}

func (a *app) fabricClient(ctx context.Context, t umad.Transport, progress func(fabric.Progress)) (*fabric.Client, error) {
	c, err := fabric.NewClient(ctx, t, &fabric.Config{
		Agent: a.briefAgent(), MKey: a.mKey, MKeys: a.portKeys, PKey: a.pkey, Names: a.names, Progress: progress,
	})
	if err != nil {
		return nil, err
	}
	a.onClose(func() error {
		a.log.Info("fabric traffic", "stats", c.Stats())
		return c.Close()
	})
	return c, nil
}
