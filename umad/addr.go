package umad

import (
	"fmt"
	"strings"

	"github.com/ibwire/ibwire/mad"
)

// Addr is the address vector of a remote queue pair. Addr{LID: 7} is complete:
// the [Agent] fills in the QP and Q_Key that the class implies.
type Addr struct {
	// LID is [mad.PermissiveLID] for an SMP that is directed all the way, and
	// 0 on RoCE.
	LID mad.LID
	// QP is 0 for the SM classes. For the others the Agent turns 0 into 1.
	QP mad.QPN
	// QKey is [mad.DefaultQKey] if left 0. Linux sends that one whatever is
	// given, and reports none.
	QKey mad.QKey
	SL   mad.SL
	// PathBits picks one of the local port's LIDs when its LMC is not 0.
	PathBits uint8
	// PKey is looked up in the local port's table: the same value, or else the
	// same partition. A miss is an error. Zero means the default partition.
	PKey mad.PKey
	GRH  GRH
}

// GRH is the global route of an [Addr]. It is present when RemoteGID is not zero.
type GRH struct {
	RemoteGID mad.GID
	// LocalGID is looked up in the local port's table, and a miss is an error.
	// Zero means the table's first entry.
	LocalGID     mad.GID
	HopLimit     uint8
	TrafficClass uint8
	FlowLabel    uint32 // 20 bits
}

// HasGRH reports whether a is a global address.
func (a Addr) HasGRH() bool { return !a.GRH.RemoteGID.IsZero() }

// Validate reports a field that is too wide for the wire, where cutting it
// would address something else.
func (a Addr) Validate() error {
	switch {
	case a.QP > mad.MaxQPN:
		return fmt.Errorf("address: QP %#x does not fit in 24 bits", uint32(a.QP))
	case a.SL > 15:
		return fmt.Errorf("address: SL %d does not fit in 4 bits", a.SL)
	case a.PathBits > 127:
		return fmt.Errorf("address: PathBits %d does not fit in 7 bits", a.PathBits)
	case a.GRH.FlowLabel >= 1<<20:
		return fmt.Errorf("address: FlowLabel %#x does not fit in 20 bits", a.GRH.FlowLabel)
	}
	return nil
}

// String returns the LID or GID, and whatever else is not the default.
func (a Addr) String() string {
	var parts []string
	if a.LID == mad.PermissiveLID {
		parts = append(parts, "permissive LID")
	} else if a.LID != 0 || !a.HasGRH() {
		parts = append(parts, "LID "+a.LID.String())
	}
	if a.HasGRH() {
		parts = append(parts, "GID "+a.GRH.RemoteGID.String())
	}
	if a.QP > 1 {
		parts = append(parts, fmt.Sprint("QP ", a.QP))
	}
	if a.SL != 0 {
		parts = append(parts, fmt.Sprint("SL ", a.SL))
	}
	if a.PKey != 0 && a.PKey.Partition() != mad.DefaultPKey.Partition() {
		parts = append(parts, "P_Key "+a.PKey.String())
	}
	return strings.Join(parts, " ")
}
