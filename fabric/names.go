package fabric

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/ibwire/ibwire/mad"
)

// Names maps node GUIDs to the names that a site gives them.
type Names map[mad.GUID]string

const maxNames = 1 << 20

// ReadNames reads a node-name map, as infiniband-diags uses: a GUID and a name on each line, with
// optional quotes around the name, and "#" comments. A "#" between quotes is part of the name. As in
// the C tools, the first entry for a GUID counts and an entry without a name is skipped. A bad line
// gives a [*ParseError]. The limits are those of [Read], and 1,048,576 names.
func ReadNames(r io.Reader) (Names, error) {
	names := Names{}
	err := eachLine(r, func(l line) error {
		c := &cursor{rest: l.text}
		if c.at("#") {
			return nil
		}
		// Without "0x" the C tools read decimal, and a site that meant hex would silently get no names.
		if !c.at("0x") {
			c.want(`a GUID that starts with "0x"`)
		}
		guid := c.guid()
		if strings.IndexFunc(c.rest, func(r rune) bool { return isBlank(r) || r == '"' || r == '#' }) != 0 && c.rest != "" {
			c.want("a blank after the GUID")
		}
		name := mappedName(c)
		switch {
		case c.err != nil:
			return c.err
		case len(name) > maxText:
			return fmt.Errorf("the name is above the limit of %d bytes", maxText)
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
		return strings.TrimFunc(name, isBlank)
	}
	name := c.until(`"`)
	c.endOfLine()
	return name
}

// ApplyNames sets the Name of every node whose GUID is in names.
func (t *Topology) ApplyNames(names Names) {
	for i := range t.Nodes {
		if name, ok := names[t.Nodes[i].GUID]; ok {
			t.Nodes[i].Name = name
		}
	}
}
