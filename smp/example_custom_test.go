package smp_test

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

// Thermal is an attribute that ibwire does not know.
type Thermal struct {
	Celsius uint16
	Unknown mad.Unknown
}

// With no Class, every client accepts it.
var thermalSchema = mad.Schema{Name: "Thermal", ID: 0xff42, Size: 2, Fields: []mad.Field{{Name: "Celsius", Width: 16}}}

// thermalClaimed has a 1 for each bit that a field holds.
const thermalClaimed = "\xff\xff"

func (*Thermal) Schema() *mad.Schema { return &thermalSchema }

func (a *Thermal) AppendBinary(b []byte) ([]byte, error) {
	return a.Unknown.Restore(binary.BigEndian.AppendUint16(b, a.Celsius), thermalClaimed), nil
}

func (a *Thermal) UnmarshalBinary(b []byte) error {
	if err := thermalSchema.CheckSize(len(b)); err != nil {
		return err
	}
	a.Celsius = binary.BigEndian.Uint16(b)
	a.Unknown.Keep(b, thermalClaimed)
	return nil
}

// serveThermal answers every Get of a class at host1, and returns that port's LID.
func serveThermal(ctx context.Context, f *sim.Fabric, b umad.Binding) (*umad.Agent, mad.LID) {
	host := check(f.Port("host1", 0))
	b.Methods = []mad.Method{mad.MethodGet}
	handler := umad.HandlerFunc(func(_ context.Context, _, resp *umad.Message) (err error) {
		resp.Data, err = (&Thermal{Celsius: 41}).AppendBinary(resp.Data)
		return err
	})
	return check(umad.NewAgent(ctx, check(f.Open(host.GUID(), nil)), b, &umad.Config{Handler: handler})), host.LID()
}

// An attribute of your own works with the same client and printers.
func Example_ownAttribute() {
	ctx := context.Background()
	f := check(sim.New(check(fabric.FatTree(4, nil)), nil))
	defer f.Close()
	server, lid := serveThermal(ctx, f, umad.Binding{Class: mad.ClassSM})
	defer server.Close()

	c := check(smp.NewClient(ctx, check(f.Open(0, nil)), nil))
	defer c.Close()
	thermal := check(smp.Get[Thermal](ctx, c, smp.ByLID(lid), 0))
	fmt.Printf("%s\n", check(mad.AppendJSON(nil, &thermal)))
	// Output: {"Celsius":41}
}

// A vendor class needs only an Agent, which is what the clients are built on.
func Example_ownClass() {
	ctx := context.Background()
	f := check(sim.New(check(fabric.FatTree(4, nil)), nil))
	defer f.Close()
	class := umad.Binding{Class: 0x30, OUI: 0x123456}
	server, lid := serveThermal(ctx, f, class)
	defer server.Close()

	agent := check(umad.NewAgent(ctx, check(f.Open(0, nil)), class, nil))
	defer agent.Close()
	m := umad.Message{Addr: umad.Addr{LID: lid}, Header: mad.Header{Method: mad.MethodGet, AttributeID: thermalSchema.ID}}
	var thermal Thermal
	err := agent.Do(ctx, &m, &m)
	if err == nil {
		err = thermal.UnmarshalBinary(m.Data)
	}
	fmt.Println(thermal.Celsius, err)
	// Output: 41 <nil>
}
