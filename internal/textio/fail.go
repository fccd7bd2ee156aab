package textio

import "fmt"

// A failure is the panic that carries a parser's error up to [Try].
type failure struct{ err error }

// Try runs a parser and returns its first error. A [Cursor], [Lines], [Check] and [Failf] stop the parser at a
// fault by unwinding to here, so it reads straight through and never goes on with a bad value. Use them only under Try.
func Try(parser func()) (err error) {
	defer func() {
		if r := recover(); r != nil {
			f, ours := r.(failure)
			if !ours {
				panic(r)
			}
			err = f.err
		}
	}()
	parser()
	return nil
}

// Check stops the parser if err is not nil.
func Check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

// Failf stops the parser with an error made by [fmt.Errorf].
func Failf(format string, args ...any) { Check(fmt.Errorf(format, args...)) }
