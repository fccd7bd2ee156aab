//go:build peers

package interop

import (
	"context"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ibwire/ibwire/internal/lab"
	"github.com/ibwire/ibwire/transport/ibsim"
	"github.com/ibwire/ibwire/umad"
)

// patience bounds each wait for something that must happen.
const patience = time.Minute

// In lab.FatTree(t, 4, 2), leaf n has hosts 2n and 2n+1 on ports 1 and 2, and
// the two spines on ports 3 and 4.
const leaf3 = `"S-0002c90200000004"`

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func soon(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// eventually polls until try, which says what is still wrong, returns "".
func eventually(t *testing.T, try func() string) {
	t.Helper()
	for start := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		wrong := try()
		if wrong == "" {
			return
		}
		if time.Since(start) > patience {
			t.Fatal(wrong)
		}
	}
}

// subnet returns a small fat tree on ibsim, with OpenSM on host0.
func subnet(t *testing.T) *lab.Fabric {
	f := lab.Start(t, lab.FatTree(t, 4, 2))
	f.StartSM("host0")
	return f
}

func attach(t *testing.T, f *lab.Fabric, node string) *ibsim.Transport {
	tr := must(ibsim.Open(t.Context(), &ibsim.Config{Socket: f.Socket, Node: node}))
	t.Cleanup(func() { tr.Close() })
	return tr
}

// client makes a client with the default settings.
func client[C io.Closer, Config any](t *testing.T, tr umad.Transport, create func(context.Context, umad.Transport, *Config) (C, error)) C {
	c := must(create(t.Context(), tr, nil))
	t.Cleanup(func() { c.Close() })
	return c
}

func portOf(t *testing.T, f *lab.Fabric, node string) umad.LocalPort {
	tr := attach(t, f, node)
	defer tr.Close()
	return must(tr.Info(t.Context()))
}

// A dump is one record as the C tools print it, in lines of "Name:....value".
type dump map[string]string

var dumpLine = regexp.MustCompile(`(?m)^\s*(\w+)(?::\.*|\.+)(.*)$`)

// dumps splits a tool's output into records, each of which repeats the first name.
func dumps(output string) (all []dump) {
	first := ""
	for _, m := range dumpLine.FindAllStringSubmatch(output, -1) {
		if all == nil || m[1] == first {
			first, all = m[1], append(all, dump{})
		}
		all[len(all)-1][m[1]] = m[2]
	}
	return all
}

func oneDump(t *testing.T, output string) dump {
	t.Helper()
	all := dumps(output)
	if len(all) != 1 {
		t.Fatalf("want one record in:\n%s", output)
	}
	return all[0]
}

// values holds what we read, under a C tool's names: numbers of any type, and
// strings or Stringers for what the tool prints as text.
type values map[string]any

// agree checks our values against those that a tool printed.
func (d dump) agree(t *testing.T, what string, ours values) {
	t.Helper()
	for name, value := range ours {
		got, printed := fmt.Sprint(value), d[name]
		if n, err := strconv.ParseUint(printed, 0, 64); err == nil {
			printed = strconv.FormatUint(n, 10)
			if v := reflect.ValueOf(value); v.CanUint() {
				got = strconv.FormatUint(v.Uint(), 10)
			} else if v.Kind() == reflect.Bool {
				printed = strconv.FormatBool(n != 0)
			}
		}
		if !strings.EqualFold(got, printed) {
			t.Errorf("%s: %s is %s, but the tool printed %q", what, name, got, d[name])
		}
	}
}

// selected is the byte in which the tools print a selector with its value.
func selected[S, V ~uint8](selector S, value V) uint8 { return uint8(selector)<<6 | uint8(value) }
