package exit

import (
	"errors"
	"fmt"
	"testing"
)

func TestTheGravestCodeWins(t *testing.T) {
	later, held := Unfinished.Errorf("later"), NeedsOperator.Errorf("held")
	for want, err := range map[Code]error{
		Done:          nil,
		Failed:        errors.Join(later, errors.New("plain")),
		BadUsage:      fmt.Errorf("wrapped: %w", Setting("name", "%w", later)),
		NeedsOperator: errors.Join(later, held),
		Unfinished:    errors.Join(nil, later),
	} {
		if got := CodeOf(err); got != want {
			t.Errorf("%v: got %d, want %d", err, got, want)
		}
	}
}
