// Package transporttest checks that a [umad.Transport] keeps the contract that
// the Agent and the clients rely on. Every transport of this module passes it.
//
// Call [Run] from a test, with a function that opens two connected ports. The
// link between them must neither lose nor reorder packets. The suite reads each
// Conn's [umad.Features] and holds it to them, so run it once for each
// combination that the transport offers. The comments of [umad.Transport],
// [umad.Conn] and [umad.Packet] are the contract. A new transport is simplest
// with no Features, as in the example of Run.
//
// Nothing is skipped. What a transport cannot do is declared in [Limits], where
// a reader of the test can see it.
package transporttest
