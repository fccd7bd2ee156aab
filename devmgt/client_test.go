package devmgt_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/ibwire/ibwire/devmgt"
	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/fuzz"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return v
}

// A simulated node becomes an I/O unit when it is given a controller.
func ExampleClient_Controllers() {
	ctx := context.Background()
	f := must(sim.New(must(fabric.FatTree(4, nil)), nil))
	defer f.Close()
	target := must(f.Port("host3", 1))
	var services devmgt.ServiceEntries
	copy(services.Entries[0].Name[:], "SRP.T10:0002c90300000040")
	services.Entries[0].ID = 0x0002c90300000040
	must(0, target.SetAttribute(0, 1, &devmgt.IOControllerProfile{IDString: mad.NewText("disks")}))
	must(0, target.SetAttribute(0, devmgt.ServicesModifier(1, 0, 0), &services))

	c := must(devmgt.NewClient(ctx, must(f.Open(0, nil)), nil))
	defer c.Close()
	for _, controller := range must(c.Controllers(ctx, umad.Addr{LID: target.LID()})) {
		fmt.Printf("slot %d, %q, service %#x\n", controller.Slot, controller.Profile.IDString, controller.Services[0].ID)
	}
	// Output: slot 1, "disks", service 0x2c90300000040
}

type subnet struct {
	*sim.Fabric
	port   umad.Transport
	client *devmgt.Client
	target sim.Port
	to     umad.Addr
}

func onSubnet(t *testing.T, test func(ctx context.Context, t *testing.T, s subnet)) {
	synctest.Test(t, func(t *testing.T) {
		f := must(sim.New(must(fabric.FatTree(4, nil)), nil))
		defer f.Close()
		port, target := must(f.Open(0, nil)), must(f.Port("host3", 1))
		c := must(devmgt.NewClient(t.Context(), port, nil))
		defer c.Close()
		test(t.Context(), t, subnet{f, port, c, target, umad.Addr{LID: target.LID()}})
	})
}

func TestSlotsAreInTheOrderOfLinux(t *testing.T) {
	unit := devmgt.IOUnitInfo{MaxControllers: 255, ControllerList: [128]byte{0x10, 0xf1, 127: 0x1f}}
	got := fmt.Sprint(unit.Slot(0), unit.Slot(1), unit.Slot(2), unit.Slot(3), unit.Slot(4), unit.Slot(255))
	if unit.MaxControllers = 3; got != "Absent Present Empty Absent Present Present" || unit.Slot(4) != devmgt.SlotAbsent {
		t.Errorf("got %s, and %v past the last slot", got, unit.Slot(4))
	}
}

func TestVendorIsReadFromEitherPlace(t *testing.T) {
	for _, word := range [][]byte{{0x00, 0x02, 0xc9, 0x00}, {0x00, 0x00, 0x02, 0xc9}} {
		var p devmgt.IOControllerProfile
		b := make([]byte, p.Schema().Size)
		copy(b[8:], word)
		if must(0, p.UnmarshalBinary(b)); p.Vendor() != 0x0002c9 {
			t.Errorf("%x: %v", word, p.Vendor())
		}
	}
}

func TestControllersReadsEverySlotAndService(t *testing.T) {
	onSubnet(t, func(ctx context.Context, t *testing.T, s subnet) {
		var want []devmgt.Controller
		for _, c := range [][2]int{{1, 0}, {2, 4}, {7, 5}, {255, 255}} {
			controller := devmgt.Controller{Slot: uint8(c[0]), Profile: fuzz.Attributes[devmgt.IOControllerProfile](fuzz.Valid).Example(c[0])}
			controller.Profile.NumServiceEntries = 0
			must(0, s.target.SetAttribute(0, uint32(c[0]), &controller.Profile))
			for i := range uint8(c[1]) {
				service := devmgt.ServiceEntry{Name: [40]byte{39: 'x'}, ID: uint64(c[0])<<8 | uint64(i)}
				must(0, s.target.SetAttribute(0, devmgt.ServicesModifier(controller.Slot, i, i), &devmgt.ServiceEntries{Entries: [4]devmgt.ServiceEntry{service}}))
				controller.Services = append(controller.Services, service)
			}
			controller.Profile.NumServiceEntries = uint8(c[1])
			want = append(want, controller)
		}
		if diff := cmp.Diff(want, must(s.client.Controllers(ctx, s.to))); diff != "" {
			t.Error(diff)
		}
		if got, want := s.client.Stats().Requests, uint64(2+4+1+2+64); got != want {
			t.Errorf("%d requests, want %d", got, want)
		}
		if _, err := devmgt.Get[devmgt.IOControllerProfile](ctx, s.client, s.to, 3); !errors.Is(err, mad.StatusError{Status: devmgt.StatusNoController}) ||
			!strings.Contains(err.Error(), "no such controller") {
			t.Errorf("an empty slot: %v", err)
		}
	})
}

func TestOnlyAnIOUnitAnnouncesAndServesTheClass(t *testing.T) {
	onSubnet(t, func(ctx context.Context, t *testing.T, s subnet) {
		c := must(smp.NewClient(ctx, s.port, nil))
		defer c.Close()
		want := must(smp.Get[smp.PortInfo](ctx, c, smp.ByLID(s.to.LID), 0))
		if _, err := s.client.Controllers(ctx, s.to); !errors.Is(err, mad.StatusError{Status: mad.StatusUnsupportedAttribute}) || want.CapabilityMask&smp.CapDeviceManagement != 0 {
			t.Errorf("a plain adapter has %v, and gave %v", want.CapabilityMask, err)
		}
		if s.target.SetAttribute(0, 0, new(devmgt.IOControllerProfile)) == nil || s.target.SetAttribute(0, 1<<16, new(devmgt.ServiceEntries)) == nil {
			t.Error("the simulator took slot 0, or services without a controller")
		}
		must(0, s.target.SetAttribute(0, 0, &devmgt.IOUnitInfo{MaxControllers: 16}))
		want.CapabilityMask |= smp.CapDeviceManagement
		if diff := cmp.Diff(want, must(smp.Get[smp.PortInfo](ctx, c, smp.ByLID(s.to.LID), 0))); diff != "" || must(s.client.Controllers(ctx, s.to)) != nil {
			t.Errorf("an empty unit: %s", diff)
		}
	})
}

func TestControllersGivesNoPartOfAUnit(t *testing.T) {
	onSubnet(t, func(ctx context.Context, t *testing.T, s subnet) {
		fails := func(cause string) {
			t.Helper()
			if all, err := s.client.Controllers(ctx, s.to); all != nil || err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("got %d controllers and %v, want %q", len(all), err, cause)
			}
		}
		must(0, s.target.SetAttribute(0, 1, new(devmgt.IOControllerProfile)))
		must(0, s.target.SetAttribute(0, 2, &devmgt.IOControllerProfile{NumServiceEntries: 1}))
		remove := must(sim.Handle(s.Fabric, 0, func(sim.Request, *devmgt.ServiceEntries) error { return umad.ErrNoReply }))
		fails("ServiceEntries")
		remove()
		var changes uint16
		must(sim.Handle(s.Fabric, 0, func(_ sim.Request, unit *devmgt.IOUnitInfo) error {
			changes++
			*unit = devmgt.IOUnitInfo{ChangeID: changes, MaxControllers: 1, ControllerList: [128]byte{0x10}}
			return nil
		}))
		fails("changed while it was read")
	})
}

func TestTheAgentAnswersEveryGeneratedRequest(t *testing.T) {
	b := umad.Binding{Class: mad.ClassDevMgt, Version: 1}
	requests := fuzz.Requests(b, fuzz.Valid).Filter(func(r fuzz.Request) bool { return !r.RMPP })
	modifiers := rapid.OneOf(rapid.Uint32(), rapid.Uint32Range(0, 2), rapid.Uint32Range(1<<16, 1<<16|0x404))
	onSubnet(t, func(ctx context.Context, t *testing.T, s subnet) {
		must(0, s.target.SetAttribute(0, 1, &devmgt.IOControllerProfile{NumServiceEntries: 255}))
		agent := must(umad.NewAgent(ctx, s.port, b, nil))
		defer agent.Close()
		granted := map[mad.AttributeID]bool{}
		for seed := range 600 {
			r := requests.Example(seed)
			r.Addr, r.Header.Modifier = s.to, modifiers.Example(1000+seed)
			err := agent.Do(ctx, &r.Message, new(umad.Message))
			if _, refused := errors.AsType[mad.StatusError](err); err != nil && !refused {
				t.Fatalf("%#v: %v", r, err)
			}
			granted[r.Header.AttributeID] = granted[r.Header.AttributeID] || err == nil
		}
		for _, schema := range devmgt.Schemas() {
			if !granted[schema.ID] {
				t.Errorf("no request for %s was granted", schema.Name)
			}
		}
	})
}
