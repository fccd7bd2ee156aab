// Package ibsim speaks the socket protocol of ibsim, the InfiniBand fabric
// simulator of the linux-rdma project, from both ends.
//
// [Open] attaches to a running simulator, with no LD_PRELOAD, and returns a
// [umad.Transport]. [NewServer] stands in for the simulator: it offers any
// source of Transports, such as a fabric from package sim, to unmodified C
// programs that preload libumad2sim.
//
// The protocol carries one 256-byte MAD at a time, with LIDs and QP numbers
// for an address, and has no RMPP. An answer that may not have fitted ends its
// request with [ErrTruncated]. When both ends are from this package they agree
// on an extension that carries transfers whole.
//
// The sockets are abstract Unix sockets. They exist only on Linux, and every
// process in the network namespace can use them. Elsewhere Open and NewServer
// return an error that wraps [errors.ErrUnsupported].
package ibsim
