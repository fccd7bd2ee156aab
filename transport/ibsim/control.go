package ibsim

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

const (
	controlSize  = 80
	controlMagic = 0xdeadbeef
)

type controlType uint32

const (
	controlRefused    controlType = 0
	controlConnect    controlType = 1
	controlDisconnect controlType = 2
	controlPort       controlType = 3
	controlVendor     controlType = 4
	controlGID        controlType = 5
	controlGUID       controlType = 6
	controlNodeInfo   controlType = 7
	controlPortInfo   controlType = 8
	controlSetIsSM    controlType = 9
	controlPKeys      controlType = 10

	// Only between this package's client and server.
	controlBind   controlType = 0x101
	controlUnbind controlType = 0x102
)

// A control message is a request or its reply. Its integers are in host order.
type control struct {
	slot uint32
	kind controlType
	// tag is the C library's data length. Servers ignore and echo it, so our
	// client numbers its requests there and knows a late reply.
	tag  uint32
	data controlData
}

type controlData [64]byte

var native = binary.NativeEndian

func (c *control) encode() []byte {
	b := make([]byte, 0, controlSize)
	for _, v := range [...]uint32{controlMagic, c.slot, uint32(c.kind), c.tag} {
		b = native.AppendUint32(b, v)
	}
	return append(b, c.data[:]...)
}

func (c *control) decode(b []byte) error {
	if len(b) != controlSize {
		return fmt.Errorf("control message has %d bytes, want %d", len(b), controlSize)
	}
	if magic := native.Uint32(b); magic != controlMagic {
		return fmt.Errorf("control message has magic %#x, want %#x", magic, uint32(controlMagic))
	}
	*c = control{native.Uint32(b[4:]), controlType(native.Uint32(b[8:])), native.Uint32(b[12:]), controlData(b[16:])}
	return nil
}

// maxNodeName leaves room for the terminator that ibsim relies on.
const maxNodeName = 31

// The two ends recognise each other by words in bytes that ibsim echoes unread.
// They differ so that an echo is not taken for an answer.
const (
	extensionOffer  = "ibwire1?"
	extensionAccept = "ibwire1!"
)

// greeting is the data of a connect message.
type greeting struct {
	id        uint32 // the client's socket number in a request, its slot in a reply
	listens   bool   // requests for the port come to this client
	node      string
	extension string
}

func (g greeting) encode() (d controlData) {
	native.PutUint32(d[:], g.id)
	native.PutUint32(d[8:], uint32(flag(g.listens)))
	copy(d[12:12+maxNodeName], g.node)
	copy(d[44:], g.extension)
	return d
}

func decodeGreeting(d *controlData) greeting {
	return greeting{native.Uint32(d[:]), native.Uint32(d[8:]) != 0, cString(d[12:44]), cString(d[44:])}
}

// connID numbers the Conns of one client. It is never 0.
type connID uint16

func encodeBinding(id connID, b umad.Binding) (d controlData) {
	binary.BigEndian.PutUint16(d[:], uint16(id))
	d[2], d[3], d[4] = byte(b.Class), b.Version, flag(b.IsSM)
	binary.BigEndian.PutUint32(d[8:], uint32(b.OUI))
	for _, m := range b.Methods {
		d[16+m/8] |= 1 << (m % 8)
	}
	return d
}

func decodeBinding(d *controlData) (connID, umad.Binding) {
	b := umad.Binding{Class: mad.Class(d[2]), Version: d[3], IsSM: d[4] != 0, OUI: mad.OUI(binary.BigEndian.Uint32(d[8:]))}
	for m := range mad.MethodResponseBit {
		if d[16+m/8]&(1<<(m%8)) != 0 {
			b.Methods = append(b.Methods, m)
		}
	}
	return connID(binary.BigEndian.Uint16(d[:])), b
}

func encodeFeatures(f umad.Features) controlData { return controlData{flag(f.Retry), flag(f.RMPP)} }

func decodeFeatures(d *controlData) umad.Features {
	return umad.Features{Retry: d[0] != 0, RMPP: d[1] != 0}
}

// errRefused is all that ibsim says of a request that it will not serve.
var errRefused = errors.New("refused")

// A refusal from our server starts with one of these, and then gives the reason.
const (
	refusalOther = "\xffE"
	refusalInUse = "\xffU"
)

func encodeRefusal(err error) (d controlData) {
	if errors.Is(err, umad.ErrInUse) {
		copy(d[:], refusalInUse)
	} else {
		copy(d[:], refusalOther+err.Error())
	}
	return d
}

// decodeRefusal takes the request too, since ibsim echoes its data.
func decodeRefusal(request, reply *controlData) error {
	switch {
	case *request == *reply:
		return errRefused
	case string(reply[:2]) == refusalInUse:
		return umad.ErrInUse
	case string(reply[:2]) == refusalOther:
		return fmt.Errorf("refused: %q", cString(reply[2:]))
	}
	return errRefused
}

func cString(b []byte) string {
	b, _, _ = bytes.Cut(b, []byte{0})
	return string(b)
}

func flag(b bool) byte {
	if b {
		return 1
	}
	return 0
}
