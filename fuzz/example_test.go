package fuzz_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"testing"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/fuzz"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
	"pgregory.net/rapid"
)

func ExampleNewPeer() {
	ctx := context.Background()
	topology, err := fabric.FatTree(4, nil)
	if err != nil {
		log.Fatal(err)
	}
	f, err := sim.New(topology, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer f.Close()
	port, err := f.Open(0, nil)
	if err != nil {
		log.Fatal(err)
	}

	// To a client on this Peer, the SA seems to cut its first table short.
	peer, err := fuzz.NewPeer(port, &fuzz.PeerConfig{Misbehavior: fuzz.TableWithoutRMPP, Count: 1})
	if err != nil {
		log.Fatal(err)
	}
	c, err := sa.NewClient(ctx, peer, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	for range 2 {
		nodes, err := sa.GetTable[sa.NodeRecord](ctx, c, nil)
		fmt.Println(len(nodes), "records, malformed:", errors.Is(err, mad.ErrMalformed))
	}
	// Output:
	// 0 records, malformed: true
	// 14 records, malformed: false
}

func ExampleQueries() {
	link := sa.LinkRecord{FromLID: 7, FromPort: 1, ToLID: 9, ToPort: 12}
	misses := fuzz.Queries(fuzz.Valid, link).Filter(func(q sa.Query[sa.LinkRecord]) bool {
		return !q.Template().Matches(&link)
	})
	q := misses.Example(1) // in a property, call Draw
	fmt.Println(q)
	// Output:
	// LinkRecord with ToLID=1 (outside the mask: FromLID=7 FromPort=1 ToPort=12)
}

func ExampleSAProperty() {
	_ = func(t *testing.T) { // a test function
		rapid.Check(t, fuzz.SAProperty(func(t *rapid.T, port umad.Transport) []sa.NodeRecord {
			nodes := rapid.SliceOf(fuzz.Attributes[sa.NodeRecord](fuzz.Valid)).Draw(t, "nodes")
			server, err := sa.NewServer(t.Context(), port, &sa.ServerConfig{
				Handlers: []sa.Handler{sa.HandleGet(sa.SliceSource(nodes))},
				Wrap:     fuzz.CatchPanics(t),
			})
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { server.Close() })
			return nodes
		}))
	}
}

func ExampleHandlerProperty() {
	binding := umad.Binding{Class: 0x30, OUI: 0x001405, Methods: []mad.Method{mad.MethodGet}}
	property := fuzz.HandlerProperty(binding, func(*rapid.T) umad.Handler {
		return umad.HandlerFunc(func(_ context.Context, req, resp *umad.Message) error {
			resp.Data = append(resp.Data, req.Data...)
			return nil
		})
	})
	_ = func(t *testing.T) { rapid.Check(t, property) }         // a test function
	_ = func(f *testing.F) { f.Fuzz(rapid.MakeFuzz(property)) } // or a fuzz target
}
