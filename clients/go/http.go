package doomstop

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/view"
)

const (
	// connections is more than one, so that a session's wait for an answer does not hold up all others' events.
	connections   = 4
	maxRetryAfter = 60 // seconds
	maxWait       = 30 * time.Second
	// postTimeout is well past the server's patience, so that a batch is not resent while it may still land.
	postTimeout = 15 * time.Second
)

// An endpoint is POST /v1/events, which is all that this client asks of the server.
type endpoint struct {
	url, token string
	wait       time.Duration // for the answers to awaited events
	http       *http.Client
	notBefore  atomic.Int64 // in Unix milliseconds, from Retry-After
}

func newEndpoint(address, token string, wait time.Duration) (*endpoint, error) {
	base, err := url.Parse(address)
	if err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Host == "" {
		return nil, errors.New("doomstop: the URL must look like http://127.0.0.1:8787")
	}
	wait = min(max(wait, 0), maxWait)
	return &endpoint{
		url:   base.JoinPath("v1/events").String() + "?wait_ms=" + strconv.FormatInt(wait.Milliseconds(), 10),
		token: strings.TrimSpace(token),
		wait:  wait,
		http: &http.Client{
			Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: connections + 1},
			// Following a redirect would turn a POST into a GET, and lose its events.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}, nil
}

type reply struct {
	Error    string        `json:"error"`
	Accepted int           `json:"accepted"`
	Unknown  []string      `json:"unknown"`
	Commands []*view.Entry `json:"commands"`

	sentAt time.Time // when the request left
}

// post sends lines of events. Its error is permanent if sending them again would not help.
func (p *endpoint) post(ctx context.Context, lines [][]byte) (r reply, err error) {
	select {
	case <-time.After(time.Until(time.UnixMilli(p.notBefore.Load()))):
	case <-ctx.Done():
		return r, ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, postTimeout+p.wait)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.url, bytes.NewReader(bytes.Join(lines, []byte("\n"))))
	if err != nil {
		return r, err
	}
	request.Header.Set("Content-Type", "application/jsonl")
	if p.token != "" {
		request.Header.Set("Authorization", "Bearer "+p.token)
	}
	sentAt := time.Now()
	response, err := p.http.Do(request)
	if err != nil {
		return r, err
	}
	defer response.Body.Close()
	err = json.UnmarshalRead(io.LimitReader(response.Body, 16<<20), &r)
	r.sentAt = sentAt
	if response.StatusCode == http.StatusOK {
		return r, err
	}

	err = fmt.Errorf("doomstop answered %s: %s", response.Status, events.Printable(r.Error))
	switch response.StatusCode {
	case http.StatusTooManyRequests:
		seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
		p.notBefore.Store(time.Now().Add(time.Duration(min(seconds, maxRetryAfter)) * time.Second).UnixMilli())
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge:
		return r, backoff.Permanent(err)
	}
	// Any other refusal, such as of a token, is the server's to mend, and the events keep.
	return r, err
}
