//go:build record

package compat

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/ibwire/ibwire/capture"
	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/umad"
)

// writeSamples has the library write what the command cannot be made to.
func writeSamples(t *testing.T, folder string) {
	save := func(name string, write func(io.Writer) error) {
		var b bytes.Buffer
		must(0, write(&b))
		must(0, os.WriteFile(filepath.Join(folder, name), b.Bytes(), 0o666))
	}
	odd := oddTopology()
	save("odd.topo", odd.WriteText)
	save("odd.jsonl", odd.WriteJSON)
	save("changed.jsonl", changedTopology().WriteJSON)
	save("attributes.pcap", func(w io.Writer) error { return recordMADs(t.Context(), w, everyAttribute()) })
	save("odd.pcap", func(w io.Writer) error { return recordMADs(t.Context(), w, oddMADs()) })
	must(0, os.WriteFile(filepath.Join(folder, "names.map"), nameMap(), 0o666))
}

// nameMap names each node of smallTree. The first name is not UTF-8.
func nameMap() (text []byte) {
	for i, node := range smallTree().Nodes {
		if i == 0 {
			node.Description += "\xff"
		}
		text = fmt.Appendf(text, "%v \"rack %s\"\n", node.GUID, node.Description)
	}
	return text
}

// smallTree is fattree:2: host0 - leaf0 - spine0 - leaf1 - host1.
func smallTree() *fabric.Topology { return must(fabric.FatTree(2, &fabric.FatTreeConfig{Levels: 2})) }

// changedTopology differs from smallTree in every way that a diff tells apart.
func changedTopology() *fabric.Topology {
	t := smallTree()
	host0 := fabric.End{Node: 0, Port: 1}
	t.Port(host0).Speed, t.Port(t.Port(host0).Peer).Speed = mad.SpeedHDR, mad.SpeedHDR
	t.Nodes[0].Description = "renamed"
	t.Nodes[1].GUID, t.Nodes[1].Ports[1].GUID = 0x0002c90300000f20, 0x0002c90300000f21
	return t
}

// oddTopology uses every field, every kind of node, and text that needs escaping.
func oddTopology() *fabric.Topology {
	t := new(fabric.Topology)
	leaf := t.Add(smp.Switch, "leaf \"1\" #\\\n\xff\x1b[2J", 8)
	host, twin, router := t.Add(smp.CA, "nœud HCA-1", 2), t.Add(smp.CA, "twin", 1), t.Add(smp.Router, "", 1)
	end := func(node fabric.NodeID, port mad.PortNum) fabric.End { return fabric.End{Node: node, Port: port} }
	for _, link := range []fabric.Link{
		{A: end(leaf, 1), B: end(host, 1), Width: mad.Width4x, Speed: mad.SpeedXDR},
		{A: end(leaf, 2), B: end(host, 2), Width: mad.Width1x, Speed: mad.SpeedSDR},
		{A: end(leaf, 3), B: end(leaf, 4), Width: mad.Width12x, Speed: mad.SpeedNDR},
		{A: end(leaf, 5), B: end(router, 1), Width: mad.Width2x, Speed: mad.SpeedFDR10},
		{A: end(leaf, 6), B: end(twin, 1)},
	} {
		must(0, t.Connect(link))
	}
	for _, e := range []fabric.End{end(leaf, 2), end(host, 2)} {
		t.Port(e).BestWidth, t.Port(e).BestSpeed, t.Port(e).State = mad.Width4x, mad.SpeedHDR, mad.PortArmed
	}
	t.Nodes[leaf].VendorID, t.Nodes[leaf].DeviceID, t.Nodes[leaf].EnhancedPort0 = 0x2c9, 0xcb20, true
	t.Nodes[host].Name, t.Nodes[twin].GUID = "rack 1 \xfe", t.Nodes[host].GUID
	t.Port(end(leaf, 0)).LID, t.Port(end(host, 1)).LID, t.Port(end(host, 1)).LMC = 1, 4, 2
	*t.Port(end(leaf, 7)) = fabric.Port{State: mad.PortInit, Width: mad.Width8x, Speed: mad.SpeedQDR}
	t.Failures = []fabric.Failure{
		{Fault: fabric.Silent, At: end(leaf, 7), Route: smp.Direct(1, 7), Err: errors.New("timed out:\n\"twice\"")},
		{Fault: fabric.DuplicateGUID, At: end(twin, 0), Route: smp.Direct(1, 6), Err: errors.New("seen before")},
	}
	return t
}

func encode(h mad.Header, classHeader, data []byte) []byte {
	h.BaseVersion, h.ClassVersion, h.TID = 1, 1, 0x1234
	if h.Class == mad.ClassSA {
		h.ClassVersion = 2
	}
	b := append(must(h.AppendBinary(nil)), make([]byte, mad.Size-mad.HeaderSize)...)
	copy(b[mad.HeaderSize:], classHeader)
	copy(b[h.Class.DataOffset():], data)
	return b
}

// everyAttribute returns an answer that holds each attribute, and a trap with each kind of details.
func everyAttribute() (packets []umad.Packet) {
	add := func(h mad.Header, data []byte) {
		packets = append(packets, umad.Packet{Addr: umad.Addr{LID: 7, QP: 1}, Data: encode(h, nil, data)})
	}
	for _, a := range attributes() {
		if s := a.Schema(); s.ID != 0 {
			h := mad.Header{Class: s.Class, Method: mad.MethodGetResp, AttributeID: s.ID}
			if s.Class == 0 {
				h.Class = mad.ClassSA
			}
			add(h, bytes.Repeat([]byte{0x11}, s.Size))
		}
	}
	seen := map[*mad.Schema]bool{}
	for trap := range mad.Trap(1024) {
		notice := mad.Notice{IsGeneric: true, TrapNumber: trap}
		if details := smp.Details(&notice); details != nil && !seen[details.Schema()] {
			seen[details.Schema()] = true
			add(mad.Header{Class: mad.ClassSM, Method: mad.MethodTrap, AttributeID: notice.Schema().ID}, must(notice.AppendBinary(nil)))
		}
	}
	return packets
}

// oddMADs returns an unknown vendor's MAD with a GRH, a refusal, and a table that ends too soon.
func oddMADs() []umad.Packet {
	near := umad.Addr{LID: 7, QP: 1}
	far := umad.Addr{LID: 7, QP: 9, GRH: umad.GRH{RemoteGID: must(mad.ParseGID("fec0::2:c903:0:21"))}}
	const noRMPP, oui = "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00", "\x00\x12\x34\x56"
	const firstOfTwoSegments = "\x01\x01\x03\x00\x00\x00\x00\x01\x00\x00\x01\xb8"
	return []umad.Packet{
		{Addr: far, Data: encode(mad.Header{Class: 0x4e, Method: mad.MethodSend, AttributeID: 0xff77}, []byte(noRMPP+oui), []byte("data"))},
		{Addr: near, Data: encode(mad.Header{Class: mad.ClassPerf, Method: mad.MethodGetResp, Status: 0x0c, AttributeID: 0xff77}, nil, nil)},
		{Addr: near, Data: encode(mad.Header{Class: mad.ClassSA, Method: mad.MethodGetTableResp, AttributeID: 0xff77}, []byte(firstOfTwoSegments), nil)},
	}
}

func recordMADs(ctx context.Context, w io.Writer, packets []umad.Packet) error {
	recorder := must(capture.NewRecorder(ctx, unpluggedPort{}, w, &capture.RecorderConfig{KeepKeys: true}))
	conn := must(recorder.Bind(ctx, umad.Binding{}))
	for _, p := range packets {
		must(0, conn.Send(ctx, &p))
	}
	return recorder.Close()
}

// An unpluggedPort has just what a Recorder needs, and drops what it is sent.
type unpluggedPort struct{ umad.Transport }

func (unpluggedPort) Info(context.Context) (umad.LocalPort, error) {
	return umad.LocalPort{LID: 1, GIDs: []mad.GID{must(mad.ParseGID("fe80::2:c903:0:11"))}}, nil
}
func (unpluggedPort) Bind(context.Context, umad.Binding) (umad.Conn, error) {
	return unpluggedConn{}, nil
}
func (unpluggedPort) Close() error { return nil }

type unpluggedConn struct{ umad.Conn }

func (unpluggedConn) Send(context.Context, *umad.Packet) error { return nil }
func (unpluggedConn) Features() umad.Features                  { return umad.Features{} }
