package hook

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
	"time"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events"
)

const (
	// patience is how long a request may take, beyond the wait for a verdict.
	patience      = 2 * time.Second
	maxWait       = 30 * time.Second
	maxReply      = 8 << 20
	maxRetryAfter = 60 // seconds
)

var errRefused = errors.New("doomstop refused the hook, so this agent is not guarded; check DOOMSTOP_TOKEN")

// A throttled request was not taken, and may be sent again after a while.
type throttled struct{ retryAfter time.Duration }

func (throttled) Error() string { return "this token sends too much" }

// server is doomstop's HTTP API.
type server struct {
	url, token string
	client     http.Client
}

func newServer(config Config) (*server, error) {
	base, err := url.Parse(strings.TrimSpace(config.URL))
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("DOOMSTOP_URL must be an address such as http://127.0.0.1:8787")
	}
	wait := min(max(config.AwaitTimeout, 0), maxWait)
	address := base.JoinPath("v1", "events")
	address.RawQuery = "wait_ms=" + strconv.FormatInt(wait.Milliseconds(), 10)
	s := &server{url: address.String(), token: strings.TrimSpace(config.Token)}
	s.client.Timeout = wait + patience
	s.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return s, nil
}

// post returns the commands in the reply. Without an error, the events need not be sent again.
func (s *server) post(ctx context.Context, lines []byte) ([]events.Command, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url, bytes.NewReader(lines))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/x-ndjson")
	if s.token != "" {
		request.Header.Set("Authorization", "Bearer "+s.token)
	}
	response, err := s.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()

	var reply struct {
		Accepted *int             `json:"accepted"`
		Commands []events.Command `json:"commands"`
	}
	err = json.UnmarshalRead(io.LimitReader(response.Body, maxReply), &reply, lenient())
	switch status := response.StatusCode; {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return nil, errRefused
	case status == http.StatusTooManyRequests:
		seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
		return nil, throttled{retryAfter: time.Duration(min(seconds, maxRetryAfter)) * time.Second}
	case status == http.StatusOK && err == nil:
		return reply.Commands, nil
	case status == http.StatusBadRequest && reply.Accepted != nil: // it took all that it ever will
		return reply.Commands, nil
	}
	return nil, errors.Join(fmt.Errorf("the answer was %s", response.Status), err)
}
