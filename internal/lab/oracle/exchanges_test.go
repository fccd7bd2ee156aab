package oracle

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ibwire/ibwire/internal/lab/stubport"
	"github.com/ibwire/ibwire/internal/lab/vectors"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/umad"
)

// A decoded is one recorded MAD, in all its parts.
type decoded struct {
	umad.Message
	classHeader, attribute, paths mad.Attribute
}

func decode(t *testing.T, b []byte) *decoded {
	t.Helper()
	d := &decoded{}
	must(t, d.UnmarshalBinary(b))
	class, data := d.Header.Class, d.Data
	switch {
	case class == mad.ClassSMDirected:
		d.classHeader, d.paths = &mad.DirectedHeader{}, &mad.DirectedPaths{}
		must(t, d.paths.UnmarshalBinary(data[mad.SMDataSize:]))
		class, data = mad.ClassSM, data[:mad.SMDataSize]
	case class == mad.ClassSM:
		d.classHeader, data = &mad.SMHeader{}, data[:mad.SMDataSize]
	case class == mad.ClassSA:
		d.classHeader = &mad.SAHeader{}
	case class.HasOUI():
		d.classHeader = &mad.VendorHeader{}
	}
	if d.classHeader != nil {
		must(t, d.classHeader.UnmarshalBinary(d.ClassHeader))
	}
	for _, s := range schemas() {
		if s.ID != 0 && s.ID == d.Header.AttributeID && (s.Class == 0 || s.Class == class) {
			d.attribute = s.New()
			must(t, d.attribute.UnmarshalBinary(data))
		}
	}
	return d
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// encode builds the MAD from d's parts. Bytes that have no type are copied.
func (d *decoded) encode(t *testing.T) []byte {
	m := umad.Message{Header: d.Header, ClassHeader: d.ClassHeader, Data: slices.Clone(d.Data)}
	put := func(into []byte, a mad.Attribute) {
		if a != nil {
			b, err := a.AppendBinary(nil)
			must(t, err)
			clear(into[copy(into, b):])
		}
	}
	m.ClassHeader = slices.Clone(m.ClassHeader)
	put(m.ClassHeader, d.classHeader)
	if d.Header.Class.IsSM() {
		put(m.Data[:mad.SMDataSize], d.attribute)
		put(m.Data[mad.SMDataSize:], d.paths)
	} else {
		put(m.Data, d.attribute)
	}
	b, err := m.AppendBinary(nil)
	must(t, err)
	return b
}

// eachExchange runs f on every exchange but the SA's queries, which package sa checks.
func eachExchange(t *testing.T, f func(t *testing.T, e vectors.Exchange)) {
	for _, e := range vectors.Exchanges(t) {
		if mad.Class(e.Request[1]) != mad.ClassSA || e.Name == "sa-report-trap-128" {
			t.Run(e.Name, func(t *testing.T) { f(t, e) })
		}
	}
}

func TestExchangesEncodeBack(t *testing.T) {
	eachExchange(t, func(t *testing.T, e vectors.Exchange) {
		for _, b := range [][]byte{e.Request, e.Response} {
			if len(b) == 0 {
				continue
			}
			d := decode(t, b)
			if d.attribute == nil && e.Name != "vendor-ibping" {
				t.Errorf("no type for attribute %v", d.Header.AttributeID)
			}
			if got := d.encode(t); !bytes.Equal(got, b) {
				t.Errorf("encoded\n%x, recorded\n%x", got, b)
			}
		}
	})
}

func TestExchangesDecodeToWhatToolsPrinted(t *testing.T) {
	eachExchange(t, func(t *testing.T, e vectors.Exchange) {
		output, d := e.ToolOutput, decode(t, e.Request)
		if _, after, ok := strings.Cut(output, "After PortInfo set:"); ok {
			output = after
		}
		if d.Header.Method != mad.MethodTrap && d.Header.Method != mad.MethodReport {
			d = decode(t, e.Response)
		}
		if output == "" {
			return
		}
		want, ok := phrases(d)
		if !ok {
			compareLabelled(t, d.attribute, output)
		}
		for _, phrase := range want {
			if !strings.Contains(output, phrase) {
				t.Errorf("we decode %q, but the tool printed\n%s", phrase, output)
			}
		}
	})
}

// phrases returns d as the tools that print no labelled fields would.
func phrases(d *decoded) (want []string, ok bool) {
	add := func(format string, args ...any) { want = append(want, fmt.Sprintf(format, args...)) }
	if status, failed := errors.AsType[mad.StatusError](d.Header.Err()); failed {
		add("error status %#x;", uint16(status.Status))
		return want, true
	}
	switch a := d.attribute.(type) {
	case nil:
		add("Pong from %s ", d.Data[:bytes.IndexByte(d.Data, 0)])
	case *smp.NodeDescription:
		add(".%v\n", a.NodeDescription)
	case *smp.SMInfo:
		add("guid %#x, activity count %d priority %d state %d SMINFO_%s", uint64(a.GUID), a.ActCount, a.Priority, a.SMState, strings.ToUpper(a.SMState.String()))
	case *mad.ClassPortInfo:
		add("(CapMask: %#x)", a.CapabilityMask)
	case *smp.PKeyTable:
		for i := 0; i < len(a.PKeys); i += 8 {
			add("%4d: %s\n", i, joined(a.PKeys[i:i+8], "%v", " "))
		}
	case *smp.GUIDInfo:
		for i := 0; i < len(a.GUIDs); i += 2 {
			add("%4d: %s\n", i, joined(a.GUIDs[i:i+2], "%v", " "))
		}
	case *smp.SLtoVLMappingTable:
		add("in %2d, out %2d: |%s|", d.Header.Modifier>>8, d.Header.Modifier&0xff, joined(a.VLs[:], "%2d", "|"))
	case *smp.VLArbitrationTable:
		var lanes, weights []uint8
		for _, entry := range a.Entries[:8] {
			lanes, weights = append(lanes, uint8(entry.VL)), append(weights, entry.Weight)
		}
		add("%s priority VL Arbitration Table:\nVL    : |%s|\nWEIGHT: |%s|", map[uint32]string{1: "Low", 3: "High"}[d.Header.Modifier>>16],
			joined(lanes, "0x%-2X", "|"), joined(weights, "0x%-2X", "|"))
	case *smp.LinearForwardingTable:
		for lid, port := range a.Ports[:15] {
			if port != smp.NoPort {
				add("0x%04x %03d", lid, port)
			}
		}
		add("\n%d valid lids", len(want))
	case *smp.MulticastForwardingTable:
		row := ""
		for port := range 5 {
			row += []string{"  ", "x "}[a.PortMasks[0]>>port&1]
		}
		add("0xc000      %s\n", row)
	case *mad.Notice:
		add("Generic Notice type:%d num:%d ", a.Type, a.TrapNumber)
		add("Producer:%d ", a.ProducerType)
		add("from LID:%d ", a.IssuerLID)
		add("Reporting %v Notice", a.Type)
		switch details := smp.Details(a).(type) {
		case *smp.LinkStateDetails:
			add("switch LID %d,", details.LID)
		case *smp.LocalChangeDetails:
			add("from LID %d,", details.LID)
			add("new CapabilityMask 0x%08x", uint32(details.CapabilityMask))
		default:
			add("details of type %T", details)
		}
	default:
		return nil, false
	}
	return want, true
}

func joined[T any](elements []T, format, separator string) string {
	var parts []string
	for _, element := range elements {
		parts = append(parts, fmt.Sprintf(format, element))
	}
	return strings.Join(parts, separator)
}

// labels maps libibmad's labels to our names, where they differ by more than case and underscores.
var labels = map[string]string{
	"BaseVers": "BaseVersion", "ClassVers": "ClassVersion", "SystemGuid": "SystemImageGUID", "Guid": "NodeGUID",
	"PartCap": "PartitionCap", "DevId": "DeviceID", "LocalPort": "LocalPortNum", "SMLid": "MasterSMLID",
	"CapMask": "CapabilityMask", "LinkState": "PortState", "PhysLinkState": "PortPhysicalState",
	"LinkDownDefState": "LinkDownDefaultState", "ProtectBits": "M_KeyProtectBits", "SMSL": "MasterSMSL",
	"VLArbHighCap": "VLArbitrationHighCap", "VLArbLowCap": "VLArbitrationLowCap", "InitReply": "InitTypeReply",
	"OperVLs": "OperationalVLs", "PartEnforceInb": "PartitionEnforcementInbound", "PartEnforceOutb": "PartitionEnforcementOutbound",
	"FilterRawInb": "FilterRawInbound", "FilterRawOutb": "FilterRawOutbound", "RespTimeVal": "RespTimeValue",
	"McastPkeyTrapSuppressionEnabled": "MulticastPKeyTrapSuppressionEnabled", "LocalPhysErr": "LocalPhyErrors",
	"OverrunErr": "OverrunErrors", "RoundTrip": "LinkRoundTripLatency", "McastFdbCap": "MulticastFDBCap",
	"DefPort": "DefaultPort", "DefMcastPrimPort": "DefaultMulticastPrimaryPort", "DefMcastNotPrimPort": "DefaultMulticastNotPrimaryPort",
	"LifeTime": "LifeTimeValue", "StateChange": "PortStateChange", "OptSLtoVLMapping": "OptimizedSLtoVLMappingProgramming",
	"PartEnforceCap": "PartitionEnforcementCap", "InboundPartEnf": "InboundEnforcementCap", "OutboundPartEnf": "OutboundEnforcementCap",
	"FilterRawInbound": "FilterRawInboundCap", "FilterRawOutbound": "FilterRawOutboundCap", "PortMalformedPktErrors": "PortMalformedPacketErrors",
}

// words maps libibmad's words for values to ours.
var words = strings.NewReplacer(" or ", "|", "Channel Adapter", "CA", "No Extended Speed", "0",
	"2.5 Gbps", "SDR", "5.0 Gbps", "DDR", "10.0 Gbps", "QDR", "14.0625 Gbps", "FDR", "25.78125 Gbps", "EDR", "53.125 Gbps", "HDR")

var labelled = regexp.MustCompile(`(?m)^(\w+):\.+(.*)((?:\n\t+\w+)*)`)

func compareLabelled(t *testing.T, a mad.Attribute, output string) {
	ours, matches := values(a), labelled.FindAllStringSubmatch(output, -1)
	if len(matches) < 4 {
		t.Fatalf("no fields in\n%s", output)
	}
	for _, m := range matches {
		name, text, capabilities := m[1], m[2], strings.Fields(m[3])
		if name == "QP1Dropped" {
			text = "0" // libibmad repeats VL15Dropped
		}
		if text == "<not displayed>" {
			continue
		}
		if renamed, ok := labels[name]; ok {
			name = renamed
		}
		f, err := a.Schema().Field(name)
		must(t, err)
		printed := make([]byte, a.Schema().Size)
		must(t, f.Parse(printed, words.Replace(text)))
		if want := trimHex(strconv.FormatUint(f.Uint(printed), 16)); ours[f.Name] != want {
			t.Errorf("%s is 0x%s, but the tool printed %s", f.Name, ours[f.Name], text)
		}
		if len(capabilities) > 0 {
			value := f.Uint(printed)
			if must(t, f.Parse(printed, strings.Join(capabilities, "|"))); f.Uint(printed) != value {
				t.Errorf("%v are %#x to us and %#x to the tool", capabilities, f.Uint(printed), value)
			}
		}
	}
}

// TestClientsSendWhatToolsSent compares every byte but the TID.
func TestClientsSendWhatToolsSent(t *testing.T) {
	eachExchange(t, func(t *testing.T, e vectors.Exchange) {
		request := decode(t, e.Request)
		h := request.Header
		if h.Class == mad.ClassSA || h.Class.HasOUI() {
			return
		}
		response := decode(t, e.Response)
		port := &stubport.Port{Answer: func(m *umad.Message) bool {
			tid := m.Header.TID
			m.Header.TID = h.TID
			if sent, _ := m.AppendBinary(nil); !bytes.Equal(sent, e.Request) {
				t.Errorf("sent\n%x, recorded\n%x", sent, []byte(e.Request))
			}
			_ = m.UnmarshalBinary(e.Response)
			m.Header.TID = tid
			return true
		}}
		var err error
		if h.Class == mad.ClassPerf {
			c, openErr := pma.NewClient(t.Context(), port, nil)
			must(t, openErr)
			defer c.Close()
			err = c.Do(t.Context(), h.Method, umad.Addr{LID: 5}, h.Modifier, request.attribute)
		} else {
			c, openErr := smp.NewClient(t.Context(), port, nil)
			must(t, openErr)
			defer c.Close()
			err = c.Do(t.Context(), h.Method, routeOf(t, e, request), h.Modifier, request.attribute)
		}
		if want := response.Header.Err(); !errors.Is(err, want) {
			t.Fatalf("got %v, want %v", err, want)
		}
		if err == nil && !maps.Equal(values(request.attribute), values(response.attribute)) {
			t.Errorf("got %+v, want %+v", request.attribute, response.attribute)
		}
	})
}

// routeOf takes a directed route from the command line, if it has one.
func routeOf(t *testing.T, e vectors.Exchange, request *decoded) smp.Route {
	if text := regexp.MustCompile(` 0(,\d+)+`).FindString(e.Command); text != "" {
		route, err := smp.ParseRoute(text[1:])
		must(t, err)
		return route
	}
	if paths, ok := request.paths.(*mad.DirectedPaths); ok {
		return smp.Direct(paths.InitialPath[1 : 1+request.Header.ClassSpecific&0xff]...)
	}
	return smp.ByLID(1)
}
