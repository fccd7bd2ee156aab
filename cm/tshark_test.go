//go:build peers

package cm_test

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ibwire/ibwire/cm"
	"github.com/ibwire/ibwire/internal/lab"
	"github.com/ibwire/ibwire/mad"
)

// tsharkNames pairs our fields with tshark's, after "infiniband.cm.". It has no vendor IDs,
// no SAPSupported, and none of the other five messages.
var tsharkNames = map[string]string{
	"REQ": `LocalCommID=req ServiceID=req.serviceid LocalCAGUID=req.localcaguid LocalQ_Key=req.localqkey LocalQPN=req.localqpn
		ResponderResources=req.responderres LocalEECN=req.localeecn InitiatorDepth=req.initdepth RemoteEECN=req.remoteeecn
		RemoteCMResponseTimeout=req.remoteresptout TransportServiceType=req.transpsvctype EndToEndFlowControl=req.e2eflowctrl
		StartingPSN=req.startpsn LocalCMResponseTimeout=req.localresptout RetryCount=req.retrcount P_Key=req.pkey
		PathPacketPayloadMTU=req.pppmtu RDCExists=req.rdcexist RNRRetryCount=req.rnrretrcount MaxCMRetries=req.maxcmretr SRQ=req.srq
		ExtendedTransportType=req.ext_transport PrivateData=req.private` + pathNames("Primary", "prim") + pathNames("Alternate", "alt"),
	"REJ": `LocalCommID=rej.localcommid RemoteCommID=rej.remotecommid MessageRejected=rej.msgrej RejectInfoLength=rej.rejinfolen
		Reason=rej.reason ARI=rej.ari PrivateData=rej.private`,
	"REP": `LocalCommID=rep RemoteCommID=rep.remotecommid LocalQ_Key=rep.localqkey LocalQPN=rep.localqpn LocalEECN=rep.localeecn
		StartingPSN=rep.startpsn ResponderResources=rep.respres InitiatorDepth=rep.initdepth TargetACKDelay=rep.tgtackdelay
		FailoverAccepted=rep.failoveracc EndToEndFlowControl=rep.e2eflowctrl RNRRetryCount=rep.rnrretrcount SRQ=rep.srq
		LocalCAGUID=rep.localcaguid PrivateData=rep.private`,
	"RTU":  `LocalCommID=rtu.localcommid RemoteCommID=rtu.remotecommid PrivateData=rtu.private`,
	"DREQ": `LocalCommID=dreq.localcommid RemoteCommID=dreq.remotecommid RemoteQPN=req.remoteqpneecn PrivateData=dreq.private`,
	"DREP": `LocalCommID=drsp.localcommid RemoteCommID=drsp.remotecommid PrivateData=drsp.private`,
}

// pathNames leaves out FlowLabel and PacketRate. Unlike Linux, tshark 4.0 drops the low byte
// of the first, and reads the second from the first's high byte.
func pathNames(ours, theirs string) string {
	return strings.NewReplacer(" ", " "+ours+".", "=", "=req."+theirs+"_").Replace(" LocalLID=locallid RemoteLID=remotelid" +
		" LocalGID=localgid RemoteGID=remotegid TrafficClass=tfcclass HopLimit=hoplim" +
		" SL=sl SubnetLocal=subnetlocal LocalACKTimeout=localacktout")
}

// tshark returns the named fields of each message. The frames are built here, so that
// package capture has no part in them.
func tshark(t *testing.T, messages []mad.Attribute, names []string) (rows [][]string) {
	file, _ := hex.DecodeString("a1b2c3d4" + "00020004" + "0000000000000000" + "0000ffff" + "000000c5")
	for _, a := range messages {
		m := [mad.Size]byte{1, 7, 2, 3}
		binary.BigEndian.PutUint16(m[16:], uint16(a.Schema().ID))
		copy(m[24:], must(a.AppendBinary(nil)))
		file = slices.Concat(file,
			[]byte{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 50, 0, 0, 1, 50},  // pcap record
			[]byte{0, 0, 0, 0, 0, 0, 0, 0, 21, 4, 1, 50, 0, 0, 1, 34}, // ERF
			[]byte{0, 2, 0, 1, 0, 72, 0, 2},                           // LRH
			[]byte{0x64, 0, 0xff, 0xff, 0, 0, 0, 1, 0, 0, 0, 0},       // BTH
			[]byte{0x80, 1, 0, 0, 0, 0, 0, 1},                         // DETH
			m[:], make([]byte, 6))
	}
	path := filepath.Join(t.TempDir(), "cm.pcap")
	must(0, os.WriteFile(path, file, 0o600))
	args := []string{"-r", path, "-T", "fields"}
	for _, name := range names {
		args = append(args, "-e", "infiniband.cm."+name)
	}
	for line := range strings.Lines(lab.Output(t, lab.Command(t, "tshark", args...))) {
		rows = append(rows, strings.Split(strings.TrimSuffix(line, "\n"), "\t"))
	}
	if len(rows) != len(messages) {
		t.Fatalf("tshark printed %d rows for %d messages", len(rows), len(messages))
	}
	return rows
}

func TestTsharkAgreesOnEachField(t *testing.T) {
	source := rand.NewChaCha8([32]byte{4})
	var messages []mad.Attribute
	var names []string
	for _, s := range cm.Schemas() {
		for pair := range strings.FieldsSeq(tsharkNames[s.Name]) {
			_, theirs, _ := strings.Cut(pair, "=")
			names = append(names, theirs)
		}
		for round := 0; round < 32 && tsharkNames[s.Name] != ""; round++ {
			a, b := s.New(), make([]byte, s.Size)
			_, _ = source.Read(b)
			must(0, a.UnmarshalBinary(b))
			messages = append(messages, a)
		}
	}
	wrong := map[string]string{}
	for i, row := range tshark(t, messages, names) {
		s, b := messages[i].Schema(), must(messages[i].AppendBinary(nil))
		for pair := range strings.FieldsSeq(tsharkNames[s.Name]) {
			ours, theirs, _ := strings.Cut(pair, "=")
			f, printed := must(s.Field(ours)), row[slices.Index(names, theirs)]
			same := printed == f.Format(b) || printed == hex.EncodeToString(f.Bytes(b)) && !f.Kind.IsInteger()
			if n, err := strconv.ParseUint(printed, 0, 64); f.Kind.IsInteger() {
				same = err == nil && n == f.Uint(b)
			} else if address, err := netip.ParseAddr(printed); err == nil {
				same = address.As16() == [16]byte(f.Bytes(b))
			}
			if !same {
				wrong[s.Name+"."+ours] = fmt.Sprintf("we read %s and tshark %q", f.Format(b), printed)
			}
		}
	}
	for field, how := range wrong {
		t.Errorf("%s: %s", field, how)
	}
}

func TestTsharkAgreesOnEndpoints(t *testing.T) {
	var v4, v6 cm.REQ
	must(0, v4.SetEndpoints(endpoints(cm.PortSpaceTCP, "10.1.2.3:40000", "192.168.4.5:7471")))
	must(0, v6.SetEndpoints(endpoints(cm.PortSpaceUDP, "[fd00::1:2]:258", "[2001:db8::3]:4420")))
	rows := tshark(t, []mad.Attribute{&v4, &v6}, strings.Fields(
		"req.serviceid.protocol req.ip_cm.sip4 req.ip_cm.sip6 req.ip_cm.sport req.ip_cm.dip4 req.ip_cm.dip6 req.serviceid.dport"))
	if got, want := fmt.Sprint(rows), "[[0x06 10.1.2.3  0x9c40 192.168.4.5  0x1d2f] [0x11  fd00::1:2 0x0102  2001:db8::3 0x1144]]"; got != want {
		t.Errorf("tshark read %s, want %s", got, want)
	}
}
