package sa_test

import (
	"bytes"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/umad"
	"pgregory.net/rapid"
)

type queryPtr[Q, R any] interface {
	*Q
	sa.Query[R]
	SetTemplate(sa.Masked[R])
}

// checkQuery sets each field of Q alone. It must reach the record's field of
// that name and its mask bits, come back through SetTemplate, and decide a match.
func checkQuery[Q, R any, QP queryPtr[Q, R], P mad.Ptr[R]](t *testing.T, _ func(Q) sa.Masked[R]) {
	hints := []string{"ServiceID", "QoSClass", "NumbPath", "Options"}
	s := P(new(R)).Schema()
	for _, goField := range reflect.VisibleFields(reflect.TypeFor[Q]()) {
		name := strings.Replace(goField.Name, "PhysState", "PortPhysicalState", 1)
		f, err := s.Field(name)
		check(t, err)
		for i := range max(f.Count, 1) {
			var q, back Q
			field, pointer := f, reflect.ValueOf(&q).Elem().FieldByIndex(goField.Index)
			if f.Count > 0 {
				field, pointer = f.Index(i), pointer.Index(i)
			}
			want, wantMask := make([]byte, s.Size), field.Mask
			pointer.Set(reflect.New(pointer.Type().Elem()))
			switch v := pointer.Elem(); v.Kind() {
			case reflect.Bool:
				v.SetBool(true)
			case reflect.Array:
				v.Index(v.Len() - 1).SetUint(1)
			case reflect.Struct:
				v.Field(0).SetUint(uint64(sa.SelectorExactly))
				v.Field(1).SetUint(1)
				selector, err := s.Field(name + "Selector")
				check(t, err)
				check(t, selector.SetUint(want, 2))
				wantMask |= selector.Mask
			default:
				v.SetUint(1)
			}
			last := field.Offset + field.Width - 1
			want[last/8] |= 0x80 >> (last % 8)

			m := QP(&q).Template()
			got, err := P(&m.Record).AppendBinary(nil)
			if err != nil || !bytes.Equal(got, want) || uint64(m.Mask) != wantMask {
				t.Errorf("%s.%s: mask %#x, record %x, %v", s.Name, field.Name, m.Mask, got, err)
			}
			if QP(&back).SetTemplate(m); !reflect.DeepEqual(back, q) {
				t.Errorf("%s.%s does not come back", s.Name, field.Name)
			}
			isHint := slices.Contains(hints, name) && s.Name != "ServiceRecord"
			if !m.Matches(&m.Record) || m.Matches(new(R)) != isHint {
				t.Errorf("%s.%s does not decide the match", s.Name, field.Name)
			}
			// No other bit of the record may matter.
			other := bytes.Repeat([]byte{0xff}, s.Size)
			for bit := field.Offset; bit < last; bit++ {
				other[bit/8] &^= 0x80 >> (bit % 8)
			}
			var r R
			if check(t, P(&r).UnmarshalBinary(other)); !m.Matches(&r) {
				t.Errorf("%s.%s depends on another field", s.Name, field.Name)
			}
		}
	}
}

func TestEveryQueryField(t *testing.T) {
	checkQuery(t, sa.NodeQuery.Template)
	checkQuery(t, sa.PortInfoQuery.Template)
	checkQuery(t, sa.PortInfoExtendedQuery.Template)
	checkQuery(t, sa.SLtoVLMappingTableQuery.Template)
	checkQuery(t, sa.SwitchInfoQuery.Template)
	checkQuery(t, sa.LinearForwardingTableQuery.Template)
	checkQuery(t, sa.RandomForwardingTableQuery.Template)
	checkQuery(t, sa.MulticastForwardingTableQuery.Template)
	checkQuery(t, sa.SMInfoQuery.Template)
	checkQuery(t, sa.LinkQuery.Template)
	checkQuery(t, sa.GUIDInfoQuery.Template)
	checkQuery(t, sa.PKeyTableQuery.Template)
	checkQuery(t, sa.VLArbitrationTableQuery.Template)
	checkQuery(t, sa.InformInfoQuery.Template)
	checkQuery(t, sa.PathQuery.Template)
	checkQuery(t, sa.MCMemberQuery.Template)
	checkQuery(t, sa.ServiceQuery.Template)
	checkQuery(t, sa.ServiceAssociationQuery.Template)
}

// MultiPathQuery is not generated, so its bits are checked against the Schema's.
func TestEveryMultiPathField(t *testing.T) {
	s, gids := new(sa.MultiPathRecord).Schema(), []mad.GID{gidOf(1), gidOf(2), gidOf(3)}
	for _, goField := range reflect.VisibleFields(reflect.TypeFor[sa.MultiPathQuery]())[2:] {
		q := sa.MultiPathQuery{SGIDs: gids[:1], DGIDs: gids[1:]}
		pointer := reflect.ValueOf(&q).Elem().FieldByIndex(goField.Index)
		pointer.Set(reflect.New(goField.Type.Elem()))
		fields := map[string]uint64{goField.Name: 1}
		switch v := pointer.Elem(); v.Kind() {
		case reflect.Bool:
			v.SetBool(true)
		case reflect.Struct:
			v.Field(0).SetUint(1)
			v.Field(1).SetUint(1)
			fields[goField.Name+"Selector"] = 1
		case reflect.Uint64:
			v.SetUint(0x0102030405060708)
			fields = map[string]uint64{"ServiceID8MSB": 1, "ServiceID56LSB": 0x02030405060708}
		default:
			v.SetUint(1)
		}
		fields["SGIDCount"], fields["DGIDCount"] = 1, 2
		want, wantMask := slices.Concat(make([]byte, s.Size), gids[0][:], gids[1][:], gids[2][:]), uint64(0)
		for name, value := range fields {
			f, err := s.Field(name)
			check(t, err)
			check(t, f.SetUint(want, value))
			wantMask |= f.Mask
		}

		n := newSubnet(t, umad.Features{RMPP: true})
		n.setDrop(func(from, _ mad.LID, b []byte) bool {
			if got := fmt.Sprintf("%x", b[48:]); from == clientLID && (got != fmt.Sprintf("%016x%x", wantMask, want) || b[26]&1 == 0) {
				t.Errorf("%s: sent %x", goField.Name, b)
			}
			return false
		})
		n.serve(smLID, sa.HandleGetMulti(func(_ context.Context, req *sa.Request[sa.PathRecord], _ func(*sa.PathRecord) bool) error {
			var seen sa.PathQuery
			seen.SetTemplate(req.Query)
			got := reflect.ValueOf(seen).FieldByName(goField.Name)
			if got.IsValid() && goField.Name != "NumbPath" && !reflect.DeepEqual(got.Interface(), pointer.Interface()) {
				t.Errorf("%s does not reach the source", goField.Name)
			}
			return nil
		}))
		check(t, errorOf(n.client(nil).GetMulti(t.Context(), q)))
	}
}

func TestMatchExceptions(t *testing.T) {
	path := sa.PathRecord{Rate: mad.Rate5, MTU: mad.MTU2048, PacketLifeTime: 18, PKey: 0x8001, Reversible: true}
	for i, c := range []struct {
		q    sa.PathQuery
		want bool
	}{
		{sa.PathQuery{Rate: sa.GreaterThan(mad.Rate10)}, false}, // code 5 against code 3
		{sa.PathQuery{Rate: sa.LessThan(mad.Rate10)}, true},
		{sa.PathQuery{Rate: sa.GreaterThan(mad.Rate5)}, false},
		{sa.PathQuery{Rate: sa.GreaterThan(mad.Rate(63))}, false},
		{sa.PathQuery{Rate: sa.Best[mad.Rate]()}, true},
		{sa.PathQuery{MTU: sa.GreaterThan(mad.MTU1024)}, true},
		{sa.PathQuery{MTU: sa.LessThan(mad.MTU2048)}, false},
		{sa.PathQuery{PacketLifeTime: sa.LessThan(sa.LifeTime(19))}, true},
		{sa.PathQuery{PKey: new(mad.PKey(1))}, true},
		{sa.PathQuery{PKey: new(mad.PKey(0x8002))}, false},
		{sa.PathQuery{Reversible: new(false)}, true},
		{sa.PathQuery{SL: new(mad.SL(0))}, true},
	} {
		if c.q.Template().Matches(&path) != c.want {
			t.Errorf("case %d is not %v", i, c.want)
		}
	}
	port := sa.PortInfoRecord{PortInfo: smp.PortInfo{CapabilityMask: 0x4a, CapabilityMask2: 0x30}}
	m := sa.PortInfoQuery{CapabilityMask: new(smp.Capability(2)), CapabilityMask2: new(smp.Capability2(0x10))}.Template()
	if !m.Matches(&port) {
		t.Error("a subset of the capabilities does not match")
	}
	if m.Modifier = 0; m.Matches(&port) {
		t.Error("without the modifier bit, a subset of the capabilities matches")
	}
	if d := sa.LifeTime(18).Duration(); d != 1073741824*time.Nanosecond || sa.LifeTime(63).Duration() < sa.LifeTime(50).Duration() {
		t.Error("lifetime 18 is", d)
	}
}

func parsePath(tb testing.TB, terms ...string) (m sa.Masked[sa.PathRecord]) {
	q, err := sa.ParseQuery(m.Record.Schema(), terms...)
	check(tb, err)
	check(tb, m.Record.UnmarshalBinary(q.Record))
	m.Mask = q.Mask
	return m
}

func TestParsedComparisons(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		rates, mtus := rapid.Uint8Range(uint8(mad.Rate2_5), uint8(mad.Rate1600)), rapid.Uint8Range(1, 5)
		path := sa.PathRecord{Rate: mad.Rate(rates.Draw(rt, "rate")), MTU: mad.MTU(mtus.Draw(rt, "MTU")), PacketLifeTime: sa.LifeTime(rapid.IntRange(0, 63).Draw(rt, "life"))}
		rate, mtu, life := mad.Rate(rates.Draw(rt, "rate bound")), mad.MTU(mtus.Draw(rt, "MTU bound")), rapid.IntRange(0, 63).Draw(rt, "life bound")
		for term, v := range map[string][2]float64{
			"Rate%s" + rate.String():                 {path.Rate.Gbps(), rate.Gbps()},
			"mtu%s" + mtu.String():                   {float64(path.MTU.Bytes()), float64(mtu.Bytes())},
			fmt.Sprintf("PacketLifeTime%%s%d", life): {float64(path.PacketLifeTime), float64(life)},
		} {
			for op, want := range map[string]bool{"=": v[0] == v[1], "<": v[0] < v[1], "<=": v[0] <= v[1], ">": v[0] > v[1], ">=": v[0] >= v[1]} {
				if term := fmt.Sprintf(term, op); parsePath(t, term).Matches(&path) != want {
					rt.Fatalf("%s is not %v", term, want)
				}
			}
		}
	})
	if got, want := parsePath(t, "MTU=best"), (sa.PathQuery{MTU: sa.Best[mad.MTU]()}).Template(); got != want {
		t.Error(got)
	}
}

func TestParseErrorsListWhatIsValid(t *testing.T) {
	for text, words := range map[string][]string{
		"Nod":                   {"NodeRecord (NR)", "PathRecord (PR)"},
		"TraceRecord":           {"NodeRecord (NR)"},
		"NR Type=switch":        {`"Type"`, "LID, BaseVersion", "NodeType", "NodeDescription"},
		"NR NodeType=swich":     {"swich", "Switch", "Router"},
		"NR 7":                  {"FIELD=VALUE", "NodeGUID"},
		"NR LID=":               {"LID"},
		"NR LID=70000":          {"LID", "65535"},
		"NR LID>7":              {"only ="},
		"NR LID=1 lid=2":        {"twice"},
		"PR Preference=0":       {"Preference", "SLID", "MTU, Rate"},
		"PR MTUSelector=1":      {"MTU, Rate"},
		"PR MTU>1000":           {"1024", "4096"},
		"PR MTU>256 MTU<4096":   {"twice"},
		"SWIR LinearFDBTop=1":   {"takes LID"},
		"SR ServiceData8[16]=1": {"ServiceData8[N]"},
		"NR NodeDescription=" + strings.Repeat("x", 65): {"65 bytes"},
	} {
		terms := strings.Fields(text)
		s, err := sa.ParseRecordType(terms[0])
		if err == nil {
			_, err = sa.ParseQuery(s, terms[1:]...)
		}
		t.Run(text, func(t *testing.T) { wantError(t, err, nil, words...) })
	}
	for _, term := range []string{"ServiceKey=5ec7e7zz", "ServiceKey:5ec7e7", "ServiceKy=5ec7e7"} {
		if _, err := sa.ParseQuery(new(sa.ServiceRecord).Schema(), term); err == nil || strings.Contains(err.Error(), "5ec7e7") {
			t.Errorf("a mistyped key gives %v", err)
		}
	}
}

func TestParseArraysAndText(t *testing.T) {
	var got sa.Masked[sa.ServiceRecord]
	q, err := sa.ParseQuery(got.Record.Schema(), "ServiceName= a=b>c ", "ServiceData8=1,2", "ServiceData16[7]=3")
	check(t, err)
	check(t, got.Record.UnmarshalBinary(q.Record))
	want := sa.ServiceQuery{
		ServiceName: new(mad.NewText(" a=b>c ")), ServiceData8: [16]*uint8{new(uint8(1)), new(uint8(2))}, ServiceData16: [8]*uint16{7: new(uint16(3))},
	}
	if got.Mask = q.Mask; got != want.Template() {
		t.Errorf("%+v", got)
	}
}

func FuzzParseQuery(f *testing.F) {
	for _, seed := range []string{"NR NodeType=switch LID=3", "PR MTU>=2048 Rate<=100Gb/s PacketLifeTime=best", "SR ServiceData8=1,2 ServiceData16[7]=3", "PIR CapabilityMask=IsSM"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		terms := strings.Split(text, " ")
		s, err := sa.ParseRecordType(terms[0])
		if err != nil {
			return
		}
		q, err := sa.ParseQuery(s, terms[1:]...)
		if err == nil && (s.New().UnmarshalBinary(q.Record) != nil || (q.Mask == 0) != (len(terms) == 1)) {
			t.Errorf("mask %#x, record %x", q.Mask, q.Record)
		}
	})
}

// A crooked record's one field starts before the record does.
type crooked struct{ sa.LinkRecord }

func (*crooked) Schema() *mad.Schema {
	return &mad.Schema{Name: "Crooked", Class: mad.ClassSA, ID: 0xff00, Size: 6, Fields: []mad.Field{{Name: "X", Offset: -16, Width: 16, Mask: 1}}}
}

func TestSchemaThatContradictsItself(t *testing.T) {
	inBubble(t, "", func(t *testing.T, n *subnet) {
		s, q := new(crooked).Schema(), sa.Masked[crooked]{Mask: 1}
		wantError(t, errorOf(sa.GetTable(t.Context(), n.client(nil), q)), nil, "Crooked")
		wantError(t, errorOf(sa.ParseQuery(s, "X=1")), nil, "Crooked")
		wantError(t, errorOf(sa.DecodeTable(s, new(umad.Message))), nil, "Crooked")
		handlers := []sa.Handler{sa.HandleGet(sa.SliceSource([]crooked{{}}))}
		wantError(t, errorOf(sa.NewServer(t.Context(), n.port(smLID), &sa.ServerConfig{Handlers: handlers})), nil, "Crooked")
		if q.Matches(new(crooked)) {
			t.Error("it matches")
		}
	})
}
