package topofile

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/ibwire/ibwire/mad"
)

// An OpenSMCache is what OpenSM keeps in its cache folder. All GUIDs are those of ports.
type OpenSMCache struct {
	Keys      map[mad.GUID]mad.Key
	Neighbors map[CachedPort]mad.GUID
	Owners    map[mad.LID]mad.GUID
}

// A CachedPort is one end of a cable.
type CachedPort struct {
	GUID mad.GUID
	Port mad.PortNum
}

// ReadOpenSMCache reads guid2mkey, neighbors and, if it is there, guid2lid. It passes each file's error
// through convert before it adds the file's name.
func ReadOpenSMCache(dir fs.FS, convert func(error) error) (*OpenSMCache, error) {
	cache := &OpenSMCache{map[mad.GUID]mad.Key{}, map[CachedPort]mad.GUID{}, map[mad.LID]mad.GUID{}}
	for _, file := range []struct {
		name, shape string
		lastDigits  int // of the last number in a line, as OpenSM writes it
		optional    bool
		read        func(*cursor)
	}{
		{"guid2mkey", "0xGUID 0xKEY", 16, false, cache.readKey},
		{"neighbors", "0xGUID:PORT 0xGUID:PORT", 0, false, cache.readNeighbors},
		{"guid2lid", "0xGUID 0xLID 0xLID", 4, true, cache.readLIDs},
	} {
		f, err := dir.Open(file.name)
		if file.optional && errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		err = newLines(f).each(func(l line) error {
			c := &cursor{rest: l.text}
			if c.at("#") && !l.more {
				return nil
			}
			file.read(c)
			if l.open && c.err == nil && len(l.text)-strings.LastIndex(l.text, "0x") < len("0x")+file.lastDigits {
				return errors.New("the last line has no line end, so its last number may be cut short")
			}
			if c.endOfLine(); c.err != nil || l.more { // c.err may quote a key
				return fmt.Errorf("want %s, and each port once", file.shape)
			}
			return CheckSize(0, max(len(cache.Keys), len(cache.Neighbors)))
		})
		_ = f.Close()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file.name, convert(err))
		}
	}
	if len(cache.Keys) == 0 {
		return nil, fmt.Errorf("guid2mkey: %w", convert(errorAt(0, "the file holds no keys")))
	}
	if len(cache.Neighbors) == 0 {
		return nil, fmt.Errorf("neighbors: %w", convert(errorAt(0, "the file holds no cables")))
	}
	return cache, nil
}

// cachedNumber insists on "0x": without it OpenSM reads decimal.
func cachedNumber(c *cursor, limit uint64) uint64 {
	if !c.at("0x") {
		c.want("0x")
	}
	return c.hex("number", limit)
}

var errContradiction = errors.New("listed before with another value")

func (o *OpenSMCache) readKey(c *cursor) {
	guid, key := mad.GUID(cachedNumber(c, 1<<64-1)), mad.Key(cachedNumber(c, 1<<64-1))
	if first, ok := o.Keys[guid]; ok && first != key {
		c.fail(errContradiction)
	}
	o.Keys[guid] = key
}

func (o *OpenSMCache) readNeighbors(c *cursor) {
	var ends [2]CachedPort
	for i := range ends {
		ends[i].GUID = mad.GUID(cachedNumber(c, 1<<64-1))
		c.expect(":")
		ends[i].Port = c.portNum()
	}
	if first, ok := o.Neighbors[ends[0]]; ok && first != ends[1].GUID {
		c.fail(errContradiction)
	}
	o.Neighbors[ends[0]] = ends[1].GUID
}

func (o *OpenSMCache) readLIDs(c *cursor) {
	guid, first, last := mad.GUID(cachedNumber(c, 1<<64-1)), cachedNumber(c, 0xffff), cachedNumber(c, 0xffff)
	for lid := first; lid <= min(last, first+1<<MaxLMC-1); lid++ {
		o.Owners[mad.LID(lid)] = guid
	}
}
