package fabric

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/ibwire/ibwire/internal/textio"
)

// What ibnetdiscover's format cannot say goes into comments that other readers skip:
//
//	# ibwire KEY "value in Go's quoting"
//	# ibwire + "more of the value"
const (
	annotationMark = "ibwire"
	formatVersion  = "1"

	keyFormat      = "format"
	keyEnd         = "end"
	keyFailure     = "failure"
	keyDescription = "description"
	keyName        = "name"
	keyMore        = "+"
)

// writeAnnotation keeps lines short: ibsim splits a line at 255 bytes, and would take the rest for a
// line of its own, which could be a command.
func writeAnnotation(w *fileWriter, key, value string) {
	const maxQuoted = 200
	for {
		n := min(len(value), maxQuoted)
		for len(strconv.QuoteToASCII(value[:n])) > maxQuoted {
			n = n * 3 / 4
		}
		fmt.Fprintf(w, "# %s %s %+q\n", annotationMark, key, value[:n])
		if key, value = keyMore, value[n:]; value == "" {
			return
		}
	}
}

type annotation struct {
	key, value string
	line       int
}

// readAnnotation reads what follows the mark.
func (r *textReader) readAnnotation(c *textio.Cursor) {
	key := c.Word()
	if !c.At(`"`) {
		return // someone's remark
	}
	switch value, err := strconv.Unquote(c.Rest); {
	case err != nil:
		textio.Failf("the %.40q annotation is damaged or cut short", key)
	case key != keyMore:
		r.endAnnotation()
		r.last = annotation{key, value, r.in.Number}
	case len(r.last.value)+len(value) > 4*maxText:
		textio.Failf("the annotation is above the limit of %d bytes", 4*maxText)
	default:
		r.last.value += value
	}
}

// endAnnotation acts on the last annotation. A key from a later release is skipped.
func (r *textReader) endAnnotation() {
	switch a := r.last; a.key {
	case keyFormat:
		if a.value != formatVersion {
			failAt(a.line, "the file has format %.40q, and this release reads format %s", a.value, formatVersion)
		}
		r.checkClosed()
		r.unclosed = a.line
	case keyEnd:
		r.unclosed = 0
	case keyDescription:
		r.next.description = new(a.value)
	case keyName:
		r.next.name = a.value
	case keyFailure:
		c := &textio.Cursor{Rest: a.value}
		if err := textio.Try(func() {
			fault, at, route := Fault(c.Word()), portRef{c.Word(), c.PortNum()}, c.Word()
			r.addFailure(a.line, fault, at, route, strings.TrimPrefix(c.Rest, " "))
		}); err != nil {
			failAt(a.line, "the failure annotation is damaged: %w", err)
		}
	}
	r.last = annotation{}
}

func (r *textReader) checkClosed() {
	if r.unclosed != 0 {
		failAt(r.unclosed, `the topology that starts here has no closing line (# ibwire end ""): the file is cut short`)
	}
}
