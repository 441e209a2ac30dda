package notify

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func TestRetryAfter(t *testing.T) {
	now := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	for header, want := range map[string]time.Duration{
		"":                              0,
		"7":                             7 * time.Second,
		"-7":                            0,
		"soon":                          0,
		"99999999999999999999":          time.Hour,
		"Sun, 01 Mar 2026 12:01:30 GMT": 90 * time.Second,
		"Sun, 01 Mar 2026 11:00:00 GMT": 0,
	} {
		if got := retryAfter(header, now); got != want {
			t.Errorf("Retry-After %q: got %v, want %v", header, got, want)
		}
	}
}

func TestOnlyARequestThatCannotSucceedIsPermanent(t *testing.T) {
	for status, want := range map[int]bool{302: true, 400: true, 401: true, 404: true, 410: true, 408: false, 429: false, 500: false, 503: false} {
		if got := (&StatusError{Status: status}).Refusal(); got != want {
			t.Errorf("%d: permanent is %v", status, got)
		}
	}
}

func TestErrorsKeepTheURLSecret(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Query().Get("answer") {
		case "redirect":
			http.Redirect(w, r, "/hunter2?answer=ok", http.StatusFound)
		case "echo":
			http.Error(w, "Cannot POST "+r.URL.Path, http.StatusNotFound)
		case "slack":
			http.Error(w, "no_service", http.StatusNotFound)
		}
	}))
	post := func(answer string) error {
		endpoint, err := NewEndpoint(fmt.Sprintf("http://me:hunter2@%s/hunter2?token=hunter2&answer=%s", server.Listener.Addr(), answer))
		if err != nil {
			t.Fatal(err)
		}
		return endpoint.Post(t.Context(), nil, []byte("{}"))
	}
	for answer, want := range map[string]string{"redirect": "HTTP 302 Found", "echo": "HTTP 404 Not Found", "slack": "HTTP 404 Not Found no_service"} {
		if err := post(answer); err == nil || err.Error() != want {
			t.Errorf("%s: got %v, want %s", answer, err, want)
		}
	}
	server.Close()
	err := post("ok")
	if status := (*StatusError)(nil); err == nil || errors.As(err, &status) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("from a closed port: %v", err)
	}
	for _, address := range []string{"", "hooks.example/hunter2", "ftp://hooks.example/hunter2", "https:///hunter2", "https://hooks.example/hunter2%zz"} {
		if _, err := NewEndpoint(address); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", address, err)
		}
	}
}
