package notify

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	requestTimeout = 15 * time.Second
	// A receiver that asks for a longer silence than this is tried again anyway.
	longestRetryAfter = time.Hour
)

// errorCode matches answers such as Slack's "no_service". Any other body is left out of
// errors, because servers like to quote the path that was asked for.
var errorCode = regexp.MustCompile(`^[a-z]+(_[a-z]+)+$`)

// Endpoint is a URL that takes JSON. The URL is a secret: no error quotes its path, query
// or password.
type Endpoint struct {
	url    *url.URL
	client *http.Client
}

// NewEndpoint checks the URL, without contacting it.
func NewEndpoint(address string) (Endpoint, error) {
	parsed, err := url.Parse(strings.TrimSpace(address))
	if err != nil || parsed.Hostname() == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return Endpoint{}, errors.New("the URL must look like https://host/path (it is a secret, so it is not shown)")
	}
	return Endpoint{parsed, &http.Client{
		Timeout: requestTimeout,
		// Following a redirect would turn the POST into a GET, or hand the alert to another host.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// At is the endpoint with path added to its own, unless that already ends with it.
func (e Endpoint) At(path string) Endpoint {
	if !strings.HasSuffix(e.url.Path, path) {
		e.url = e.url.JoinPath(path)
	}
	return e
}

// OrAt is the endpoint at path, unless it has a path of its own.
func (e Endpoint) OrAt(path string) Endpoint {
	if strings.Trim(e.url.Path, "/") != "" {
		return e
	}
	return e.At(path)
}

// Post makes one attempt. An answer other than 2xx is a *StatusError.
func (e Endpoint) Post(ctx context.Context, header http.Header, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url.String(), bytes.NewReader(body))
	if err != nil {
		return errors.Unwrap(err) // a *url.Error quotes the URL
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "doomstop")
	maps.Copy(request.Header, header)
	response, err := e.client.Do(request)
	if err != nil {
		return errors.Unwrap(err)
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(io.LimitReader(response.Body, 64)) // the status alone decides
	if response.StatusCode/100 == 2 {
		return nil
	}
	return &StatusError{
		Status:     response.StatusCode,
		Code:       string(errorCode.Find(bytes.TrimSpace(answer))),
		RetryAfter: retryAfter(response.Header.Get("Retry-After"), time.Now()),
	}
}

// StatusError is an answer other than success.
type StatusError struct {
	Status     int
	Code       string
	RetryAfter time.Duration
}

func (e *StatusError) Error() string {
	return strings.TrimSpace(fmt.Sprintf("HTTP %d %s %s", e.Status, http.StatusText(e.Status), e.Code))
}

// Refusal reports whether the answer finds fault with the request, and not with the moment.
func (e *StatusError) Refusal() bool {
	switch e.Status {
	case http.StatusRequestTimeout, http.StatusTooEarly, http.StatusTooManyRequests:
		return false
	}
	return e.Status < 500
}

// retryAfter reads seconds or an HTTP date. Anything else asks for no wait.
func retryAfter(header string, now time.Time) time.Duration {
	seconds, _ := strconv.ParseUint(header, 10, 32) // saturates
	wait := time.Duration(seconds) * time.Second
	if date, err := http.ParseTime(header); err == nil {
		wait = date.Sub(now)
	}
	return min(max(wait, 0), longestRetryAfter)
}
