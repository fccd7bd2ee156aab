package fabric

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"

	"github.com/ibwire/ibwire/internal/textio"
)

// parse runs a parser on the lines of r. Parsers return no errors: they stop at the first fault, through
// textio.Failf and its like, and parse makes a [*ParseError] of it.
func parse(r io.Reader, parser func(*textio.Lines)) error {
	in := textio.NewLines(r)
	err := textio.Try(func() { parser(in) })
	if in.ReadErr != nil {
		return in.ReadErr
	}
	return onLine(in.Number, err)
}

// onLine makes err a [*ParseError], unless it is one.
func onLine(line int, err error) error {
	if _, placed := errors.AsType[*ParseError](err); placed || err == nil {
		return err
	}
	return &ParseError{line, err}
}

// failAt is textio.Failf for a fault that may not be on the line being read.
func failAt(line int, format string, args ...any) {
	textio.Check(&ParseError{line, fmt.Errorf(format, args...)})
}

// entries yields each line that is no comment.
func entries(in *textio.Lines) iter.Seq[*textio.Cursor] {
	return func(yield func(*textio.Cursor) bool) {
		for in.Next() {
			if c := (&textio.Cursor{Rest: in.Text}); !c.At("#") && !yield(c) {
				return
			}
		}
	}
}

// parseFile reads a file of any format.
func parseFile(r io.Reader) (*builder, error) {
	b := &builder{t: new(Topology), ids: map[string]NodeID{}}
	err := parse(r, b.readAnyFormat)
	if b.format == formatUnknown && b.foreign != nil {
		err = b.foreign
	}
	return b, err
}

// readAnyFormat gives each line to the parser that knows its like. The text format takes what is left, as it
// skips the prompts and banners of a terminal's log.
func (b *builder) readAnyFormat(in *textio.Lines) {
	b.in = in
	text, report, list, records := newTextReader(b), newReportReader(b), &listReader{builder: b}, &jsonReader{builder: b}
	for in.NextPiece() {
		switch c := (textio.Cursor{Rest: in.Text}); {
		case startsJSON(c):
			records.read()
		case in.More:
			textio.Check(textio.ErrLongLine)
		case b.format == formatUnknown && startsDatabase(in.Text), sectionMark(in.Text, "START_") == "NODES":
			readDatabase(b)
			return
		case isReportRow(c):
			report.read(&c)
		case isListRow(c):
			list.read(&c)
		default:
			text.read(&c)
		}
		if b.format == formatUnknown && b.foreign == nil {
			b.foreign = foreignFormat(in)
		}
	}
	// This order puts the most telling error first: a cut, for example, before the cable that it left dangling.
	records.checkEnd()
	report.build()
	text.resolveAliases()
	if b.format == formatJSON || b.format == formatList && !list.twice {
		b.mirror()
	}
	b.connect()
	text.checkEnd()
	records.checkLinks()
	b.finish()
	records.finishSnapshot()
	text.placeTimeouts()
}

// foreignFormat returns an error that names the format of which the line is typical, if that is not read.
func foreignFormat(in *textio.Lines) error {
	switch {
	case strings.Contains(in.Text, "==(") && strings.Contains(in.Text, ")==>"):
		return onLine(in.Number, errors.New("this is the output of iblinkinfo, which is not read: save that of ibnetdiscover"))
	case strings.Contains(in.Text, "PhysSta") && strings.Contains(in.Text, "Neighbor Guid"):
		return onLine(in.Number, errors.New("this is ibdiagnet's .net_dump, which is not read: use the .lst beside it"))
	case strings.HasPrefix(in.Text, "\x2b\x83\xe7\x8f"):
		return onLine(0, errors.New("this is ibnetdiscover's cache, which is not read: print it with ibnetdiscover --load-cache FILE"))
	}
	return nil
}
