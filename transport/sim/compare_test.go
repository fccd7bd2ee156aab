package sim_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/umad"
)

// fields are patterns for the ends of the names that a comparison leaves out, as in "PortInfo.MTUCap".
type fields []string

func (f fields) and(more ...string) fields { return slices.Concat(f, more) }

// ibsimDevice is what differs because ibsim models another device than ours.
var ibsimDevice = fields{
	`CapabilityMask2?`, `MTUCap`, `NeighborMTU`, `PathRecord\.MTU`, `RespTimeValue`, `LinkWidth(Supported|Enabled)`,
	`LinkSpeed(Ext)?(Supported|Enabled)`, `LinearFDBCap`, `(In|Out)boundEnforcementCap`, `EnhancedPort0`,
	`LocalPhyErrors`, `OverrunErrors`, `SubnetTimeOut`, `PartitionEnforcement(In|Out)bound`, // ibsim ignores a Set of these
}

// ibsimPortZero is what else differs on a switch's port 0, which ibsim runs at 4x SDR.
var ibsimPortZero = fields{`LinkSpeed(Ext)?Active`, `PathRecord\.Rate`}

// openSMPolicy is what an SM is free to choose, and OpenSM chooses otherwise.
var openSMPolicy = fields{
	`M_KeyLeasePeriod`, `HOQLife`, `VLStallCount`, `ActCount`, `SMInfo\.Priority`,
	`PortInfoRecord\.PortInfo\.LocalPortNum`, // the port by which the sweep came in
	`LinearForwardingTable\.Ports`,           // which of the shortest routes; see hopCounts
	`MulticastForwardingTable\.PortMasks`,    // which tree
	`P_KeyTableRecord\.BlockNum`,             // OpenSM sends it in its host's byte order
}

// withoutQoS is what OpenSM shows as zeros unless it is run with -Q.
var withoutQoS = fields{`VLs`, `Entries\[\d+\]\.\w+`}

func schemaOf(class mad.Class, id mad.AttributeID) *mad.Schema {
	if class == mad.ClassSMDirected {
		class = mad.ClassSM
	}
	for _, s := range slices.Concat(smp.Schemas(), pma.Schemas(), sa.Schemas(), mad.Schemas()) {
		if s.ID == id && (s.Class == class || s.Class == 0) {
			return s
		}
	}
	panic(fmt.Sprint("no schema for ", class, id))
}

// describer returns a function that lists the fields of an attribute that are not left out.
func describer(s *mad.Schema, leftOut fields) func(wire []byte) []string {
	skip := regexp.MustCompile(`(^|\.)(` + strings.Join(leftOut, "|") + `)(\[\d+\])?$`)
	kept := slices.DeleteFunc(slices.Collect(s.Leaves()), func(f mad.Field) bool { return skip.MatchString(s.Name + "." + f.Name) })
	return func(wire []byte) []string {
		padded := make([]byte, s.Size)
		copy(padded, wire)
		return each(kept, func(f mad.Field) string { return f.Name + "=" + f.Format(padded) })
	}
}

// records splits an SA's answer, and returns nothing for a refusal.
func records(response []byte) [][]byte {
	const offsetStride = 44
	data := response[mad.ClassSA.DataOffset():]
	stride := 8 * int(binary.BigEndian.Uint16(response[offsetStride:]))
	switch {
	case binary.BigEndian.Uint16(response[4:]) != 0 || len(data) == 0:
		return nil
	case mad.Method(response[3]) != mad.MethodGetTableResp:
		return [][]byte{data}
	}
	return slices.Collect(slices.Chunk(data[:len(data)/stride*stride], stride))
}

// sameRecords compares two SA answers apart from their order. onPortZero is also left out of the
// records about a switch's port 0.
func (s subnet) sameRecords(t *testing.T, got, want []byte, leftOut, onPortZero fields) {
	t.Helper()
	g, w := headerOf(umad.Packet{Data: got}), headerOf(umad.Packet{Data: want})
	equal(t, "status", g.Status, w.Status)
	equal(t, "method", g.Method, w.Method)
	schema := schemaOf(mad.ClassSA, w.AttributeID)
	describe, describePortZero := describer(schema, leftOut), describer(schema, leftOut.and(onPortZero...))
	text := func(response []byte) [][]string {
		all := each(records(response), func(wire []byte) []string {
			record := schema.New()
			check(record.UnmarshalBinary(wire))
			switch r := record.(type) {
			case *sa.PortInfoRecord:
				if r.PortInfo.PortState == mad.PortDown { // OpenSM keeps nothing else of such a port
					return []string{fmt.Sprint(r.EndportLID, r.PortNum, r.PortInfo.PortState, r.PortInfo.PhysState)}
				}
				if r.PortNum == 0 {
					return describePortZero(wire)
				}
			case *sa.PathRecord:
				if s.isSwitch(r.SGID) || s.isSwitch(r.DGID) {
					return describePortZero(wire)
				}
			}
			return describe(wire)
		})
		slices.SortFunc(all, slices.Compare)
		return all
	}
	gotText, wantText := text(got), text(want)
	if len(gotText) != len(wantText) {
		t.Errorf("got %d records, want %d", len(gotText), len(wantText))
	}
	for i := range min(len(gotText), len(wantText)) {
		if !slices.Equal(gotText[i], wantText[i]) {
			equal(t, fmt.Sprint("record ", i), gotText[i], wantText[i])
			return
		}
	}
}

func (s subnet) isSwitch(gid mad.GID) bool { return s.port(gid.GUID().String(), 0).Num() == 0 }

// hopCounts follows a table of LinearForwardingTableRecords from each switch to each LID, in a
// topology that has those LIDs. A route that ends elsewhere has -1 hops.
func hopCounts(topology *fabric.Topology, table []byte) map[[2]mad.LID]int {
	routes := map[[2]mad.LID]mad.PortNum{}
	for _, wire := range records(table) {
		var r sa.LinearForwardingTableRecord
		check(r.UnmarshalBinary(wire))
		for i, out := range r.LinearForwardingTable.Ports {
			if out != smp.NoPort {
				routes[[2]mad.LID{r.LID, mad.LID(64*int(r.BlockNum) + i)}] = out
			}
		}
	}
	counts := map[[2]mad.LID]int{}
	for route := range routes {
		at := fabric.End{Node: fabric.NodeID(slices.IndexFunc(topology.Nodes, func(n fabric.Node) bool { return n.Ports[0].LID == route[0] }))}
		for topology.Nodes[at.Node].Type == smp.Switch && counts[route] < 64 {
			if at.Port = routes[[2]mad.LID{topology.EndPort(at).LID, route[1]}]; at.Port == 0 {
				break
			}
			at = topology.Port(at).Peer
			counts[route]++
		}
		if end := topology.EndPort(at); end.LID>>end.LMC != route[1]>>end.LMC {
			counts[route] = -1
		}
	}
	return counts
}

// copyLIDs gives the topology's ports the LIDs in a table of NodeRecords.
func copyLIDs(topology *fabric.Topology, nodeRecords []byte) {
	lids := map[mad.GUID]mad.LID{}
	for _, wire := range records(nodeRecords) {
		var r sa.NodeRecord
		check(r.UnmarshalBinary(wire))
		lids[r.NodeInfo.PortGUID] = r.LID
	}
	for _, n := range topology.Nodes {
		for i := range n.Ports {
			n.Ports[i].LID = lids[n.Ports[i].GUID]
		}
	}
}

// replay sends a request that a C tool made, byte for byte, and returns the whole response.
func (s subnet) replay(from string, to mad.LID, request []byte) []byte {
	s.t.Helper()
	h := headerOf(umad.Packet{Data: request})
	t := s.openWith(from, umad.Features{Retry: true, RMPP: true})
	defer t.Close()
	c := s.bind(t, umad.Binding{Class: h.Class, Version: h.ClassVersion})
	p := umad.Packet{Addr: umad.Addr{LID: to}, Data: bytes.Clone(request[:min(len(request), mad.Size)]), Timeout: 10 * time.Second}
	if !h.Class.IsSM() {
		p.Addr.QP = 1
	}
	check(c.Send(s.ctx, &p))
	check(c.Recv(s.ctx, &p))
	check(p.Err)
	return p.Data
}
