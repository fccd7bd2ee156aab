package fabric_test

import (
	"context"
	"strings"
	"testing"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/umad"
)

func TestBadConfigIsRefusedAtOnce(t *testing.T) {
	handler := umad.HandlerFunc(func(context.Context, *umad.Message, *umad.Message) error { return nil })
	for _, c := range []struct {
		cfg   fabric.Config
		cause string
	}{
		{fabric.Config{Agent: umad.Config{Handler: handler}}, "Handler"},
		{fabric.Config{Agent: umad.Config{Window: -1}}, "window"},
		{fabric.Config{NodeWindow: -1}, "window"},
	} {
		if _, err := fabric.NewClient(t.Context(), nil, &c.cfg); err == nil || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("got %v, want an error about the %s", err, c.cause)
		}
	}
}
