package fabric

import (
	"context"
	"fmt"
)

// ResolveAllForChange is [Client.ResolveAll] for a caller that will change what it finds. It returns every
// cabled port of a host, and for any other target the one port that [Client.ResolveForChange] finds. With an
// error it returns no ports. A name costs up to two discoveries.
//
// A host is refused with [ErrAmbiguous] if discovery may have missed one of its ports. So it is if two of its
// adapters have one description, as in hosts that were cloned, unless [Config.Names] names both.
func (c *Client) ResolveAllForChange(ctx context.Context, target Target) ([]Location, error) {
	if target.Name != "" {
		switch ports, err := c.ResolveAll(ctx, target); {
		case ports == nil:
			return nil, err
		case err != nil:
			return nil, fmt.Errorf("%w: not all of %v may have been seen; give its ports by GUID: %s", ErrAmbiguous, target, err.Error())
		case hasNamesakes(ports):
			return nil, fmt.Errorf("%w: %v has adapters with the same description, and may be two hosts; give its ports by GUID",
				ErrAmbiguous, target)
		case len(ports) > 1:
			return ports, nil
		}
	}
	at, err := c.ResolveForChange(ctx, target)
	if err != nil {
		return nil, err
	}
	return []Location{at}, nil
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
