// Package rmpp implements the Reliable Multi-Packet Protocol, which carries a
// message longer than one MAD. Most programs leave it to the Agent of package umad.
//
// A [Sender] and a [Receiver] each run one end of one transfer, with no I/O,
// goroutine or clock. Hand each packet of the transfer to Receive; after that,
// and whenever Deadline comes, send what Next returns until it reports false.
//
// A message has the layout that Linux uses: the common, RMPP and class headers
// once, then all of the data with no padding.
//
// # Loss
//
// Linux waits up to 2 s for each lost segment and then resends the window. A
// Receiver instead keeps segments that come early and repeats its last ACK, and
// a Sender answers that with the one missing segment. A Linux receiver is silent
// about gaps, so after about two round trips of silence a Sender also repeats a
// segment that was acknowledged already, which makes Linux say how far it has
// got. Nothing can hurry a Linux sender over a lost segment.
//
// # Two messages under one TID
//
// Nothing in a segment tells which message it is from. A Receiver fails if a
// repeated segment differs from the first copy, and forgets the segments beyond
// a gap when segment 1 is repeated. That cannot catch every case, so a request
// whose answer must not be mixed with another should be sent once for each TID.
package rmpp
