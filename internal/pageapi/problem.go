package pageapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/reconcile"
	"github.com/nightjar-run/nightjar/internal/run"
)

// maxBody is the most bytes in a request.
const maxBody = 4 << 20

// problem is an error as the API words it (RFC 9457).
type problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
}

func (p *problem) Error() string { return p.Detail }

func refuse(status int, format string, args ...any) *problem {
	return &problem{http.StatusText(status), status, fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) *problem {
	return refuse(http.StatusUnprocessableEntity, format, args...)
}

// request is an API call whose body has been read.
type request struct {
	*http.Request
	body []byte
}

// decode refuses unknown fields, because a misspelt next_cursor would end a run early and unnoticed.
func decode[Body any](body []byte) (*Body, error) {
	decoded := new(Body)
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(decoded)
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return nil, refuse(
			http.StatusBadRequest, "%s: cannot be a JSON %s", e.Field[strings.LastIndexByte(e.Field, '.')+1:], e.Value,
		)
	} else if err != nil {
		return nil, refuse(
			http.StatusBadRequest, "the body is not what this call takes: %s",
			strings.TrimPrefix(err.Error(), "json: "),
		)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, refuse(http.StatusBadRequest, "the body goes on after its JSON object")
	}
	return decoded, nil
}

// endpoint wraps a call with the token, the size limit and the wording of errors. A nil reply has no body.
func endpoint[Body, Reply any](s *API, call func(request, *Body) (int, *Reply, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !s.Token.IsBearerOf(r) {
			w.Header().Set("WWW-Authenticate", "Bearer")
			s.fail(w, refuse(http.StatusUnauthorized, "send NIGHTJAR_API_TOKEN as a bearer token"))
			return
		}
		raw, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
		if err != nil {
			s.fail(w, err)
			return
		}
		body, err := decode[Body](raw)
		if err != nil {
			s.fail(w, err)
			return
		}
		switch status, reply, err := call(request{r, raw}, body); {
		case err != nil:
			s.fail(w, err)
		case reply == nil:
			w.WriteHeader(status)
		default:
			write(w, "application/json", status, reply)
		}
	}
}

func write[Body any](w http.ResponseWriter, mediaType string, status int, body Body) {
	w.Header().Set("Content-Type", mediaType)
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // The client has gone.
}

func (s *API) fail(w http.ResponseWriter, err error) {
	p, worded := errors.AsType[*problem](err)
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case worded:
	case tooLarge:
		p = refuse(http.StatusRequestEntityTooLarge, "a body holds at most %d bytes", maxBody)
	case errors.Is(err, reconcile.ErrConflict):
		s.Log.Warn("manifest_conflict", zap.String("class", "conflict"), zap.Error(err))
		p = refuse(http.StatusConflict, "%v", err)
	case errors.Is(err, run.ErrStale):
		s.Log.Warn("commit_refused", zap.String("class", "stale"))
		p = refuse(http.StatusConflict, "%v; claim a page again", err)
	case postgres.Is(err, "22"):
		p = invalid("the database cannot store a value of this request: %v", err)
	case failure.Is(err, failure.NotFound):
		p = refuse(http.StatusNotFound, "%v", err)
	case failure.Is(err, failure.Usage, failure.Setting):
		p = invalid("%v", err)
	default:
		s.Log.Warn("request_failed", zap.String("class", postgres.Class(err)), zap.Error(err))
		p = refuse(http.StatusServiceUnavailable, "the database did not take the request; it is safe to repeat")
	}
	write(w, "application/problem+json", p.Status, p)
}
