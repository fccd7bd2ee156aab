package wire

import (
	"fmt"
	"slices"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/umad"
)

// A Port holds what routing needs. A large fabric has few that differ from the defaults in anything
// else, so the rest is allocated when it first changes.
type Port struct {
	// These never change, and may be read without the lock.
	Node  *Node
	GUID  mad.GUID // of an end port or a plane
	Index uint32   // among all of the fabric's ports, for the tables that others keep about them
	Num   mad.PortNum
	// The planes of one adapter port have a cable each, and share all that its first plane holds as an
	// end port. Both numbers are 0 on a port without planes.
	firstPlane, lastPlane mad.PortNum

	State          mad.PortState
	Peer           *Port  // at the other end of its cable, plugged in or not
	sent, received uint64 // packets that are not yet in the counters
	detail         *portDetail
	LID, SMLID     mad.LID
	LMC            uint8

	Width, Widths, OffWidths, CableWidth mad.Width // active, supported, not enabled, and the cable's limit or 0
	Speed, Speeds, OffSpeeds, CableSpeed mad.Speed
	Unplugged, Disabled                  bool
	EnforcesInbound, EnforcesOutbound    bool // partitions, on a switch's external port

	// InfoGiven says that Settings is a whole PortInfo from outside, such as a real port's. LinkInfoGiven
	// says that its widths, speeds and physical state still describe the link.
	InfoGiven, LinkInfoGiven bool
}

type portDetail struct {
	info     smp.PortInfo // the fields that are only stored
	pkeys    PKeyTable
	aliases  []mad.GUID // the GUID table from index 1
	counters *Counters
	driver   Driver
	managers int
}

const (
	// adapterGUIDCap is the size of the GUID table of an adapter's port. A switch's has one entry.
	adapterGUIDCap = 32
	// VLArbCap is the size of each arbitration table.
	VLArbCap = 8
	// SubnetTimeout is the lifetime of a packet, 4.096 µs << 18 or about a second, as OpenSM has it.
	SubnetTimeout = 18
)

var defaultSettings = smp.PortInfo{
	GIDPrefix: mad.DefaultSubnetPrefix, LinkDownDefaultState: smp.PhysPolling,
	MTUCap: mad.MTU4096, NeighborMTU: mad.MTU4096, VLCap: smp.VL0To7, OperationalVLs: smp.VL0To7,
	VLArbitrationHighCap: VLArbCap, VLArbitrationLowCap: VLArbCap, VLStallCount: 7, HOQLife: SubnetTimeout,
	SubnetTimeOut: SubnetTimeout, RespTimeValue: 16, LocalPhyErrors: 8, OverrunErrors: 8,
}

// Settings returns the stored fields of the port's PortInfo, for reading only.
func (p *Port) Settings() *smp.PortInfo {
	if p.detail == nil {
		return &defaultSettings
	}
	return &p.detail.info
}

// EditSettings is Settings for writing.
func (p *Port) EditSettings() *smp.PortInfo { return &p.edit().info }

func (p *Port) edit() *portDetail {
	if p.detail == nil {
		p.detail = &portDetail{info: defaultSettings}
	}
	return p.detail
}

// Driver returns the software on an end port, or nil.
func (p *Port) Driver() Driver {
	if p.detail == nil {
		return nil
	}
	return p.detail.driver
}

// SetDriver puts software on an end port.
func (p *Port) SetDriver(d Driver) { p.edit().driver = d }

// Notify tells the software on a port of a change. The kind must not be fatal, as the fabric is locked.
func (p *Port) Notify(kind umad.EventKind) {
	if d := p.Driver(); d != nil {
		d.Notify(kind)
	}
}

// Managers returns the number of subnet managers that run on an end port, the built-in one included.
func (p *Port) Managers() int {
	if p.detail == nil {
		return 0
	}
	return p.detail.managers
}

// AddManagers changes that number.
func (p *Port) AddManagers(delta int) { p.edit().managers += delta }

// HasPlanes reports whether p is one of several planes.
func (p *Port) HasPlanes() bool { return p.firstPlane != 0 }

// Lead returns the first of p's planes, or p if it has none.
func (p *Port) Lead() *Port {
	if p.firstPlane == 0 {
		return p
	}
	return &p.Node.Ports[p.firstPlane-1]
}

// BestPlane returns the first of p's planes that is in the highest state, or p if it has none.
func (p *Port) BestPlane() *Port {
	if p.firstPlane == 0 {
		return p
	}
	planes := p.AddressedPorts()
	best := &planes[0]
	for i := range planes {
		if planes[i].State > best.State {
			best = &planes[i]
		}
	}
	return best
}

// IsBasePort0 reports whether p is a switch's management port that has no state or counters of its own.
func (p *Port) IsBasePort0() bool { return p.Num == 0 && !p.Node.Switch.Info.EnhancedPort0 }

func (p *Port) String() string { return fmt.Sprintf("%q port %d", p.Node.Description, p.Num) }

// IsEndPort reports whether p has an address of its own, which a switch's external ports and an
// adapter's later planes do not.
func (p *Port) IsEndPort() bool { return p.EndPort() == p }

func (p *Port) NeedsLID() bool { return p.Num == 0 || p.IsEndPort() && p.Peer != nil }

// EndPort returns the port whose address stands for p.
func (p *Port) EndPort() *Port {
	if p.Node.Switch != nil {
		return &p.Node.Ports[0]
	}
	return p.Lead()
}

// AddressedPorts returns the ports that an end port's address stands for, itself included.
func (p *Port) AddressedPorts() []Port {
	if p.Node.Switch != nil {
		return p.Node.Ports
	}
	if p.firstPlane != 0 {
		return p.Node.Ports[p.firstPlane-1 : p.lastPlane]
	}
	return p.Node.Ports[p.Num-1 : p.Num]
}

// PhysicalPorts is AddressedPorts without a switch's port 0.
func (p *Port) PhysicalPorts() []Port {
	if p.Node.Switch != nil {
		return p.Node.Ports[1:]
	}
	return p.AddressedPorts()
}

func (p *Port) Owns(lid mad.LID) bool { return p.LID != 0 && lid>>p.LMC == p.LID>>p.LMC }

func (p *Port) Prefix() uint64 { return p.Settings().GIDPrefix }

func (p *Port) GID() mad.GID { return mad.NewGID(p.Prefix(), p.GUID) }

// GUIDCap returns the size of the GUID table of the port's end port.
func (p *Port) GUIDCap() int {
	switch end := p.EndPort(); {
	case end.InfoGiven:
		return max(int(end.Settings().GUIDCap), 1)
	case p.Node.Switch != nil:
		return 1
	}
	return adapterGUIDCap
}

func (p *Port) Aliases() []mad.GUID {
	if p.detail == nil {
		return nil
	}
	return p.detail.aliases
}

func (p *Port) HasGID(gid mad.GID) bool {
	const wellKnownSA = 1<<57 | 2 // by which a virtual function addresses the SA
	if gid.GUID() == wellKnownSA && p.Managers() > 0 {
		return true
	}
	guid := gid.GUID()
	return (gid.Prefix() == p.Prefix() || gid.Prefix() == mad.DefaultSubnetPrefix) &&
		(guid == p.GUID || guid != 0 && slices.Contains(p.Aliases(), guid))
}

func (p *Port) MTU() mad.MTU { return p.Lead().Settings().NeighborMTU }

func (p *Port) Gbps() float64 { return float64(p.Width.Lanes()) * p.Speed.Gbps() }

func (p *Port) Rate() mad.Rate { return mad.LinkRate(p.Width, p.Speed) }
