package main

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/umad"
)

var (
	portLabels = []string{"guid", "node", "port"}

	sweepUp      = desc("up", "Whether the last sweep reached the fabric.")
	sweepTime    = desc("sweep_timestamp_seconds", "When the last sweep ended.")
	sweepLength  = desc("sweep_duration_seconds", "How long the last sweep took.")
	failureCount = desc("discovery_failures", "Places that discovery could not read; 0 means that it saw the whole fabric.")
	nodeInfo     = desc("node_info", "A node that answered.", "guid", "node", "type")
	portState    = portDesc("port_state", "The logical state: 1 Down, 2 Initialize, 3 Armed, 4 Active.")
	portReadable = portDesc("port_counters_up", "Whether the port's counters could be read.")
	saturated    = portDesc("port_counter_saturated", "A counter that is stuck at its maximum.", "counter")
	linkInfo     = portDesc("link_info", "The cable on a port.", "peer_guid", "peer_node", "peer_port", "width", "speed")
	linkRate     = portDesc("link_rate_bytes_per_second", "The link's nominal rate.")
	linkDegraded = portDesc("link_degraded", "Whether the link is narrower or slower than both ends support.")
)

func desc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("infiniband_"+name, help, labels, nil)
}

func portDesc(name, help string, labels ...string) *prometheus.Desc {
	return desc(name, help, slices.Concat(portLabels, labels)...)
}

var wordStart = regexp.MustCompile(`([a-z0-9])([A-Z])`)

// counterDesc names SymbolErrorCounter infiniband_port_symbol_error_total, and so on.
func counterDesc(c pma.Counter) *prometheus.Desc {
	name := strings.TrimSuffix(strings.TrimPrefix(c.String(), "Port"), "Counter")
	name = strings.ToLower(wordStart.ReplaceAllString(name, "${1}_${2}"))
	if c == pma.PortXmitData || c == pma.PortRcvData {
		name += "_bytes"
	}
	return portDesc("port_"+name+"_total", "The port's "+c.String()+".")
}

// A collector serves the metrics of the last sweep. Scrapes never touch the fabric, so a dead node
// cannot make one time out, and many scrapers are no more load than one.
type collector struct {
	open func(context.Context) (umad.Transport, error)
	cfg  fabric.Config
	last atomic.Pointer[snapshot]
}

type snapshot struct {
	start, end time.Time
	topology   *fabric.Topology // nil if the sweep failed
	readings   []fabric.Reading
}

func (c *collector) sweep(ctx context.Context) (err error) {
	s := &snapshot{start: time.Now()}
	s.topology, s.readings, err = c.read(ctx)
	s.end = time.Now()
	c.last.Store(s)
	return err
}

// read opens the port anew each time, and so outlives a driver reload.
func (c *collector) read(ctx context.Context) (*fabric.Topology, []fabric.Reading, error) {
	transport, err := c.open(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer transport.Close()
	client, err := fabric.NewClient(ctx, transport, &c.cfg)
	if err != nil {
		return nil, nil, err
	}
	defer client.Close()
	t, partial := client.Discover(ctx)
	if t == nil {
		return nil, nil, partial
	}
	readings, err := client.Counters(ctx, t)
	if err != nil && !errors.Is(err, fabric.ErrPartial) {
		return nil, nil, err
	}
	return t, readings, errors.Join(partial, err)
}

// Describe sends nothing: which counters exist depends on the fabric.
func (*collector) Describe(chan<- *prometheus.Desc) {}

func (c *collector) Collect(ch chan<- prometheus.Metric) {
	gauge := func(d *prometheus.Desc, value float64, labels ...string) {
		ch <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, labels...)
	}
	s := c.last.Load()
	t := s.topology
	gauge(sweepUp, oneIf(t != nil))
	gauge(sweepTime, float64(s.end.Unix()))
	gauge(sweepLength, s.end.Sub(s.start).Seconds())
	if t == nil {
		return
	}
	gauge(failureCount, float64(len(t.Failures)))

	guids, names := nodeLabels(t)
	labelsOf := func(e fabric.End) []string { return []string{guids[e.Node], names[e.Node], strconv.Itoa(int(e.Port))} }
	for i, n := range t.Nodes {
		gauge(nodeInfo, 1, guids[i], names[i], n.Type.String())
		for num := 1; num < len(n.Ports); num++ {
			p, labels := n.Ports[num], labelsOf(fabric.End{Node: fabric.NodeID(i), Port: mad.PortNum(num)})
			if p.State != 0 {
				gauge(portState, float64(p.State), labels...)
			}
			if p.Linked() {
				gauge(linkInfo, 1, slices.Concat(labels, labelsOf(p.Peer), []string{p.Width.String(), p.Speed.String()})...)
				gauge(linkRate, float64(p.Width.Lanes())*p.Speed.Gbps()*1e9/8, labels...)
				gauge(linkDegraded, oneIf(p.BestWidth != 0 || p.BestSpeed != 0), labels...)
			}
		}
	}
	descs := map[pma.Counter]*prometheus.Desc{}
	for _, r := range s.readings {
		labels := labelsOf(r.At)
		if gauge(portReadable, oneIf(r.Err == nil), labels...); r.Err != nil {
			continue
		}
		for counter, value := range r.Counters.All() {
			if descs[counter] == nil {
				descs[counter] = counterDesc(counter)
			}
			ch <- prometheus.MustNewConstMetric(descs[counter], prometheus.CounterValue, float64(value), labels...)
			if r.Counters.Saturated(counter) {
				gauge(saturated, 1, slices.Concat(labels, []string{counter.String()})...)
			}
		}
	}
}

// nodeLabels guards against the two things that would fail a whole scrape: a label that is not UTF-8,
// and two nodes with the same labels.
func nodeLabels(t *fabric.Topology) (guids, names []string) {
	copies := map[mad.GUID]int{}
	for _, n := range t.Nodes {
		guid := n.GUID.String()
		if copies[n.GUID]++; copies[n.GUID] > 1 {
			guid += "-" + strconv.Itoa(copies[n.GUID])
		}
		guids, names = append(guids, guid), append(names, mad.Printable(cmp.Or(n.Name, n.Description)))
	}
	return guids, names
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
