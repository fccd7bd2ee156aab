//go:build peers

package ibumad

import (
	"encoding/hex"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/ibwire/ibwire/internal/lab"
)

func TestLayoutsMatchKernelHeaders(t *testing.T) {
	source, err := os.ReadFile("testdata/layout.c")
	if err != nil {
		t.Fatal(err)
	}
	printed := lab.Output(t, lab.Command(t, lab.CompileC(t, string(source))))

	var h [headerSize]byte
	sampleHeader.put(&h)
	second := sampleRegistration
	second.userRMPP = true
	requests := ioctlsFor(runtime.GOARCH)
	ours := fmt.Sprintf("%x\n%x\n%x\n%x\n%x\n%x\n%x\n", h, sampleRegistration.request1(), second.request2(),
		contextRequest(0x01020304), requests.register1, requests.enablePKey, requests.register2)
	rest, ok := strings.CutPrefix(printed, ours)
	if !ok {
		t.Fatalf("we lay out\n%sthe headers give\n%s", ours, printed)
	}
	event, err := hex.DecodeString(strings.TrimSpace(rest))
	if err != nil || len(event) != asyncEventSize {
		t.Fatalf("event %q: %v", rest, err)
	}
	if kind, element := parseAsyncEvent((*[asyncEventSize]byte)(event)); kind != 18 || element != 2 {
		t.Errorf("event %d for %d, want 18 for 2", kind, element)
	}
}
