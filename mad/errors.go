package mad

import "errors"

// ErrMalformed is wrapped by every error about bytes that cannot be decoded.
var ErrMalformed = errors.New("malformed MAD")

// ErrRedacted is wrapped by the error for JSON that says "redacted" where a key
// belongs. Every other field has been read.
var ErrRedacted = errors.New("the key was redacted when the JSON was written")

var errInvalidKey = errors.New("invalid key: want a 64-bit number, in decimal or in hex after 0x")
