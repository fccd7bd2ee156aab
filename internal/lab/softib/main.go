//go:build linux

// Softib is the hardware behind the softib kernel module: it runs ibwire's simulator, and shows some
// of its nodes to the kernel as InfiniBand adapters. It runs inside the guest that ib-vm starts.
//
//	softib serve [FLAG]... [NODE]...   start the fabric, with an adapter for each node
//	softib COMMAND [ARGUMENT]...       change the running fabric; see control.go
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"log/slog"
	"math"
	"net"
	"os"
	"strings"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/transport/sim"
)

const socketPath = "/tmp/softib.socket"

func main() {
	var err error
	switch {
	case len(os.Args) < 2:
		err = errors.New(usage)
	case os.Args[1] == "serve":
		err = serve(os.Args[2:])
	default:
		err = request(os.Args[1:])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "softib:", err)
		os.Exit(1)
	}
}

// serve prints "ready" and closes standard output once the adapters exist.
func serve(args []string) error {
	log.SetFlags(log.Lmicroseconds)
	l := lab{adapters: map[string]*adapter{}}
	if err := l.reset(args); err != nil {
		return err
	}
	listener, err := net.Listen("unix", socketPath)
	if err != nil {
		return err
	}
	fmt.Println("ready")
	os.Stdout.Close()
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		text, _ := io.ReadAll(conn)
		words := strings.Split(string(text), "\x00")
		if err := l.run(conn, words[0], words[1:]...); err != nil {
			fmt.Fprint(conn, "\x00", err)
		}
		conn.Close()
	}
}

// reset replaces the fabric and its adapters.
func (l *lab) reset(args []string) error {
	flags := flag.NewFlagSet("softib", flag.ContinueOnError)
	source := flags.String("sim", "fattree:4", "topology file, fattree:RADIX or fattree:RADIXxLEVELS")
	noSM := flags.Bool("no-sm", false, "leave the fabric unconfigured")
	lmc := flags.Uint("lmc", 0, "LMC that the built-in SM gives to adapters")
	if err := flags.Parse(args); err != nil {
		return err
	}
	topology, err := load(*source)
	if err != nil {
		return err
	}
	drops := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug}))
	f, err := sim.New(topology, &sim.Config{NoSM: *noSM, LMC: uint8(min(*lmc, math.MaxUint8)), Logger: drops})
	if err != nil {
		return err
	}
	for _, a := range l.adapters {
		a.close()
	}
	clear(l.adapters)
	if l.fabric != nil {
		l.fabric.Close()
	}
	l.fabric = f
	for _, node := range flags.Args() {
		if err := l.run(io.Discard, "attach", node); err != nil {
			return err
		}
	}
	return nil
}

// request sends a command to the server, which answers with its output and, if it failed, a NUL
// and the error's text.
func request(words []string) error {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socketPath})
	if err != nil {
		return err
	}
	defer conn.Close()
	fmt.Fprint(conn, strings.Join(words, "\x00"))
	_ = conn.CloseWrite()
	text, err := io.ReadAll(conn)
	output, failure, failed := strings.Cut(string(text), "\x00")
	fmt.Print(output)
	if failed {
		return errors.New(failure)
	}
	return err
}

func load(source string) (*fabric.Topology, error) {
	shape, ok := strings.CutPrefix(source, "fattree:")
	if !ok {
		return fabric.ReadFile(source)
	}
	radix, levels := 0, 2
	if n, _ := fmt.Sscanf(shape, "%dx%d", &radix, &levels); n == 0 {
		return nil, fmt.Errorf("%q is not fattree:RADIX or fattree:RADIXxLEVELS", source)
	}
	return fabric.FatTree(radix, &fabric.FatTreeConfig{Levels: levels})
}
