package fabric

import (
	"context"
	"fmt"

	"github.com/ibwire/ibwire/mad"
)

// ResolveAllForChange is [Client.ResolveForChange] for a target that may be a host's name, and then stands
// for all its cabled ports. A host is refused with [ErrAmbiguous] if discovery may have missed one of them,
// or if two of its adapters have one description, as in hosts that were cloned.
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

// hasNamesakes reports whether two adapters have one description and no mapped name.
func hasNamesakes(ports []Location) bool {
	seen := map[string]mad.GUID{}
	for _, port := range ports {
		at := port.Endpoint
		if other, ok := seen[at.NodeDescription]; ok && other != at.NodeGUID && at.Name == "" {
			return true
		}
		seen[at.NodeDescription] = at.NodeGUID
	}
	return false
}
