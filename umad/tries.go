package umad

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"time"

	"github.com/ibwire/ibwire/internal/rawmad"
	"github.com/ibwire/ibwire/mad"
)

// Tries is how long to wait for an answer and how often to ask, for the calls
// under one context. A zero field means the setting in the Agent's [Config], and so
// does a negative duration.
type Tries struct {
	// Timeout, MaxTimeout and Retries are as in Config. A Timeout with no
	// MaxTimeout still doubles up to the Config's.
	Timeout    time.Duration
	MaxTimeout time.Duration
	Retries    int
	// TransferTimeout is for an answer that may take long to come, or under
	// Features.RMPP to arrive whole. There are then at most three long tries. The
	// first waits this long, or Timeout if that is longer, and each other twice as
	// long as the last, up to the 40 s that Linux allows.
	//
	// Where the Agent does RMPP, a read-only request first has one try of Timeout,
	// in case it is lost, and takes the answer to any of its tries. For a request
	// that is itself a transfer, TransferTimeout does not count there.
	//
	// Once a try has waited Timeout, the Agent also asks the peer for its
	// ClassPortInfo, with the request's ClassHeader and the usual tries. If no
	// answer comes, or only a kernel's refusal in place of an SA's, the request
	// fails with [ErrTimeout].
	TransferTimeout time.Duration
}

type triesKey struct{}

// WithTries returns a context under which requests are tried as t says, through
// any client that is built on an [Agent]. Zero fields keep what ctx has.
func WithTries(ctx context.Context, t Tries) context.Context {
	t = t.or(TriesFrom(ctx))
	return context.WithValue(ctx, triesKey{}, &t)
}

// TriesFrom returns what [WithTries] has put into ctx, or the zero Tries.
func TriesFrom(ctx context.Context) Tries {
	if t, ok := ctx.Value(triesKey{}).(*Tries); ok {
		return *t
	}
	return Tries{}
}

func (t Tries) or(other Tries) Tries {
	return Tries{
		Timeout:         positiveOr(t.Timeout, other.Timeout),
		MaxTimeout:      positiveOr(t.MaxTimeout, other.MaxTimeout),
		Retries:         cmp.Or(t.Retries, other.Retries),
		TransferTimeout: positiveOr(t.TransferTimeout, other.TransferTimeout),
	}
}

const (
	// forever stands for any longer time, so that sums of times cannot overflow.
	forever = 10 * 365 * 24 * time.Hour
	// longRetries bounds the repeats of what costs a whole transfer each time.
	longRetries = 2
)

// A schedule says how long each try of one request waits. It has no clock.
type schedule struct {
	Tries
	readOnly bool
	// long, if not zero, is the wait of the first try in place of Timeout.
	long time.Duration
	// least is a lower bound, once the answer is known to be a slow transfer.
	// leastFirst is another, for the first try after that.
	least, leastFirst time.Duration
	// freshTIDs says that no TID may be used for two tries, and sentOnce that
	// RMPP may not repeat the request either.
	freshTIDs, sentOnce bool
	// hearsEarlierTries says that the answer to an earlier try counts, under its own
	// TID. So one try of Timeout, which repairs a loss quickly, precedes the long ones.
	hearsEarlierTries bool
	connDoesRMPP      bool
	spread            float64 // from 0 to 1, and different for each request

	try      int           // counts from 0
	waited   time.Duration // by earlier tries, without the spread
	restarts int           // after a transfer broke off
	// peerIsAlive says that the latest probe was answered.
	peerIsAlive bool
}

func (s *schedule) init(l *link, t Tries, readOnly, isTransfer bool) {
	cfg := &l.cfg
	s.Tries, s.readOnly = t.or(Tries{Timeout: cfg.Timeout, MaxTimeout: cfg.MaxTimeout, Retries: cfg.Retries}), readOnly
	s.Timeout, s.Retries = min(s.Timeout, forever), max(s.Retries, 0)
	s.MaxTimeout = min(max(s.MaxTimeout, s.Timeout), forever)
	if s.connDoesRMPP = l.features.RMPP; isTransfer && !s.connDoesRMPP {
		s.TransferTimeout = 0
	}
	if s.TransferTimeout > 0 {
		s.long = min(max(s.TransferTimeout, s.Timeout), forever)
		s.hearsEarlierTries = readOnly && !s.connDoesRMPP && s.Retries > 0
	}
	if isTransfer {
		// The peer would take a repeat under the same TID for the transfer that
		// it has already, and one under a new TID for another request. So one
		// try waits as long as all the tries of a single MAD would.
		s.long = max(s.long, s.Timeout, min(s.patience(), cfg.longestRequest()))
		if l.features.RMPP {
			s.long = max(s.long, leastTransferTimeout)
		}
	}
	s.freshTIDs = s.long > 0
}

// timeout returns the usual wait of a try, which doubles up to MaxTimeout.
func (s *schedule) timeout(try int) time.Duration {
	wait := s.Timeout
	for ; try > 0 && wait < s.MaxTimeout; try-- {
		wait = min(2*wait, s.MaxTimeout)
	}
	return wait
}

// patience returns the sum of the usual waits.
func (s *schedule) patience() time.Duration {
	var sum time.Duration
	try := 0
	for ; try <= s.Retries && s.timeout(try) < s.MaxTimeout; try++ {
		sum += s.timeout(try)
	}
	rest := (float64(s.Retries-try) + 1) * float64(s.MaxTimeout)
	return sum + time.Duration(min(rest, float64(forever)))
}

// longTry counts the long tries from 0.
func (s *schedule) longTry() int {
	if s.hearsEarlierTries {
		return s.try - 1
	}
	return s.try
}

func (s *schedule) isLastTry() bool {
	switch {
	case s.long == 0:
		return s.try >= s.Retries
	case s.readOnly:
		return s.try >= s.Retries || s.longTry() >= longRetries
	}
	return s.try >= min(s.Retries, 1) // a repeat may carry it out twice
}

// plainWait returns the wait of the present try without the spread.
func (s *schedule) plainWait() time.Duration {
	if s.long > 0 && s.longTry() >= 0 {
		return max(s.long, min(s.long<<s.longTry(), longestTransfer))
	}
	if s.try == 0 {
		return max(s.Timeout, s.least, s.leastFirst)
	}
	return max(s.timeout(s.try), s.least)
}

// wait returns the wait of the present try. So that hosts which began together
// do not retry together, each retry is late by the same share, under a half, of
// the timeout before it. The last try ends on time, unless a transfer needs all of it.
func (s *schedule) wait() time.Duration {
	wait := s.plainWait()
	if !s.isLastTry() {
		wait += s.shareOf(s.timeout(s.try))
	}
	if s.try > 0 && !s.freshTIDs {
		wait -= s.shareOf(s.timeout(s.try - 1))
	}
	return wait
}

func (s *schedule) shareOf(d time.Duration) time.Duration {
	return time.Duration(s.spread * float64(d/2))
}

// mayRestart reports whether to ask again if a transfer breaks off.
func (s *schedule) mayRestart() bool { return s.readOnly && s.restarts < min(s.Retries, longRetries) }

// unanswered returns the error for when the present try was the last.
func (s *schedule) unanswered() error {
	waited := s.waited + s.plainWait()
	tries, cause := "1 try", ""
	if s.try > 0 {
		tries = fmt.Sprint(s.try+1, " tries")
	}
	if s.peerIsAlive {
		cause = ", though the peer answers other requests"
	}
	if s.peerIsAlive && s.connDoesRMPP {
		cause += fmt.Sprintf("; Linux drops an answer that takes over %v to arrive, "+
			"as a long one may on a lossy fabric, so try without the kernel's RMPP", longestTransfer)
	}
	return fmt.Errorf("%w: no answer to %s in %v%s", ErrTimeout, tries, waited, cause)
}

// seedsOf returns what an Agent's TIDs and spreads follow from. Without a
// RandomSeed the spreads follow the clock, which repeats under testing/synctest.
func seedsOf(f Features) (tid uint32, spread uint64) {
	if f.RandomSeed != 0 {
		seed := scramble(f.RandomSeed)
		return uint32(seed), seed
	}
	return rand.Uint32(), scramble(uint64(time.Now().UnixNano()))
}

// latenessOf returns how late an Agent's RMPP timer fires: on the simulator, by
// up to 66 µs that follow from the seed. In fake time both ends' timers, or a
// timer and a packet, would often be due at one instant, and so race.
func latenessOf(f Features) time.Duration {
	if f.RandomSeed != 0 {
		return 1 + time.Duration(uint16(f.RandomSeed))
	}
	return 0
}

// spreadOf returns a number from 0 to 1 for a request. It follows from what is
// asked of whom, and not from the TID, which depends on which caller came first.
func spreadOf(seed uint64, request *Packet) float64 {
	sum := uint64(request.Addr.LID)<<32 ^ binary.LittleEndian.Uint64(request.Addr.GRH.RemoteGID[8:])
	for b := request.Data[rawmad.TIDOffset+8 : min(len(request.Data), mad.Size)]; len(b) >= 40; b = b[40:] {
		le, five := binary.LittleEndian, (*[40]byte)(b)
		sum = bits.RotateLeft64(sum, 7) + le.Uint64(five[:]) + 3*le.Uint64(five[8:]) + 5*le.Uint64(five[16:]) +
			9*le.Uint64(five[24:]) + 17*le.Uint64(five[32:])
	}
	return float64(scramble(seed^sum)>>11) / (1 << 53)
}

// scramble makes each bit of its result depend on every bit of x, as SplitMix64 does.
func scramble(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
