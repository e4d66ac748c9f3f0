package pageapi

import (
	"encoding/json"
	"errors"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"github.com/nightjar-run/nightjar/internal/reconcile/provider"
)

func TestOpenAPIHasEveryFieldOfTheResult(t *testing.T) {
	encoded, _ := json.Marshal([]any{resultBody{}, extendBody{}, claimBody{}, claimReply{}})
	var bodies []map[string]json.RawMessage
	if err := json.Unmarshal(encoded, &bodies); err != nil {
		t.Fatal(err)
	}
	for _, body := range bodies {
		for field := range body {
			if !strings.Contains(string(openAPI), field+": {") {
				t.Errorf("openapi.yaml lacks %s", field)
			}
		}
	}
}

// A body is either read, or refused with a 400.
func FuzzBody(f *testing.F) {
	f.Add(
		[]byte(
			`{"run_key":"a","lease_token":"b","status":"succeeded","next_cursor":null,` +
				`"records":[{"amount":"1e3","occurred_at":"2027-01-02T00:00:00Z"}],"matched":1}`,
		),
	)
	f.Fuzz(func(t *testing.T, raw []byte) {
		body, err := decode[resultBody](raw)
		p, ok := errors.AsType[*problem](err)
		if err != nil && (!ok || p.Status != http.StatusBadRequest) || err == nil && (body == nil || !json.Valid(raw)) {
			t.Fatalf("%q gave %v, %v", raw, body, err)
		}
	})
}

func TestABodyOfEmptyRecordsIsRefusedInLittleMemory(t *testing.T) {
	body := []byte(`{"records": [` + strings.Repeat("{},", maxBody/3-10) + "{}]}")
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	decoded, err := decode[resultBody](body)
	runtime.ReadMemStats(&after)
	if err != nil || len(decoded.Records) != provider.MaxRecords+1 {
		t.Fatalf("the records must stop just past the limit, which then refuses them: %v", err)
	}
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 12*maxBody {
		t.Errorf("%d MB were allocated", allocated>>20)
	}
}
