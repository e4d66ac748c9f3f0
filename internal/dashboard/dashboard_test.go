package dashboard

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestEveryPageNeedsTheToken(t *testing.T) {
	site := &Dashboard{Token: "secret"}
	mux := http.NewServeMux()
	site.Route(mux)
	for _, path := range []string{"/", "/jobs/a", "/runs/a", "/differences", "/search"} {
		request := httptest.NewRequest(http.MethodGet, "http://localhost"+path, nil)
		request.SetBasicAuth("secret", "wrong")
		reply := httptest.NewRecorder()
		mux.ServeHTTP(reply, request)
		if reply.Code != http.StatusUnauthorized {
			t.Errorf("%s: status %d", path, reply.Code)
		}
	}
}

func TestABrowsersPasswordOpensTheDashboardAndNotTheAPI(t *testing.T) {
	site := &Dashboard{Token: "secret"}
	request := httptest.NewRequest(http.MethodGet, "/", nil)
	request.SetBasicAuth("anyone", "secret")
	opened := false
	site.Token.Guard(func(http.ResponseWriter, *http.Request) { opened = true })(httptest.NewRecorder(), request)
	if !opened || site.Token.IsBearerOf(request) {
		t.Errorf("the page was opened: %t", opened)
	}
}
