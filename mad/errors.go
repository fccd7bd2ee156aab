package mad

import "errors"

// ErrMalformed is wrapped by every error about bytes that cannot be decoded.
var ErrMalformed = errors.New("malformed MAD")

var errInvalidKey = errors.New("invalid key: want a 64-bit number, in decimal or in hex after 0x")
