package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
)

// A table is rows of cells under a heading, in aligned columns.
type table struct {
	indent string
	rows   [][]string
}

func newTable(heading ...string) *table { return &table{rows: [][]string{heading}} }

// add appends a row. An empty cell shows as "-", which keeps columns apart for awk.
func (t *table) add(cells ...string) {
	for i, cell := range cells {
		if cells[i] = mad.Printable(cell); cell == "" {
			cells[i] = "-"
		}
	}
	t.rows = append(t.rows, cells)
}

// table prints t, with its columns of numbers flush right.
func (o *output) table(t *table) {
	widths, hasText := make([]int, len(t.rows[0])), make([]bool, len(t.rows[0]))
	for n, row := range t.rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
			hasText[i] = hasText[i] || n > 0 && strings.Trim(cell, "0123456789") != "" && cell != "-"
		}
	}
	var line []byte
	for _, row := range t.rows {
		line = append(line[:0], t.indent...)
		for i, cell := range row {
			switch {
			case !hasText[i]:
				line = fmt.Appendf(line, "%*s  ", widths[i], cell)
			case i < len(row)-1:
				line = fmt.Appendf(line, "%-*s  ", widths[i], cell)
			default:
				line = append(line, cell+"  "...)
			}
		}
		_, _ = o.Write(append(line[:len(line)-2], '\n'))
	}
}

// printEach prints a line for each result.
func printEach[T any](a *app, results []T) {
	for _, r := range results {
		if a.flags.json {
			a.out.json(r)
		} else {
			a.out.linef("%v", r)
		}
	}
}

// printTable prints a line of JSON for each row, or else a table under the words of heading.
func printTable[T any](a *app, rows []T, heading string, add func(*table, T)) {
	if a.flags.json {
		printEach(a, rows)
		return
	}
	t := newTable(strings.Fields(heading)...)
	for _, row := range rows {
		add(t, row)
	}
	a.out.table(t)
}

// printRows is printTable for the result of a library call, whole or partial. It returns the command's error.
func printRows[T any](a *app, rows []T, err error, heading string, add func(*table, T)) error {
	if err == nil || errors.Is(err, fabric.ErrPartial) {
		printTable(a, rows, heading, add)
	}
	return markPartial(err)
}

func markPartial(err error) error {
	if errors.Is(err, fabric.ErrPartial) {
		return partialf("%w", err)
	}
	return err
}

// cellOf leaves the cell of an unknown value empty.
func cellOf[T comparable](v T) string {
	if v == *new(T) {
		return ""
	}
	return fmt.Sprint(v)
}

// listCell has no blanks, so that it stays one column for awk.
func listCell[T any](values []T) string {
	texts := make([]string, len(values))
	for i, v := range values {
		texts[i] = fmt.Sprint(v)
	}
	return strings.Join(texts, ",")
}

// nodeName is empty for the peer of a port that has none.
func nodeName(e fabric.Endpoint) string {
	if e == (fabric.Endpoint{}) {
		return ""
	}
	return cmp.Or(e.Name, e.NodeDescription, e.NodeGUID.String())
}
