package fabric

import (
	"io"
	"strings"

	"github.com/ibwire/ibwire/internal/textio"
	"github.com/ibwire/ibwire/mad"
)

// Names maps node GUIDs to the names that a site gives them.
type Names map[mad.GUID]string

// ReadNames reads a node-name map, as infiniband-diags uses: a GUID and a name on each line, with
// optional quotes around the name, and "#" comments. A "#" between quotes is part of the name. As in
// the C tools, the first entry for a GUID counts and an entry without a name is skipped. A bad line
// gives a [*ParseError]. The limits are those of [Read], and 1,048,576 names.
func ReadNames(r io.Reader) (Names, error) {
	names := Names{}
	if err := parse(r, names.read); err != nil {
		return nil, err
	}
	return names, nil
}

func (names Names) read(in *textio.Lines) {
	const maxNames = 1 << 20
	for c := range entries(in) {
		// Without "0x" the C tools read decimal, and a site that meant hex would silently get no names.
		if !c.At("0x") {
			c.Want(`a GUID that starts with "0x"`)
		}
		switch guid, name := c.GUID(), mappedName(c); {
		case len(name) > maxText:
			textio.Failf("the name is above the limit of %d bytes", maxText)
		case len(names) == maxNames:
			textio.Failf("more than the limit of %d names", maxNames)
		case name != "" && names[guid] == "":
			names[guid] = strings.Clone(name)
		}
	}
}

// mappedName takes what follows a GUID.
func mappedName(c *textio.Cursor) (name string) {
	switch touches := strings.IndexFunc(c.Rest, textio.IsBlank) != 0; {
	case c.At(`"`):
		name = c.Quoted()
		c.EndOfLine()
		return name
	case touches && !c.AtEnd() && !c.At("#"):
		c.Want("a blank after the GUID")
	case c.At("“"):
		textio.Failf(`the name is in curly quotes: use "`)
	}
	name, _, _ = strings.Cut(c.Rest, "#")
	return strings.TrimFunc(name, textio.IsBlank)
}

// ApplyNames sets the Name of every node whose GUID is in names.
func (t *Topology) ApplyNames(names Names) {
	for i := range t.Nodes {
		if name, ok := names[t.Nodes[i].GUID]; ok {
			t.Nodes[i].Name = name
		}
	}
}
