// Package vectors holds traffic recorded from OpenSM, ibsim, the C tools and
// Linux. testdata/README.md tells how it was made.
package vectors

import (
	"bytes"
	"embed"
	"encoding/hex"
	"encoding/json"
	"path"
	"strconv"
	"strings"
	"testing"
	"time"
)

//go:embed testdata
var files embed.FS

// Hex is bytes written as hex digits.
type Hex []byte

// UnmarshalText decodes hex digits.
func (h *Hex) UnmarshalText(text []byte) (err error) {
	*h, err = hex.DecodeString(string(text))
	return err
}

// Exchange is a request, its response, and what a C tool printed for them.
type Exchange struct {
	Name           string `json:"name"` // empty for a table
	Command        string `json:"command"`
	Request        Hex    `json:"request"`
	Response       Hex    `json:"response"`        // an exchange's is zero-filled to 256 bytes
	ResponseLength int    `json:"response_length"` // zero for a table
	ToolOutput     string `json:"tool_output"`
	Note           string `json:"note"` // names a value known to be bad
}

// Exchanges returns the single-MAD exchanges.
func Exchanges(tb testing.TB) []Exchange { return readExchanges(tb, "exchanges.jsonl") }

// Tables returns OpenSM's whole GetTable answers.
func Tables(tb testing.TB) []Exchange { return readExchanges(tb, "sa-tables.jsonl") }

func readExchanges(tb testing.TB, name string) []Exchange {
	var all []Exchange
	for line := range bytes.Lines(read(tb, name)) {
		var e Exchange
		if err := json.Unmarshal(line, &e); err != nil {
			tb.Fatalf("%s: %v", name, err)
		}
		all = append(all, e)
	}
	return all
}

// Kind says where a line of an RMPP stream was seen.
type Kind byte

// The kinds of line in an RMPP stream.
const (
	KernelSent Kind = 'K'
	PeerSent   Kind = 'U' // scripted, so no evidence of what the kernel does
	AppWrote   Kind = 'W'
	AppRead    Kind = 'R'
)

// Line is one packet or whole message of an RMPP stream.
type Line struct {
	Kind Kind
	Time time.Duration
	Data []byte
}

// RMPPStreams returns the streams recorded from Linux, by file name without ".hex".
func RMPPStreams(tb testing.TB) map[string][]Line {
	entries, err := files.ReadDir("testdata/kernel-rmpp")
	if err != nil {
		tb.Fatal(err)
	}
	streams := map[string][]Line{}
	for _, entry := range entries {
		name, ok := strings.CutSuffix(entry.Name(), ".hex")
		if !ok {
			continue
		}
		for text := range strings.Lines(string(read(tb, path.Join("kernel-rmpp", entry.Name())))) {
			fields := strings.Fields(text)
			if len(fields) == 0 || fields[0][0] == '#' {
				continue
			}
			data, err := hex.DecodeString(fields[2])
			if err != nil {
				tb.Fatalf("%s: %v", name, err)
			}
			ms, _ := strconv.Atoi(fields[1]) // "-" for an application's line
			streams[name] = append(streams[name], Line{Kind(fields[0][0]), time.Duration(ms) * time.Millisecond, data})
		}
	}
	return streams
}

func read(tb testing.TB, name string) []byte {
	data, err := files.ReadFile(path.Join("testdata", name))
	if err != nil {
		tb.Fatal(err)
	}
	return data
}
