package fabric

import (
	"io"

	"github.com/ibwire/ibwire/internal/topofile"
	"github.com/ibwire/ibwire/mad"
)

// Names maps node GUIDs to the names that a site gives them.
type Names map[mad.GUID]string

// ReadNames reads a node-name map, as infiniband-diags uses: a GUID and a name on each line, with
// optional quotes around the name, and "#" comments. A "#" between quotes is part of the name. As in
// the C tools, the first entry for a GUID counts and an entry without a name is skipped. A bad line
// gives a [*ParseError]. The limits are those of [Read], and 1,048,576 names.
func ReadNames(r io.Reader) (Names, error) {
	names, err := topofile.ReadNames(r)
	return names, asParseError(err)
}

// ApplyNames sets the Name of every node whose GUID is in names.
func (t *Topology) ApplyNames(names Names) {
	for i := range t.Nodes {
		if name, ok := names[t.Nodes[i].GUID]; ok {
			t.Nodes[i].Name = name
		}
	}
}
