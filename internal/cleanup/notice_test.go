package cleanup

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

func warningJob(t *testing.T, cron string, warnBefore time.Duration, sendAt *schedule.TimeOfDay) *Bound {
	c := DefaultConfig()
	c.Table = "t"
	c.WarnBefore = schedule.For(warnBefore)
	c.SendAt = sendAt
	for fragment, text := range map[*postgres.Fragment]string{
		&c.Where: "@cutoff", &c.Account: "a", &c.Recipients: "r",
	} {
		if err := fragment.UnmarshalText([]byte(text)); err != nil {
			t.Fatal(err)
		}
	}
	if c.Cron.UnmarshalText([]byte(cron)) != nil || c.Zone.UnmarshalText([]byte("Europe/Berlin")) != nil {
		t.Fatal("the schedule is wrong")
	}
	j, err := NewJob("t", *c, nil)
	if err != nil {
		t.Fatal(err)
	}
	return &Bound{Job: j}
}

// A row that expires at some time is followed through the days' last runs until one announces it.
func TestNoRowIsDelayedByItsOwnWarning(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	start := time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC) // Clocks change four weeks later.
	for _, cron := range []string{"0 2 * * *", "0 2 * * 1", "30 23 * * 1-5", "0 4 1,15 * *", "0 */6 * * *"} {
		for range 40 {
			warnBefore := time.Duration(1+random.IntN(20)) * 12 * time.Hour
			sendAt := []*schedule.TimeOfDay{nil, {Hour: 8}}[random.IntN(2)]
			b := warningJob(t, cron, warnBefore, sendAt)
			expires := start.AddDate(0, 0, 30).Add(time.Duration(random.Int64N(int64(20 * schedule.Day))))
			due := b.Next(expires)

			warner, date := announcementOf(b, start, expires)
			sent := warner.At.Add(10 * time.Minute)
			if sendAt != nil {
				sent = b.Zone.Following(warner.At, *sendAt)
			}
			if date != due.Date || due.At.Sub(sent) < warnBefore {
				t.Fatalf("%q, %s, %v: a row that is due at %s is announced at %s for %s",
					cron, warnBefore, sendAt, due.At, sent, date)
			}
		}
	}
}

func announcementOf(b *Bound, start, expires time.Time) (schedule.Occurrence, schedule.Date) {
	for o := b.LastOn(b.Next(start).Date); ; o = b.LastOn(b.Next(o.At).Date) {
		for _, n := range b.lookAhead(o, o.At.Add(time.Minute)).notices {
			if expires.Before(n.cutoff) {
				return o, n.date
			}
		}
	}
}
