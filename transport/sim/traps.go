package sim

import (
	"math"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// A trap is sent until the SM represses it, but no more often than this.
const (
	trapTries    = 4
	trapInterval = time.Second
)

// A port repeats only its latest trap of each number, which bounds what a flood of bad keys can cause.
type trapKey struct {
	from *port
	trap mad.Trap
}

type pendingTrap struct {
	fabric *Fabric
	key    trapKey
	data   wireMAD
	tries  int
	timer  timer
}

// notice returns the Notice of a trap. The callers' details belong to their traps, and fit their fields.
func notice(trap mad.Trap, producer mad.Producer, issuer mad.LID, details mad.Attribute) mad.Notice {
	n, _ := smp.NewNotice(trap, producer, issuer, details)
	return n
}

// trap tells the SM of an end port, if it has one, about something that happened there.
func (f *Fabric) trap(from *port, trap mad.Trap, details mad.Attribute) {
	if from.smLID == 0 || from.lid == 0 || from.node.silent {
		return
	}
	n := notice(trap, mad.Producer(from.node.kind), from.lid, details)
	if m := f.sm; m != nil && m.port.owns(from.smLID) {
		if from.managed {
			n.IssuerGID = from.gid()
			m.report(&n, from)
		}
		return
	}

	key := trapKey{from, trap}
	t := f.traps[key]
	if t == nil {
		t = &pendingTrap{fabric: f, key: key}
		t.timer.owner = t
		f.traps[key] = t
	}
	f.trapsSent++
	h := mad.Header{
		BaseVersion: mad.BaseVersion, Class: mad.ClassSM, ClassVersion: agentVersion, Method: mad.MethodTrap,
		TID: mad.TID(f.trapsSent), AttributeID: n.Schema().ID,
	}
	_, _ = h.AppendBinary(t.data[:0])
	_, _ = n.AppendBinary(t.data[offsetAttribute:][:0])
	t.tries = 0
	t.expire()
}

func (t *pendingTrap) expire() {
	f, from := t.fabric, t.key.from
	if t.tries++; t.tries > trapTries || from.node.silent {
		delete(f.traps, t.key)
		return
	}
	f.clock.after(&t.timer, trapInterval)
	f.emit(&t.data, &envelope{from: from, slid: from.lid, dlid: from.smLID})
}

// repress stops the trap that a TrapRepress answers, and reports whether an SMA sent it. A Conn's
// requests have its number in the upper half of their TIDs.
func (f *Fabric) repress(at *port, m *wireMAD) bool {
	for key, t := range f.traps {
		if key.from == at && t.data.tid() == m.tid() {
			f.clock.stop(&t.timer)
			delete(f.traps, key)
		}
	}
	return m.tid()>>32 == 0
}

// countManagers keeps the IsSM bit of an end port in step with the SMs that run on it.
func (f *Fabric) countManagers(p *port, delta int) {
	was := p.capabilities()
	if p.host.managers += delta; p.capabilities() != was {
		f.localChange(p, 0)
	}
}

func (f *Fabric) localChange(p *port, what smp.LocalChange) {
	f.trap(p, smp.TrapLocalChange, &smp.LocalChangeDetails{
		LID: p.lid, CapabilityMask: p.capabilities(), CapabilityMask2: p.node.capabilities2(),
		OtherLocalChanges: what != 0, ChangeFlags: what,
	})
}

func countViolation(count *uint16) {
	if *count < math.MaxUint16 {
		*count++
	}
}

func (f *Fabric) badMKey(at *port, fr *frame) {
	countViolation(&at.change().info.MKeyViolations)
	m := &fr.data
	d := smp.BadMKeyDetails{
		LID: fr.slid, Method: m.method(), AttributeID: m.attribute(), AttributeModifier: m.modifier(), MKey: m.mkey(),
	}
	if m.class() == mad.ClassSMDirected {
		hops := min(int(m[offsetHopCount]), maxDirectedHops)
		d.DRNotice, d.DrSLID, d.DRHopCount = true, m.lid(offsetDrSLID), uint8(hops)
		d.DRPathTruncated = hops >= len(d.DRReturnPath)
		for i := range min(hops+1, len(d.DRReturnPath)) {
			d.DRReturnPath[i] = mad.PortNum(m[offsetReturnPath+i])
		}
	}
	f.trap(at, smp.TrapBadMKey, &d)
}

func (f *Fabric) badPKey(at *port, fr *frame) {
	countViolation(&at.change().info.PKeyViolations)
	f.trap(at, smp.TrapBadPKey, badKeyDetails(fr, uint32(fr.pkey)))
}

func (f *Fabric) badQKey(at *port, fr *frame) {
	countViolation(&at.change().info.QKeyViolations)
	f.trap(at, smp.TrapBadQKey, badKeyDetails(fr, uint32(fr.qkey)))
}

func badKeyDetails(fr *frame, key uint32) *smp.BadKeyDetails {
	return &smp.BadKeyDetails{
		LID1: fr.slid, LID2: fr.dlid, Key: key, SL: fr.sl, QP1: fr.srcQP, QP2: fr.dstQP,
		GID1: fr.grh.LocalGID, GID2: fr.grh.RemoteGID,
	}
}

func (f *Fabric) badSwitchPKey(p *port, fr *frame) {
	const validUpToQP2 = 1<<6 - 1
	f.trap(p.endPort(), smp.TrapSwitchBadPKey, &smp.SwitchBadPKeyDetails{
		DataValid: validUpToQP2, LID1: fr.slid, LID2: fr.dlid, PKey: fr.pkey, SL: fr.sl, QP1: fr.srcQP, QP2: fr.dstQP,
		SwitchLID: p.endPort().lid, PortNum: p.num,
	})
}
