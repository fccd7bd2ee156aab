// Ownattribute defines an attribute outside ibwire, in fan.go. It puts the attribute on
// simulated nodes, queries it, and decodes a capture of that traffic. Its tests serve
// the attribute from a port and fuzz the server.
//
//	go generate && go run .
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/ibwire/ibwire/capture"
	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/gsi"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

func main() {
	if err := run(context.Background(), os.Stdout, new(bytes.Buffer)); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, pcap *bytes.Buffer) error {
	topology, err := fabric.FatTree(4, nil)
	if err != nil {
		return err
	}
	f, err := sim.New(topology, nil)
	if err != nil {
		return err
	}
	defer f.Close()
	leaf, err := f.Port("leaf1", 0)
	if err != nil {
		return err
	}
	if err := leaf.SetAttribute(0, 0, &Fan{Percent: 40, RPM: 5200, Unlock: unlock}); err != nil {
		return err
	}
	port, err := f.Open(0, nil) // on hardware, ibumad.Open
	if err != nil {
		return err
	}
	own, err := mad.NewCatalog(Schemas()...)
	if err != nil {
		return err
	}
	recorder, err := capture.NewRecorder(ctx, port, pcap, &capture.RecorderConfig{Catalog: own})
	if err != nil {
		return err
	}
	if err := errors.Join(query(ctx, out, recorder, umad.Addr{LID: leaf.LID()}), recorder.Close()); err != nil {
		return err
	}
	return decode(out, capture.NewReader(bytes.NewReader(pcap.Bytes()), &capture.ReaderConfig{Catalog: own}))
}

func query(ctx context.Context, out io.Writer, port umad.Transport, to umad.Addr) error {
	client, err := gsi.NewClient(ctx, port, gsi.BindingOf[Fan](), nil)
	if err != nil {
		return err
	}
	defer client.Close()
	fan, err := gsi.Get[Fan](ctx, client, to, 0)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "%d rpm at %d%%, key %v\n", fan.RPM, fan.Percent, fan.Unlock)
	return err
}

func decode(out io.Writer, r *capture.Reader) error {
	for {
		m, err := r.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		} else if m.Err != nil {
			return m.Err
		}
		fields, err := mad.AppendJSON(nil, m.Attribute)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%v %s %s\n", m.Header.Method, m.Schema().Name, fields)
	}
}
