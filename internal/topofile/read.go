package topofile

import (
	"cmp"
	"errors"
	"io"
	"strings"
)

// Read reads a topology in any format, which it tells by the content. A fault of the file is an [*Error].
func Read(r io.Reader) (*Topology, error) {
	d, in := &draft{ids: map[string]NodeID{}}, newLines(r)
	text, report, list, records := newTextReader(d), &reportReader{}, newListReader(d), &jsonReader{draft: d, in: in}
	records.snapshot = snapshotReader{draft: d, in: in}
	formats := map[string]bool{}
	var foreign error
	var database *Topology
	err := in.each(func(l line) (err error) {
		switch {
		case startsJSON(l.text):
			formats["JSON"], err = true, records.read(l)
		case l.more:
			return errLongLine
		case len(formats) == 0 && startsDatabase(l):
			database, err = readDatabase(in, l)
			formats["database"] = true
		case isReportRow(l.text):
			formats["report"], err = true, report.read(l)
		case isListRow(l.text):
			formats["list"], err = true, list.read(l)
		default:
			nodes := len(d.t.Nodes)
			if err = text.read(l); len(d.t.Nodes) > nodes {
				formats["text"] = true
			} else if len(formats) == 0 && foreign == nil {
				foreign = foreignFormat(l)
			}
		}
		if len(formats) > 1 {
			return errors.New("a second topology, in another format, starts here")
		}
		return err
	})
	if len(formats) == 0 {
		err = cmp.Or(foreign, err)
	}
	if err != nil || database != nil {
		return database, err
	}
	// Each step runs only if those before it passed; the order puts the most telling error first.
	for _, step := range []func() error{
		records.snapshot.checkEnd, func() error { return report.addTo(d) }, text.resolveAliases,
		d.connect, text.checkEnd, records.checkLinks, list.checkWhole, d.placeFailures, records.snapshot.checkWhole,
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	if len(d.t.Nodes) == 0 {
		return nil, errorAt(0, `no nodes found: want the output of ibnetdiscover, with lines such as: Switch 36 "S-0002c90200000001"`)
	}
	return &d.t, nil
}

// foreignFormat returns an error that names the format of which l is typical, if that is not read.
func foreignFormat(l line) error {
	switch {
	case strings.Contains(l.text, "==(") && strings.Contains(l.text, ")==>"):
		return errorAt(l.number, "this is the output of iblinkinfo, which is not read: save that of ibnetdiscover")
	case strings.Contains(l.text, "PhysSta") && strings.Contains(l.text, "Neighbor Guid"):
		return errorAt(l.number, "this is ibdiagnet's .net_dump, which is not read: use the .lst beside it")
	}
	return nil
}
