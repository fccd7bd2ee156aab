package fuzz

import "pgregory.net/rapid"

// Validity says whether a generator keeps to the protocol.
type Validity uint8

const (
	// Valid values are well formed, field by field.
	Valid Validity = iota
	// NearlyValid values are valid ones with up to three flaws, which gets them past the first
	// checks of the code under test. They shrink to the flaws that matter, which may be none.
	NearlyValid
)

const maxFlaws = 3

// A flaw spoils a value in one way.
type flaw[T any] func(t *rapid.T, v *T)

// spoil applies some of the flaws to value, unless v is Valid.
func spoil[T any](t *rapid.T, v Validity, value *T, flaws ...flaw[T]) {
	for i := 0; v != Valid && i < maxFlaws; i++ {
		// The first is nearly always there, and each further one half the time.
		if i == 0 && oneOf(t, 0, 1, 1, 1, 1, 1, 1, 1) == 0 || i > 0 && !maybe(t) {
			return
		}
		oneOf(t, flaws...)(t, value)
	}
}

// oneOf shrinks towards the first choice.
func oneOf[T any](t *rapid.T, choices ...T) T {
	return choices[upTo(t, len(choices)-1)]
}

func upTo(t *rapid.T, most int) int { return rapid.IntRange(0, most).Draw(t, "") }

func maybe(t *rapid.T) bool { return rapid.Bool().Draw(t, "") }

// rarely is true one time in eight.
func rarely(t *rapid.T) bool {
	for range 3 { // a draw from a range would favour its ends
		if !maybe(t) {
			return false
		}
	}
	return true
}

// unsigned draws a value of the given width, small and extreme ones more often than the rest.
func unsigned[T ~uint8 | ~uint16 | ~uint32 | ~uint64](t *rapid.T, width int) T {
	return T(rapid.Uint64Max(1<<width-1).Draw(t, ""))
}
