package capture

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"
)

// A hexSource reads text that holds one message a line.
type hexSource struct {
	r     *bufio.Reader
	limit int // bytes in one message
	line  int
	found bool // any message
}

// hexSeparators may stand between bytes, as may any white space.
const hexSeparators = `:,;-"'`

// next returns the bytes of the next line that has any, then io.EOF.
func (s *hexSource) next() ([]byte, error) {
	for {
		s.line++
		message, err := s.readLine()
		s.found = s.found || len(message) > 0
		switch {
		case !errors.Is(err, io.EOF):
		case len(message) > 0:
			err = nil
		case !s.found: // as a failed export leaves it
			err = errors.New("the input is empty, or holds only comments")
		}
		if len(message) > 0 || err != nil {
			return message, err
		}
	}
}

// readLine decodes as it reads, so that no line is ever held as text.
func (s *hexSource) readLine() (message []byte, err error) {
	var (
		digits  int // in the present word
		high    byte
		comment bool
	)
	for column := 1; ; column++ {
		r, _, err := s.r.ReadRune()
		value := strings.IndexRune("0123456789abcdef", unicode.ToLower(r))
		switch {
		case err != nil && !errors.Is(err, io.EOF):
			return nil, err
		case err != nil || r == '#' || unicode.IsSpace(r) || strings.ContainsRune(hexSeparators, r):
			if digits%2 != 0 {
				return nil, fmt.Errorf("column %d: an odd number of hex digits ends here", column-1)
			}
			if err != nil || r == '\n' {
				return message, err
			}
			digits, comment = 0, comment || r == '#'
		case comment:
		case (r == 'x' || r == 'X') && digits == 1 && high == 0:
			digits = 0
		case value < 0:
			return nil, fmt.Errorf("column %d: %+q is no hex digit; want pcap, pcapng, or text with one message a line in hex and # before comments", column, r)
		case digits%2 == 0:
			digits, high = digits+1, byte(value)
		case len(message) >= s.limit:
			return nil, fmt.Errorf("the message is longer than the limit of %d bytes", s.limit)
		default:
			digits, message = digits+1, append(message, high<<4|byte(value))
		}
	}
}
