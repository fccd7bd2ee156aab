package findbug

import (
	"flag"
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/ibwire/ibwire/fuzz"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/umad"
	"pgregory.net/rapid"
)

// property is all that it takes to fuzz the server: start it on some records, and say what they are.
func property(key Key) func(*rapid.T) {
	return fuzz.SAProperty(func(t *rapid.T, port umad.Transport) []sa.LinkRecord {
		links := rapid.SliceOf(fuzz.Attributes[sa.LinkRecord](fuzz.Valid)).Draw(t, "links")
		server, err := sa.NewServer(t.Context(), port, &sa.ServerConfig{
			Handlers: []sa.Handler{sa.HandleGet(NewLinks(links, key).Source)},
			Wrap:     fuzz.CatchPanics(t),
		})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { server.Close() })
		return links
	})
}

// TestMain fixes rapid's seed, so that every run tries the same cases. -rapid.seed=0 picks a new one.
func TestMain(m *testing.M) {
	_, _ = flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

func TestMended(t *testing.T) { rapid.Check(t, property(MendedKey)) }

var planted = flag.Bool("planted", false, "let TestPlanted fail, and show the shrunk case")

// Without -planted, this runs itself with it, and passes if the bug is found and shrunk.
func TestPlanted(t *testing.T) {
	if *planted {
		rapid.Check(t, property(PlantedKey))
		return
	}
	out, err := exec.CommandContext(t.Context(), os.Args[0], "-test.run=TestPlanted", "-planted", "-rapid.shrinktime=5m").CombinedOutput()
	shrunk := regexp.MustCompile(`GetTable of LinkRecord with FromLID=\d+ FromPort=\d+: got 1, and 0 records match\s+unwanted: LinkRecord\{.*\}`)
	if err == nil || !shrunk.Match(out) {
		t.Fatalf("the bug was not found, or not shrunk: %v\n%s", err, out)
	}
	t.Logf("found: %s", shrunk.Find(out))
}
