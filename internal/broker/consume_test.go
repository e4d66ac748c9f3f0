package broker

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

// channel keeps what a broker would make of the frames that it is sent.
type channel struct {
	t        *testing.T
	frames   []string
	outcomes map[uint64]status
}

func newAcker(t *testing.T) (*acker, *channel) {
	c := &channel{t: t, outcomes: map[uint64]status{}}
	return &acker{channel: c, settled: map[uint64]status{}}, c
}

func (c *channel) Ack(tag uint64, multiple bool) error {
	c.frames = append(c.frames, fmt.Sprint("ack ", tag, " ", multiple))
	c.end(tag, toAck)
	for earlier := uint64(1); multiple && earlier < tag; earlier++ {
		if c.outcomes[earlier] == 0 {
			c.end(earlier, toAck)
		}
	}
	return nil
}

func (c *channel) Reject(tag uint64, _ bool) error {
	c.frames = append(c.frames, fmt.Sprint("reject ", tag))
	c.end(tag, toReject)
	return nil
}

func (c *channel) end(tag uint64, outcome status) {
	if c.outcomes[tag] != 0 {
		c.t.Fatalf("tag %d is settled twice, which closes a real channel: %v", tag, c.frames)
	}
	c.outcomes[tag] = outcome
}

func TestOneFrameCoversOnlyTheTagsBeforeAGap(t *testing.T) {
	acks, channel := newAcker(t)
	for _, tag := range []uint64{2, 1, 3, 5} {
		acks.settle(tag, true)
	}
	acks.flush(false)
	acks.flush(true)
	if want := []string{"ack 3 true", "ack 5 false"}; !slices.Equal(channel.frames, want) {
		t.Fatalf("the frames are %q, want %q", channel.frames, want)
	}
}

func TestTheBrokerHearsExactlyWhatWasSettled(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		acks, channel := newAcker(t)
		settled := map[uint64]status{}
		for _, i := range random.Perm(30)[:25] {
			tag := uint64(i + 1)
			settled[tag] = []status{toAck, toAck, toAck, toReject}[random.IntN(4)]
			acks.settle(tag, settled[tag] == toAck)
			if random.IntN(3) == 0 {
				acks.flush(random.IntN(3) == 0)
			}
		}
		acks.flush(true)
		if !maps.Equal(channel.outcomes, settled) {
			t.Fatalf("seed %d: the broker has %v, want %v", seed, channel.outcomes, settled)
		}
	}
}
