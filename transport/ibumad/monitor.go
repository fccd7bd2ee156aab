package ibumad

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/ibwire/ibwire/internal/eventhub"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

// monitor feeds a port's events to the hub. The umad device reports none.
type monitor struct {
	port    *endpoint
	hub     *eventhub.Hub
	channel *eventChannel // nil if events come from sysfs
	// landmarks are the sysfs directories that vanish with the device.
	landmarks map[string]fs.FileInfo
	running   sync.WaitGroup

	mu   sync.Mutex
	last *umad.LocalPort // the snapshot that listeners are up to date with
	// derived holds the kinds last published from sysfs, which a driver may yet report too.
	derived map[umad.EventKind]bool
}

// eventChannel is the kernel's queue of asynchronous events. It falls silent if
// the verbs context is closed.
type eventChannel struct {
	verbs, events *os.File
}

func startMonitor(port *endpoint, hub *eventhub.Hub, cfg *Config) *monitor {
	m := &monitor{port: port, hub: hub, landmarks: map[string]fs.FileInfo{}, derived: map[umad.EventKind]bool{}}
	m.addLandmark(port.umad.sysDir)
	m.addLandmark(port.dir)
	if !cfg.SysfsEvents {
		verbs, err := findVerbsNode(cfg, port.Device)
		if err == nil {
			m.channel, err = openEventChannel(verbs)
		}
		if err != nil {
			cfg.Logger.Debug("no kernel event channel; comparing sysfs instead", "error", err)
		} else {
			// Some drivers hold up a removal until the channel is closed, and
			// say nothing on it. This directory goes before they wait.
			m.addLandmark(verbs.sysDir)
			m.running.Go(m.readChannel)
		}
	}
	m.running.Go(func() { m.poll(cfg.PollInterval) })
	return m
}

func (m *monitor) addLandmark(dir string) {
	if info, err := os.Stat(dir); err == nil {
		m.landmarks[dir] = info
	}
}

func removedError(port *endpoint) error {
	return fmt.Errorf("%s was removed or renamed: %w", port.Device, syscall.ENODEV)
}

// checkPresent ends the Transport if its device is gone, even if another has
// taken the name, and returns the hub's error.
func (m *monitor) checkPresent() error {
	for dir, was := range m.landmarks {
		if is, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(was, is) {
			m.hub.Fail(removedError(m.port))
		}
	}
	return m.hub.Err()
}

func (m *monitor) poll(interval time.Duration) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			if m.checkPresent() == nil && m.hub.HasListeners() {
				m.mu.Lock()
				m.compare()
				m.mu.Unlock()
			}
		case <-m.hub.Done():
			if m.channel != nil {
				m.channel.events.Close()
				m.channel.verbs.Close()
			}
			return
		}
	}
}

func (m *monitor) readChannel() {
	var record [asyncEventSize]byte
	for {
		if _, err := io.ReadFull(m.channel.events, record[:]); err != nil {
			if m.checkPresent() == nil {
				m.hub.Fail(fmt.Errorf("events of %s: %w", m.port.Device, err))
			}
			return
		}
		kind, element := parseAsyncEvent(&record)
		m.relay(umad.EventKind(kind), element)
	}
}

// relay publishes an event of the kernel's channel, unless sysfs showed it first.
func (m *monitor) relay(kind umad.EventKind, id uint64) {
	if kind.Scope() != umad.ScopePort || mad.PortNum(id) != m.port.Port.Port {
		m.publish(kind, id)
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	// A new SM that asks clients to register again should be known before they do.
	m.forgetTable(kind)
	if m.hub.HasListeners() {
		m.compare()
	}
	if !m.derived[kind] {
		m.hub.Publish(kind, id)
	}
	delete(m.derived, kind)
}

func (m *monitor) publish(kind umad.EventKind, id uint64) {
	m.forgetTable(kind)
	m.hub.Publish(kind, id)
}

// forgetTable runs before listeners hear of a change, so that what they then send is right.
func (m *monitor) forgetTable(kind umad.EventKind) {
	switch kind {
	case umad.EventPKeyChange:
		m.port.pkeys.forget()
	case umad.EventGIDChange:
		m.port.gids.forget()
	}
}

func (m *monitor) events(ctx context.Context) iter.Seq2[umad.Event, error] {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.hub.Err() == nil {
		m.compare() // earlier changes are not the new listener's
	}
	return m.hub.Events(ctx)
}

// snapshot reads what the kernel's channel, if there is one, does not report.
// On InfiniBand Linux keeps GID changes to itself, and mlx4 and mlx5 never
// report a new SM. On RoCE the channel has everything.
func (m *monitor) snapshot() (is umad.LocalPort, err error) {
	switch {
	case m.channel == nil:
		return m.port.info()
	case m.port.isInfiniBand():
		err = m.port.readSMAndGIDs(&is)
	}
	return is, err
}

// compare publishes what changed since the last snapshot. The lock is held.
func (m *monitor) compare() {
	is, err := m.snapshot()
	if err != nil {
		return // a driver that is resetting; the next snapshot has the change
	}
	if m.last != nil {
		for _, kind := range changes(m.last, &is) {
			m.derived[kind] = true
			m.hub.Publish(kind, uint64(m.port.Port.Port))
		}
	}
	m.last = &is
}

func changes(was, is *umad.LocalPort) (kinds []umad.EventKind) {
	add := func(kind umad.EventKind, happened bool) {
		if happened {
			kinds = append(kinds, kind)
		}
	}
	add(umad.EventPortError, was.State == mad.PortActive && is.State != mad.PortActive ||
		was.State != mad.PortDown && is.State == mad.PortDown)
	add(umad.EventLIDChange, was.LID != is.LID || was.LMC != is.LMC)
	add(umad.EventSMChange, was.SM != is.SM)
	add(umad.EventPKeyChange, !slices.Equal(was.PKeys, is.PKeys))
	add(umad.EventGIDChange, !slices.Equal(was.GIDs, is.GIDs))
	add(umad.EventPortActive, was.State != mad.PortActive && is.State == mad.PortActive)
	return kinds
}
