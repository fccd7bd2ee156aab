package smp

import (
	"fmt"

	"github.com/ibwire/ibwire/mad"
)

// The generic traps of a subnet. The first four come from the SM, through an SA
// subscription.
const (
	TrapGIDInService      mad.Trap = 64
	TrapGIDOutOfService   mad.Trap = 65
	TrapGroupCreated      mad.Trap = 66
	TrapGroupDeleted      mad.Trap = 67
	TrapLinkStateChange   mad.Trap = 128
	TrapLinkIntegrity     mad.Trap = 129
	TrapBufferOverrun     mad.Trap = 130
	TrapFlowControl       mad.Trap = 131
	TrapLocalChange       mad.Trap = 144
	TrapSystemImageChange mad.Trap = 145
	TrapBadMKey           mad.Trap = 256
	TrapBadPKey           mad.Trap = 257
	TrapBadQKey           mad.Trap = 258
	TrapSwitchBadPKey     mad.Trap = 259
)

var traps = map[mad.Trap]struct {
	name       string
	noticeType mad.NoticeType
	details    *mad.Schema
}{
	TrapGIDInService:      {"GIDInService", mad.NoticeSubnetMgmt, &schemaGIDDetails},
	TrapGIDOutOfService:   {"GIDOutOfService", mad.NoticeSubnetMgmt, &schemaGIDDetails},
	TrapGroupCreated:      {"GroupCreated", mad.NoticeSubnetMgmt, &schemaGIDDetails},
	TrapGroupDeleted:      {"GroupDeleted", mad.NoticeSubnetMgmt, &schemaGIDDetails},
	TrapLinkStateChange:   {"LinkStateChange", mad.NoticeUrgent, &schemaLinkStateDetails},
	TrapLinkIntegrity:     {"LinkIntegrity", mad.NoticeUrgent, &schemaPortErrorDetails},
	TrapBufferOverrun:     {"BufferOverrun", mad.NoticeUrgent, &schemaPortErrorDetails},
	TrapFlowControl:       {"FlowControl", mad.NoticeUrgent, &schemaPortErrorDetails},
	TrapLocalChange:       {"LocalChange", mad.NoticeInfo, &schemaLocalChangeDetails},
	TrapSystemImageChange: {"SystemImageChange", mad.NoticeInfo, &schemaSystemImageDetails},
	TrapBadMKey:           {"BadMKey", mad.NoticeSecurity, &schemaBadMKeyDetails},
	TrapBadPKey:           {"BadPKey", mad.NoticeSecurity, &schemaBadKeyDetails},
	TrapBadQKey:           {"BadQKey", mad.NoticeSecurity, &schemaBadKeyDetails},
	TrapSwitchBadPKey:     {"SwitchBadPKey", mad.NoticeSecurity, &schemaSwitchBadPKeyDetails},
}

// TrapName returns the name of a trap's constant without "Trap", or "" if it has none.
func TrapName(trap mad.Trap) string { return traps[trap].name }

// Details decodes the DataDetails of n into a pointer to the trap's own type,
// such as [*GIDDetails]. It returns nil for a vendor's notice or an unknown trap.
func Details(n *mad.Notice) mad.Attribute {
	trap, ok := traps[n.TrapNumber]
	if !ok || !n.IsGeneric {
		return nil
	}
	details := trap.details.New()
	_ = details.UnmarshalBinary(n.DataDetails[:]) // every layout has this size
	return details
}

// NewNotice returns the generic Notice of a trap, with the Type that belongs to
// it. The details must be of the type that [Details] returns for that trap.
func NewNotice(trap mad.Trap, producer mad.Producer, issuer mad.LID, details mad.Attribute) (mad.Notice, error) {
	known, ok := traps[trap]
	if !ok {
		return mad.Notice{}, fmt.Errorf("trap %d is not one that package smp knows", trap)
	}
	if details == nil || details.Schema() != known.details {
		return mad.Notice{}, fmt.Errorf("trap %d needs %s, not %T", trap, known.details.Name, details)
	}
	encoded, err := details.AppendBinary(nil)
	if err != nil {
		return mad.Notice{}, err
	}
	n := mad.Notice{IsGeneric: true, Type: known.noticeType, ProducerType: producer, TrapNumber: trap, IssuerLID: issuer}
	copy(n.DataDetails[:], encoded)
	return n, nil
}

// GIDDetails names the port or multicast group of traps 64 to 67.
//
//mad:attribute class=ClassSM size=54
type GIDDetails struct {
	GID     mad.GID `mad:"6"`
	Unknown mad.Unknown
}

// LinkStateDetails names the switch of trap 128, on which some port went up or down.
//
//mad:attribute class=ClassSM size=54
type LinkStateDetails struct {
	LID     mad.LID `mad:"0"`
	Unknown mad.Unknown
}

// PortErrorDetails names the port of traps 129 to 131, whose errors passed a threshold.
//
//mad:attribute class=ClassSM size=54
type PortErrorDetails struct {
	LID     mad.LID     `mad:"2"`
	PortNum mad.PortNum `mad:"4"`
	Unknown mad.Unknown
}

// LocalChange is a set of the changes that trap 144 reports.
//
//mad:flags
type LocalChange uint16

// The changes of trap 144.
const (
	ChangeNodeDescription  LocalChange = 1 << iota // NodeDescription
	ChangeLinkWidthEnabled                         // LinkWidthEnabled
	ChangeLinkSpeedEnabled                         // LinkSpeedEnabled
	ChangeSMPriority                               // SMPriority
	ChangeHierarchyInfo                            // HierarchyInfo
	ChangeCapabilityMask2                          // CapabilityMask2
)

// LocalChangeDetails belongs to trap 144: a port changed its own capabilities or
// settings.
//
//mad:attribute class=ClassSM size=54
type LocalChangeDetails struct {
	LID mad.LID `mad:"2"`
	// OtherLocalChanges says that ChangeFlags is valid.
	OtherLocalChanges bool        `mad:"5.7"`
	CapabilityMask    Capability  `mad:"6,hex"`
	ChangeFlags       LocalChange `mad:"10"`
	CapabilityMask2   Capability2 `mad:"12,hex"`
	Unknown           mad.Unknown
}

// SystemImageDetails belongs to trap 145: a node has a new SystemImageGUID.
//
//mad:attribute class=ClassSM size=54
type SystemImageDetails struct {
	LID             mad.LID  `mad:"2"`
	SystemImageGUID mad.GUID `mad:"6"`
	Unknown         mad.Unknown
}

// BadMKeyDetails describes the SMP of trap 256, which had a wrong M_Key.
//
//mad:attribute class=ClassSM size=54
type BadMKeyDetails struct {
	LID               mad.LID         `mad:"2"`
	DrSLID            mad.LID         `mad:"4"`
	Method            mad.Method      `mad:"6"`
	AttributeID       mad.AttributeID `mad:"8"`
	AttributeModifier uint32          `mad:"10,hex"`
	MKey              mad.Key         `mad:"14,name=M_Key"`
	// DRNotice says that DrSLID and the fields after this one are valid.
	DRNotice        bool            `mad:"23"`
	DRPathTruncated bool            `mad:"23.1"`
	DRHopCount      uint8           `mad:"23.2,6"`
	DRReturnPath    [30]mad.PortNum `mad:"24"`
	Unknown         mad.Unknown
}

// BadKeyDetails describes the packet of trap 257, which had a wrong P_Key, or of
// trap 258, which had a wrong Q_Key. The packet went from end 1 to end 2.
//
//mad:attribute class=ClassSM size=54
type BadKeyDetails struct {
	LID1    mad.LID `mad:"2"`
	LID2    mad.LID `mad:"4"`
	Key     uint32  `mad:"6,hex"`
	SL      mad.SL  `mad:"10,4"`
	QP1     mad.QPN `mad:"11,24"`
	QP2     mad.QPN `mad:"15,24"`
	GID1    mad.GID `mad:"18"`
	GID2    mad.GID `mad:"34"`
	Unknown mad.Unknown
}

// SwitchBadPKeyDetails describes the packet of trap 259, which a switch's
// external port dropped for its P_Key. The packet went from end 1 to end 2.
//
//mad:attribute class=ClassSM size=54
type SwitchBadPKeyDetails struct {
	// DataValid has a bit for each of the fields from LID1 to GID2.
	DataValid uint16      `mad:"0,hex"`
	LID1      mad.LID     `mad:"2"`
	LID2      mad.LID     `mad:"4"`
	PKey      mad.PKey    `mad:"6,name=P_Key"`
	SL        mad.SL      `mad:"8,4"`
	QP1       mad.QPN     `mad:"9,24"`
	QP2       mad.QPN     `mad:"13,24"`
	GID1      mad.GID     `mad:"16"`
	GID2      mad.GID     `mad:"32"`
	SwitchLID mad.LID     `mad:"48"`
	PortNum   mad.PortNum `mad:"50"`
	Unknown   mad.Unknown
}
