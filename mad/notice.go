package mad

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"
)

// Trap is the number of a generic trap. Package smp names those of a subnet.
type Trap uint16

// AnyTrap, in an [InformInfo], matches every trap number.
const AnyTrap Trap = 0xffff

// NoticeType says how grave a [Notice] is.
//
//mad:enum
type NoticeType uint16

// The notice types. AnyNoticeType is for an [InformInfo].
const (
	NoticeFatal      NoticeType = 0      // Fatal
	NoticeUrgent     NoticeType = 1      // Urgent
	NoticeSecurity   NoticeType = 2      // Security
	NoticeSubnetMgmt NoticeType = 3      // SubnetManagement
	NoticeInfo       NoticeType = 4      // Informational
	NoticeEmpty      NoticeType = 0x7f   // Empty
	AnyNoticeType    NoticeType = 0xffff // Any
)

// Producer is the 24-bit kind of thing that issued a generic [Notice].
//
//mad:enum
type Producer uint32

// The producers. AnyProducer is for an [InformInfo].
const (
	ProducerCA           Producer = 1        // CA
	ProducerSwitch       Producer = 2        // Switch
	ProducerRouter       Producer = 3        // Router
	ProducerClassManager Producer = 4        // ClassManager
	AnyProducer          Producer = 0xffffff // Any
)

// Notice describes an event, in a Trap or a Report.
//
//mad:attribute id=0x02 size=80 min=64
type Notice struct {
	// IsGeneric is false for a vendor's own notice. ProducerType then holds the
	// vendor's OUI, and TrapNumber its device ID.
	IsGeneric    bool       `mad:"0"`
	Type         NoticeType `mad:"0.1,7"`
	ProducerType Producer   `mad:"1,24"`
	TrapNumber   Trap       `mad:"4"`
	IssuerLID    LID        `mad:"6"`
	NoticeToggle bool       `mad:"8"`
	NoticeCount  uint16     `mad:"8.1,15"`
	// DataDetails depends on the trap, and smp.Details decodes it. That of trap
	// 256 holds an M_Key, which a printed Notice shows as zeros.
	DataDetails [54]byte `mad:"10"`
	// IssuerGID is zero in an SMP, which has no room for it.
	IssuerGID GID `mad:"64"`
	Unknown   Unknown
}

// Format prints n as JSON for every verb, so that no M_Key is shown.
func (n Notice) Format(f fmt.State, _ rune) {
	text, err := n.MarshalJSON()
	if err != nil {
		_, _ = io.WriteString(f, err.Error())
	}
	_, _ = f.Write(text)
}

// noticeKeyStart is where a Notice of trap 256 has the M_Key that it reports.
const noticeKeyStart = 24

// redactNotice zeroes the M_Key that a Notice of trap 256 reports, and tells
// whether there was one.
func redactNotice(b []byte) (hadKey bool) {
	const badMKeyTrap = 256
	if len(b) > noticeKeyStart && b[0]&0x80 != 0 && binary.BigEndian.Uint16(b[4:]) == badMKeyTrap {
		key := b[noticeKeyStart:min(noticeKeyStart+8, len(b))]
		hadKey = slices.Max(key) != 0
		clear(key)
	}
	return hadKey
}

// InformInfo subscribes to notices, or ends a subscription.
//
//mad:attribute id=0x03 size=36
type InformInfo struct {
	// GID names the port of interest. If it is zero the LID range does, and a
	// LIDRangeBegin of PermissiveLID means every port.
	GID           GID `mad:"0,mask=0"`
	LIDRangeBegin LID `mad:"16,mask=1"`
	LIDRangeEnd   LID `mad:"18,mask=2"`
	// IsGeneric is 1, or 0 for a vendor's own notices. ProducerType then holds
	// the vendor's OUI, and TrapNumber its device ID.
	IsGeneric uint8 `mad:"22,mask=4"`
	// Subscribe is 1 to subscribe and 0 to unsubscribe.
	Subscribe     uint8      `mad:"23,mask=5"`
	Type          NoticeType `mad:"24,mask=6"`
	TrapNumber    Trap       `mad:"26,mask=7"`
	QPN           QPN        `mad:"28,24,mask=8"`
	RespTimeValue uint8      `mad:"31.3,5,mask=10"`
	ProducerType  Producer   `mad:"33,24,mask=12"`
	Unknown       Unknown
}
