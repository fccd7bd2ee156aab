package textio

import (
	"strconv"
	"strings"
	"unicode"

	"github.com/ibwire/ibwire/mad"
)

// A Cursor takes tokens from one line. Blanks between tokens are optional. A token that is missing or out of
// range stops the parser: see [Try].
type Cursor struct{ Rest string }

// IsBlank reports whether r separates words.
func IsBlank(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' || r == '\u200b' }

func isDigit(r rune) bool { return '0' <= r && r <= '9' }

func isHexDigit(r rune) bool { return isDigit(r) || 'a' <= r && r <= 'f' || 'A' <= r && r <= 'F' }

func (c *Cursor) skipBlanks() {
	if c.Rest != "" && (c.Rest[0] <= ' ' || c.Rest[0] > '~') {
		c.Rest = strings.TrimLeftFunc(c.Rest, IsBlank)
	}
}

func (c *Cursor) AtEnd() bool {
	c.skipBlanks()
	return c.Rest == ""
}

func (c *Cursor) At(token string) bool {
	c.skipBlanks()
	return len(c.Rest) >= len(token) && strings.EqualFold(c.Rest[:len(token)], token)
}

func (c *Cursor) AtDigit() bool { return !c.AtEnd() && isDigit(rune(c.Rest[0])) }

// Accept takes token if it is next. Case does not matter.
func (c *Cursor) Accept(token string) bool {
	ok := c.At(token)
	if ok {
		c.Rest = c.Rest[len(token):]
	}
	return ok
}

func (c *Cursor) Expect(token string) {
	if !c.Accept(token) {
		c.Want(strconv.Quote(token))
	}
}

// Want stops the parser, because what it names is not next.
func (c *Cursor) Want(what string) {
	if c.AtEnd() {
		Failf("the line ends where %s should be: it is cut short or wrapped", what)
	}
	Failf("want %s, found %.40q", what, c.Rest)
}

func (c *Cursor) Span(in func(rune) bool) string {
	c.skipBlanks()
	all := c.Rest
	c.Rest = strings.TrimLeftFunc(all, in)
	return all[:len(all)-len(c.Rest)]
}

func (c *Cursor) Digits() string { return c.Span(isDigit) }

func (c *Cursor) Word() string { return c.Span(func(r rune) bool { return !IsBlank(r) }) }

// Number takes a decimal number, or a hex one after "0x".
func (c *Cursor) Number(what string, limit uint64) uint64 {
	if c.At("0x") {
		return c.Hex(what, limit)
	}
	return c.parse(what, c.Digits(), 10, limit)
}

// Hex takes a hex number with or without "0x".
func (c *Cursor) Hex(what string, limit uint64) uint64 {
	c.Accept("0x")
	return c.parse(what, c.Span(isHexDigit), 16, limit)
}

func (c *Cursor) parse(what, digits string, base int, limit uint64) uint64 {
	if digits == "" {
		c.Want("the " + what)
	}
	v, err := strconv.ParseUint(digits, base, 64)
	if err != nil || v > limit {
		Failf("%s %.40s is above the limit of %s", what, digits, strconv.FormatUint(limit, base))
	}
	return v
}

func (c *Cursor) GUID() mad.GUID { return mad.GUID(c.Hex("GUID", 1<<64-1)) }

func (c *Cursor) LID() mad.LID { return mad.LID(c.Number("LID", 0xffff)) }

func (c *Cursor) PortNum() mad.PortNum { return mad.PortNum(c.Number("port number", 254)) }

// Until takes the text up to and including the first closing string, and returns what precedes it.
func (c *Cursor) Until(closing string) string {
	return c.cutAt(strings.Index(c.Rest, closing), closing)
}

// Quoted takes a text in double quotes, which has no escapes.
func (c *Cursor) Quoted() string {
	c.Expect(`"`)
	return c.Until(`"`)
}

// UntilLast is Until for the last closing string on the line. Descriptions are not escaped.
func (c *Cursor) UntilLast(closing string) string {
	return c.cutAt(strings.LastIndex(c.Rest, closing), closing)
}

func (c *Cursor) cutAt(i int, closing string) string {
	if i < 0 {
		c.Rest = ""
		c.Want("a closing " + closing)
	}
	s := c.Rest[:i]
	c.Rest = c.Rest[i+len(closing):]
	return s
}

// EndOfLine allows a comment and nothing else.
func (c *Cursor) EndOfLine() {
	if !c.AtEnd() && !c.At("#") {
		c.Want("the end of the line")
	}
}
