package cm

import (
	"encoding/binary"
	"fmt"
	"net/netip"
)

// Endpoints are the IP addresses and ports that a request of librdmacm, or of the kernel's
// RDMA CM, is between. The ServiceID holds the port space and the destination's port, and
// the first 36 bytes of PrivateData the rest. The application's own data follows them.
type Endpoints struct {
	PortSpace           PortSpace
	Source, Destination netip.AddrPort
}

// String returns text such as "TCP 10.0.0.1:40000 > 10.0.0.2:7471".
func (e Endpoints) String() string {
	return fmt.Sprintf("%v %v > %v", e.PortSpace, e.Source, e.Destination)
}

// Endpoints returns the request's IP addresses, and false if it has none.
func (r *REQ) Endpoints() (Endpoints, bool) { return readEndpoints(r.ServiceID, r.PrivateData[:]) }

// SetEndpoints sets ServiceID and the start of PrivateData. The addresses must be of one
// IP version, and lose their zones. After an error r is unchanged.
func (r *REQ) SetEndpoints(e Endpoints) error { return e.write(&r.ServiceID, r.PrivateData[:]) }

// Endpoints is like [REQ.Endpoints].
func (r *SIDRREQ) Endpoints() (Endpoints, bool) { return readEndpoints(r.ServiceID, r.PrivateData[:]) }

// SetEndpoints is like [REQ.SetEndpoints].
func (r *SIDRREQ) SetEndpoints(e Endpoints) error { return e.write(&r.ServiceID, r.PrivateData[:]) }

// The places in private data. An IPv4 address takes the last 4 of its 16 bytes.
const (
	headerVersionAt = 0
	ipVersionAt     = 1 // in the high 4 bits
	sourcePortAt    = 2
	sourceAt        = 4
	destinationAt   = 20
	headerSize      = 36
)

// hasAddresses reports whether the service IDs of a port space announce addresses. Those
// of 0x01xx do, whatever the IP protocol xx.
func (p PortSpace) hasAddresses() bool { return p>>8 == 1 || p == PortSpaceIPoIB }

func readEndpoints(serviceID uint64, private []byte) (Endpoints, bool) {
	space, ipVersion := PortSpace(serviceID>>16), private[ipVersionAt]>>4
	if serviceID>>32 != 0 || !space.hasAddresses() || private[headerVersionAt] != 0 || ipVersion != 4 && ipVersion != 6 {
		return Endpoints{}, false
	}
	address := func(at int) netip.Addr {
		if ipVersion == 4 {
			return netip.AddrFrom4([4]byte(private[at+12:]))
		}
		return netip.AddrFrom16([16]byte(private[at:]))
	}
	return Endpoints{
		PortSpace:   space,
		Source:      netip.AddrPortFrom(address(sourceAt), binary.BigEndian.Uint16(private[sourcePortAt:])),
		Destination: netip.AddrPortFrom(address(destinationAt), uint16(serviceID)),
	}, true
}

func (e Endpoints) write(serviceID *uint64, private []byte) error {
	source, destination := e.Source.Addr(), e.Destination.Addr()
	switch {
	case !e.PortSpace.hasAddresses():
		return fmt.Errorf("cm: port space %v has no IP addresses", e.PortSpace)
	case !source.IsValid() || !destination.IsValid():
		return fmt.Errorf("cm: %v lacks an address", e)
	case source.Is4() != destination.Is4():
		return fmt.Errorf("cm: %v mixes IPv4 and IPv6", e)
	}
	clear(private[:headerSize])
	private[ipVersionAt] = 6 << 4
	if source.Is4() {
		private[ipVersionAt] = 4 << 4
	}
	binary.BigEndian.PutUint16(private[sourcePortAt:], e.Source.Port())
	padding := 16 - source.BitLen()/8
	copy(private[sourceAt+padding:], source.AsSlice())
	copy(private[destinationAt+padding:], destination.AsSlice())
	*serviceID = uint64(e.PortSpace)<<16 | uint64(e.Destination.Port())
	return nil
}
