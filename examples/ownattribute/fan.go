package main

import "github.com/ibwire/ibwire/mad"

//go:generate go run github.com/ibwire/ibwire/cmd/madgen

//mad:attribute class=0x30 oui=0x123456 id=0x10 size=12
type Fan struct {
	Stalled bool    `mad:"0"`
	Percent uint8   `mad:"0.1,7"`
	RPM     uint16  `mad:"2"`
	Unlock  mad.Key `mad:"4"`
	Unknown mad.Unknown
}
