package ibsim

import (
	"encoding/binary"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/ibwire/ibwire/internal/rawmad"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

// maxOutstanding bounds the requests of a C client that await an answer.
const maxOutstanding = 4096

// The protocol does not say which classes a C client has agents for, and the
// library crashes on any other, so it is sent only what its role implies.
var (
	getSet = []mad.Method{mad.MethodGet, mad.MethodSet}

	managerBindings = []umad.Binding{
		{Class: mad.ClassSMDirected, Version: 1, Methods: getSet},
		{Class: mad.ClassSA, Version: 2, Methods: append([]mad.Method{
			mad.MethodGetTable, mad.MethodGetTraceTable, mad.MethodGetMulti, mad.MethodDelete}, getSet...)},
		// Last, because other managers ask for SMInfo as soon as IsSM shows.
		{Class: mad.ClassSM, Version: 1, Methods: append([]mad.Method{mad.MethodTrap}, getSet...), IsSM: true},
	}

	toolBindings = []umad.Binding{
		{Class: 0x32, Version: 1, OUI: openIBOUI, Methods: getSet}, // ibping
		{Class: 0x33, Version: 1, OUI: openIBOUI, Methods: getSet}, // ibsysstat
	}
)

const openIBOUI = 0x001405

// A bridge serves a client of the plain protocol. It does for the client what
// a kernel would: it has the agents, the timers and the ends of RMPP.
type bridge struct {
	*session
	out umad.Packet
	// announces is set until the issm message that SIM_SET_ISSM adds to a
	// connect has come. Only a further one means a subnet manager.
	announces bool

	mu          sync.Mutex
	lanes       map[laneKey]*lane
	serving     []*lane
	outstanding int
}

// A lane is a Conn bound for a client.
type lane struct {
	umad.Conn
	binding umad.Binding
	waiting map[uint32]*request // by low TID, under the bridge's mu
}

type laneKey struct {
	agent   uint16 // bits 47-32 of the TID: two agents may use the same low half
	class   mad.Class
	version uint8
	oui     mad.OUI
}

// A request awaits its answer.
type request struct {
	message // as the client sent it, to be returned if it is lost
	timer   *time.Timer
}

func newBridge(c *session, listens bool) (*bridge, error) {
	b := &bridge{session: c, lanes: map[laneKey]*lane{}, announces: listens}
	if listens {
		return b, b.serve(toolBindings)
	}
	return b, nil
}

func (b *bridge) control(kind controlType, data *controlData) error {
	switch {
	case kind != controlSetIsSM:
		return errUnknownControl
	case native.Uint32(data[:]) == 0:
		return b.serve(nil)
	case b.announces:
		b.announces = false
		return nil
	}
	return b.serve(managerBindings)
}

// serve replaces the requests that the client receives.
func (b *bridge) serve(bindings []umad.Binding) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	stop := func() {
		for _, l := range b.serving {
			l.Close()
		}
		b.serving = nil
	}
	stop()
	for _, binding := range bindings {
		l, err := b.bind(binding)
		if err != nil {
			stop()
			return err
		}
		b.serving = append(b.serving, l)
	}
	return nil
}

func (b *bridge) bind(binding umad.Binding) (*lane, error) {
	conn, err := b.port.Bind(b.life, binding)
	if err != nil {
		return nil, err
	}
	l := &lane{conn, binding, map[uint32]*request{}}
	b.pump(conn, func(p *umad.Packet) { b.deliver(l, p) })
	return l, nil
}

// laneFor returns the lane that sends m, binding it on first use.
func (b *bridge) laneFor(m *message, h *mad.Header) (*lane, error) {
	key := laneKey{class: h.Class, version: h.ClassVersion, oui: ouiOf(m.data)}
	if h.IsResponse() {
		if i := slices.IndexFunc(b.serving, func(l *lane) bool { return l.binding.Class == h.Class }); i >= 0 {
			return b.serving[i], nil
		}
	} else {
		key.agent = binary.BigEndian.Uint16(m.data[tidOwnerOffset:])
	}
	if l := b.lanes[key]; l != nil {
		return l, nil
	}
	if len(b.lanes) == maxConns {
		return nil, errTooManyConns
	}
	l, err := b.bind(umad.Binding{Class: key.class, Version: key.version, OUI: key.oui})
	if err == nil {
		b.lanes[key] = l
	}
	return l, err
}

func (b *bridge) forward(m *message) {
	h := m.header()
	_, answered := h.Class.ResponseMethod(h.Method)
	answered = answered && !h.IsResponse()

	b.mu.Lock()
	l, err := b.laneFor(m, &h)
	if err == nil && answered {
		err = b.await(l, uint32(h.TID), m)
	}
	b.mu.Unlock()
	if errors.Is(err, errRepeated) {
		return
	}
	if err != nil {
		b.log.Warn("ibsim: could not send a client's MAD", "class", h.Class, "error", err)
		if answered {
			b.returnLost(m)
		}
		return
	}

	b.out = umad.Packet{Addr: m.destination(), Data: b.transferFromClient(m.data)}
	if answered {
		b.out.Timeout = b.timeout
	}
	if err := l.Send(b.life, &b.out); err != nil {
		b.log.Debug("ibsim: could not send a client's MAD", "class", h.Class, "error", err)
		if answered {
			b.lose(l, uint32(h.TID), nil)
		}
	}
}

// transferFromClient gives data, if it is a transfer, a header that any Conn can send.
func (b *bridge) transferFromClient(data []byte) []byte {
	if !isTransfer(data) {
		return data
	}
	data, whole := wholeTransfer(data)
	if !whole {
		// No record size divides what is left, so a careful reader sees the cut.
		data = data[:mad.Size-1]
		b.log.Warn("ibsim: a client's transfer fills its MAD and has probably been cut", "class", rawmad.MAD(data).Class())
	}
	markOnlySegment(data)
	return data
}

var (
	errRepeated           = errors.New("the request is already outstanding")
	errTooManyOutstanding = errors.New("too many requests are outstanding")
)

// await notes that m awaits an answer. The C library has no timers, so every
// request must come back, answered or not.
func (b *bridge) await(l *lane, tid uint32, m *message) error {
	if l.waiting[tid] != nil {
		return errRepeated
	}
	if b.outstanding == maxOutstanding {
		return errTooManyOutstanding
	}
	r := &request{message: *m}
	r.data = slices.Clone(m.data)
	timeout := b.timeout
	if l.Features().Retry {
		timeout += timeout / 2 // the Conn reports first, and then takes the TID again
	}
	r.timer = time.AfterFunc(timeout, func() { b.lose(l, tid, r) })
	l.waiting[tid] = r
	b.outstanding++
	return nil
}

// settle takes the request that waits under tid. If only is not nil, no other will do.
func (b *bridge) settle(l *lane, tid uint32, only *request) *request {
	b.mu.Lock()
	defer b.mu.Unlock()
	r := l.waiting[tid]
	if r == nil || only != nil && r != only {
		return nil
	}
	r.timer.Stop()
	delete(l.waiting, tid)
	b.outstanding--
	return r
}

func (b *bridge) lose(l *lane, tid uint32, only *request) {
	if r := b.settle(l, tid, only); r != nil {
		b.returnLost(&r.message)
	}
}

func (b *bridge) returnLost(m *message) {
	m.status = statusTimeout
	b.send(m)
}

// deliver passes a packet from the port to the client.
func (b *bridge) deliver(l *lane, p *umad.Packet) {
	m := incoming(p.Addr, p.Data)
	h := m.header()
	if p.Err != nil {
		b.lose(l, uint32(h.TID), nil)
		return
	}
	if isTransfer(m.data) {
		whole := len(m.data) <= mad.Size
		if !l.Features().RMPP {
			if rawmad.MAD(m.data).RMPPType() != typeData || rawmad.MAD(m.data).RMPPFlags()&rawmad.RMPPFirst == 0 {
				return
			}
			m.data, whole = onlySegment(m.data)
			b.endTransfer(l, p, whole)
		}
		if !whole {
			b.log.Warn("ibsim: cut a transfer to the 256 bytes that a C client can receive", "class", h.Class, "attribute", h.AttributeID)
		}
	}
	m.data = m.data[:min(len(m.data), mad.Size)]
	if h.IsResponse() {
		r := b.settle(l, uint32(h.TID), nil)
		if r == nil {
			return
		}
		copy(m.data[rawmad.TIDOffset:], r.data[rawmad.TIDOffset:][:8]) // it holds the library's agent number
	}
	b.send(&m)
}

// endTransfer answers p, a first segment: with an ACK if it is the whole
// transfer, and otherwise with a STOP, since the client can take no more.
func (b *bridge) endTransfer(l *lane, p *umad.Packet, whole bool) {
	reply := make([]byte, mad.Size)
	copy(reply[:l.binding.Class.DataOffset()], p.Data)
	reply[rawmad.MethodOffset] ^= byte(mad.MethodResponseBit)
	if whole {
		rawmad.MAD(reply).SetRMPP(typeAck, rawmad.RMPPActive, 0, 1, 1)
	} else {
		rawmad.MAD(reply).SetRMPP(typeStop, rawmad.RMPPActive, stopResourcesExhausted, 0, 0)
	}
	if err := l.Send(b.life, &umad.Packet{Addr: p.Addr, Data: reply}); err != nil {
		b.log.Debug("ibsim: could not end a transfer", "error", err)
	}
}
