package pma

import "github.com/ibwire/ibwire/mad"

// SampleStatus says how far a sample has come.
//
//mad:enum
type SampleStatus uint8

// The states of a sample.
const (
	SampleDone    SampleStatus = iota // Done
	SampleStarted                     // Started
	SampleRunning                     // Running
)

// PortSamplesControl tells what a port can sample. A Set starts a sample, which counts
// up to 15 quantities for a while; [PortSamplesResult] then holds them.
//
//mad:attribute class=ClassPerf id=0x10 size=80 min=68
type PortSamplesControl struct {
	OpCode     uint8       `mad:"0,hex"`
	PortSelect mad.PortNum `mad:"1"`
	// Tick is the code of the unit of SampleStart and SampleInterval.
	Tick                  uint8        `mad:"2,hex"`
	CounterWidth          uint8        `mad:"3.5,3"`
	CounterMask0          uint8        `mad:"4.2,3,hex"`
	CounterMasks1to9      uint32       `mad:"4.5,27,hex"`
	CounterMasks10to14    uint16       `mad:"8.1,15,hex"`
	SampleMechanisms      uint8        `mad:"10"`
	SampleStatus          SampleStatus `mad:"11.6,2"`
	OptionMask            uint64       `mad:"12,hex"`
	VendorMask            uint64       `mad:"20,hex"`
	SampleStart           uint32       `mad:"28"`
	SampleInterval        uint32       `mad:"32"`
	Tag                   uint16       `mad:"36,hex"`
	CounterSelect         [15]uint16   `mad:"38,hex"`
	SamplesOnlyOptionMask uint64       `mad:"72,hex"`
	Unknown               mad.Unknown
}

// PortSamplesResult holds the counts of a sample. They are those that were asked for if
// Tag is that of the [PortSamplesControl], and SampleStatus is SampleDone.
//
//mad:attribute class=ClassPerf id=0x11 size=64
type PortSamplesResult struct {
	Tag          uint16       `mad:"0,hex"`
	SampleStatus SampleStatus `mad:"3.6,2"`
	Counter      [15]uint32   `mad:"4"`
	Unknown      mad.Unknown
}

// PortSamplesResultExtended is [PortSamplesResult] with counters of up to 64 bits.
//
//mad:attribute class=ClassPerf id=0x1e size=128
type PortSamplesResultExtended struct {
	Tag           uint16       `mad:"0,hex"`
	SampleStatus  SampleStatus `mad:"3.6,2"`
	ExtendedWidth uint8        `mad:"4,2"`
	Counter       [15]uint64   `mad:"8"`
	Unknown       mad.Unknown
}
