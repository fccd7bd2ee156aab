package fuzz

import (
	"fmt"
	"math"
	"slices"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/rmpp"
)

// A Misbehavior is one way in which a [Peer] spoils answers. Later releases may add more. Wherever a
// packet is not the true answer its data is garbled too, so that a client that takes it is found out.
type Misbehavior uint8

// The misbehaviors. The first group suits any class, the second an answer that comes by RMPP, the
// third a request that goes by RMPP, and the last an SA table.
const (
	Silence          Misbehavior = iota // nothing comes back
	Busy                                // the answer is BUSY
	Refusal                             // the answer has an error status
	RedirectLoop                        // the answer redirects to where it came from
	RedirectNowhere                     // the answer redirects to no LID and no GID
	StaleTID                            // an answer with a long past TID comes before the true one
	Replay                              // each packet comes twice, after the one before it once more
	WrongAttribute                      // the answer is about another attribute
	WrongMethod                         // the answer has another method
	WrongBaseVersion                    // the answer is in an unknown MAD format

	WrongRMPPVersion // a segment has an unknown version
	WrongFirstFlag   // a later segment claims to be the first
	WrongLength      // the first segment announces one more than there are
	HugeLength       // the first segment announces 4 GiB
	ShortLastSegment // the last of several segments has less than the first announced
	EarlyLastSegment // a segment in the middle claims to be the last
	BeyondWindow     // a segment from far beyond the window comes before the true one
	StalledTransfer  // nothing follows the first segment
	AbortedTransfer  // an ABORT follows the first segment
	EndlessTransfer  // no length is announced, and a window of segments follows every 100 ms

	ClosedWindow   // an ACK allows no further segment
	BackwardWindow // an ACK's window ends before the segment that it acknowledges
	HugeWindow     // an ACK allows every segment at once
	AckOfUnsent    // an ACK is for a segment that was never sent
	StoppedRequest // a STOP comes in place of an ACK

	ZeroAttributeOffset  // a table has records, but no step between them
	WrongAttributeOffset // a table does not divide by its step
	TableWithoutRMPP     // a table is cut to one plain MAD, as under ibsim

	misbehaviorCount
)

// AllMisbehaviors returns every Misbehavior, for a loop or for [rapid.SampledFrom].
func AllMisbehaviors() []Misbehavior {
	all := make([]Misbehavior, misbehaviorCount)
	for i := range all {
		all[i] = Misbehavior(i)
	}
	return all
}

// String returns the name of the constant.
func (m Misbehavior) String() string {
	if m >= misbehaviorCount {
		return fmt.Sprintf("Misbehavior(%d)", uint8(m))
	}
	return tricks[m].name
}

// GoString returns the same as String, for rapid to print.
func (m Misbehavior) GoString() string { return m.String() }

// A reply is one packet from a responder to a requester, taken apart.
type reply struct {
	mad.Header
	rmpp rmpp.Header // zero unless the packet is part of a transfer
	data []byte      // the whole MAD
	from mad.LID
}

func (r *reply) isPlain() bool   { return r.rmpp.Flags&rmpp.FlagActive == 0 }
func (r *reply) isAck() bool     { return r.rmpp.Type == rmpp.TypeAck }
func (r *reply) isSegment() bool { return r.rmpp.Type == rmpp.TypeData }
func (r *reply) isFirst() bool   { return r.isSegment() && r.rmpp.SegmentNumber == 1 }
func (r *reply) isLater() bool   { return r.isSegment() && r.rmpp.SegmentNumber > 1 }
func (r *reply) isLast() bool    { return r.isSegment() && r.rmpp.Flags&rmpp.FlagLast != 0 }
func (r *reply) isMiddle() bool  { return r.isLater() && !r.isLast() }
func (r *reply) opens() bool     { return r.isPlain() || r.isFirst() }
func (r *reply) always() bool    { return true }

func (r *reply) classHeaderSize() int { return r.Class.DataOffset() - mad.HeaderSize - rmpp.HeaderSize }

// attributeOffsetAt is the place of AttributeOffset in a MAD of the SA class.
const attributeOffsetAt = 44

// tableSize returns the bytes of records that the first segment of an SA table announces, or 0.
func (r *reply) tableSize() int {
	if r.Class != mad.ClassSA || !r.isFirst() || r.Method == mad.MethodGetResp || r.rmpp.Length > math.MaxInt32/2 {
		return 0
	}
	payload := int(r.rmpp.Length)
	return max(0, payload-(payload+segmentPayload-1)/segmentPayload*r.classHeaderSize())
}

func (r *reply) opensTable() bool { return r.tableSize() > 0 }

func (r *reply) payload() []byte {
	data := r.data[r.Class.DataOffset():]
	if r.Class.IsSM() {
		return data[:mad.SMDataSize] // the rest is the way back
	}
	return data
}

func (r *reply) garble() {
	for i, b := range r.payload() {
		r.payload()[i] = ^b
	}
}

// refuse makes r a plain answer with a status.
func (r *reply) refuse(status mad.Status) {
	r.garble()
	r.Status, r.rmpp = r.Status&mad.StatusDirection|status, rmpp.Header{}
}

func (r *reply) redirect(to mad.LID) {
	r.refuse(mad.StatusRedirect)
	info, _ := (&mad.ClassPortInfo{
		BaseVersion: mad.BaseVersion, ClassVersion: r.ClassVersion,
		RedirectLID: to, RedirectQP: 1, RedirectQKey: mad.DefaultQKey, RedirectPKey: mad.DefaultPKey,
	}).AppendBinary(nil)
	clear(r.payload())
	copy(r.payload(), info)
}

func (r *reply) end(kind rmpp.Type, status rmpp.Status) {
	r.rmpp = rmpp.Header{Version: rmpp.Version, Type: kind, Flags: rmpp.FlagActive, Status: status}
}

func (r *reply) setAttributeOffset(words int) {
	r.data[attributeOffsetAt], r.data[attributeOffsetAt+1] = byte(words>>8), byte(words)
}

func (r *reply) encode() []byte {
	b := slices.Clone(r.data)
	_, _ = r.AppendBinary(b[:0])
	if r.Class.HasRMPP() {
		editRMPP(b, func(h *rmpp.Header) { *h = r.rmpp })
	}
	return b
}

// A trick is how a Misbehavior is done. With no edit, the packet is dropped.
type trick struct {
	name    string
	applies func(*reply) bool
	edit    func(*reply)
	// decoy says that the true packet follows the edited one.
	decoy bool
}

const farAway = 1 << 20 // more TIDs or segments than any window holds

var tricks = [misbehaviorCount]trick{
	Silence:         {name: "Silence", applies: (*reply).always},
	Busy:            {name: "Busy", applies: (*reply).opens, edit: func(r *reply) { r.refuse(mad.StatusBusy) }},
	Refusal:         {name: "Refusal", applies: (*reply).opens, edit: func(r *reply) { r.refuse(mad.StatusInvalidValue) }},
	RedirectLoop:    {name: "RedirectLoop", applies: (*reply).opens, edit: func(r *reply) { r.redirect(r.from) }},
	RedirectNowhere: {name: "RedirectNowhere", applies: (*reply).opens, edit: func(r *reply) { r.redirect(0) }},
	StaleTID: {name: "StaleTID", applies: (*reply).opens, decoy: true, edit: func(r *reply) {
		r.garble()
		r.TID = r.TID&^math.MaxUint32 | mad.TID(uint32(r.TID)-farAway)
	}},
	Replay:           {name: "Replay", applies: (*reply).always, decoy: true, edit: func(*reply) {}},
	WrongAttribute:   {name: "WrongAttribute", applies: (*reply).opens, edit: func(r *reply) { r.garble(); r.AttributeID ^= 0x100 }},
	WrongMethod:      {name: "WrongMethod", applies: (*reply).opens, edit: func(r *reply) { r.garble(); r.Method ^= 0x40 }},
	WrongBaseVersion: {name: "WrongBaseVersion", applies: (*reply).opens, edit: func(r *reply) { r.garble(); r.BaseVersion++ }},

	WrongRMPPVersion: {name: "WrongRMPPVersion", applies: (*reply).isSegment, edit: func(r *reply) { r.garble(); r.rmpp.Version++ }},
	WrongFirstFlag:   {name: "WrongFirstFlag", applies: (*reply).isLater, edit: func(r *reply) { r.garble(); r.rmpp.Flags |= rmpp.FlagFirst }},
	WrongLength: {name: "WrongLength", applies: (*reply).isFirst, edit: func(r *reply) {
		r.garble()
		r.rmpp.Length = max(r.rmpp.Length+segmentPayload, segmentPayload+1)
	}},
	HugeLength: {name: "HugeLength", applies: (*reply).isFirst, edit: func(r *reply) { r.garble(); r.rmpp.Length = math.MaxUint32 }},
	ShortLastSegment: {
		name: "ShortLastSegment",
		applies: func(r *reply) bool {
			return r.isLater() && r.isLast() && int64(r.rmpp.Length) > int64(r.classHeaderSize())
		},
		edit: func(r *reply) { r.rmpp.Length = uint32(r.classHeaderSize()) },
	},
	EarlyLastSegment: {name: "EarlyLastSegment", applies: (*reply).isMiddle, edit: func(r *reply) {
		r.rmpp.Flags, r.rmpp.Length = r.rmpp.Flags|rmpp.FlagLast, segmentPayload
	}},
	BeyondWindow:    {name: "BeyondWindow", applies: (*reply).isMiddle, decoy: true, edit: func(r *reply) { r.garble(); r.rmpp.SegmentNumber += farAway }},
	StalledTransfer: {name: "StalledTransfer", applies: (*reply).isLater},
	AbortedTransfer: {name: "AbortedTransfer", applies: (*reply).isLater, edit: func(r *reply) { r.end(rmpp.TypeAbort, rmpp.StatusUnspecified) }},
	EndlessTransfer: {name: "EndlessTransfer", applies: (*reply).isFirst, edit: func(r *reply) {
		r.rmpp.Flags, r.rmpp.Length = rmpp.FlagActive|rmpp.FlagFirst, 0
	}},

	ClosedWindow: {name: "ClosedWindow", applies: (*reply).isAck, edit: func(r *reply) { r.rmpp.Length = r.rmpp.SegmentNumber }},
	BackwardWindow: {
		name:    "BackwardWindow",
		applies: func(r *reply) bool { return r.isAck() && r.rmpp.SegmentNumber > 0 },
		edit:    func(r *reply) { r.rmpp.Length = r.rmpp.SegmentNumber - 1 },
	},
	HugeWindow: {name: "HugeWindow", applies: (*reply).isAck, edit: func(r *reply) { r.rmpp.Length = math.MaxUint32 }},
	AckOfUnsent: {name: "AckOfUnsent", applies: (*reply).isAck, edit: func(r *reply) {
		r.rmpp.SegmentNumber, r.rmpp.Length = math.MaxUint32-1, math.MaxUint32
	}},
	StoppedRequest: {name: "StoppedRequest", applies: (*reply).isAck, edit: func(r *reply) { r.end(rmpp.TypeStop, rmpp.StatusNoResources) }},

	ZeroAttributeOffset: {name: "ZeroAttributeOffset", applies: (*reply).opensTable, edit: func(r *reply) { r.setAttributeOffset(0) }},
	WrongAttributeOffset: {name: "WrongAttributeOffset", applies: (*reply).opensTable, edit: func(r *reply) {
		words := int(r.data[attributeOffsetAt])<<8 | int(r.data[attributeOffsetAt+1]) + 1
		for r.tableSize()%(8*words) == 0 {
			words++
		}
		r.setAttributeOffset(words)
	}},
	TableWithoutRMPP: {
		name:    "TableWithoutRMPP",
		applies: func(r *reply) bool { return r.opensTable() && !r.isLast() },
		edit:    func(r *reply) { r.rmpp = rmpp.Header{} },
	},
}
