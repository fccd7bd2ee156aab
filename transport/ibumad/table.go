package ibumad

import (
	"cmp"
	"errors"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"
)

const (
	// slotMaxAge is how long a slot is trusted before sysfs is read again. It
	// bounds the life of a stale index where no event announces a change.
	slotMaxAge = 100 * time.Millisecond
	// standInMaxAge is how long a stand-in serves before the value itself is looked for again.
	standInMaxAge = 10 * time.Second
	// tableMaxAge bounds how long a value that was put far behind the others goes unseen.
	tableMaxAge = time.Minute
)

// table is a port's P_Key or GID table. The umad header holds indices into them.
//
// On mlx5 each of the 128 P_Key slots costs a firmware command, so the whole table
// is read rarely. In between, only the slots in use and the one after them are
// checked, which is where an SM puts a new value.
type table[T comparable] struct {
	dir   string
	size  int // the most slots that the header can address
	parse func(string) (T, error)
	// fit rates a slot's value as a stand-in for the one wanted.
	fit    func(have, want T) fitness
	logger *slog.Logger

	mu        sync.Mutex
	slots     map[int]slot[T]
	used      int       // slots up to the last that is not empty
	wholeRead time.Time // when used was found; zero if it is not known
	found     map[T]finding
	// latest is what valueAt last gave, until anything else is learnt. Nearly every packet comes by that slot.
	latest      slot[T]
	latestIndex int
}

type fitness int

const (
	unfit fitness = iota
	acceptable
	exact
)

type slot[T any] struct {
	value T     // the last that could be read
	err   error // why the latest read failed
	read  time.Time
}

// finding is the result of a search, which may be that nothing fits.
type finding struct {
	index int
	fit   fitness
	at    time.Time
}

func newTable[T comparable](dir string, size int, parse func(string) (T, error), fit func(have, want T) fitness, logger *slog.Logger) *table[T] {
	return &table[T]{dir: dir, size: size, parse: parse, fit: fit, logger: logger, slots: map[int]slot[T]{}, found: map[T]finding{}}
}

// forget drops what was read, after an event said that the table changed.
func (t *table[T]) forget() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for index, s := range t.slots {
		s.read = time.Time{}
		t.slots[index] = s
	}
	clear(t.found)
	t.wholeRead, t.latest = time.Time{}, slot[T]{}
}

// slot returns a slot as read at most maxAge before now. Past the table's end
// its err is [fs.ErrNotExist].
func (t *table[T]) slot(index int, now time.Time, maxAge time.Duration) slot[T] {
	was := t.slots[index]
	if now.Sub(was.read) < maxAge {
		return was
	}
	is := slot[T]{read: now}
	value, err := readValue(filepath.Join(t.dir, strconv.Itoa(index)), t.parse)
	switch {
	case err == nil:
		is.value = value
	case errors.Is(err, syscall.EINVAL), errors.Is(err, syscall.ENODATA), errors.Is(err, syscall.EAGAIN):
		// These are how some kernels show an empty slot.
	case errors.Is(err, fs.ErrNotExist):
		is.err = fs.ErrNotExist
	default:
		is.value, is.err = was.value, err
		if was.err == nil {
			t.logger.Warn("a slot of the port's table cannot be read", "error", err)
		}
	}
	if is.value != was.value {
		t.wholeRead = time.Time{} // others may have changed with it
	}
	t.slots[index], t.latest = is, slot[T]{}
	return is
}

// refresh brings the slots in use up to date, and returns how many there are.
func (t *table[T]) refresh(now time.Time, maxAge time.Duration) int {
	for index := 0; index <= min(t.used, t.size-1) && now.Sub(t.wholeRead) < tableMaxAge; index++ {
		t.slot(index, now, maxAge)
	}
	if now.Sub(t.wholeRead) < tableMaxAge {
		return t.used
	}
	var empty T
	t.used = 0
	for index := range t.size {
		s := t.slot(index, now, 0)
		if errors.Is(s.err, fs.ErrNotExist) {
			break
		}
		if s.value != empty || s.err != nil {
			t.used = index + 1
		}
	}
	t.wholeRead = now
	return t.used
}

// values returns the table without its trailing empty slots. A slot that cannot
// be read keeps its last value, or is empty if it never had one.
func (t *table[T]) values() []T {
	t.mu.Lock()
	defer t.mu.Unlock()
	var empty T
	values, used := make([]T, t.refresh(time.Now(), 0)), 0
	for index := range values {
		if values[index] = t.slots[index].value; values[index] != empty {
			used = index + 1
		}
	}
	return slices.Clip(values[:used])
}

// first returns what slot 0 holds now.
func (t *table[T]) first() T {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.slot(0, time.Now(), 0).value
}

// valueAt returns a slot's value, or zero if it is empty. indexOf then prefers
// that slot, so a reply leaves through the one its request came in by even if
// the value is there twice, as a GID is for RoCE v1 and v2.
func (t *table[T]) valueAt(index int) T {
	t.mu.Lock()
	defer t.mu.Unlock()
	if index != t.latestIndex || time.Since(t.latest.read) >= slotMaxAge {
		now := time.Now()
		s := t.slot(index, now, slotMaxAge)
		t.remember(s.value, finding{index, exact, now})
		t.latest, t.latestIndex = s, index
	}
	return t.latest.value
}

func (t *table[T]) remember(v T, f finding) {
	if len(t.found) >= t.size {
		clear(t.found)
	}
	t.found[v], t.latest = f, slot[T]{}
}

var errNotInTable = errors.New("it is not in the table")

// indexOf returns the slot that best fits want.
func (t *table[T]) indexOf(want T) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	f, searched := t.found[want]
	if !searched {
		f = finding{index: 0, fit: exact} // nearly always right, and spares reading the table
	}
	if f.fit == exact || f.fit == acceptable && now.Sub(f.at) < standInMaxAge {
		if t.fit(t.slot(f.index, now, slotMaxAge).value, want) >= f.fit {
			return f.index, nil
		}
	}
	best, err := t.search(want, now, slotMaxAge)
	if err != nil && (!searched || f.fit != unfit) && !t.wholeRead.Equal(now) {
		// Before a value is first refused, make sure that it has not just come.
		t.wholeRead = time.Time{}
		best, err = t.search(want, now, 0)
	}
	t.remember(want, best)
	return best.index, err
}

func (t *table[T]) search(want T, now time.Time, maxAge time.Duration) (finding, error) {
	best := finding{at: now}
	var unreadable error
	for index := range t.refresh(now, maxAge) {
		s := t.slots[index]
		unreadable = cmp.Or(unreadable, s.err)
		if fit := t.fit(s.value, want); fit > best.fit {
			best.index, best.fit = index, fit
		}
	}
	if best.fit == unfit {
		return best, cmp.Or(unreadable, errNotInTable)
	}
	return best, nil
}
