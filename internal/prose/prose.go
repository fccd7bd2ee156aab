// Package prose words numbers for people, so that findings and the command's own messages agree.
package prose

import "fmt"

// Count returns "1 link" or "2 links".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Rate gives a small rate three digits, and rounds a large one to a whole number.
func Rate(perSecond float64) string {
	if perSecond >= 100 {
		return fmt.Sprintf("%.0f", perSecond)
	}
	return fmt.Sprintf("%.3g", perSecond)
}
