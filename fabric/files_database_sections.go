package fabric

import (
	"cmp"
	"encoding/csv"
	"slices"
	"strconv"
	"strings"

	"github.com/ibwire/ibwire/internal/prose"
	"github.com/ibwire/ibwire/internal/textio"
	"github.com/ibwire/ibwire/mad"
)

// The framing of ibdiagnet's .db_csv: tables between START_NAME and END_NAME, each with a row of column names.

// cellPadding is what a spreadsheet puts around a lone cell.
const cellPadding = "\",;\t "

// sectionMark returns the NAME of a line that is prefix and NAME, or "".
func sectionMark(text, prefix string) string {
	name, ok := strings.CutPrefix(strings.Trim(text, cellPadding), prefix)
	if !ok || strings.ContainsFunc(name, func(r rune) bool { return r != '_' && (r < 'A' || r > 'Z') && (r < '0' || r > '9') }) {
		return ""
	}
	return name
}

// A dbRow is the current line of a section, whose cells are found by the names of their columns.
type dbRow struct {
	section      string
	names, cells []string
	places       map[string]int             // of each column that was asked for, or -1
	columns      map[*mad.Schema][]dbColumn // of each attribute that was filled
	lacking      []string                   // the columns that are needed and not there
}

// readAll calls use for each row up to the section's end, and returns how many there were.
// With a nil use it only counts them.
func (r *dbRow) readAll(in *textio.Lines, use func(*dbRow)) int {
	const maxSkippedRow = 1 << 20 // a row that is not read may be longer than other lines
	start, rows := in.Number, 0
	for in.NextPiece() {
		switch {
		case in.More && use != nil:
			textio.Check(textio.ErrLongLine)
		case in.More:
			for end := in.Size - textio.MaxLine + maxSkippedRow; in.More && in.NextPiece(); {
				if in.Size > end {
					textio.Failf("the line is above the limit of %d KiB", maxSkippedRow>>10)
				}
			}
		case strings.Trim(in.Text, cellPadding) == "":
			continue
		case sectionMark(in.Text, "END_") == r.section:
			return max(rows-1, 0)
		case sectionMark(in.Text, "START_") != "":
			textio.Failf("a section starts inside section %.80s: the file is damaged", r.section)
		case use != nil && !in.Open: // or else the cut is what to report
			r.read(in.Text, use)
		}
		rows++
	}
	failAt(start, "section %.80s has no end: the file is cut short", r.section)
	return 0
}

func (r *dbRow) read(text string, use func(*dbRow)) {
	r.cells = splitCells(text, len(r.names))
	// A spreadsheet pads every row to the widest.
	for len(r.cells) > len(r.names) && r.cells[len(r.cells)-1] == "" {
		r.cells = r.cells[:len(r.cells)-1]
	}
	switch {
	case r.names == nil && len(r.cells) == 1 && strings.ContainsAny(text, ";\t|"):
		textio.Failf("the columns of section %s are not separated by commas: use the file as ibdiagnet wrote it", r.section)
	case r.names == nil:
		r.names, r.places, r.columns = r.cells, map[string]int{}, map[*mad.Schema][]dbColumn{}
	case len(r.cells) != len(r.names):
		textio.Failf("the row has %s, and section %s has %s", prose.Count(len(r.cells), "cell"), r.section, prose.Count(len(r.names), "column"))
	default:
		use(r)
	}
}

// splitCells splits a row that should have width cells. ibdiagnet does not escape a quote in a description,
// so a row that is not CSV of that width is split at every comma.
func splitCells(text string, width int) []string {
	plain := strings.Split(text, ",")
	if !strings.Contains(text, `"`) {
		return plain
	}
	reader := csv.NewReader(strings.NewReader(text))
	reader.LazyQuotes, reader.TrimLeadingSpace = true, true
	cells, err := reader.Read()
	textio.Check(err)
	if len(cells) >= width || len(plain) != width {
		return cells
	}
	for i, cell := range plain {
		if strings.HasPrefix(cell, `"`) {
			if len(cell) < 2 || !strings.HasSuffix(cell, `"`) {
				return cells // the comma after it is text
			}
			plain[i] = cell[1 : len(cell)-1]
		}
	}
	return plain
}

// optionalText returns a cell of a column that some versions of ibdiagnet lack.
func (r *dbRow) optionalText(column string) (text string, present bool) {
	i, asked := r.places[column]
	if !asked {
		named := func(name string) bool { return column != "" && strings.EqualFold(strings.TrimSpace(name), column) }
		i = slices.IndexFunc(r.names, named)
		if r.places[column] = i; slices.ContainsFunc(r.names[i+1:], named) {
			textio.Failf("section %s has two columns %s", r.section, column)
		}
	}
	if i < 0 {
		return "", false
	}
	return r.cells[i], true
}

// text returns a cell, and notes if its column is lacking.
func (r *dbRow) text(column string) string {
	text, present := r.optionalText(column)
	if !present {
		r.lacks(column)
	}
	return text
}

func (r *dbRow) lacks(column string) {
	if !slices.Contains(r.lacking, column) {
		r.lacking = append(r.lacking, column)
	}
}

// number returns a cell's value, and false if the column is not there or the device gave no value.
func (r *dbRow) number(column string) (value uint64, ok bool) {
	text, present := r.optionalText(column)
	digits, base := strings.ToLower(strings.TrimSpace(text)), 10
	if !present || slices.Contains([]string{"n/a", "-1", "err", "0xfffffffffffffffe"}, digits) { // not supported, or not answered
		return 0, false
	}
	if hexDigits, isHex := strings.CutPrefix(digits, "0x"); isHex {
		digits, base = hexDigits, 16
	}
	value, err := strconv.ParseUint(digits, base, 64)
	if err != nil {
		textio.Failf("%s is %.40q, not a whole number: use the file as ibdiagnet wrote it", column, strings.TrimSpace(text))
	}
	return value, true
}

func (r *dbRow) has(column string) bool {
	_, ok := r.number(column)
	return ok
}

// required returns the value of a cell without which the row means nothing.
func (r *dbRow) required(column string, most uint64) uint64 {
	value, ok := r.number(column)
	if !ok {
		textio.Failf("section %s has no %s", r.section, column)
	} else if value > most {
		textio.Failf("%s is %d, above the limit of %d", column, value, most)
	}
	return value
}

// A dbColumn fills a field of an attribute.
type dbColumn struct {
	name  string
	field mad.Field
	// optional says that some versions of ibdiagnet or some ports lack it, and that 0 then says so.
	optional bool
	unknown  string // its entry in PortSnapshot.Unknown
}

func newDBColumn(schema *mad.Schema, name, fieldName string, optional bool) dbColumn {
	field, err := schema.Field(fieldName)
	if err != nil {
		panic(err) // a fault in our own table
	}
	return dbColumn{name, field, optional, schema.Name + "." + field.Name}
}

func (c *dbColumn) set(b []byte, value uint64) {
	if c.field.SetUint(b, value) != nil {
		textio.Failf("%s is %d, which does not fit in %s", c.name, value, prose.Count(c.field.Width, "bit"))
	}
}

// fill sets *a from the row, unless no cell has a value. Each of columns is "Column:Field", or one name for both,
// with a "?" in front if it is optional. fill adds the fields without a value to unknown, or else notes that the
// section lacks them.
func fill[T any, P mad.Ptr[T]](r *dbRow, a *P, columns string, unknown *[]string) (found bool) {
	attr := P(new(T))
	schema := attr.Schema()
	if *a != nil {
		textio.Failf("the %s of this node or port is listed twice", schema.Name)
	}
	if r.columns[schema] == nil {
		for entry := range strings.FieldsSeq(columns) {
			entry, optional := strings.CutPrefix(entry, "?")
			name, field, _ := strings.Cut(entry, ":")
			r.columns[schema] = append(r.columns[schema], newDBColumn(schema, name, cmp.Or(field, name), optional))
		}
	}
	b := make([]byte, schema.Size)
	found = slices.ContainsFunc(r.columns[schema], func(c dbColumn) bool { return r.has(c.name) })
	for _, c := range r.columns[schema] {
		switch value, ok := r.number(c.name); {
		case ok || c.optional:
			c.set(b, value)
		case unknown != nil && found:
			*unknown = append(*unknown, c.unknown)
		case unknown != nil:
		case found:
			r.lacks(c.name)
		default: // the device gave no answer, which is no gap in the file if the column is there
			r.text(c.name)
		}
	}
	if found {
		textio.Check(attr.UnmarshalBinary(b))
		*a = attr
	}
	return found
}
