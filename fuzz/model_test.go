package fuzz_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/fuzz"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
	"pgregory.net/rapid"
)

// inFabric runs a property on a generated topology, from its first adapter.
func inFabric(t *testing.T, v fuzz.Validity, property func(t *rapid.T, topology *fabric.Topology, f *sim.Fabric, port umad.Transport)) {
	topologies := fuzz.Topologies(v)
	rapid.Check(t, func(t *rapid.T) {
		topology := topologies.Draw(t, "topology").Topology
		features := rapid.SampledFrom(everyFeatures).Draw(t, "features")
		rapid.SyncTest(t, func(t *rapid.T) {
			f := owned(sim.New(topology, nil))(t)
			property(t, topology, f, must(f.Open(0, &sim.PortConfig{Features: features}))(t))
		})
	})
}

// An endPort is a port of the topology with an address of its own.
type endPort struct {
	node      *fabric.Node
	num       mad.PortNum
	guid      mad.GUID
	lid, last mad.LID
}

// endPorts takes nothing from the simulator but the LIDs.
func endPorts(t tester, topology *fabric.Topology, f *sim.Fabric) map[fabric.End]endPort {
	ports := map[fabric.End]endPort{}
	for link := range topology.Links() {
		for _, end := range []fabric.End{link.A, link.B} {
			n, p := &topology.Nodes[end.Node], topology.EndPort(end)
			lid := must(f.Port(n.GUID.String(), end.Port))(t).LID()
			ports[end] = endPort{n, end.Port, p.GUID, lid, lid + 1<<p.LMC - 1}
		}
	}
	return ports
}

func (p endPort) owns(lid *mad.LID) bool { return lid == nil || *lid >= p.lid && *lid <= p.last }

// agrees compares each condition of a query struct with the record's field of the same name. It knows
// nothing of masks, offsets or Schemas.
func agrees(query, record any, except ...string) bool {
	q := reflect.ValueOf(query)
	for field, want := range q.Fields() {
		if want.IsNil() || slices.Contains(except, field.Name) {
			continue
		}
		have := reflect.ValueOf(record).FieldByName(field.Name)
		if !have.IsValid() {
			have = reflect.ValueOf(record).FieldByName("NodeInfo").FieldByName(field.Name)
		}
		if !have.Equal(want.Elem()) {
			return false
		}
	}
	return true
}

func sameRecords[R any](t *rapid.T, query any, got, want []R) {
	t.Helper()
	lines := func(records []R) (out []string) {
		for _, r := range records {
			out = append(out, fmt.Sprintf("%+v", r))
		}
		slices.Sort(out)
		return out
	}
	if !slices.Equal(lines(got), lines(want)) {
		t.Fatalf("%v: got %v, want %v", query, lines(got), lines(want))
	}
}

func TestGetTableEqualsAFilterOverTheTopology(t *testing.T) {
	inFabric(t, fuzz.Valid, func(t *rapid.T, topology *fabric.Topology, f *sim.Fabric, port umad.Transport) {
		c := owned(sa.NewClient(t.Context(), port, nil))(t)
		ports := endPorts(t, topology, f)
		byLID := map[mad.LID]endPort{}
		var links []sa.LinkRecord
		for end, p := range ports {
			byLID[p.lid] = p
			far := topology.Port(end).Peer
			links = append(links, sa.LinkRecord{FromLID: p.lid, FromPort: end.Port, ToLID: ports[far].lid, ToPort: far.Port})
		}
		slices.SortFunc(links, func(a, b sa.LinkRecord) int {
			return cmp.Or(cmp.Compare(a.FromLID, b.FromLID), cmp.Compare(a.FromPort, b.FromPort))
		})

		// The whole table supplies what a topology does not say, such as the revision.
		nodes := must(sa.GetTable[sa.NodeRecord](t.Context(), c, nil))(t)
		for i, r := range nodes {
			p, info := byLID[r.LID], &r.NodeInfo
			if p.node == nil || len(nodes) != len(byLID) || slices.Index(nodes, r) != i || info.NodeGUID != p.node.GUID || info.PortGUID != p.guid ||
				info.NodeType != p.node.Type || int(info.NumPorts) != p.node.NumPorts() || r.NodeDescription.String() != p.node.Description ||
				info.NodeType != smp.Switch && info.LocalPortNum != p.num {
				t.Fatalf("%+v, one of %d records, is none of the %d ports", r, len(nodes), len(byLID))
			}
		}

		stop := must(fuzz.Schedules(nil).Draw(t, "faults").Start(f))(t)
		defer stop()
		for _, generated := range rapid.SliceOfN(fuzz.Queries(fuzz.Valid, nodes...), 1, 4).Draw(t, "node queries") {
			var q sa.NodeQuery
			q.SetTemplate(generated.Template())
			sameRecords(t, generated, despiteFaults(t, stop, c, q), slices.DeleteFunc(slices.Clone(nodes), func(r sa.NodeRecord) bool {
				return !byLID[r.LID].owns(q.LID) || !agrees(q, r, "LID")
			}))
		}
		for _, generated := range rapid.SliceOfN(fuzz.Queries(fuzz.Valid, links...), 1, 4).Draw(t, "link queries") {
			var q sa.LinkQuery
			q.SetTemplate(generated.Template())
			sameRecords(t, generated, despiteFaults(t, stop, c, q), slices.DeleteFunc(slices.Clone(links), func(r sa.LinkRecord) bool {
				return !byLID[r.FromLID].owns(q.FromLID) || !byLID[r.ToLID].owns(q.ToLID) || !agrees(q, r, "FromLID", "ToLID")
			}))
		}
	})
}

// despiteFaults asks again on a mended fabric if the faults leave no answer.
func despiteFaults[R any, P mad.Ptr[R]](t *rapid.T, mend func(), c *sa.Client, q sa.Query[R]) []R {
	records, err := sa.GetTable[R, P](t.Context(), c, q)
	if err != nil {
		mend()
		records, err = sa.GetTable[R, P](t.Context(), c, q)
	}
	return must(records, err)(t)
}

// storeOf checks an sa.Server that holds any records of one type.
func storeOf[R any, P mad.Ptr[R]]() func(*rapid.T) {
	tables := rapid.SliceOfN(fuzz.Attributes[R, P](fuzz.Valid), 0, 8)
	return fuzz.SAProperty[R, P](func(t *rapid.T, port umad.Transport) []R {
		records := tables.Draw(t, "records")
		cfg := &sa.ServerConfig{Handlers: []sa.Handler{sa.HandleGet[R, P](sa.SliceSource(records))}, Wrap: fuzz.CatchPanics(t)}
		owned(sa.NewServer(t.Context(), port, cfg))(t)
		return records
	})
}

var stores = []func(*rapid.T){
	storeOf[sa.NodeRecord](), storeOf[sa.LinkRecord](), storeOf[sa.PathRecord](), storeOf[sa.PortInfoRecord](),
	storeOf[sa.MCMemberRecord](), storeOf[sa.ServiceRecord](), storeOf[sa.GUIDInfoRecord](), storeOf[sa.InformInfoRecord](),
	storeOf[sa.SMInfoRecord](), storeOf[sa.SwitchInfoRecord](), storeOf[sa.PKeyTableRecord](), storeOf[sa.PortInfoExtendedRecord](),
	storeOf[sa.SLtoVLMappingTableRecord](), storeOf[sa.VLArbitrationTableRecord](), storeOf[sa.LinearForwardingTableRecord](),
	storeOf[sa.RandomForwardingTableRecord](), storeOf[sa.MulticastForwardingTableRecord](), storeOf[sa.ServiceAssociationRecord](),
}

func anyStore(t *rapid.T) { stores[rapid.IntRange(0, len(stores)-1).Draw(t, "record type")](t) }

func TestServerEqualsTheModelForEveryRecord(t *testing.T) { rapid.Check(t, anyStore) }

func TestServerEqualsTheModelForSelectors(t *testing.T) {
	paths, members := storeOf[sa.PathRecord](), storeOf[sa.MCMemberRecord]()
	rapid.Check(t, func(t *rapid.T) {
		if rapid.Bool().Draw(t, "members") {
			members(t)
		} else {
			paths(t)
		}
	})
}

func TestDiscoveryReturnsTheTopology(t *testing.T) {
	inFabric(t, fuzz.Valid, func(t *rapid.T, topology *fabric.Topology, f *sim.Fabric, port umad.Transport) {
		c := owned(fabric.NewClient(t.Context(), port, nil))(t)
		stop := must(fuzz.Schedules(nil).Draw(t, "faults").Start(f))(t)
		defer stop()
		found, err := c.Discover(t.Context())
		if errors.Is(err, fabric.ErrPartial) || errors.Is(err, umad.ErrTimeout) {
			stop()
			found, err = c.Discover(t.Context())
		}
		if got, want := outline(must(found, err)(t)), outline(topology); !slices.Equal(got, want) {
			t.Fatalf("found %q, want %q", got, want)
		}
	})
}

// outline lists nodes and cables in an order of its own, without the help of fabric.Diff.
func outline(topology *fabric.Topology) (lines []string) {
	for _, n := range topology.Nodes {
		lines = append(lines, fmt.Sprintf("%v %v %q, %d ports, enhanced %v", n.GUID, n.Type, n.Description, n.NumPorts(), n.EnhancedPort0))
		for num, p := range n.Ports {
			if p.Linked() {
				lines = append(lines, fmt.Sprintf("%v/%d (%v, LMC %d) to %v/%d at %v %v", n.GUID, num, p.GUID, p.LMC, topology.Nodes[p.Peer.Node].GUID, p.Peer.Port, p.Width, p.Speed))
			}
		}
	}
	slices.Sort(lines)
	return lines
}

// With repeated GUIDs and LIDs, discovery returns all that it can reach or says that it could not.
func TestDiscoveryOfAFlawedFabric(t *testing.T) {
	inFabric(t, fuzz.NearlyValid, func(t *rapid.T, topology *fabric.Topology, _ *sim.Fabric, port umad.Transport) {
		found, err := owned(fabric.NewClient(t.Context(), port, nil))(t).Discover(context.Background())
		if errors.Is(err, fabric.ErrPartial) {
			if err := found.Validate(); err != nil || len(found.Failures) == 0 {
				t.Fatalf("the partial topology has %d failures: %v", len(found.Failures), err)
			}
			return
		}
		got, want := slices.Collect(must(found, err)(t).Links()), slices.Collect(topology.Links())
		if len(got) != len(want) {
			t.Fatalf("found %d of %d cables, and no error", len(got), len(want))
		}
	})
}
