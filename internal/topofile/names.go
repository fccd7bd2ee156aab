package topofile

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/ibwire/ibwire/mad"
)

const maxNames = 1 << 20

// ReadNames reads a node-name map.
func ReadNames(r io.Reader) (map[mad.GUID]string, error) {
	names := map[mad.GUID]string{}
	err := newLines(r).each(func(l line) error {
		if l.more {
			return errLongLine
		}
		c := &cursor{rest: l.text}
		if c.at("#") {
			return nil
		}
		// Without "0x" the C tools read decimal, and a site that meant hex would silently get no names.
		if !c.at("0x") {
			c.want(`a GUID that starts with "0x"`)
		}
		guid := c.guid()
		if strings.IndexFunc(c.rest, func(r rune) bool { return IsBlank(r) || r == '"' || r == '#' }) != 0 && c.rest != "" {
			c.want("a blank after the GUID")
		}
		name := mappedName(c)
		switch {
		case c.err != nil:
			return c.err
		case len(name) > MaxText:
			return fmt.Errorf("the name is above the limit of %d bytes", MaxText)
		case len(names) == maxNames:
			return fmt.Errorf("more than the limit of %d names", maxNames)
		case name != "" && names[guid] == "":
			names[guid] = strings.Clone(name)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return names, nil
}

func mappedName(c *cursor) string {
	if c.at("“") {
		c.fail(errors.New(`the name is in curly quotes: use "`))
	}
	if !c.accept(`"`) {
		name, _, _ := strings.Cut(c.rest, "#")
		return strings.TrimFunc(name, IsBlank)
	}
	name := c.until(`"`)
	c.endOfLine()
	return name
}
