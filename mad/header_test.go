package mad_test

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/ibwire/ibwire/internal/lab/vectors"
	"github.com/ibwire/ibwire/mad"
)

func TestHeaderOfARecordedResponse(t *testing.T) {
	var h mad.Header
	if err := h.UnmarshalBinary(vectors.Exchanges(t)[0].Response); err != nil {
		t.Fatal(err)
	}
	want := mad.Header{BaseVersion: 1, Class: mad.ClassSMDirected, ClassVersion: 1, Method: mad.MethodGetResp, Status: mad.StatusDirection, ClassSpecific: 3, TID: 0x12f1, AttributeID: 0x12}
	if h != want || h.Err() != nil || !h.IsResponse() {
		t.Errorf("%+v with error %v", h, h.Err())
	}
}

func TestHeaderKeepsEveryBit(t *testing.T) {
	var h mad.Header
	for bit := range 8 * mad.HeaderSize {
		wire := make([]byte, mad.HeaderSize)
		wire[bit/8] = 1 << (bit % 8)
		err := h.UnmarshalBinary(wire)
		if got, _ := h.AppendBinary(nil); err != nil || !bytes.Equal(got, wire) {
			t.Errorf("%x came back as %x, %v", wire, got, err)
		}
	}
	for n, field := range map[int]string{0: "BaseVersion", 15: "TransactionID", 23: "AttributeModifier"} {
		if err := h.UnmarshalBinary(make([]byte, n)); !errors.Is(err, mad.ErrMalformed) || !strings.Contains(err.Error(), field) {
			t.Errorf("%d bytes: %v", n, err)
		}
	}
}

func TestResponseMethodsAsRecorded(t *testing.T) {
	for _, e := range vectors.Exchanges(t) {
		if len(e.Response) == 0 {
			continue
		}
		if got, ok := mad.Class(e.Request[1]).ResponseMethod(mad.Method(e.Request[3])); !ok || got != mad.Method(e.Response[3]) {
			t.Errorf("%s: %v, recorded %#x", e.Name, got, e.Response[3])
		}
	}
}

func TestStatusError(t *testing.T) {
	for want, err := range map[string]mad.StatusError{
		"no records (status 0x0300)": {Class: mad.ClassSA, Status: 0x0300},
		"status 0x0300":              {Class: mad.ClassPerf, Status: 0x0300},
		"busy, redirect required, unsupported method (status 0x000b)": {Class: mad.ClassPerf, Status: 0x000b},
	} {
		if err.Error() != want || !errors.Is(err, mad.StatusError{Status: err.Status}) || errors.Is(err, mad.StatusError{Class: mad.ClassSM, Status: err.Status}) {
			t.Errorf("%q, want %q, matching in its own class or any", err, want)
		}
	}
}
