//go:build kernel && linux

package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"os/exec"
	"runtime"
	"testing"
	"unsafe"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
	"github.com/google/gopacket/pcapgo"
	"golang.org/x/sys/unix"
)

// Both ends are Linux here: its RDMA CM asks over soft RoCE, and its ib_cm refuses.
func TestKernelDecodeExplainsARefusedConnection(t *testing.T) {
	must(exec.Command("modprobe", "rdma_ucm").Output())
	t.Cleanup(func() { must(exec.Command("rmmod", "rdma_ucm", "rdma_cm", "ib_cm").Output()) })
	link := must(net.InterfaceByName("veth0")).Index
	sniffer := must(unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0))
	defer unix.Close(sniffer)
	must(0, unix.Bind(sniffer, &unix.SockaddrLinklayer{Protocol: binary.NativeEndian.Uint16([]byte{0, unix.ETH_P_ALL}), Ifindex: link}))

	from, to := netip.MustParseAddrPort("[fe80::ff:fe00:1]:40000"), netip.MustParseAddrPort("["+rxe1+"]:7471")
	reason := connectByRDMACM(t, link, from, to)

	var pcap bytes.Buffer
	w, frame := pcapgo.NewWriter(&pcap), make([]byte, 2048)
	must(0, w.WriteFileHeader(uint32(len(frame)), layers.LinkTypeEthernet))
	for n, err := unix.Read(sniffer, frame); err == nil; n, err = unix.Read(sniffer, frame) {
		must(0, w.WritePacket(gopacket.CaptureInfo{CaptureLength: n, Length: n}, frame[:n]))
	}
	setup{stdin: &pcap}.run(t, "decode -").exits(0).prints(
		fmt.Sprintf("connection TCP %v > %v, requested in #", from, to), fmt.Sprintf("refused: InvalidServiceID (%d)", reason))
}

// connectByRDMACM does what librdmacm does for rdma_connect, and returns the status of the
// rejection. The commands are those of Linux's rdma/rdma_user_cm.h.
func connectByRDMACM(t *testing.T, link int, from, to netip.AddrPort) uint32 {
	const (
		createID, resolveIP, resolveRoute, connect, getEvent = 0, 3, 4, 6, 12
		addressResolved, routeResolved, rejected             = 0, 2, 8
		portSpaceTCP, queuePairRC, patienceMS                = 0x106, 2, 60_000
	)
	device := must(unix.Open("/dev/infiniband/rdma_cm", unix.O_RDWR|unix.O_CLOEXEC, 0))
	defer unix.Close(device)
	var pinner runtime.Pinner
	defer pinner.Unpin()
	response := new([128]uint32)
	pinner.Pin(response)
	responseAt := uint64(uintptr(unsafe.Pointer(response)))

	command := func(number uint32, parts ...any) {
		var body []byte
		for _, part := range parts {
			body = must(binary.Append(body, binary.NativeEndian, part))
		}
		header := must(binary.Append(binary.NativeEndian.AppendUint32(nil, number), binary.NativeEndian, []uint16{uint16(len(body)), uint16(4 * len(response))}))
		if _, err := unix.Write(device, append(header, body...)); err != nil {
			t.Fatalf("command %d: %v", number, err)
		}
	}
	await := func(want uint32) (status uint32) {
		if command(getEvent, responseAt); response[3] != want {
			t.Fatalf("event %d with status %d, want event %d", response[3], int32(response[4]), want)
		}
		return response[4]
	}
	socketAddress := func(a netip.AddrPort) unix.RawSockaddrInet6 {
		port := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, a.Port()))
		return unix.RawSockaddrInet6{Family: unix.AF_INET6, Port: port, Addr: a.Addr().As16(), Scope_id: uint32(link)}
	}

	const userContext = uint64(1) // without one, Linux drops the events
	command(createID, userContext, responseAt, uint16(portSpaceTCP), [6]uint8{queuePairRC})
	id := response[0]
	command(resolveIP, socketAddress(from), socketAddress(to), id, uint32(patienceMS))
	await(addressResolved)
	command(resolveRoute, id, uint32(patienceMS))
	await(routeResolved)
	const queuePair, isValid = 100, 1
	command(connect, [2]uint32{queuePair}, [256]byte{}, [8]uint8{7: isValid}, [4]uint32{id})
	return await(rejected)
}
