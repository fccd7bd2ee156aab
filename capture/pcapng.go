package capture

import (
	"errors"
	"fmt"
	"math/bits"
	"time"
)

const (
	ngSection   = 0x0a0d0d0a
	ngInterface = 1
	ngOldPacket = 2
	ngSimple    = 3
	ngEnhanced  = 6

	ngByteOrder = 0x1a2b3c4d
	ngFraming   = 12 // a block's type and its length, twice

	ngOptionResolution = 9
	ngOptionOffset     = 14

	maxBlock      = maxFrame + 128<<10 // a block that is read: a frame and its options
	maxSkipped    = 128 << 20          // a block that is stepped over
	maxInterfaces = 4096               // in one section
)

// An ngPort describes one capturing interface.
type ngPort struct {
	link           linkType
	snapLength     uint32
	ticksPerSecond uint64
	offset         int64 // seconds
}

func (p ngPort) time(ticks uint64) time.Time {
	hi, lo := bits.Mul64(ticks%p.ticksPerSecond, 1e9)
	nanos, _ := bits.Div64(hi, lo, p.ticksPerSecond)
	return time.Unix(int64(ticks/p.ticksPerSecond)+p.offset, int64(nanos)).UTC()
}

type ngSource struct {
	input
	ports []ngPort
}

func (s *ngSource) next() (frame, error) {
	for {
		kind, body, err := s.readBlock()
		if err != nil {
			return frame{}, err
		}
		switch kind {
		case ngSection:
			if major := s.order.Uint16(body[4:]); major != 1 {
				return frame{}, fmt.Errorf("pcapng version %d is not supported", major)
			}
			s.ports = s.ports[:0]
		case ngInterface:
			if err := s.addPort(body); err != nil {
				return frame{}, err
			}
		case ngSimple, ngOldPacket, ngEnhanced:
			return s.packet(kind, body)
		}
	}
}

// fixedPart returns the size of the fields that a block's body starts with,
// and 0 for a kind of block that is of no interest.
func fixedPart(kind uint32) uint32 {
	switch kind {
	case ngSection:
		return 16
	case ngInterface:
		return 8
	case ngSimple:
		return 4
	case ngOldPacket, ngEnhanced:
		return 20
	}
	return 0
}

// readBlock returns a block whose body holds at least its fixed part.
func (s *ngSource) readBlock() (kind uint32, body []byte, err error) {
	if err := s.atEnd(); err != nil {
		return 0, nil, err
	}
	h, err := s.r.Peek(ngFraming)
	if err != nil {
		return 0, nil, unexpected(err)
	}
	if orderOf(h, ngSection) != nil {
		if s.order = orderOf(h[8:], ngByteOrder); s.order == nil {
			return 0, nil, errors.New("a pcapng section has no byte-order mark")
		}
	}
	kind, size := s.order.Uint32(h), s.order.Uint32(h[4:])
	fixed := fixedPart(kind)
	switch {
	case fixed > 0 && size > maxBlock:
		return 0, nil, errFrameSize(size)
	case size%4 != 0 || size < ngFraming+fixed || size > maxSkipped:
		return 0, nil, fmt.Errorf("a pcapng block of type %d has the invalid length %d", kind, size)
	}
	skip := 8
	if fixed == 0 {
		skip = int(size) - 4
	}
	if _, err := s.r.Discard(skip); err != nil {
		return 0, nil, unexpected(err)
	}
	rest, err := s.read(int(size) - skip)
	if err != nil {
		return 0, nil, err
	}
	body = rest[:len(rest)-4]
	if again := s.order.Uint32(rest[len(body):]); again != size {
		return 0, nil, fmt.Errorf("a pcapng block starts with length %d and ends with %d", size, again)
	}
	return kind, body, nil
}

func (s *ngSource) addPort(body []byte) error {
	if len(s.ports) == maxInterfaces {
		return fmt.Errorf("a pcapng section has more than %d interfaces", maxInterfaces)
	}
	p := ngPort{link: linkType(s.order.Uint16(body)), snapLength: s.order.Uint32(body[4:]), ticksPerSecond: 1e6}
	for options := body[8:]; len(options) >= 4; {
		code, size := s.order.Uint16(options), int(s.order.Uint16(options[2:]))
		value := options[4:]
		if code == 0 {
			break
		}
		if size > len(value) {
			return errors.New("a pcapng option is longer than its block")
		}
		switch {
		case code == ngOptionResolution && size == 1:
			if p.ticksPerSecond = ticksPerSecond(value[0]); p.ticksPerSecond == 0 {
				return fmt.Errorf("pcapng time resolution %#x is too fine", value[0])
			}
		case code == ngOptionOffset && size == 8:
			p.offset = int64(s.order.Uint64(value))
		}
		options = value[(size+3)&^3:]
	}
	s.ports = append(s.ports, p)
	return nil
}

// ticksPerSecond decodes a time resolution, giving 0 if it overflows.
func ticksPerSecond(resolution byte) uint64 {
	if resolution&0x80 != 0 {
		return 1 << (resolution & 0x7f)
	}
	if resolution > 19 {
		return 0
	}
	ticks := uint64(1)
	for range resolution {
		ticks *= 10
	}
	return ticks
}

func (s *ngSource) packet(kind uint32, body []byte) (frame, error) {
	var id uint32
	switch kind {
	case ngEnhanced:
		id = s.order.Uint32(body)
	case ngOldPacket:
		id = uint32(s.order.Uint16(body))
	}
	if id >= uint32(len(s.ports)) {
		return frame{}, fmt.Errorf("it names interface %d, which the file does not describe", id)
	}
	port, data := s.ports[id], body[fixedPart(kind):]
	if kind == ngSimple {
		size := min(s.order.Uint32(body), uint32(len(data)))
		if port.snapLength != 0 {
			size = min(size, port.snapLength)
		}
		return frame{link: port.link, data: data[:size]}, nil
	}
	size := s.order.Uint32(body[12:])
	if size > uint32(len(data)) {
		return frame{}, fmt.Errorf("it claims %d bytes, and its block holds %d", size, len(data))
	}
	ticks := uint64(s.order.Uint32(body[4:]))<<32 | uint64(s.order.Uint32(body[8:]))
	return frame{port.time(ticks), port.link, data[:size]}, nil
}
