package capture_test

import (
	"testing"

	"github.com/ibwire/ibwire/capture"
	"github.com/ibwire/ibwire/mad"
)

func TestRouteOfAMessage(t *testing.T) {
	const none = 0xff // twice, it is the permissive LID
	for _, c := range []struct {
		ends           [4]byte // DrSLID and DrDLID
		to             mad.LID
		whole, partial string
	}{
		{[4]byte{none, none, none, none}, 0, "0,3", ""},
		{[4]byte{0, 1, none, none}, 9, "9:0,3", ""},
		{[4]byte{0, 1, none, none}, 0, "", "?:0,3"},
		{[4]byte{none, none, 0, 7}, 0, "", "0,3:7"},
		{[4]byte{0, 1, 0, 7}, 7, "", "?:0,3:7"},
	} {
		b := [mad.Size]byte{1, 0x81, 1, 1, 7: 1, 17: 0x11, 129: 3}
		copy(b[32:], c.ends[:])
		m := read(t, hexText(b[:]), 1)[0]
		m.Destination.LID = c.to
		route, partial := m.Route()
		if partial != c.partial || (route == nil) != (c.whole == "") || route != nil && route.String() != c.whole {
			t.Errorf("%+v: got %v and %q", c, route, partial)
		}
	}
	cut := capture.Message{Header: mad.Header{Class: mad.ClassSMDirected}}
	if route, partial := cut.Route(); route != nil || partial != "" || cut.DecodeClassHeader() != nil {
		t.Errorf("a message with no class header has the route %v%s", route, partial)
	}
}
