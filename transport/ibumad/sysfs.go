package ibumad

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/ibwire/ibwire/mad"
)

// maxValueSize is far above any value read here; the longest is a description of 64 bytes.
const maxValueSize = 1024

// readValue parses one sysfs file.
func readValue[T any](path string, parse func(string) (T, error)) (v T, err error) {
	var text [maxValueSize + 1]byte
	n, err := readFile(path, text[:])
	if err != nil {
		return v, &fs.PathError{Op: "read", Path: path, Err: err}
	}
	if n > maxValueSize {
		return v, fmt.Errorf("%s holds more than %d bytes", path, maxValueSize)
	}
	parsed, err := parse(strings.TrimSuffix(string(text[:n]), "\n"))
	if err != nil {
		return v, fmt.Errorf("%s: %w", path, err)
	}
	return parsed, nil
}

// folder reads the files of one sysfs directory and keeps going after a bad one.
type folder struct {
	path   string
	faults []error
}

func required[T any](f *folder, name string, parse func(string) (T, error)) T {
	v, err := readValue(filepath.Join(f.path, name), parse)
	if err != nil {
		f.faults = append(f.faults, err)
	}
	return v
}

// optional reads a file that some drivers do not have.
func optional[T any](f *folder, name string, parse func(string) (T, error), absent T) T {
	v, err := readValue(filepath.Join(f.path, name), parse)
	if errors.Is(err, fs.ErrNotExist) {
		return absent
	}
	if err != nil {
		f.faults = append(f.faults, err)
	}
	return v
}

func (f *folder) warnings() (texts []string) {
	for _, err := range f.faults {
		texts = append(texts, err.Error())
	}
	return texts
}

func parseText(s string) (string, error) { return s, nil }

// parseNumber takes decimal, or hex after "0x".
func parseNumber[T ~uint8 | ~uint16 | ~uint32](s string) (T, error) {
	base := 10
	digits, isHex := strings.CutPrefix(s, "0x")
	if isHex {
		base = 16
	}
	v, err := strconv.ParseUint(digits, base, 64)
	if limit := uint64(^T(0)); err != nil || v > limit {
		return 0, fmt.Errorf("%q is not a number from 0 to %d", s, limit)
	}
	return T(v), nil
}

// parseEnum takes the number of "4: ACTIVE".
func parseEnum[T ~uint8](s string) (T, error) {
	number, _, _ := strings.Cut(s, ":")
	return parseNumber[T](number)
}

func parseLinkLayer(s string) (string, error) {
	if s == "IB" {
		return linkInfiniBand, nil
	}
	return s, nil
}

type linkRate struct {
	gbps  float64
	width mad.Width
	speed mad.Speed
}

// parseRate takes "100 Gb/sec (4X EDR)". Old kernels name no speed for SDR.
func parseRate(s string) (linkRate, error) {
	number, rest, ok := strings.Cut(s, " Gb/sec")
	gbps, err := strconv.ParseFloat(number, 64)
	if !ok || err != nil || strings.Trim(number, "0123456789.") != "" {
		return linkRate{}, fmt.Errorf("%q is not a rate in Gb/sec", s)
	}
	width, speed, _ := strings.Cut(strings.Trim(rest, " ()"), " ")
	rate := linkRate{gbps: gbps}
	// A width or speed that is newer than this package stays zero.
	if width != "" && rate.width.UnmarshalText([]byte(strings.ToLower(width))) == nil {
		_ = rate.speed.UnmarshalText([]byte(cmp.Or(speed, "SDR")))
	}
	return rate, nil
}

// listNames returns a directory's entries with mlx5_2 before mlx5_10.
func listNames(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.Name()
	}
	slices.SortFunc(names, func(a, b string) int {
		stemA, stemB := strings.TrimRight(a, "0123456789"), strings.TrimRight(b, "0123456789")
		return cmp.Or(cmp.Compare(stemA, stemB), cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
	})
	return names, err
}
