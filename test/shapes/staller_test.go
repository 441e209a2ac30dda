package shapes_test

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
)

func stalls(body string) bool { return strings.Contains(body, "slowly") }

// startStaller stands before a model, and returns its own URL. If a request says "slowly", the model
// bills it, and its reply stalls until the caller hangs up: a stream after its first words.
// GET /stalled returns once that has happened.
func startStaller(t *testing.T, modelURL string) string {
	stalled := make(chan struct{})
	announce := sync.OnceFunc(func() { close(stalled) })
	mux := http.NewServeMux()
	mux.HandleFunc("GET /stalled", func(_ http.ResponseWriter, r *http.Request) {
		select {
		case <-stalled:
		case <-r.Context().Done():
		}
	})
	mux.HandleFunc("POST /", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		response, err := http.Post(modelURL+r.URL.Path, "application/json", bytes.NewReader(body))
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		defer response.Body.Close()
		reply, _ := io.ReadAll(response.Body)
		w.Header().Set("Content-Type", response.Header.Get("Content-Type"))
		w.WriteHeader(response.StatusCode)
		if !stalls(string(body)) {
			_, _ = w.Write(reply)
			return
		}
		if response.Header.Get("Content-Type") == "text/event-stream" {
			words := bytes.Index(reply, []byte("Here are"))
			_, _ = w.Write(reply[:words+bytes.Index(reply[words:], []byte("\n\n"))+2])
			w.(http.Flusher).Flush()
		}
		announce()
		<-r.Context().Done()
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL
}
