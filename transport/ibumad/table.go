package ibumad

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"
)

// slotMaxAge is how long a slot is trusted before sysfs is read again. It bounds
// the life of a stale index where no event announces a change.
const slotMaxAge = 100 * time.Millisecond

// standInMaxAge is how long a stand-in serves before the whole table is read
// again, since the value itself may have been added.
const standInMaxAge = 10 * time.Second

// table is a port's P_Key or GID table. The umad header holds indices into them.
type table[T comparable] struct {
	dir   string
	size  int // the most slots that the header can address
	parse func(string) (T, error)
	// fit rates a slot's value as a stand-in for the one wanted.
	fit func(have, want T) fitness

	mu    sync.Mutex
	slots map[int]slot[T]
	found map[T]finding
}

type fitness int

const (
	unfit fitness = iota
	acceptable
	exact
)

type slot[T any] struct {
	value T
	read  time.Time
}

type finding struct {
	index int
	fit   fitness
	at    time.Time
}

func newTable[T comparable](dir string, size int, parse func(string) (T, error), fit func(have, want T) fitness) *table[T] {
	return &table[T]{dir: dir, size: size, parse: parse, fit: fit, slots: map[int]slot[T]{}, found: map[T]finding{}}
}

func (t *table[T]) read(index int) (T, error) {
	v, err := readValue(filepath.Join(t.dir, strconv.Itoa(index)), t.parse)
	// These are how some kernels show an empty slot.
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.ENODATA) || errors.Is(err, syscall.EAGAIN) {
		err = nil
	}
	return v, err
}

// forget drops what was read, after an event said that the table changed.
func (t *table[T]) forget() {
	t.mu.Lock()
	defer t.mu.Unlock()
	clear(t.slots)
	clear(t.found)
}

func (t *table[T]) slot(index int, now time.Time) (T, error) {
	if s, ok := t.slots[index]; ok && now.Sub(s.read) < slotMaxAge {
		return s.value, nil
	}
	v, err := t.read(index)
	if err == nil {
		t.slots[index] = slot[T]{v, now}
	}
	return v, err
}

// valueAt returns a slot's value, or zero if it is empty or unreadable. indexOf
// then prefers that slot, so a reply leaves through the one its request came in
// by even if the value is there twice, as a GID is for RoCE v1 and v2.
func (t *table[T]) valueAt(index int) T {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	v, _ := t.slot(index, now)
	t.remember(v, finding{index, exact, now})
	return v
}

func (t *table[T]) remember(v T, f finding) {
	if len(t.found) >= t.size {
		clear(t.found)
	}
	t.found[v] = f
}

var errNotInTable = errors.New("it is not in the table")

// indexOf returns the slot that best fits want.
func (t *table[T]) indexOf(want T) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	if f, ok := t.found[want]; ok && (f.fit == exact || now.Sub(f.at) < standInMaxAge) {
		if have, _ := t.slot(f.index, now); t.fit(have, want) >= f.fit {
			return f.index, nil
		}
	}
	best, miss := finding{at: now}, errNotInTable
	for index := 0; index < t.size && best.fit != exact; index++ {
		have, err := t.read(index)
		if errors.Is(err, fs.ErrNotExist) {
			break
		}
		if err != nil {
			miss = err
			continue
		}
		t.slots[index] = slot[T]{have, now}
		if fit := t.fit(have, want); fit > best.fit {
			best.index, best.fit = index, fit
		}
	}
	if best.fit == unfit {
		delete(t.found, want)
		return 0, miss
	}
	t.remember(want, best)
	return best.index, nil
}

// values reads the table, without its trailing empty slots.
func (t *table[T]) values() ([]T, error) {
	var values []T
	var empty T
	used := 0
	for index := range t.size {
		v, err := t.read(index)
		if errors.Is(err, fs.ErrNotExist) {
			break
		}
		if err != nil {
			return nil, err
		}
		if values = append(values, v); v != empty {
			used = len(values)
		}
	}
	return slices.Clone(values[:used]), nil
}
