package fabric

import (
	"slices"
	"strings"

	"github.com/ibwire/ibwire/internal/textio"
	"github.com/ibwire/ibwire/mad"
)

// HostName returns the name of the computer that an adapter is in: the first word of its mapped name, or
// else of its description, so "gpu07" for "gpu07 mlx5_0". It returns "" if the node is in no computer, or
// if its description is still the factory's or says "localhost".
func (n *Node) HostName() string {
	name := n.label()
	if end := strings.IndexFunc(name, textio.IsBlank); end >= 0 {
		name = name[:end]
	}
	if !n.IsHost() || n.Name == "" && isPlaceholder(name, n.Description) {
		return ""
	}
	return name
}

// isPlaceholder reports whether a description was set before its host had a name.
func isPlaceholder(firstWord, description string) bool {
	host, _, _ := strings.Cut(strings.ToLower(firstWord), ".")
	return host == "localhost" || host == "(none)" ||
		strings.Contains(description, "Mellanox Technologies") || strings.HasPrefix(description, "QLogic Infiniband")
}

// hostPorts returns the cabled ports of the host with a name. It returns nil if there is no such host, or
// if the name is a node's own: a whole description, or a mapped name that no other adapter of a host shares.
func (t *Topology) hostPorts(name string) (ports []End) {
	for i := 0; name != "" && i < len(t.Nodes); i++ {
		n := &t.Nodes[i]
		inHost := n.HostName() == name
		if n.Description == name || n.Name == name && !inHost {
			return nil
		}
		for num, p := range n.Ports {
			if inHost && p.Linked() {
				ports = append(ports, End{NodeID(i), mad.PortNum(num)})
			}
		}
	}
	if len(ports) > 0 && t.Nodes[ports[0].Node].Name == name && ports[0].Node == ports[len(ports)-1].Node {
		return nil // the name of one adapter
	}
	slices.SortStableFunc(ports, func(a, b End) int { return strings.Compare(t.Nodes[a.Node].Description, t.Nodes[b.Node].Description) })
	return ports
}
