package topofile

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/ibwire/ibwire/mad"
)

// A cursor takes tokens from one line. Blanks between tokens are optional. The first error sticks, so
// that a line is parsed straight through and checked once.
type cursor struct {
	rest string
	err  error
}

// IsBlank reports whether r separates words.
func IsBlank(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' || r == '\u200b' }

// IsWord reports whether s reads back from topology text as one word.
func IsWord(s string) bool { return s != "" && !strings.ContainsFunc(s, IsBlank) }

func isDigit(r rune) bool { return '0' <= r && r <= '9' }

func isHexDigit(r rune) bool { return isDigit(r) || 'a' <= r && r <= 'f' || 'A' <= r && r <= 'F' }

func (c *cursor) skipBlanks() {
	if c.rest != "" && (c.rest[0] <= ' ' || c.rest[0] > '~') {
		c.rest = strings.TrimLeftFunc(c.rest, IsBlank)
	}
}

func (c *cursor) atEnd() bool {
	c.skipBlanks()
	return c.rest == ""
}

func (c *cursor) at(token string) bool {
	c.skipBlanks()
	return len(c.rest) >= len(token) && strings.EqualFold(c.rest[:len(token)], token)
}

func (c *cursor) atDigit() bool { return !c.atEnd() && isDigit(rune(c.rest[0])) }

// accept takes token if it is next. Case does not matter.
func (c *cursor) accept(token string) bool {
	ok := c.at(token)
	if ok {
		c.rest = c.rest[len(token):]
	}
	return ok
}

func (c *cursor) expect(token string) {
	if !c.accept(token) {
		c.want(strconv.Quote(token))
	}
}

func (c *cursor) want(what string) {
	if c.atEnd() {
		c.fail(fmt.Errorf("the line ends where %s should be: it is cut short or wrapped", what))
	}
	c.fail(fmt.Errorf("want %s, found %.40q", what, c.rest))
}

func (c *cursor) fail(err error) {
	c.err, c.rest = cmp.Or(c.err, err), ""
}

func (c *cursor) span(in func(rune) bool) string {
	c.skipBlanks()
	all := c.rest
	c.rest = strings.TrimLeftFunc(all, in)
	return all[:len(all)-len(c.rest)]
}

func (c *cursor) word() string { return c.span(func(r rune) bool { return !IsBlank(r) }) }

// number takes a decimal number, or a hex one after "0x".
func (c *cursor) number(what string, limit uint64) uint64 {
	if c.at("0x") {
		return c.hex(what, limit)
	}
	return c.digits(what, c.span(isDigit), 10, limit)
}

// hex takes a hex number with or without "0x".
func (c *cursor) hex(what string, limit uint64) uint64 {
	c.accept("0x")
	return c.digits(what, c.span(isHexDigit), 16, limit)
}

func (c *cursor) digits(what, digits string, base int, limit uint64) uint64 {
	if digits == "" {
		c.want("the " + what)
		return 0
	}
	v, err := strconv.ParseUint(digits, base, 64)
	if err != nil || v > limit {
		c.fail(fmt.Errorf("%s %.40s is above the limit of %s", what, digits, strconv.FormatUint(limit, base)))
		return 0
	}
	return v
}

func (c *cursor) guid() mad.GUID { return mad.GUID(c.hex("GUID", 1<<64-1)) }

func (c *cursor) lid() mad.LID { return mad.LID(c.number("LID", 0xffff)) }

func (c *cursor) portNum() mad.PortNum { return mad.PortNum(c.number("port number", MaxNodePorts)) }

// until takes the text up to and including the first closing string, and returns what precedes it.
func (c *cursor) until(closing string) string {
	return c.cutAt(strings.Index(c.rest, closing), closing)
}

// untilLast is until for the last closing string on the line. Descriptions are not escaped.
func (c *cursor) untilLast(closing string) string {
	return c.cutAt(strings.LastIndex(c.rest, closing), closing)
}

func (c *cursor) cutAt(i int, closing string) string {
	if i < 0 {
		c.rest = ""
		c.want("a closing " + closing)
		return ""
	}
	s := c.rest[:i]
	c.rest = c.rest[i+len(closing):]
	return s
}

// endOfLine allows a comment and nothing else.
func (c *cursor) endOfLine() {
	if !c.atEnd() && !c.at("#") {
		c.want("the end of the line")
	}
}
