package mellanox_test

import (
	"errors"
	"testing"

	"pgregory.net/rapid"

	"github.com/ibwire/ibwire/fuzz"
	"github.com/ibwire/ibwire/gsi"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/mellanox"
)

var allRegisters = []mellanox.Register{
	new(mellanox.MGIR), new(mellanox.MTCAP), new(mellanox.MTMP), new(mellanox.MFCR), new(mellanox.MFSM),
	new(mellanox.FORE), new(mellanox.MSPS), new(mellanox.MGPIR), new(mellanox.MCIA), new(mellanox.PPCNT),
}

func TestSimulatedNodesAnswerAnyRegisterRequest(t *testing.T) {
	withRig(t, func(r rig) {
		client := must(gsi.NewClient(r.Context(), r.open("host2"), gsi.BindingOf[mellanox.AccessRegister](), nil))
		defer client.Close()
		to := r.addr("leaf0")
		requests := rapid.Custom(func(t *rapid.T) (request struct {
			id     mellanox.RegisterID
			access mellanox.AccessRegister
		}) {
			register := rapid.SampledFrom(allRegisters).Draw(t, "register")
			request.id, request.access.Block = register.RegisterID(), rapid.Uint16Max(2).Draw(t, "block")
			copy(request.access.Data[:], fuzz.Encodings(register.Schema(), fuzz.NearlyValid).Draw(t, "bytes"))
			return request
		})
		answered := 0
		for seed := range 200 {
			request := requests.Example(seed)
			err := client.Do(r.Context(), mad.MethodGet, to, uint32(request.id), &request.access)
			if err == nil {
				answered++
			} else if !errors.Is(err, mad.StatusError{Status: mad.StatusInvalidValue}) {
				r.Fatalf("%+v: %v", request, err)
			}
		}
		if answered == 0 || answered == 200 {
			r.Errorf("%d of 200 were answered, so the test misses a path", answered)
		}
	})
}
