package smp

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/ibwire/ibwire/internal/wire"
	"github.com/ibwire/ibwire/mad"
)

// MaxHops is the length of the longest directed route.
const MaxHops = 63

// ErrTooManyHops is wrapped by the error for a route of more than [MaxHops].
var ErrTooManyHops = errors.New("a directed route holds at most 63 hops")

// A Route is the way to a node: by LID, by a list of exit ports, or by LID to a
// switch and by exit ports from there. The zero Route is the local node.
// Routes are comparable.
type Route struct {
	lid   mad.LID
	byLID bool
	hops  uint8 // MaxHops+1 for any longer route
	ports [MaxHops]mad.PortNum
}

// Direct returns the route that leaves each node by the next of ports, the local
// node first. It needs no subnet manager.
func Direct(ports ...mad.PortNum) Route { return Route{}.Append(ports...) }

// ByLID returns the route to the port with a LID.
func ByLID(lid mad.LID) Route { return Route{lid: lid, byLID: true} }

// Append returns r extended through more exit ports. A route that grows past
// [MaxHops] fails [Route.Validate], and so every request.
func (r Route) Append(ports ...mad.PortNum) Route {
	if r.hops <= MaxHops {
		copy(r.ports[r.hops:], ports)
	}
	r.hops = uint8(min(int(r.hops)+len(ports), MaxHops+1))
	return r
}

// LID returns where the LID-routed part ends, and whether there is one.
func (r Route) LID() (mad.LID, bool) { return r.lid, r.byLID }

// Hops returns the number of exit ports, or MaxHops+1 if there are too many.
func (r Route) Hops() int { return int(r.hops) }

// Ports returns a copy of the exit ports.
func (r Route) Ports() []mad.PortNum { return r.ports[:min(r.hops, MaxHops)] }

// Equal reports whether r == other.
func (r Route) Equal(other Route) bool { return r == other }

// Validate reports why r cannot be sent.
func (r Route) Validate() error {
	switch {
	case r.hops > MaxHops:
		return ErrTooManyHops
	case r.byLID && !r.lid.IsUnicast():
		return fmt.Errorf("LID %v is not the address of a port", r.lid)
	}
	return nil
}

// String returns "7" for a LID, "0,1,3" for a directed route, "dr:0" for the
// local node, and "7:0,1,3" for both.
func (r Route) String() string {
	var text []byte
	switch {
	case r.byLID && r.hops == 0:
		return r.lid.String()
	case r.byLID:
		text = append([]byte(r.lid.String()), ':')
	case r.hops == 0:
		return "dr:0"
	}
	text = append(text, '0')
	for _, port := range r.Ports() {
		text = strconv.AppendUint(append(text, ','), uint64(port), 10)
	}
	if r.hops > MaxHops {
		text = append(text, ",..."...)
	}
	return string(text)
}

// ParseRoute parses what [Route.String] returns. Numbers may be hex after "0x",
// and "dr:" may stand before any directed route.
func ParseRoute(s string) (Route, error) {
	r, err := parseRoute(s)
	if err == nil {
		err = r.Validate()
	}
	if err != nil {
		return Route{}, fmt.Errorf("invalid route %q: %w", s, err)
	}
	return r, nil
}

func parseRoute(s string) (Route, error) {
	start, path, hasPath := strings.Cut(s, ":")
	if !hasPath && strings.Contains(s, ",") {
		start, path, hasPath = "dr", s, true
	}
	var r Route
	if !hasPath || !strings.EqualFold(start, "dr") {
		lid, err := mad.ParseLID(start)
		if r = ByLID(lid); err != nil || !hasPath {
			return r, err
		}
	}
	hops := strings.Split(path, ",")
	if hops[0] != "0" {
		return r, errors.New("a directed route starts with 0, as in 0,1,3")
	}
	for _, hop := range hops[1:] {
		port, err := wire.ParseUint(hop, 8)
		if err != nil {
			return r, fmt.Errorf("port %w", err)
		}
		r = r.Append(mad.PortNum(port))
	}
	return r, nil
}

// MarshalText returns the text of String.
func (r Route) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText parses what ParseRoute does.
func (r *Route) UnmarshalText(text []byte) error {
	parsed, err := ParseRoute(string(text))
	if err == nil {
		*r = parsed
	}
	return err
}
