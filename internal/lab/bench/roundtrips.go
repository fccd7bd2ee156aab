package main

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/internal/lab"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

func roundTrips(r *run) {
	text := lab.FatTree(r, 14, 2)
	simulated := closing(r, must(sim.New(must(fabric.Read(strings.NewReader(text))), nil)))
	ours, theirs := closing(r, must(simulated.Open(0, nil))), attach(r, lab.Start(r, text))
	total := size(r, 64_000, 3_200)
	for _, c := range []struct {
		how    string
		rate   func(r *run, t umad.Transport, window, total int) float64
		window int
		target target
	}{
		{"on a Conn", connRate, 1, atLeast(10)},
		{"on a Conn", connRate, 32, atLeast(10)},
		{"through smp.Client", clientRate, 1, atLeast(10)},
		{"through smp.Client", clientRate, 32, atLeast(10)},
		{"through smp.Pipeline", pipelineRate, 32, atLeast(10)},
	} {
		rate := medians(
			func() float64 { return c.rate(r, ours, c.window, 10*total) },
			func() float64 { return c.rate(r, theirs, c.window, total) })
		r.ratio(fmt.Sprintf("NodeInfo %s, %d in flight, against ibsim", c.how, c.window), rate[0], rate[1], "/s", c.target)
	}
}

// connRate keeps the window full from one goroutine, so that it measures the simulator.
func connRate(r *run, t umad.Transport, window, total int) float64 {
	conn := must(t.Bind(r.ctx, umad.Binding{Class: mad.ClassSMDirected, Version: 1}))
	defer conn.Close()
	var node smp.NodeInfo
	m := umad.Message{
		Header: mad.Header{
			BaseVersion: mad.BaseVersion, Class: mad.ClassSMDirected, ClassVersion: 1,
			Method: mad.MethodGet, AttributeID: node.Schema().ID, ClassSpecific: 1, // one hop
		},
		ClassHeader: must((&mad.DirectedHeader{DrSLID: mad.PermissiveLID, DrDLID: mad.PermissiveLID}).AppendBinary(nil)),
		Data:        append(make([]byte, mad.SMDataSize), 0, 1), // out of port 1
	}
	request := umad.Packet{Addr: umad.Addr{LID: mad.PermissiveLID}, Data: must(m.AppendBinary(nil)), Timeout: time.Minute}
	var response umad.Packet
	return float64(total) / seconds(func() {
		for i := range total + window {
			if i >= window {
				r.check(conn.Recv(r.ctx, &response))
				r.check(response.Err)
				r.check(node.UnmarshalBinary(response.Data[mad.ClassSMDirected.DataOffset():][:mad.SMDataSize]))
				if node.NodeType != smp.Switch {
					r.Fatalf("the neighbour is a %v", node.NodeType)
				}
			}
			if i < total {
				m.Header.TID++
				must(m.Header.AppendBinary(request.Data[:0]))
				r.check(conn.Send(r.ctx, &request))
			}
		}
	})
}

func clientRate(r *run, t umad.Transport, window, total int) float64 {
	c := must(smp.NewClient(r.ctx, t, &smp.Config{Agent: umad.Config{Window: window}}))
	defer c.Close()
	errs := make([]error, window)
	took := seconds(func() {
		var asking sync.WaitGroup
		for i := range window {
			asking.Go(func() {
				var node smp.NodeInfo
				route := smp.Direct(1)
				for range total / window {
					if err := c.Do(r.ctx, mad.MethodGet, route, 0, &node); err != nil {
						errs[i] = err
						return
					}
				}
				if node.NodeType != smp.Switch {
					errs[i] = fmt.Errorf("the neighbour is a %v", node.NodeType)
				}
			})
		}
		asking.Wait()
	})
	r.check(errors.Join(errs...))
	return float64(total) / took
}

func pipelineRate(r *run, t umad.Transport, window, total int) float64 {
	c := must(smp.NewClient(r.ctx, t, &smp.Config{Agent: umad.Config{Window: window}}))
	defer c.Close()
	pipeline, nodes, route := smp.NewPipeline[*smp.NodeInfo](r.ctx), make([]smp.NodeInfo, window), smp.Direct(1)
	defer pipeline.Close()
	return float64(total) / seconds(func() {
		for i := range nodes {
			pipeline.Start(c, mad.MethodGet, route, 0, &nodes[i], &nodes[i])
		}
		for started := window; pipeline.Len() > 0; started++ {
			node := must(pipeline.Next())
			if node.NodeType != smp.Switch {
				r.Fatalf("the neighbour is a %v", node.NodeType)
			}
			if started < total {
				pipeline.Start(c, mad.MethodGet, route, 0, node, node)
			}
		}
	})
}
