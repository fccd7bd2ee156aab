package ibsim

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"syscall"
	"time"

	"github.com/ibwire/ibwire/umad"
)

// controlTimeout is how long the simulator may take over a control message.
const controlTimeout = 10 * time.Second

var errSilent = fmt.Errorf("the simulator did not answer within %v: %w", controlTimeout, umad.ErrTimeout)

// An attachment is one client slot of a simulator.
type attachment struct {
	*link
	node string // as the simulator calls it
	slot uint32

	control *net.UnixConn
	calling chan struct{} // held during a call
	calls   uint32
}

// attach takes a slot on node. With listens, ibsim sends it every request for
// the port that it does not answer itself.
func attach(ctx context.Context, name socketName, node string, listens bool) (_ *attachment, err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	// C clients use their process ID, which stays below 1<<22.
	id := 1<<22 + rand.Uint32N(1<<30)
	control, err := net.DialUnix(network, name.clientControl(id), name.serverControl())
	if err != nil {
		return nil, fmt.Errorf("no simulator is listening (start ibsim or \"ibwire sim serve\" with the same IBSIM_SOCKNAME): %w", bare(err))
	}
	data, err := net.ListenUnixgram(network, name.clientData(id))
	if err != nil {
		control.Close()
		return nil, bare(err)
	}
	a := &attachment{control: control, calling: make(chan struct{}, 1)}
	// Not cancelled: ibsim aborts if the data socket is gone when it gets here.
	reply, err := a.call(context.WithoutCancel(ctx), controlConnect, greeting{id, listens, node, extensionOffer}.encode())
	if err != nil {
		control.Close()
		data.Close()
		return nil, err
	}
	g := decodeGreeting(&reply)
	a.link, a.node, a.slot = newLink(data, g.extension == extensionAccept), g.node, g.id
	if err := connect(data, name.serverData(a.slot)); err != nil {
		a.detach()
		return nil, err
	}
	return a, nil
}

// call sends a control message and returns the data of its reply.
func (a *attachment) call(ctx context.Context, kind controlType, data controlData) (controlData, error) {
	limited, cancel := context.WithTimeoutCause(ctx, controlTimeout, errSilent)
	defer cancel()
	reply, err := a.exchange(limited, control{slot: a.slot, kind: kind, data: data})
	switch {
	case err != nil && ctx.Err() != nil:
		return controlData{}, ctx.Err()
	case err != nil:
		return controlData{}, err
	case reply.kind == controlRefused:
		return controlData{}, decodeRefusal(&data, &reply.data)
	}
	return reply.data, nil
}

func (a *attachment) exchange(ctx context.Context, request control) (reply control, err error) {
	if ctx.Err() != nil {
		return reply, context.Cause(ctx)
	}
	select {
	case a.calling <- struct{}{}:
		defer func() { <-a.calling }()
	case <-ctx.Done():
		return reply, context.Cause(ctx)
	}
	a.calls++
	request.tag = a.calls
	err = untilDone(ctx, a.control.SetDeadline, func() error {
		if _, err := a.control.Write(request.encode()); err != nil {
			return err
		}
		for in := make([]byte, controlSize+1); ; {
			n, err := a.control.Read(in)
			if err != nil || reply.decode(in[:n]) == nil && reply.tag == request.tag {
				return err
			}
		}
	})
	return reply, err
}

// farewellTimeout bounds the calls that Close makes. A simulator that is slower
// still finds the messages in its socket.
const farewellTimeout = time.Second

// farewell makes a call that undoes something. If it fails the simulator is
// gone or stuck, and there is nothing left to do.
func (a *attachment) farewell(kind controlType, data controlData) {
	ctx, cancel := context.WithTimeout(context.Background(), farewellTimeout)
	defer cancel()
	_, _ = a.call(ctx, kind, data)
}

// detach frees the slot, of which ibsim has ten.
func (a *attachment) detach() {
	a.farewell(controlDisconnect, controlData{})
	a.control.Close()
	a.conn.Close()
}

// isGone reports whether err means that the other end's socket no longer exists.
func isGone(err error) bool {
	return errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ENOTCONN) || errors.Is(err, syscall.ECONNRESET)
}
