package mad

import "math/bits"

// MTU is the code of a maximum payload size. Larger codes are larger sizes.
//
//mad:enum
type MTU uint8

// The MTUs. Their text is the size in bytes.
const (
	MTU256  MTU = iota + 1 // 256
	MTU512                 // 512
	MTU1024                // 1024
	MTU2048                // 2048
	MTU4096                // 4096
)

// Bytes returns the size, or 0 for an unknown code.
func (m MTU) Bytes() int {
	if m < MTU256 || m > MTU4096 {
		return 0
	}
	return 128 << m
}

// Rate is the code of a link or path rate. Codes are not in order of speed:
// compare what [Rate.Gbps] returns.
//
//mad:enum
type Rate uint8

// The rates, in order of code.
const (
	Rate2_5  Rate = iota + 2 // 2.5Gb/s
	Rate10                   // 10Gb/s
	Rate30                   // 30Gb/s
	Rate5                    // 5Gb/s
	Rate20                   // 20Gb/s
	Rate40                   // 40Gb/s
	Rate60                   // 60Gb/s
	Rate80                   // 80Gb/s
	Rate120                  // 120Gb/s
	Rate14                   // 14Gb/s
	Rate56                   // 56Gb/s
	Rate112                  // 112Gb/s
	Rate168                  // 168Gb/s
	Rate25                   // 25Gb/s
	Rate100                  // 100Gb/s
	Rate200                  // 200Gb/s
	Rate300                  // 300Gb/s
	Rate28                   // 28Gb/s
	Rate50                   // 50Gb/s
	Rate400                  // 400Gb/s
	Rate600                  // 600Gb/s
	Rate800                  // 800Gb/s
	Rate1200                 // 1200Gb/s
	Rate1600                 // 1600Gb/s
)

var rateGbps = [...]float64{
	Rate2_5: 2.5, 10, 30, 5, 20, 40, 60, 80, 120, 14, 56, 112, 168, 25, 100, 200, 300, 28, 50, 400, 600, 800, 1200, 1600,
}

// Gbps returns the nominal rate in Gb/s, or 0 for an unknown code.
func (r Rate) Gbps() float64 {
	if int(r) >= len(rateGbps) {
		return 0
	}
	return rateGbps[r]
}

// LinkRate returns the fastest Rate that a link can carry, or 0 unless w and s
// are each one known value.
func LinkRate(w Width, s Speed) Rate {
	var best Rate
	for r, gbps := range rateGbps {
		if gbps > best.Gbps() && gbps <= float64(w.Lanes())*s.Gbps() {
			best = Rate(r)
		}
	}
	return best
}

// Width is a link width, or a set of them. The values are not in order of
// width: compare what [Width.Lanes] returns.
//
//mad:flags
type Width uint8

// The widths.
const (
	Width1x  Width = 1 << iota // 1x
	Width4x                    // 4x
	Width8x                    // 8x
	Width12x                   // 12x
	Width2x                    // 2x
)

// Lanes returns the number of lanes, or 0 unless w is one known width.
func (w Width) Lanes() int {
	lanes := [...]int{Width1x: 1, Width2x: 2, Width4x: 4, Width8x: 8, Width12x: 12}
	if int(w) >= len(lanes) {
		return 0
	}
	return lanes[w]
}

// Widest returns the widest known width in the set w, or 0.
func (w Width) Widest() Width {
	for _, one := range [...]Width{Width12x, Width8x, Width4x, Width2x, Width1x} {
		if w&one != 0 {
			return one
		}
	}
	return 0
}

// Speed is the speed of one lane, or a set of speeds. It brings together the
// several fields that carry a speed on the wire. The values are those of Linux,
// and a faster one is larger.
//
//mad:flags
type Speed uint16

// The speeds.
const (
	SpeedSDR   Speed = 1 << iota // SDR
	SpeedDDR                     // DDR
	SpeedQDR                     // QDR
	SpeedFDR10                   // FDR10
	SpeedFDR                     // FDR
	SpeedEDR                     // EDR
	SpeedHDR                     // HDR
	SpeedNDR                     // NDR
	SpeedXDR                     // XDR
)

// Gbps returns the nominal Gb/s of one lane, as rates count it, or 0 unless s
// is one known speed. QDR and FDR10 are both 10.
func (s Speed) Gbps() float64 {
	if s == 0 || s != s.Fastest() {
		return 0
	}
	return [...]float64{2.5, 5, 10, 10, 14, 25, 50, 100, 200}[bits.TrailingZeros16(uint16(s))]
}

// Fastest returns the fastest known speed in the set s, or 0.
func (s Speed) Fastest() Speed {
	return 1 << bits.Len16(uint16(s&(2*SpeedXDR-1))) >> 1
}
