// Agent is a vendor-class server that stores notes, and a client for it.
//
//	agent -sim NOTE                   run both ends on a simulated fabric
//	agent [-device NAME] -serve       serve on a local port until interrupted
//	agent [-device NAME] -to ADDRESS [NOTE]
//
// The client stores NOTE, if given, and prints what the server then holds.
// ADDRESS is a LID, or on RoCE a GID.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/transport/ibumad"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

func main() {
	simulate := flag.Bool("sim", false, "run a server and a client on a simulated fabric")
	serving := flag.Bool("serve", false, "serve until interrupted")
	to := flag.String("to", "", "the server's LID or GID")
	device := flag.String("device", "", "the local device (default: the first active InfiniBand port)")
	flag.Parse()
	note := strings.Join(flag.Args(), " ")

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	var err error
	switch {
	case *simulate:
		err = runSimulated(ctx, os.Stdout, note)
	case *serving:
		err = runServer(ctx, os.Stdout, *device)
	case *to != "":
		err = runClient(ctx, os.Stdout, *device, *to, note)
	default:
		flag.Usage()
		os.Exit(2)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "agent:", err)
		os.Exit(1)
	}
}

func runServer(ctx context.Context, out io.Writer, device string) error {
	t, err := ibumad.Open(ctx, &ibumad.Config{Device: device})
	if err != nil {
		return err
	}
	defer t.Close()
	server, err := serve(ctx, t)
	if err != nil {
		return err
	}
	defer server.Close()
	fmt.Fprintln(out, "ready")
	select {
	case <-ctx.Done():
		return nil
	case <-server.Done(): // the device failed or was removed
		return server.Err()
	}
}

func runClient(ctx context.Context, out io.Writer, device, to, note string) error {
	var addr umad.Addr
	var err error
	if strings.Contains(to, ":") {
		addr.GRH.RemoteGID, err = mad.ParseGID(to)
	} else {
		addr.LID, err = mad.ParseLID(to)
	}
	if err != nil {
		return err
	}
	t, err := ibumad.Open(ctx, &ibumad.Config{Device: device})
	if err != nil {
		return err
	}
	defer t.Close()
	return converse(ctx, out, t, addr, note)
}

func runSimulated(ctx context.Context, out io.Writer, note string) error {
	topology, err := fabric.FatTree(4, nil)
	if err != nil {
		return err
	}
	f, err := sim.New(topology, nil)
	if err != nil {
		return err
	}
	defer f.Close() // closes its Transports too
	far, err := f.Port("host7", 0)
	if err != nil {
		return err
	}
	clientPort, clientErr := f.Open(0, nil)
	serverPort, serverErr := f.Open(far.GUID(), nil)
	if err := errors.Join(clientErr, serverErr); err != nil {
		return err
	}
	server, err := serve(ctx, serverPort)
	if err != nil {
		return err
	}
	defer server.Close()
	return converse(ctx, out, clientPort, umad.Addr{LID: far.LID()}, note)
}

// converse is the same on every transport.
func converse(ctx context.Context, out io.Writer, t umad.Transport, server umad.Addr, note string) error {
	const slot = 0
	c, err := dial(ctx, t, server)
	if err != nil {
		return err
	}
	defer c.Close()
	if note != "" {
		if err := c.set(ctx, slot, []byte(note)); err != nil {
			return err
		}
	}
	held, err := c.get(ctx, slot)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "%v holds %q\n", server, held)
	return err
}
