// Package porthint lets a client tell a transport of this module that it needs
// only part of the port's state, since some parts are slow to read.
package porthint

import (
	"context"

	"github.com/ibwire/ibwire/umad"
)

type key struct{}

// SkipTables returns a context under which t's Info may leave out the P_Keys,
// and every GID but the first.
func SkipTables(ctx context.Context, t umad.Transport) context.Context {
	return context.WithValue(ctx, key{}, t)
}

// MaySkipTables reports whether ctx came from SkipTables for t itself, which must
// be a pointer. It is false behind a wrapper, which may need the tables.
func MaySkipTables(ctx context.Context, t umad.Transport) bool { return ctx.Value(key{}) == t }
