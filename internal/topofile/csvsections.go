package topofile

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/ibwire/ibwire/mad"
)

// The framing of ibdiagnet's .db_csv: tables between START_NAME and END_NAME, each with a row of column names.

// sectionMark returns the NAME of a line that is prefix and NAME, or "". A spreadsheet pads and may quote it.
func sectionMark(text, prefix string) string {
	name, ok := strings.CutPrefix(strings.Trim(text, `",;`+"\t "), prefix)
	if !ok || strings.ContainsFunc(name, func(r rune) bool { return r != '_' && (r < 'A' || r > 'Z') && (r < '0' || r > '9') }) {
		return ""
	}
	return name
}

func isEmptyRow(l line) bool { return !l.more && strings.Trim(l.text, `",;`+"\t ") == "" }

// A row is one line of a section, whose cells are found by the names of their columns.
type row struct {
	section string
	columns map[string]int // by lower-case name, and by each spelling that was asked for
	width   int            // of the row of names
	cells   []string
	line    int
	// lacking lists the columns that were asked for and are not there.
	lacking []string
	// err is the first fault in a cell, so that a reader of many need check only once.
	err error
}

// maxSkippedRow bounds a row of a section that is not read, which may be longer than other lines.
const maxSkippedRow = 1 << 20

// readSection calls use for each row up to the section's end, and returns how many there were.
// With a nil use it only counts them.
func readSection(in *lines, start line, r *row, use func(*row)) (rows int, err error) {
	var rowStart int64
	for continued := false; ; continued = in.last.more {
		if !continued {
			rowStart = in.size
		}
		l, err := in.next()
		switch {
		case errors.Is(err, io.EOF):
			return 0, errorAt(start.number, "section %.80s has no end: the file is cut short", r.section)
		case err != nil:
			return 0, err
		case continued && in.size-rowStart > maxSkippedRow:
			return 0, errorAt(l.number, "the line is above the limit of %d KiB", maxSkippedRow>>10)
		case continued || isEmptyRow(l):
			continue
		case sectionMark(l.text, "END_") == r.section:
			return max(rows-1, 0), nil
		case sectionMark(l.text, "START_") != "":
			return 0, errorAt(l.number, "a section starts inside section %.80s: the file is damaged", r.section)
		case use != nil && l.open:
			continue // the last line, so the cut is what to report
		case use != nil:
			if err := r.read(l, use); err != nil {
				return 0, onLine(l.number, err)
			}
		}
		rows++
	}
}

func (r *row) read(l line, use func(*row)) (err error) {
	if l.more {
		return errLongLine
	}
	if r.cells, err = splitCells(l.text, r.width); err != nil {
		return err
	}
	// A spreadsheet pads every row to the widest.
	for len(r.cells) > r.width && r.cells[len(r.cells)-1] == "" {
		r.cells = r.cells[:len(r.cells)-1]
	}
	if r.columns == nil {
		return r.readNames()
	}
	if len(r.cells) != r.width {
		return fmt.Errorf("the row has %s, and section %s has %s", Count(len(r.cells), "cell"), r.section, Count(r.width, "column"))
	}
	r.line = l.number
	use(r)
	return r.err
}

func (r *row) readNames() error {
	if len(r.cells) == 1 && strings.ContainsAny(r.cells[0], ";\t|") {
		return fmt.Errorf("the columns of section %s are not separated by commas: use the file as ibdiagnet wrote it", r.section)
	}
	r.columns, r.width = map[string]int{}, len(r.cells)
	for i, name := range r.cells {
		name = strings.ToLower(strings.TrimSpace(name))
		if _, repeated := r.columns[name]; repeated {
			i = ambiguous
		}
		r.columns[name] = i
	}
	return nil
}

// ambiguous stands for a column whose name is repeated, which matters only if it is read.
const ambiguous = -1

// splitCells splits a row that should have width cells. ibdiagnet does not escape a quote in a description,
// so a row that is not CSV of that width is split at every comma.
func splitCells(text string, width int) ([]string, error) {
	plain := strings.Split(text, ",")
	if !strings.Contains(text, `"`) {
		return plain, nil
	}
	reader := csv.NewReader(strings.NewReader(text))
	reader.LazyQuotes, reader.TrimLeadingSpace = true, true
	cells, err := reader.Read()
	if len(cells) >= width || len(plain) != width {
		return cells, err
	}
	for i, cell := range plain {
		if strings.HasPrefix(cell, `"`) {
			if len(cell) < 2 || !strings.HasSuffix(cell, `"`) {
				return cells, err // the comma after it is text
			}
			plain[i] = cell[1 : len(cell)-1]
		}
	}
	return plain, nil
}

func (r *row) fail(format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf(format, args...)
	}
}

// optionalText returns a cell of a column that some versions of ibdiagnet lack.
func (r *row) optionalText(column string) (text string, present bool) {
	i, present := r.columns[column]
	if !present {
		if i, present = r.columns[strings.ToLower(column)]; present {
			r.columns[column] = i // which spares each further row the conversion
		}
	}
	if i == ambiguous {
		r.fail("section %s has two columns %s", r.section, column)
	}
	if !present || i == ambiguous {
		return "", false
	}
	return r.cells[i], true
}

// text returns a cell, and notes if its column is lacking.
func (r *row) text(column string) string {
	text, present := r.optionalText(column)
	if !present {
		r.lacks(column)
	}
	return text
}

func (r *row) lacks(column string) {
	if !slices.Contains(r.lacking, column) {
		r.lacking = append(r.lacking, column)
	}
}

// noteBlanks counts a column as lacking if this row has no value in it, where 0 would be taken for a reading.
func (r *row) noteBlanks(columns []column) {
	for i := range columns {
		if _, ok := r.number(columns[i].name); !ok && !columns[i].optional {
			r.lacks(columns[i].name)
		}
	}
}

// number returns a cell's value, and false if the column is not there or the device gave no value.
func (r *row) number(column string) (value uint64, ok bool) {
	text, present := r.optionalText(column)
	switch text = strings.TrimSpace(text); strings.ToLower(text) {
	case "n/a", "-1", "err", "0xfffffffffffffffe": // not supported, or not answered
		return 0, false
	}
	if !present {
		return 0, false
	}
	digits, base := text, 10
	if hexDigits, isHex := strings.CutPrefix(strings.ToLower(text), "0x"); isHex {
		digits, base = hexDigits, 16
	}
	value, err := strconv.ParseUint(digits, base, 64)
	if err != nil {
		if strings.Contains(strings.ToLower(column), "key") {
			text = "" // it may be a secret
		}
		r.fail("%s is %.40q, not a whole number: use the file as ibdiagnet wrote it", column, text)
	}
	return value, err == nil
}

// required returns the value of a cell without which the row means nothing.
func (r *row) required(column string, most uint64) uint64 {
	value, ok := r.number(column)
	if !ok {
		r.fail("section %s has no %s", r.section, column)
	} else if value > most {
		r.fail("%s is %d, above the limit of %d", column, value, most)
		return 0
	}
	return value
}

// A column fills a field of an attribute.
type column struct {
	name  string
	field mad.Field
	// optional says that some versions of ibdiagnet lack it.
	optional bool
}

// columnsOf pairs columns with the fields of a. Each entry is "Column:Field", or one name for both, with a
// "?" in front if the column is optional.
func columnsOf(a mad.Attribute, entries string) (columns []column) {
	for entry := range strings.FieldsSeq(entries) {
		entry, optional := strings.CutPrefix(entry, "?")
		name, fieldName, renamed := strings.Cut(entry, ":")
		if !renamed {
			fieldName = name
		}
		field, err := a.Schema().Field(fieldName)
		if err != nil {
			panic(err) // a fault in our own table
		}
		columns = append(columns, column{name, field, optional})
	}
	return columns
}

// fill sets a from the row, and reports whether any cell had a value.
func (r *row) fill(a mad.Attribute, columns []column) (found bool) {
	b := make([]byte, a.Schema().Size)
	for i := range columns {
		c := &columns[i]
		value, ok := r.number(c.name)
		if !ok && !c.optional {
			r.text(c.name)
		}
		if c.field.SetUint(b, value) != nil {
			r.fail("%s is %d, which does not fit in %s", c.name, value, Count(c.field.Width, "bit"))
		}
		found = found || ok
	}
	if err := a.UnmarshalBinary(b); err != nil {
		r.fail("%w", err)
	}
	return found
}
