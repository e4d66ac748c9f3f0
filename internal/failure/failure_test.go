package failure

import (
	"errors"
	"fmt"
	"testing"
)

func TestTheOutermostKindCountsAndOfSeveralTheGravest(t *testing.T) {
	later := Wait.Errorf("later")
	held := Hold.Errorf("held")
	for want, err := range map[Kind]error{
		None:       nil,
		Unexpected: errors.Join(later, errors.New("plain")),
		Setting:    fmt.Errorf("wrapped: %w", InSetting("name", "%w", later)),
		Hold:       errors.Join(later, held),
		Wait:       errors.Join(nil, later),
		Outage:     While("reading", Outage.Wrap(errors.New("gone"))),
	} {
		if got := KindOf(err); got != want {
			t.Errorf("%v: got %d, want %d", err, got, want)
		}
	}
}

func TestWhileAddsOnlyToErrorsThatLackWords(t *testing.T) {
	if got := While("reading", errors.New("EOF")).Error(); got != "reading: EOF" {
		t.Errorf("got %q", got)
	}
	if got := While("reading", InSetting("table", "not set")).Error(); got != "table: not set" {
		t.Errorf("got %q", got)
	}
}
