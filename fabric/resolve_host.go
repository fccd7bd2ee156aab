package fabric

import (
	"context"
	"fmt"
	"slices"
)

// ResolveAll is [Client.Resolve] for a target that may be a host's name, as [Node.HostName] gives it. That
// stands for every cabled port of the host's adapters. If discovery was partial, a host may have more, and
// the error beside its ports wraps [ErrPartial].
func (c *Client) ResolveAll(ctx context.Context, target Target) ([]Location, error) {
	call := c.newCall(ctx)
	defer call.end()
	if ports, err := call.resolveHost(target); ports != nil || err != nil {
		return ports, err
	}
	return onlyLocation(call.resolve(target))
}

// ResolveForChange is [Client.ResolveAll] for a caller that will change what it finds, and so must not get
// another node. All but a directed route cost a discovery. With an error it returns no ports.
//
// If the discovery is partial, a name or a LID is refused with [ErrAmbiguous], as the node that was meant may be
// the one that did not answer. A GUID still resolves. A host is also refused if two of its adapters have one
// description, as in hosts that were cloned, unless [Config.Names] names both.
func (c *Client) ResolveForChange(ctx context.Context, target Target) ([]Location, error) {
	if target.isDirected() {
		return c.ResolveAll(ctx, target)
	}
	call := c.newCall(ctx)
	defer call.end()
	switch ports, err := call.resolveHost(target); {
	case ports == nil && err == nil:
		return onlyLocation(call.search(target, (*discovery).findCertain))
	case ports != nil && err != nil:
		return nil, fmt.Errorf("%w: not all of %v may have been seen; give its ports by GUID: %s", ErrAmbiguous, target, err.Error())
	case hasNamesakes(ports):
		return nil, fmt.Errorf("%w: %v has adapters with the same description, and may be two hosts; give its ports by GUID",
			ErrAmbiguous, target)
	default:
		return ports, err
	}
}

func onlyLocation(at stop, err error) ([]Location, error) {
	if err != nil {
		return nil, err
	}
	return []Location{at.Location}, nil
}

// resolveHost returns nothing if the target is no host's name. An error beside ports says that there may be more.
func (c *call) resolveHost(target Target) (all []Location, err error) {
	if target.Name == "" {
		return nil, nil
	}
	if c.found, err = c.discover(scope{}); err != nil {
		return nil, target.explain(err)
	}
	for _, port := range c.found.hostPorts(target.Name) {
		at, err := c.search(target, func(*discovery, Target) (End, error) { return port, nil })
		if err != nil {
			return nil, err
		}
		all = append(all, at.Location)
	}
	if all != nil && slices.ContainsFunc(c.found.Failures, Failure.mayHide) {
		return all, c.found.partial()
	}
	return all, nil
}

// hasNamesakes reports whether two adapters have one description, and either has no mapped name.
func hasNamesakes(ports []Location) bool {
	seen := map[string]Endpoint{}
	for _, port := range ports {
		at := port.Endpoint
		if other, ok := seen[at.NodeDescription]; ok && other.NodeGUID != at.NodeGUID && (other.Name == "" || at.Name == "") {
			return true
		}
		seen[at.NodeDescription] = at
	}
	return false
}
