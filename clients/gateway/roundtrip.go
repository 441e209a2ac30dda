package gateway

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
)

var (
	errSilent      = errors.New("the upstream was silent for longer than its timeout")
	errUpstreamKey = errors.New("the upstream refused the gateway's own key; check the variable that its api_key_env names")
	errTooLarge    = errors.New("the upstream's reply is over 32 MiB")
)

// roundTrip sends the caller's request, with another body and key, to an upstream. The model
// is for a path that names one.
func (c *caller) roundTrip(ctx context.Context, u *upstream, model string, body []string) (*http.Response, error) {
	address := u.address(c.endpoint, c.prefix, model, c.forwardedQuery())
	out := &http.Request{
		Method: c.r.Method,
		URL:    address,
		Header: c.forwardedHeader(),
	}
	u.authorize(c.api, address, out.Header)
	for _, piece := range body {
		out.ContentLength += int64(len(piece))
	}
	if out.ContentLength > 0 {
		// GetBody lets the transport resend a request that a closing connection never took.
		out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(&piecesReader{rest: body}), nil }
		out.Body, _ = out.GetBody()
	}
	response, err := c.g.transport.RoundTrip(out.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	dropConnectionHeaders(response.Header)
	c.dropPrivateHeaders(response.Header)
	for _, values := range response.Header {
		for i := range values {
			values[i] = u.scrub(values[i])
		}
	}
	return response, nil
}

func (c *caller) forwardedHeader() http.Header {
	header := c.r.Header.Clone()
	dropConnectionHeaders(header)
	c.dropPrivateHeaders(header)
	for _, name := range [...]string{
		"Accept-Encoding", "Expect", "Range", // so that the transport handles compression, and replies come whole
		"X-Http-Method-Override", "X-Http-Method", "X-Method-Override", // a free request must stay one
		"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto",
	} {
		header.Del(name)
	}
	// With one of these as Go spells it, the transport would resend a request that may have been billed.
	for _, name := range [...]string{"Idempotency-Key", "X-Idempotency-Key"} {
		if values, found := header[name]; found {
			delete(header, name)
			header[strings.ToLower(name)] = values
		}
	}
	return header
}

// dropPrivateHeaders keeps the caller's credentials and account apart from the gateway's.
func (c *caller) dropPrivateHeaders(header http.Header) {
	maps.DeleteFunc(header, func(name string, values []string) bool {
		return c.config.known.Header(name, values).Private || slices.ContainsFunc(values, c.holdsSecret)
	})
}

func (c *caller) holdsSecret(text string) bool {
	return text == c.secret || len(c.secret) >= minSecret && strings.Contains(text, c.secret)
}

// forwardedQuery leaves out the parameters in which an SDK puts its key, and the one with which
// Google takes a request for another method than it has.
func (c *caller) forwardedQuery() string {
	parameters := strings.Split(c.r.URL.RawQuery, "&")
	isPrivate := func(parameter string) bool {
		name, _, _ := strings.Cut(parameter, "=")
		return c.holdsSecret(parameter) || name == c.api.Route().KeyParameter || strings.Contains(strings.ToLower(name), "httpmethod")
	}
	return strings.Join(slices.DeleteFunc(parameters, isPrivate), "&")
}

// dropConnectionHeaders removes what describes one connection. Without Upgrade, no reply can
// leave HTTP unmetered.
func dropConnectionHeaders(header http.Header) {
	for name := range strings.SplitSeq(header.Get("Connection"), ",") {
		header.Del(strings.TrimSpace(name))
	}
	for _, name := range [...]string{
		"Connection", "Proxy-Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization",
		"Te", "Trailer", "Transfer-Encoding", "Upgrade", "Content-Length",
	} {
		header.Del(name)
	}
}

// A piecesReader reads strings one after another.
type piecesReader struct {
	current string
	rest    []string
}

func (r *piecesReader) Read(p []byte) (int, error) {
	n := 0
	for n < len(p) {
		if r.current == "" {
			if len(r.rest) == 0 {
				return n, io.EOF
			}
			r.current = r.rest[0]
			r.rest = r.rest[1:]
		}
		copied := copy(p[n:], r.current)
		r.current = r.current[copied:]
		n += copied
	}
	return n, nil
}

// readWhole returns a response's body without the upstream's key.
func (c *caller) readWhole(u *upstream, response *http.Response) (string, error) {
	if response.StatusCode == http.StatusUnauthorized { // its text quotes a part of the key
		return "", errUpstreamKey
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBody+1))
	c.count(len(body))
	if err == nil && len(body) > maxBody {
		err = errTooLarge
	}
	return u.scrub(string(body)), err
}

// upstreamFailed explains why an upstream, asked within ctx, gave no answer to pass on.
func (c *caller) upstreamFailed(ctx context.Context, u *upstream, err error) *refusal {
	refusal := refuse(http.StatusBadGateway, "upstream_error", "the upstream could not be reached, or broke off").temporary()
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, errSilent):
		err = cause
		refusal = refuse(http.StatusGatewayTimeout, "upstream_error", "%v", err).temporary()
	case cause != nil:
		return abandoned()
	case errors.Is(err, errUpstreamKey), errors.Is(err, errTooLarge):
		refusal = refuse(http.StatusBadGateway, "upstream_error", "%v", err)
	}
	c.g.log.Warn("a request failed upstream", "upstream", u.base.Host, "error", u.scrub(err.Error()))
	return refusal
}
