// Package capture records management traffic for Wireshark and reads captures
// back as typed messages. It has three parts, which work separately:
//
//   - A [Recorder] wraps any umad.Transport and writes its MADs as pcap.
//   - A [Reader] reads pcap, pcapng or hex text as a stream, puts RMPP
//     transfers together in bounded memory, and decodes attributes and tables.
//   - The gopacket layers [ERF], [LRH], [GRH], [BTH], [DETH], [MAD] and [RMPP]
//     decode and build packets of native InfiniBand and of RoCE v1 and v2.
//
// Captures get shared, so the Recorder and the Reader zero every key they know
// of unless told to keep them. The layers leave all bytes as they are.
//
// Importing the package registers its layers with gopacket, so that
// gopacket.NewPacket decodes the ERF link type and RoCE inside Ethernet.
package capture
