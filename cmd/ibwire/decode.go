package main

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ibwire/ibwire/capture"
	"github.com/ibwire/ibwire/cm"
	"github.com/ibwire/ibwire/internal/prose"
	"github.com/ibwire/ibwire/internal/wire"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

func (a *app) decode(c *command) action {
	c.Long = `Decode the MADs in a pcap, a pcapng, or text with one message a line in hex.
"-" is standard input. An RMPP transfer is printed as one message. A CM
message is shown with its connection's IP addresses, and a refusal is explained.

If a message is incomplete or the file is damaged, all that could be read is
printed and the exit status is 3.`
	c.Example = `  ibwire --sim fattree:4 --pcap nodes.pcap sa NodeRecord
  ibwire decode nodes.pcap
  ibwire decode --json - <nodes.pcap`
	c.ValidArgsFunction = nil // the shell completes files
	long := c.Flags().BoolP("long", "l", false, "print every field of every record")
	return func(ctx context.Context, args []string) error {
		switch {
		case a.flags.pcap != "":
			return usagef("--pcap records traffic, and decode causes none; name the capture as FILE")
		case args[0] == "-":
			return a.decodeAll(ctx, a.stdin, "standard input", *long)
		}
		file, err := os.Open(args[0])
		if err != nil {
			return err
		}
		a.onClose(file.Close)
		return a.decodeAll(ctx, file, args[0], *long)
	}
}

func (a *app) decodeAll(ctx context.Context, in io.Reader, path string, long bool) error {
	r, w := io.Pipe() // unlike a wait for in, one for r can be ended
	go func() {
		_, err := io.Copy(w, in)
		w.CloseWithError(err)
	}()
	context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })
	reader := capture.NewReader(liveReader{r, a.out}, nil)
	var total, faulty int
	var connections cm.Tracker
	for {
		m, err := reader.Next()
		switch {
		case err == nil:
		case ctx.Err() != nil:
			return ctx.Err()
		case total == 0 && errors.Is(err, io.EOF):
			a.diag.printf("%s holds no MAD, and %s of other traffic", path, prose.Count(reader.Skipped(), "frame"))
			return nil
		case total == 0:
			return fmt.Errorf("%s: %w", path, err)
		case !errors.Is(err, io.EOF):
			return partialf("%s: %w\nstopped after %s", path, err, prose.Count(total, "message"))
		default:
			if n := reader.Skipped(); n > 0 {
				a.diag.printf("skipped %s of other traffic", prose.Count(n, "frame"))
			}
			if faulty > 0 {
				return partialf("%s: %d of %s could not be decoded in full", path, faulty, prose.Count(total, "message"))
			}
			return nil
		}
		if total++; m.Err != nil {
			faulty++
		}
		if d := describe(m, &connections); a.flags.json {
			a.out.json(d)
		} else {
			a.printMessage(m, &d, long)
		}
	}
}

// A liveReader suits input that arrives slowly, as from tcpdump: it flushes the output before it waits.
type liveReader struct {
	r   io.Reader
	out *output
}

func (l liveReader) Read(p []byte) (int, error) {
	_ = l.out.flush() // a failure cancels the context
	return l.r.Read(p)
}

// messageJSON is a decoded message.
type messageJSON struct {
	Frame         int
	Time          time.Time       `json:",omitzero"`
	SLID, DLID    mad.LID         `json:",omitzero"`
	SGID, DGID    mad.GID         `json:",omitzero"`
	SourceQP      *mad.QPN        `json:",omitzero"`
	DestinationQP *mad.QPN        `json:",omitzero"`
	*mad.Header                   // nil if the frame was cut before its end
	StatusText    string          `json:",omitzero"`
	AttributeName string          `json:",omitzero"`
	ClassHeader   mad.Attribute   `json:",omitzero"`
	Route         *smp.Route      `json:",omitzero"`
	PartialRoute  string          `json:",omitzero"`
	Segments      int             `json:",omitzero"`
	Attribute     mad.Attribute   `json:",omitzero"`
	Details       mad.Attribute   `json:",omitzero"`
	Connection    connectionJSON  `json:",omitzero"`
	Records       []mad.Attribute `json:",omitzero"`
	Data          string          `json:",omitzero"`
	KeysZeroed    bool            `json:",omitzero"`
	Error         string          `json:",omitzero"`
}

func describe(m *capture.Message, connections *cm.Tracker) messageJSON {
	d := messageJSON{
		Frame: m.Frame, SLID: m.Source.LID, DLID: m.Destination.LID, SGID: m.Source.GID, DGID: m.Destination.GID,
		StatusText: errorText(m.Header.Err()), ClassHeader: m.DecodeClassHeader(), Segments: m.Segments,
		Attribute: m.Attribute, Details: detailsOf(m.Attribute), Records: m.Records, KeysZeroed: m.KeysZeroed, Error: errorText(m.Err),
	}
	if m.Err == nil || m.Header != (mad.Header{}) {
		d.Header = &m.Header
	}
	d.Route, d.PartialRoute = m.Route()
	d.Connection = followConnection(connections, m)
	if year := m.Time.Year(); year >= 0 && year <= 9999 { // JSON has no form for the others
		d.Time = m.Time
	}
	if m.Source != (capture.Endpoint{}) || m.Destination != (capture.Endpoint{}) {
		d.SourceQP, d.DestinationQP = &m.Source.QP, &m.Destination.QP
	}
	if s := m.Schema(); s != nil {
		d.AttributeName = s.Name
	}
	if notice, ok := m.Attribute.(*mad.Notice); ok {
		d.Details = smp.Details(notice)
	}
	if m.Attribute == nil && len(m.Records) == 0 {
		d.Data = hex.EncodeToString(ownData(m))
	}
	return d
}

// ownData is a message's data without the paths of a directed route.
func ownData(m *capture.Message) []byte {
	if m.Header.Class.IsSM() {
		return m.Data[:min(len(m.Data), mad.SMDataSize)]
	}
	return m.Data
}

// printMessage prints a line of summary, and under it what the message holds.
func (a *app) printMessage(m *capture.Message, d *messageJSON, long bool) {
	const indent = "    "
	a.out.linef("%s", summarize(m, d))
	if d.StatusText != "" {
		a.out.linef("%s%s", indent, d.StatusText)
	}
	if m.Err != nil {
		a.out.linef("%serror: %v", indent, m.Err)
	}
	a.printConnection(d.Connection, m.Frame, indent)
	query, isSA := d.ClassHeader.(*mad.SAHeader)
	switch {
	case len(m.Records) > 0 && long:
		for i, r := range m.Records {
			a.out.linef("%srecord %d:", indent, i+1)
			a.printAttribute(r, indent+"  ")
		}
	case len(m.Records) > 0:
		records, err := encodeRecords(m.Records)
		a.out.check(err)
		t := a.recordTable(records, defaultColumns(m.Schema()))
		t.indent = indent
		a.out.table(t)
	case m.Attribute == nil:
		a.printHex(ownData(m), indent)
	case !long && isSA && query.ComponentMask != 0 && !m.Header.IsResponse():
		a.out.linef("%s%s", indent, fieldsInLine(m.Attribute, func(f mad.Field) bool { return f.Mask&query.ComponentMask != 0 }))
	case long || m.Header.Method == mad.MethodSet || len(wire.TrimZeros(ownData(m))) > 0 || m.Header.IsResponse() && d.StatusText == "":
		a.printAttribute(m.Attribute, indent)
	}
	a.printDetails(d.Details, indent)
}

func summarize(m *capture.Message, d *messageJSON) string {
	parts := []string{fmt.Sprint("#", m.Frame)}
	if !d.Time.IsZero() {
		parts = append(parts, d.Time.Format("15:04:05.000000"))
	}
	if d.Route != nil {
		parts = append(parts, "route "+d.Route.String())
	} else if d.PartialRoute != "" {
		parts = append(parts, "route "+d.PartialRoute)
	} else if d.SourceQP != nil {
		parts = append(parts, endpointText(m.Source)+" > "+endpointText(m.Destination))
	}
	if d.Header == nil {
		return strings.Join(append(parts, "header not known"), "  ")
	}
	what := fmt.Sprintf("%v %v %s", d.Class, d.Method, cmp.Or(d.AttributeName, "attribute "+d.AttributeID.String()))
	if vendor, ok := d.ClassHeader.(*mad.VendorHeader); ok {
		what = fmt.Sprintf("vendor %v class %s", vendor.OUI, what)
	}
	parts = append(parts, what)
	if m.Header.Modifier != 0 {
		parts = append(parts, fmt.Sprintf("modifier %#x", m.Header.Modifier))
	}
	parts = append(parts, "TID "+m.Header.TID.String())
	if m.Records != nil {
		parts = append(parts, prose.Count(len(m.Records), "record"))
	} else if m.Segments > 0 {
		parts = append(parts, prose.Count(len(m.Data), "byte"))
	}
	if m.Segments > 0 {
		parts[len(parts)-1] += " in " + prose.Count(m.Segments, "segment")
	}
	if m.KeysZeroed {
		parts = append(parts, "keys shown as 0")
	}
	return strings.Join(parts, "  ")
}

func endpointText(e capture.Endpoint) string {
	text := "LID " + e.LID.String()
	if e.LID == 0 && !e.GID.IsZero() {
		text = e.GID.String()
	}
	if e.QP > 1 {
		text += fmt.Sprint(" QP ", e.QP)
	}
	return text
}

// printHex prints data in rows, without the rows of zeros that end it.
func (a *app) printHex(data []byte, indent string) {
	const rowSize = 32
	for offset, used := 0, len(wire.TrimZeros(data)); offset < used; offset += rowSize {
		line := fmt.Appendf(nil, "%s%04x ", indent, offset)
		for word := range slices.Chunk(data[offset:min(offset+rowSize, len(data))], 4) {
			line = fmt.Appendf(line, " %x", word)
		}
		_, _ = a.out.Write(append(line, '\n'))
	}
}
