package wire

import (
	"testing"
	"time"
)

// Two senders fill more than the history holds within one instant. Which of them the scheduler runs
// first must not decide the fates of their later retries.
func TestForgettingDoesNotDependOnOrderWithinAnInstant(t *testing.T) {
	node := &Node{Ports: make([]Port, 2)}
	for i := range node.Ports {
		node.Ports[i] = Port{Node: node, Index: uint32(i), Num: 1}
	}
	send := func(h *history, sender, number int, now time.Duration) hash {
		fr := Frame{Envelope: Envelope{From: &node.Ports[sender]}, In: &node.Ports[1]}
		fr.Data.View().SetHighTID(uint32(number))
		fr.Data[100], fr.Data[101], fr.Data[102], fr.Data[103] = byte(sender), byte(number), byte(number>>8), byte(number>>16)
		return h.identify(&fr, now)
	}
	var retries [2][2]hash
	for first := range 2 {
		var h history
		for _, sender := range [...]int{first, 1 - first} {
			for number := range recentKeys + 1 {
				send(&h, sender, number, 0)
			}
		}
		retries[first] = [2]hash{send(&h, 0, 0, time.Second), send(&h, 1, 0, time.Second)}
	}
	if retries[0] != retries[1] {
		t.Errorf("the retries are named %x in one order and %x in the other", retries[0], retries[1])
	}
}

func TestHistoryForgetsWhatIsOld(t *testing.T) {
	const limit = 65_536 // of docs/simulator.md
	port := &Port{Node: new(Node), Num: 1}
	var h history
	for number := range 3 * limit {
		fr := Frame{Envelope: Envelope{From: port}, In: port}
		fr.Data.View().SetHighTID(uint32(number))
		h.identify(&fr, time.Duration(number))
	}
	for name, r := range map[string]*recent{"exchanges": &h.exchanges, "repeats": &h.repeats} {
		if held := len(r.young) + len(r.old); held < limit || held > 2*limit+2 {
			t.Errorf("%d %s are held, want from %d to twice that", held, name, limit)
		}
	}
}

func TestHistoryIsBoundedWhileNoTimePasses(t *testing.T) {
	const limit = 1 << 20
	r := recent{young: make(map[hash]hash, limit)}
	for key := range hash(limit) {
		if r.trim(false); len(r.old) > 0 {
			t.Fatalf("it began to forget after %d keys", key)
		}
		r.put(key, 0)
	}
	if r.trim(false); len(r.young) > 0 {
		t.Errorf("it goes on growing after %d keys", len(r.young))
	}
}
