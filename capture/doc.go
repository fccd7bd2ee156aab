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
// of unless told to keep them. A key that straddles two segments is zeroed in both,
// and a segment that does not say how far apart its records are is zeroed whole. The
// layers leave all bytes as they are.
//
// Importing the package registers its layers with gopacket, so that
// gopacket.NewPacket decodes link type 197 (ERF), Ethertype 0x8915 and UDP port 4791.
// They also decode in place, for gopacket.DecodingLayerParser. When they are
// serialized with ComputeChecksums, an [LRH] or [GRH] fills in the CRCs; for RoCE v2,
// call [BTH.SetNetworkLayersForChecksum] first.
package capture
