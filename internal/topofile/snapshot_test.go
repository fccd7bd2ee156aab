package topofile

import (
	"io"
	"strings"
	"testing"
)

func TestWriterStopsAtTheReadersLimit(t *testing.T) {
	w, mebibyte := &limitedWriter{io.Discard, MaxSnapshotSize}, make([]byte, 1<<20)
	for range 4096 {
		if _, err := w.Write(mebibyte); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := w.Write([]byte{'\n'}); err == nil || !strings.Contains(err.Error(), "4096 MiB") {
		t.Errorf("got %v", err)
	}
}
