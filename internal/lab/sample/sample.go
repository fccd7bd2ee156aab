// Package sample uses every part of madgen's grammar, as a user's package would. Only
// tests import it.
package sample

import (
	ib "github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/smp"
)

//go:generate go run ../../../cmd/madgen

const (
	class = 0x30
	lanes = 3
	// These take the names of packages that the generated code imports.
	fmt, binary = 0x123456, 0x10
)

type (
	// Level has a second name for one value.
	//
	//mad:enum
	Level uint8

	// Alarms has a String of its own.
	//
	//mad:flags
	Alarms uint16
)

// The levels and alarms.
const (
	Cold    Level = iota // cold
	Warm                 // the fans have started
	Hot                  // hot
	Hottest = Hot
	hidden  = Level(7)

	AlarmPower = AlarmFan << 10 // Power
	AlarmFan   = Alarms(1)      // Fan
)

func (Alarms) String() string { return "mine" }

// Peer is an alias.
type Peer = ib.GUID

// Lane is 13 bits, so that most elements of an array straddle bytes.
type Lane struct {
	Up    bool     `mad:"0"`
	Level Level    `mad:"0.2,3"`
	Taps  [2]uint8 `mad:"0.5,4"`
}

// Slot holds bytes and an attribute.
type Slot struct {
	Name [3]byte     `mad:"0,text"`
	Led  smp.LedInfo `mad:"3"`
	PIN  uint16      `mad:"7.3,11,secret"`
}

// Everything is larger than one MAD.
//
//mad:attribute class=class oui=fmt version=3 id=binary size=300 min=0x10 name=All_Things
type Everything struct {
	Wide   uint64              `mad:"0.3,61,hex"`
	Odd    uint32              `mad:"0x8.7,26" xml:"other"`
	Alarms Alarms              `mad:"13,11"`
	Lanes  [lanes]Lane         `mad:"15.1,13"`
	Slots  [2]Slot             `mad:"21,80"`
	Bits   [9]bool             `mad:"41.2"`
	Peer   Peer                `mad:"43,name=Peer_GUID"`
	Names  [2][4]byte          `mad:"51,text"`
	GIDs   [2]ib.GID           `mad:"59"`
	State  ib.PortState        `mad:"91,4"`
	Key    ib.Key              `mad:"92"`
	Blob   [ib.SMDataSize]byte `mad:"200"`
	Inner  struct {
		Count uint16 `mad:"1"`
	} `mad:"297,24"`
	Unknown ib.Unknown
}

// Empty has no fields, and the ID that only a vendor may use.
//
//mad:attribute class=class oui=fmt version=3 id=0 size=1
type Empty struct{ Unknown ib.Unknown }

// AfterKey starts after the key of its class.
//
//mad:attribute class=0x0a id=0xf000 size=4
type AfterKey struct {
	Value   uint32 `mad:"0"`
	Unknown ib.Unknown
}

// RackRecord has a query.
//
//mad:attribute class=ClassSA id=0xff01 size=8
type RackRecord struct {
	LID         ib.LID      `mad:"0,mask=0"`
	MTUSelector sa.Selector `mad:"2,2,mask=1"`
	MTU         ib.MTU      `mad:"2.2,6,mask=2"`
	Rows        [2]uint8    `mad:"3,mask=62,each"`
	Unknown     ib.Unknown
}
