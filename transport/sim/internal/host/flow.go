package host

import (
	"slices"

	"github.com/ibwire/ibwire/mad"
)

// outstandingLimit returns how many plain requests Linux 6.17 lets an agent of a class wait for at one
// time, or 0 if it sets no limit.
func outstandingLimit(class mad.Class) int {
	switch class {
	case mad.ClassSA:
		return 16
	case mad.ClassSM, mad.ClassSMDirected, mad.ClassCM:
		return 128
	}
	return 0
}

// flowControl holds back a Conn's requests beyond its limit. Their timeouts do not run while they wait.
type flowControl struct {
	limit, outstanding int
	backlog            []*send
}

// A place is where a send stands under flow control.
type place uint8

const (
	exempt place = iota
	outstanding
	queued
)

// admit reports whether a new request may leave now. If not, it leaves when its turn comes.
func (fc *flowControl) admit(s *send) bool {
	switch {
	case fc.limit == 0 || s.data.IsRMPP():
	case fc.outstanding < fc.limit:
		s.place = outstanding
		fc.outstanding++
	default:
		s.place, fc.backlog = queued, append(fc.backlog, s)
		return false
	}
	return true
}

// retry sends a request again, after those that are waiting.
func (fc *flowControl) retry(s *send) {
	if s.place == exempt {
		s.transmit()
		return
	}
	fc.leave(s)
	if fc.admit(s) {
		s.transmit()
	}
}

// leave gives up the place of s, and sends the next request that waits for one.
func (fc *flowControl) leave(s *send) {
	switch s.place {
	case queued:
		fc.backlog = slices.DeleteFunc(fc.backlog, func(other *send) bool { return other == s })
	case outstanding:
		if len(fc.backlog) == 0 {
			fc.outstanding--
			break
		}
		next := fc.backlog[0]
		fc.backlog, next.place = fc.backlog[1:], outstanding
		next.transmit()
	}
	s.place = exempt
}
