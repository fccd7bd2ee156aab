package main

import (
	"context"
	"errors"
	"sync"

	"github.com/ibwire/ibwire/gsi"
	"github.com/ibwire/ibwire/mad"
)

// unlock must come with a Set.
const unlock mad.Key = 0x5ec2e7c0ffee5ec2

// newServer returns the agent of one fan. Its Serve method puts it on any port.
func newServer() (*gsi.Mux, error) {
	const rpmPerPercent = 130
	var mu sync.Mutex
	var percent uint8
	handle := func(_ context.Context, r gsi.Request, fan *Fan) error {
		mu.Lock()
		defer mu.Unlock()
		if r.Method == mad.MethodSet {
			if fan.Unlock != unlock || fan.Percent > 100 {
				return mad.StatusError{Status: mad.StatusInvalidValue}
			}
			percent = fan.Percent
		}
		*fan = Fan{Percent: percent, RPM: uint16(percent) * rpmPerPercent}
		return nil
	}
	mux := gsi.NewMux(gsi.BindingOf[Fan]())
	return mux, errors.Join(gsi.Handle(mux, mad.MethodGet, handle), gsi.Handle(mux, mad.MethodSet, handle))
}
