// Package umad sends and serves management datagrams.
//
// A [Transport] is one local port: real (transport/ibumad), simulated
// (transport/sim) or on ibsim (transport/ibsim). Binding a class on it gives a
// [Conn], which moves packets. An [Agent] turns a Conn into requests and
// answers: it matches responses, retries, waits out BUSY, follows redirects,
// runs RMPP where the Conn does not, and passes requests to a [Handler].
//
// Packages sa, smp and pma put typed clients on an Agent. Use one directly for
// a vendor class, or to serve.
//
// # Timeouts and cancellation
//
// A silent peer gives [ErrTimeout], an ended context gives the context's error,
// and Close gives [ErrClosed], each inside an [*OpError]. A request that ends in
// one of these may have been carried out all the same, and one that was retried
// may have been carried out twice. An answer never reaches any request but its
// own.
package umad
