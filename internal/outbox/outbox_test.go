package outbox

import (
	"strings"
	"testing"

	"github.com/google/uuid"
)

// released is a message of version 1, which every later release must read.
const released = `{"v":1,"mailing":"0b7e5a52-7d5c-4a8e-9c1e-3f2a6d4b8c90","delivery":42}`

func TestTheMessageFormat(t *testing.T) {
	want := Message{uuid.MustParse("0b7e5a52-7d5c-4a8e-9c1e-3f2a6d4b8c90"), 42}
	if got, err := Decode([]byte(released)); got != want || err != nil || string(want.Encode()) != released {
		t.Errorf("got %v, %v and %s", got, err, want.Encode())
	}
	if _, err := Decode([]byte(released + strings.Repeat(" ", MaxMessageSize+1-len(released)))); err == nil {
		t.Error("a message just past the limit was read")
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(released))
	f.Fuzz(func(t *testing.T, body []byte) {
		m, err := Decode(body)
		if again, _ := Decode(m.Encode()); again != m || (err != nil) != (m == Message{}) {
			t.Fatalf("%q gave %v, %v, and then %v", body, m, err, again)
		}
	})
}
