package sa

import (
	"errors"

	"github.com/ibwire/ibwire/mad"
)

// The SA's own statuses. Each is a [mad.StatusError]: test for it with
// errors.Is, or return it from a [Handler].
var (
	ErrNoResources            = statusError(0x0100) // such as an answer too large to send
	ErrInvalidRequest         = statusError(0x0200)
	ErrNoRecords              = statusError(0x0300) // from Get; an empty table is no error
	ErrTooManyRecords         = statusError(0x0400) // from Get
	ErrInvalidGID             = statusError(0x0500)
	ErrInsufficientComponents = statusError(0x0600)
	ErrDenied                 = statusError(0x0700)
)

// ErrNoSM means that the local port knows of no subnet manager.
var ErrNoSM = errors.New("the port knows of no subnet manager")

func statusError(s mad.Status) error { return mad.StatusError{Class: mad.ClassSA, Status: s} }

// isRefusal reports whether err is one of the SA's own statuses, which only a
// working SA sends.
func isRefusal(err error) bool {
	status, ok := errors.AsType[mad.StatusError](err)
	return ok && status.Status.ClassCode() != 0
}
