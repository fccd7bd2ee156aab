package umad

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/ibwire/ibwire/mad"
)

// A Transport is one local port. It is safe for concurrent use, and after Close
// its Bind, Info and Events fail with [ErrClosed]. Package transporttest checks
// an implementation.
type Transport interface {
	// Bind registers for one class. It fails with [ErrInUse] if another Conn
	// on the port serves one of b's methods.
	Bind(ctx context.Context, b Binding) (Conn, error)
	// Info returns the port's present state. The caller owns the result. A
	// wrapper should pass ctx on, since by that clients learn of the port's events.
	Info(ctx context.Context) (LocalPort, error)
	// Events yields what happens from the call of Events on, so that state
	// read after the call cannot go stale unnoticed. The sequence can be used
	// once. Its last pair holds an error: ctx's, [ErrClosed], or why the port
	// failed. Cancel ctx to release a sequence that is never ranged over.
	Events(ctx context.Context) iter.Seq2[Event, error]
	// Close closes the port and its Conns.
	Close() error
}

// A Conn sends and receives the MADs of one class. Many goroutines may Send
// while one calls Recv. Both return ctx's error once ctx has ended, and
// [ErrClosed] after Close.
//
// A request goes to the Conn whose [Binding] serves it. A response, as
// [mad.Header.IsResponse] tells, goes to the Conn that asked, even if another
// on the port used the same TID.
type Conn interface {
	// Send neither changes nor retains p. It may rewrite the upper 32 TID bits
	// of a request on the wire, to tell which Conn asked. A nil error does not
	// mean that p arrived.
	//
	// It refuses what it would have to change: Data that is shorter than the
	// common header or too long, an Addr that fails [Addr.Validate], and a
	// P_Key or local GID that is not in the port's tables.
	Send(ctx context.Context, p *Packet) error
	// Recv overwrites p, reusing or growing p.Data. A Recv that ctx ends
	// consumes nothing. Any other error is final for the Conn.
	Recv(ctx context.Context, p *Packet) error
	// Features never changes during the life of the Conn.
	Features() Features
	// Close unblocks Send and Recv. It may be called more than once.
	Close() error
}

// Binding says which MADs a [Conn] carries.
type Binding struct {
	Class   mad.Class
	Version uint8   // the class version
	OUI     mad.OUI // for a class with an OUI
	// Methods are the requests to receive. A client leaves it empty: responses
	// come back to the Conn that asked.
	Methods []mad.Method
	// IsSM marks the port as running a subnet manager while the Conn is open.
	IsSM bool
}

// Features says what a [Conn] does itself. The [Agent] does the rest.
type Features struct {
	// Retry: the Conn sends a request up to Packet.Retries more times, and
	// ends it with one response or one Packet.Err.
	Retry bool
	// RMPP: the Conn segments and reassembles. A transfer is passed as the
	// headers, with the RMPP Active flag set, and then all of the data.
	RMPP bool
	// RandomSeed, if not zero, is what the Agent's TIDs and timers follow from,
	// so that a simulated run repeats. A real port leaves it zero, since a peer
	// remembers the TIDs of a program that has just restarted.
	RandomSeed uint64
}

// Packet is what a [Conn] sends and receives.
type Packet struct {
	// Addr is the remote end: the destination in Send and the source in Recv,
	// so that a reply can go to the Addr of its request.
	Addr Addr
	// Data is one MAD, or a whole transfer under Features.RMPP. Send pads a
	// short MAD with zeros, so Recv gives one of mad.Size bytes.
	Data []byte
	// Timeout is how long each try of a Send awaits a response. Zero expects
	// none, and the Conn may then drop one that comes.
	Timeout time.Duration
	// Retries is read by Send under either of the Features.
	Retries int
	// Err, from Recv, says that an earlier Send failed. Data then starts with
	// the common header that was sent. An Err that is [ErrTimeout] means that
	// the try went unanswered, and a Conn may report that early; any other
	// ends the request.
	Err error
}

// ErrPortDown means that the local port cannot carry a request: it has no link, no
// subnet manager has brought it up, or its device is away. The cause is not the
// peer's, and the same call may work later.
var ErrPortDown = errors.New("the local port is not up")

// LocalPort describes the port behind a [Transport].
type LocalPort struct {
	Device   string // such as "mlx5_0", or a simulated node's name
	Port     mad.PortNum
	NodeGUID mad.GUID
	GUID     mad.GUID // the port's own
	State    mad.PortState
	LID      mad.LID // the first of 1<<LMC; 0 before an SM assigns it, and on RoCE
	LMC      uint8
	// SM is where the subnet manager and its SA are, on QP1. It is the zero
	// Addr if the port knows of none.
	SM Addr
	// PKeys and GIDs are the port's tables by index, without trailing empty
	// slots. Other empty slots are zero. An active port has at least one of
	// each, and its first GID ends in GUID.
	PKeys []mad.PKey
	GIDs  []mad.GID
}
