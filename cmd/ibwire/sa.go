package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/ibwire/ibwire/internal/wire"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/rmpp"
	"github.com/ibwire/ibwire/sa"
)

type saFlags struct {
	long   bool
	fields []string
}

func (a *app) sa(c *command) action {
	c.Long = `Get the records that match from the subnet administrator: all of them, in a
stable order, or none and an error.

Names ignore case. MTU, Rate and PacketLifeTime also take >, >=, <, <= and =best.

Records:
` + listNames(sa.TableSchemas()) + `
saquery's short names, such as NR, PR and LR, work too.`
	c.Example = `  ibwire --sim fattree:8 sa NodeRecord NodeType=switch
  ibwire --sim fattree:8 sa PathRecord SLID=1 DLID=9 'MTU>=2048' --long
  ibwire --sim fattree:8 sa PIR EndportLID=2 --fields PortNum,PortState,LinkWidthActive`
	c.ValidArgsFunction = offer(queryWords)
	var flags saFlags
	c.Flags().BoolVarP(&flags.long, "long", "l", false, "print every field, one a line")
	c.Flags().StringSliceVar(&flags.fields, "fields", nil, "make the table of these `FIELDS`, with commas between")
	return func(ctx context.Context, args []string) error { return a.querySA(ctx, args[0], args[1:], flags) }
}

func (a *app) querySA(ctx context.Context, name string, terms []string, flags saFlags) error {
	schema, err := sa.ParseRecordType(name)
	if err != nil {
		return usage(err)
	}
	query, err := sa.ParseQuery(schema, terms...)
	if err != nil {
		return usage(err)
	}
	if flags.fields != nil && (flags.long || a.flags.json) {
		return usagef("--fields chooses the columns of the table, and goes with neither --long nor --json")
	}
	columns, err := chooseColumns(schema, flags.fields)
	if err != nil {
		return usage(err)
	}

	if a.getenv("GOGC") == "" { // the table is kept until it is printed, so collecting frees little
		defer debug.SetGCPercent(debug.SetGCPercent(400))
	}
	client, err := a.connectSA(ctx)
	if err != nil {
		return err
	}
	a.diag.progressf("waiting for the table of %s", schema.Name)
	attributes, err := client.GetAttributes(ctx, schema, query)
	a.diag.endProgress()
	if err != nil {
		return a.explainLargeTable(err, schema, query)
	}
	records, err := encodeRecords(attributes)
	if err != nil {
		return err
	}
	sortRecords(records, defaultColumns(schema))

	switch {
	case len(records) == 0:
		a.diag.printf("no %s matches", schema.Name)
	case a.flags.json:
		for _, r := range records {
			a.printRecordJSON(r.Attribute)
		}
	case flags.long:
		a.printLong(records)
	default:
		a.out.table(a.recordTable(records, columns))
	}
	return nil
}

// explainLargeTable adds the limit and a remedy to err, if either end found the
// table too large.
func (a *app) explainLargeTable(err error, s *mad.Schema, query sa.Masked[[]byte]) error {
	limit := fmt.Sprintf("%d MiB", a.agent.RMPP.WithDefaults().MaxMessage>>20)
	switch abort, aborted := errors.AsType[*rmpp.AbortError](err); {
	case aborted && !abort.Remote && abort.Status == rmpp.StatusNoResources, errors.Is(err, sa.ErrNoResources) && a.flags.sim != "":
		err = fmt.Errorf("%w\nthe table is over the limit of %s for one message", err, limit)
	case errors.Is(err, sa.ErrNoResources):
		err = fmt.Errorf("%w\nthe table may be over the SA's limit for one message (ibwire's own is %s)", err, limit)
	default:
		return err
	}
	for _, f := range defaultColumns(s) {
		if f.Mask != 0 && sa.Mask(f.Mask)&query.Mask == 0 {
			return fmt.Errorf("%w; ask for less with a filter, such as %s=VALUE", err, shortName(f))
		}
	}
	return err
}

// printLong prints every field of each record, with an empty line between records.
func (a *app) printLong(records []record) {
	var text []byte
	for i := range records {
		if text = text[:0]; i > 0 {
			text = append(text, '\n')
		}
		var err error
		text, err = mad.AppendText(text, &records[i])
		a.out.check(err)
		_, _ = a.out.Write(text)
	}
}

// printRecordJSON prints a record as it came, and after it any mapped name.
func (a *app) printRecordJSON(record mad.Attribute) {
	if name := a.mappedName(record); name != "" { // escaped as the record's own text is
		a.out.json(joined{record, struct{ Name json.RawMessage }{wire.AppendJSONString(nil, name)}})
		return
	}
	b, err := mad.AppendJSON(nil, record)
	a.out.check(err)
	_, _ = a.out.Write(append(b, '\n'))
}

func (a *app) mappedName(record mad.Attribute) string {
	if node, ok := record.(*sa.NodeRecord); ok {
		return a.names[node.NodeInfo.NodeGUID]
	}
	return ""
}
