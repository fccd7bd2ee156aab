package pma

import (
	"context"
	"errors"
	"math"
	"math/bits"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

// Total reads the sum over a node's ports. An agent with [CapAllPortSelect] adds them up
// itself. From any other, Total reads ports 1 to numPorts, which is that of smp.NodeInfo,
// and fails if one of them does. A counter that is saturated on any port is so in the sum.
func (c *Client) Total(ctx context.Context, to umad.Addr, numPorts uint8) (Counters, error) {
	caps, err := c.cachedCapabilities(ctx, to)
	switch {
	case err != nil:
		return Counters{}, err
	case caps.mask&CapAllPortSelect != 0:
		return c.Counters(ctx, to, AllPorts)
	case numPorts == 0 || mad.PortNum(numPorts) == AllPorts:
		return Counters{}, errors.New("pma: Total needs the node's number of ports, from 1 to 254")
	}
	total := Counters{supported: caps.supported()}
	for port := range mad.PortNum(numPorts) {
		one, err := c.Counters(ctx, to, port+1)
		if err != nil {
			return Counters{}, err
		}
		total.saturated |= one.saturated
		for counter, value := range one.All() {
			var carry uint64
			if total.values[counter], carry = bits.Add64(total.values[counter], value, 0); carry != 0 {
				total.values[counter] = math.MaxUint64
				total.saturated |= 1 << counter
			}
		}
	}
	return total, nil
}
