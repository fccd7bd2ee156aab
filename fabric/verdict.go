package fabric

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/ibwire/ibwire/internal/prose"
)

// A Verdict is what was found, and in what.
type Verdict struct {
	// Findings has the worst first: each Error before any Warning, a cause before what may follow from
	// it, and cables by their number of errors. A healthy fabric has none.
	Findings []Finding
	// Snapshot is what was judged. That of [Client.Judge] holds only what the rules need. That of [Client.JudgeAt]
	// may also lack the nodes that are further away, and [JudgeHost] gives none.
	Snapshot *Snapshot
	// Nodes and Links count what was checked.
	Nodes, Links int
	// Watched is the shortest time over which a port's counters were compared, or 0 if none were.
	Watched time.Duration
	// UnknownFirmware counts the NVIDIA nodes whose firmware could not be compared, as they gave no version or
	// PSID. If the first few give none, as without a vendor key, the others are not asked.
	UnknownFirmware int
}

// Add merges further findings in, after those of their severity.
func (v *Verdict) Add(findings ...Finding) {
	v.Findings = append(v.Findings, findings...)
	slices.SortStableFunc(v.Findings, func(a, b Finding) int {
		order := []Severity{Error, Warning}
		return slices.Index(order, a.Severity) - slices.Index(order, b.Severity)
	})
}

// watch notes that a port's counters were compared over d, unless that is 0.
func (v *Verdict) watch(d time.Duration) { v.Watched = min(cmp.Or(d, v.Watched), cmp.Or(v.Watched, d)) }

// Count returns the number of findings that have a severity.
func (v *Verdict) Count(severity Severity) (n int) {
	for _, f := range v.Findings {
		if f.Severity == severity {
			n++
		}
	}
	return n
}

// String returns a summary, such as "1 error and 2 warnings in 14 nodes and 16 links, watched for 1s".
func (v *Verdict) String() string {
	found := "no findings"
	if len(v.Findings) > 0 {
		found = prose.Count(v.Count(Error), "error") + " and " + prose.Count(v.Count(Warning), "warning")
	}
	text := fmt.Sprintf("%s in %s and %s", found, prose.Count(v.Nodes, "node"), prose.Count(v.Links, "link"))
	if v.Watched > 0 {
		text += fmt.Sprint(", watched for ", cmp.Or(v.Watched.Truncate(100*time.Millisecond), v.Watched))
	}
	if v.UnknownFirmware > 0 {
		text += "; the firmware of " + prose.Count(v.UnknownFirmware, "node") + " is not known"
	}
	return text
}
