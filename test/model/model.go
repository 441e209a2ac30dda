// Package model is a scripted model provider on loopback, for tests that run real agents. It speaks
// Chat Completions, Responses, Anthropic Messages and Gemini, refuses what those providers refuse,
// and keeps its own bill. It shares no code with the product's readers and prices, so that it can
// disagree with them.
package model

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
)

// Options configure a Model. The zero value is ready to use.
type Options struct {
	Script Script           // Failing if nil
	Key    string           // the only key accepted; any key if empty
	Prices map[string]Price // more models, beside those of ListPrices
}

// Model is a running provider.
type Model struct {
	URL string // without /v1

	options Options

	mu       sync.Mutex
	requests []*Request
}

// A dialect is one API's wire format.
type dialect interface {
	// read fills in the request from its body, and refuses it where the provider would.
	read(r *Request, body gjson.Result) error
	// whole is the body of an answer that does not stream.
	whole(r *Request) object
	stream(r *Request, out *stream)
	failure(status int, message string) object
}

type object = map[string]any

// Start starts a Model that ends with the test.
func Start(t testing.TB, options Options) *Model {
	if options.Script == nil {
		options.Script = Failing
	}
	m := &Model{options: options}
	stored := newResponses()
	mux := http.NewServeMux()
	mux.Handle("POST /v1/chat/completions", m.answering(Chat, chat{}))
	mux.Handle("POST /v1/responses", m.answering(Responses, stored))
	mux.Handle("POST /v1/responses/input_tokens", counting(stored.tokenCount))
	mux.Handle("POST /v1/messages", m.answering(Messages, messages{}))
	mux.Handle("POST /v1/messages/count_tokens", counting(messages{}.tokenCount))
	mux.HandleFunc("POST /v1beta/models/{method}", func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, ":countTokens") {
			counting(gemini{}.tokenCount)(w, r)
			return
		}
		m.answering(Gemini, gemini{})(w, r)
	})
	mux.HandleFunc("POST /v1/embeddings", m.embed)
	mux.Handle("POST /openai/deployments/{name}/", azure(mux))
	mux.HandleFunc("GET /v1/models", listModels)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	m.URL = server.URL
	return m
}

// Requests returns every request for an answer so far, the refused ones included.
func (m *Model) Requests() []*Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

// Bill returns what all answers so far have cost.
func (m *Model) Bill() events.Money {
	var bill events.Money
	for _, r := range m.Requests() {
		bill += r.Cost
	}
	return bill
}

// Err returns the reason of every request that broke a provider's rule, or nil.
func (m *Model) Err() error {
	var faults []error
	for i, r := range m.Requests() {
		if r.Fault != nil {
			faults = append(faults, fmt.Errorf("the model refused request %d: %w", i+1, r.Fault))
		}
	}
	return errors.Join(faults...)
}

func (m *Model) answering(api API, d dialect) http.HandlerFunc {
	return func(w http.ResponseWriter, in *http.Request) {
		body, err := io.ReadAll(in.Body)
		if err != nil {
			return
		}
		r := &Request{API: api, Path: in.URL.Path, Header: in.Header, Body: string(body)}
		r.Status, r.Fault = m.admit(r, d)
		if r.Fault == nil {
			m.generate(r)
		}
		// An answer is billed before it is sent, whether or not the caller stays to read it.
		m.mu.Lock()
		m.requests = append(m.requests, r)
		m.mu.Unlock()

		switch {
		case r.Fault != nil:
			writeJSON(w, r.Status, d.failure(r.Status, r.Fault.Error()))
		case r.Status != http.StatusOK:
			writeJSON(w, r.Status, d.failure(r.Status, r.Reply.Text))
		case r.Stream:
			w.Header().Set("Content-Type", "text/event-stream")
			d.stream(r, &stream{w})
		default:
			writeJSON(w, r.Status, d.whole(r))
		}
	}
}

func (m *Model) admit(r *Request, d dialect) (status int, fault error) {
	if m.options.Key != "" && r.Key() != m.options.Key {
		return http.StatusUnauthorized, errors.New("incorrect API key")
	}
	if !gjson.Valid(r.Body) {
		return http.StatusBadRequest, errors.New("the body is not JSON")
	}
	if err := d.read(r, gjson.Parse(r.Body)); err != nil {
		return http.StatusBadRequest, err
	}
	if err := checkResults(r); err != nil {
		return http.StatusBadRequest, err
	}
	if _, known := m.price(r.Model); !known {
		return http.StatusNotFound, fmt.Errorf("the model %q does not exist", r.Model)
	}
	return http.StatusOK, nil
}

// generate runs the script, and holds its reply to the request's limits.
func (m *Model) generate(r *Request) {
	r.Reply = m.options.Script(r)
	if r.Reply.Status != 0 {
		r.Status = r.Reply.Status
		return
	}
	r.Reply.Calls = slices.Clone(r.Reply.Calls)
	for i, call := range r.Reply.Calls {
		if call.ID == "" {
			r.Reply.Calls[i].ID = newID(r.API.callPrefix())
		}
	}
	r.Usage = measure(r)
	if r.Truncated() || r.ToolsOff {
		r.Reply.Calls = nil
	}
	price, _ := m.price(r.Model)
	r.Cost = price.of(r.Usage)
}

func counting(answer func(tokens int64) object) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		writeJSON(w, http.StatusOK, answer(tokensIn(string(body))))
	}
}

func listModels(w http.ResponseWriter, _ *http.Request) {
	var models []object
	for name := range ListPrices() {
		models = append(models, object{"id": name, "object": "model"})
	}
	writeJSON(w, http.StatusOK, object{"object": "list", "data": models})
}

func newID(prefix string) string { return prefix + rand.Text() }

func encode(value any) string {
	text, err := json.Marshal(value, json.Deterministic(true))
	if err != nil {
		panic(err) // only a script's arguments can fail to encode
	}
	return string(text)
}

func writeJSON(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprint(w, encode(body))
}

// A stream writes server-sent events, each in a packet of its own.
type stream struct{ w http.ResponseWriter }

func (s *stream) data(text string) {
	fmt.Fprintf(s.w, "data: %s\n\n", text)
	s.w.(http.Flusher).Flush()
}

// event sends an event whose name is also its field "type".
func (s *stream) event(name string, fields object) {
	fields["type"] = name
	fmt.Fprintf(s.w, "event: %s\n", name)
	s.data(encode(fields))
}

// halves splits a text in two, so that readers have fragments to join.
func halves(text string) []string {
	runes := []rune(text)
	return []string{string(runes[:len(runes)/2]), string(runes[len(runes)/2:])}
}
