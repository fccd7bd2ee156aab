package fabric

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/ibwire/ibwire/internal/textio"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/mellanox"
)

// An openSMCache is what OpenSM keeps in its cache folder.
type openSMCache struct {
	keys  map[MKeyQuery]mad.Key  // by class and port GUID
	ports map[MKeyQuery]mad.GUID // by LID, and by peer
}

func (o openSMCache) key(q MKeyQuery) (mad.Key, bool) {
	if q.LID != 0 {
		q.PortGUID = o.ports[MKeyQuery{LID: q.LID}]
	} else if q.PortGUID == 0 {
		q.PortGUID = o.ports[MKeyQuery{PeerGUID: q.PeerGUID, PeerPortNum: q.PeerPortNum}]
	}
	key, ok := o.keys[MKeyQuery{Class: q.Class, PortGUID: q.PortGUID}]
	return key, ok
}

// A cacheFile is one file of the folder.
type cacheFile struct {
	name, shape string
	lastDigits  int    // of the last number in a line, as OpenSM writes it
	needed      string // what it must hold, or "" if the file is optional
	readLine    func(*textio.Cursor)
}

func (o openSMCache) read(dir fs.FS) error {
	for _, file := range []cacheFile{
		{"guid2mkey", "0xGUID 0xKEY", 16, "keys", o.keysOf(0)},
		{"neighbors", "0xGUID:PORT 0xGUID:PORT", 0, "cables", o.readNeighbors},
		{"guid2lid", "0xGUID 0xLID 0xLID", 4, "", o.readLIDs},
		{"guid2vskey", "0xGUID 0xKEY", 16, "", o.keysOf(mellanox.Class)},
		{"guid2pmkey", "0xGUID 0xKEY", 16, "", o.keysOf(mad.ClassPerf)},
		{"guid2cckey", "0xGUID 0xKEY", 16, "", o.keysOf(mad.ClassCongestion)},
	} {
		f, err := dir.Open(file.name)
		if file.needed == "" && errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return err
		}
		err = parse(f, file.read)
		_ = f.Close()
		if err != nil {
			return fmt.Errorf("%s: %w", file.name, err)
		}
	}
	return nil
}

func (file cacheFile) read(in *textio.Lines) {
	ports := 0
	for c := range entries(in) {
		if textio.Try(func() { file.readLine(c) }) != nil || !c.AtEnd() && !c.At("#") { // the cursor's errors may quote a key
			textio.Failf("want %s, and each port once", file.shape)
		}
		if in.Open && len(in.Text)-strings.LastIndex(in.Text, "0x") < len("0x")+file.lastDigits {
			textio.Failf("the last line has no line end, so its last number may be cut short")
		}
		ports++
		textio.Check(checkSize(0, ports))
	}
	if ports == 0 && file.needed != "" {
		failAt(0, "the file holds no %s", file.needed)
	}
}

// cachedNumber insists on "0x": without it OpenSM reads decimal.
func cachedNumber[T mad.GUID | mad.Key | mad.LID](c *textio.Cursor) T {
	if !c.At("0x") {
		c.Want("0x")
	}
	return T(c.Hex("number", uint64(^T(0))))
}

func setOnce[V comparable](m map[MKeyQuery]V, q MKeyQuery, value V) {
	if first, ok := m[q]; ok && first != value {
		textio.Failf("listed before with another value")
	}
	m[q] = value
}

func (o openSMCache) keysOf(class mad.Class) func(*textio.Cursor) {
	return func(c *textio.Cursor) {
		setOnce(o.keys, MKeyQuery{Class: class, PortGUID: cachedNumber[mad.GUID](c)}, cachedNumber[mad.Key](c))
	}
}

func (o openSMCache) readNeighbors(c *textio.Cursor) {
	var ends [2]MKeyQuery
	for i := range ends {
		ends[i].PeerGUID = cachedNumber[mad.GUID](c)
		c.Expect(":")
		ends[i].PeerPortNum = c.PortNum()
	}
	setOnce(o.ports, ends[0], ends[1].PeerGUID)
}

func (o openSMCache) readLIDs(c *textio.Cursor) {
	guid, first, last := cachedNumber[mad.GUID](c), int(cachedNumber[mad.LID](c)), int(cachedNumber[mad.LID](c))
	for lid := max(first, 1); lid <= min(last, first+1<<maxLMC-1); lid++ {
		o.ports[MKeyQuery{LID: mad.LID(lid)}] = guid
	}
}
