package main

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ibwire/ibwire/mad"
)

// usualColumns are the fields worth a glance, for the records that have too
// many for one line. Tables are sorted by them, from the left.
var usualColumns = map[string]string{
	"NodeRecord":       "LID NodeType NodeGUID PortGUID LocalPortNum NumPorts NodeDescription",
	"PortInfoRecord":   "EndportLID PortNum PortState PortPhysicalState LinkWidthActive LinkSpeedActive LinkSpeedExtActive NeighborMTU",
	"PathRecord":       "SLID DLID SGID DGID P_Key SL MTU Rate PacketLifeTime",
	"LinkRecord":       "FromLID FromPort ToLID ToPort",
	"SwitchInfoRecord": "LID LinearFDBCap LinearFDBTop MulticastFDBCap LifeTimeValue PortStateChange EnhancedPort0",
	"SMInfoRecord":     "LID GUID SMState Priority ActCount",
	"MCMemberRecord":   "MGID MLID PortGID JoinState Q_Key P_Key SL MTU Rate",
	"ServiceRecord":    "ServiceID ServiceGID ServiceP_Key ServiceLease ServiceName",
	"InformInfoRecord": "SubscriberGID Enum IsGeneric Type TrapNumber ProducerType QPN",
}

// chooseColumns returns the named fields, or for nil the usual ones.
func chooseColumns(s *mad.Schema, names []string) ([]mad.Field, error) {
	if len(names) == 0 {
		return defaultColumns(s), nil
	}
	columns := make([]mad.Field, len(names))
	for i, name := range names {
		var err error
		if columns[i], err = s.Field(strings.TrimSpace(name)); err != nil {
			return nil, err
		}
	}
	return columns, nil
}

func defaultColumns(s *mad.Schema) []mad.Field {
	all, usual := flatten(s.Fields), []mad.Field(nil)
	for name := range strings.FieldsSeq(usualColumns[s.Name]) {
		if i := slices.IndexFunc(all, func(f mad.Field) bool { return f.Name == name }); i >= 0 {
			usual = append(usual, all[i])
		}
	}
	if usual == nil {
		return all
	}
	return usual
}

// flatten replaces structs by their fields and leaves arrays whole.
func flatten(fields []mad.Field) (flat []mad.Field) {
	for _, f := range fields {
		if f.Kind == mad.KindStruct && f.Count == 0 {
			flat = append(flat, flatten(f.Fields)...)
		} else {
			flat = append(flat, f)
		}
	}
	return flat
}

// shortName is a field's name without the attributes that it is nested in.
func shortName(f mad.Field) string { return f.Name[strings.LastIndex(f.Name, ".")+1:] }

// A record is an attribute beside its wire form, on which fields are read.
type record struct {
	mad.Attribute
	wire []byte
}

// AppendBinary spares a printer the second encoding.
func (r record) AppendBinary(b []byte) ([]byte, error) { return append(b, r.wire...), nil }

func encodeRecords(attributes []mad.Attribute) ([]record, error) {
	if len(attributes) == 0 {
		return nil, nil
	}
	records := make([]record, len(attributes))
	wire := make([]byte, 0, len(attributes)*attributes[0].Schema().Size)
	for i, attribute := range attributes {
		start := len(wire)
		var err error
		if wire, err = attribute.AppendBinary(wire); err != nil {
			return nil, err
		}
		records[i] = record{attribute, wire[start:]}
	}
	return records, nil
}

// sortRecords gives an order that depends on the records alone.
func sortRecords(records []record, by []mad.Field) {
	slices.SortFunc(records, func(x, y record) int {
		for i := range by {
			f := &by[i]
			var order int
			if f.Kind.IsInteger() && f.Count == 0 {
				order = cmp.Compare(f.Uint(x.wire), f.Uint(y.wire))
			} else {
				order = bytes.Compare(f.Bytes(x.wire), f.Bytes(y.wire))
			}
			if order != 0 {
				return order
			}
		}
		return bytes.Compare(x.wire, y.wire)
	})
}

func (a *app) recordTable(records []record, columns []mad.Field) *table {
	heading := make([]string, len(columns))
	for i, f := range columns {
		heading[i] = shortName(f)
	}
	t := newTable(heading...)
	for _, r := range records {
		cells := make([]string, len(columns))
		for i, f := range columns {
			cells[i] = formatCell(f, r.wire)
			if f.Kind == mad.KindText {
				cells[i] = cmp.Or(a.mappedName(r.Attribute), cells[i])
			}
		}
		t.add(cells...)
	}
	return t
}

// formatCell is Field.Format, but folds the run of equal elements that fills
// up most blocks of a table.
func formatCell(f mad.Field, wire []byte) string {
	if f.Count == 0 || f.Secret {
		return f.Format(wire)
	}
	elements := make([]string, f.Count)
	for i := range elements {
		elements[i] = f.Index(i).Format(wire)
	}
	last := len(elements) - 1
	start := last
	for start > 0 && elements[start-1] == elements[last] {
		start--
	}
	if run := last - start + 1; run > 3 {
		elements = append(elements[:start], fmt.Sprintf("%s*%d", elements[last], run))
	}
	return strings.Join(elements, ",")
}

// printAttribute prints every field of an attribute, one a line.
func (a *app) printAttribute(attribute mad.Attribute, indent string) {
	text, err := mad.AppendText(nil, attribute)
	a.out.check(err)
	for line := range bytes.Lines(text) {
		fmt.Fprintf(a.out, "%s%s", indent, line)
	}
}

// fieldsInLine returns "Name=value" for the fields that keep accepts.
func fieldsInLine(attribute mad.Attribute, keep func(mad.Field) bool) string {
	wire, err := attribute.AppendBinary(nil)
	if err != nil {
		return err.Error()
	}
	var terms []string
	for _, f := range flatten(attribute.Schema().Fields) {
		if keep(f) {
			terms = append(terms, f.Name+"="+formatCell(f, wire))
		}
	}
	return strings.Join(terms, " ")
}

// listNames lists schemas for a help text.
func listNames(schemas []*mad.Schema) string {
	var b strings.Builder
	column := 0
	for _, s := range schemas {
		if column+len(s.Name)+2 > 80 {
			column = 0
			b.WriteString("\n")
		}
		n, _ := b.WriteString("  " + s.Name)
		column += n
	}
	return b.String()
}
