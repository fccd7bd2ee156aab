package fabric

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ibwire/ibwire/internal/prose"
	"github.com/ibwire/ibwire/mellanox"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/umad"
)

// checkFirmware gives one finding for each PSID whose nodes run several versions. It is at a node with the rarest.
func (k *judge) checkFirmware() {
	byPSID := map[mellanox.PSID]map[mellanox.Version][]NodeID{}
	for i, n := range k.s.Nodes {
		info := n.GeneralInfo
		if !k.needsFirmware(NodeID(i)) {
			continue
		}
		if info == nil || info.PSID == (mellanox.PSID{}) {
			k.verdict.UnknownFirmware++
			continue
		}
		if byPSID[info.PSID] == nil {
			byPSID[info.PSID] = map[mellanox.Version][]NodeID{}
		}
		byPSID[info.PSID][info.Firmware()] = append(byPSID[info.PSID][info.Firmware()], NodeID(i))
	}
	for psid, nodes := range byPSID {
		if len(nodes) == 1 {
			continue
		}
		versions := slices.SortedFunc(maps.Keys(nodes), func(a, b mellanox.Version) int {
			return cmp.Or(cmp.Compare(len(nodes[a]), len(nodes[b])), cmp.Compare(nodes[a][0], nodes[b][0]))
		})
		text := nameFew(versions, len(versions), func(v mellanox.Version) string {
			return fmt.Sprintf("%v on %s", v, prose.Count(len(nodes[v]), "node"))
		})
		k.addNode(MixedFirmware, End{Node: nodes[versions[0]][0]}, "the boards with PSID %v run %s; this node has the first", psid, text)
	}
}

// needsFirmware picks the nodes that have firmware of their own, and gave their counters.
func (k *judge) needsFirmware(id NodeID) bool {
	n, at := &k.t.Nodes[id], k.t.portToAsk(id, k.shared)
	return (n.Type != smp.CA || n.IsHost()) && k.t.hasVendorClass(id) && k.s.Port(at).PerfClassPortInfo != nil
}

// readFirmwareIfOffered reads the versions into s, unless a few nodes that are asked first give none.
//
// That spares a fabric with vendor keys a refusal and a trap from every node. The first few run no
// subnet manager, for the reason given at readFirmware.
func (c *call) readFirmwareIfOffered(s *Snapshot, wanted func(NodeID) bool) error {
	const firstFew = 4
	all := s.Topology.nodesWhere(wanted)
	withoutSM := slices.DeleteFunc(slices.Clone(all), func(id NodeID) bool { return s.Nodes[id].runsSM() })
	var few []NodeID
	for i := range min(firstFew, len(withoutSM)) {
		few = append(few, withoutSM[i*len(withoutSM)/min(firstFew, len(withoutSM))])
	}
	ctx := c.ctx
	wait := max(250*time.Millisecond, c.client.cfg.Agent.Timeout)
	c.ctx = umad.WithTries(ctx, umad.Tries{Timeout: wait, MaxTimeout: wait, Retries: 1}) // silence is the usual refusal
	answers, err := c.readHardware(s.Topology, few, false)
	if c.ctx = ctx; err != nil || !slices.ContainsFunc(answers, func(h Hardware) bool { return h.GeneralInfo != nil }) {
		return err
	}
	answers, err = c.readHardware(s.Topology, all, false)
	for i, h := range answers {
		s.Nodes[all[i]].GeneralInfo = h.GeneralInfo
	}
	return err
}
