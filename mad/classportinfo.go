package mad

// ClassPortInfo tells what a class's agent can do, where its requests are
// redirected, and where it sends traps.
//
//mad:attribute id=0x01 size=72
type ClassPortInfo struct {
	BaseVersion  uint8 `mad:"0"`
	ClassVersion uint8 `mad:"1"`
	// CapabilityMask has bits that each class defines, from bit 8 up.
	CapabilityMask  uint16 `mad:"2,hex"`
	CapabilityMask2 uint32 `mad:"4,27,hex"`
	// RespTimeValue is the longest answer time: 4.096 µs << RespTimeValue.
	RespTimeValue uint8  `mad:"7.3,5"`
	RedirectGID   GID    `mad:"8"`
	RedirectTC    uint8  `mad:"24"`
	RedirectSL    SL     `mad:"25,4"`
	RedirectFL    uint32 `mad:"25.4,20"`
	RedirectLID   LID    `mad:"28"`
	RedirectPKey  PKey   `mad:"30,name=RedirectP_Key"`
	RedirectQP    QPN    `mad:"33,24"`
	RedirectQKey  QKey   `mad:"36,name=RedirectQ_Key"`
	TrapGID       GID    `mad:"40"`
	TrapTC        uint8  `mad:"56"`
	TrapSL        SL     `mad:"57,4"`
	TrapFL        uint32 `mad:"57.4,20"`
	TrapLID       LID    `mad:"60"`
	TrapPKey      PKey   `mad:"62,name=TrapP_Key"`
	TrapHL        uint8  `mad:"64"`
	TrapQP        QPN    `mad:"65,24"`
	TrapQKey      QKey   `mad:"68,name=TrapQ_Key"`
	Unknown       Unknown
}
