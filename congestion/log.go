package congestion

import (
	"fmt"

	"github.com/ibwire/ibwire/mad"
)

// LogType says which layout the Body of a [Log] has.
//
//mad:enum
type LogType uint8

// The types of log.
const (
	LogSwitch LogType = iota + 1 // Switch
	LogCA                        // CA
)

// Log holds a node's latest congestion events. [Log.Details] decodes them.
//
// Unlike the other attributes it starts right after the key, so in a umad.Message its
// first 32 bytes are in the ClassHeader.
//
//mad:attribute class=ClassCongestion version=2 id=0x13 size=220 offset=32 name=CongestionLog
type Log struct {
	LogType         LogType   `mad:"0"`
	CongestionFlags uint8     `mad:"1,hex"`
	Body            [218]byte `mad:"2"`
	Unknown         mad.Unknown
}

// Details decodes Body into a [*SwitchLog] or a [*CALog]. It returns nil for another LogType.
func (l *Log) Details() mad.Attribute {
	var details mad.Attribute
	switch l.LogType {
	case LogSwitch:
		details = new(SwitchLog)
	case LogCA:
		details = new(CALog)
	default:
		return nil
	}
	_ = details.UnmarshalBinary(l.Body[:]) // both have this size
	return details
}

// SetDetails sets LogType and Body from a [*SwitchLog] or a [*CALog].
func (l *Log) SetDetails(details mad.Attribute) error {
	var logType LogType
	switch details.(type) {
	case *SwitchLog:
		logType = LogSwitch
	case *CALog:
		logType = LogCA
	default:
		return fmt.Errorf("congestion: a log holds a *SwitchLog or a *CALog, not a %T", details)
	}
	body, err := details.AppendBinary(nil)
	if err == nil {
		l.LogType, l.Body = logType, [len(l.Body)]byte(body)
	}
	return err
}

// A SwitchEvent is a packet that met congestion. An unused one is all zeros.
type SwitchEvent struct {
	SLID      mad.LID `mad:"0"`
	DLID      mad.LID `mad:"2"`
	SL        mad.SL  `mad:"4,4"`
	Timestamp uint32  `mad:"8"`
}

// SwitchLog is the Body of a switch's [Log].
//
//mad:attribute size=218 name=CongestionLogSwitch
type SwitchLog struct {
	LogEventsCounter uint16 `mad:"0"`
	CurrentTimeStamp uint32 `mad:"2"`
	// PortMap has the ports that marked packets.
	PortMap PortMask        `mad:"6"`
	Events  [15]SwitchEvent `mad:"38,96"`
	Unknown mad.Unknown
}

// A CAEvent is a flow that reached its trigger threshold. An unused one is all zeros.
//
// OpenSM's header has SL and ServiceType after RemoteQP, RemoteLID in the place of
// LocalLID, and no LocalLID.
type CAEvent struct {
	LocalQP     mad.QPN `mad:"0,24,name=Local_QP_CN_Entry"`
	SL          mad.SL  `mad:"3,4,name=SL_CN_Entry"`
	ServiceType uint8   `mad:"3.4,4,name=Service_Type_CN_Entry"`
	RemoteQP    mad.QPN `mad:"4,24,name=Remote_QP_Number_CN_Entry"`
	LocalLID    mad.LID `mad:"8,name=Local_LID_CN"`
	RemoteLID   mad.LID `mad:"10,name=Remote_LID_CN_Entry"`
	Timestamp   uint32  `mad:"12,name=Timestamp_CN_Entry"`
}

// CALog is the Body of an adapter's [Log].
//
//mad:attribute size=218 name=CongestionLogCA
type CALog struct {
	ThresholdEventCounter uint16 `mad:"0"`
	// ThresholdCongestionEventMap has a bit for each SL.
	ThresholdCongestionEventMap uint16      `mad:"2,hex"`
	CurrentTimeStamp            uint32      `mad:"6"`
	Events                      [13]CAEvent `mad:"10,128"`
	Unknown                     mad.Unknown
}
