package gateway

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"github.com/doomstop/doomstop/clients/gateway/apis"
	"github.com/doomstop/doomstop/clients/gateway/wire"
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/server/access"
)

// writeTimeout keeps a caller that stops reading from holding credit and memory for ever.
const writeTimeout = 2 * time.Minute

// A caller is the agent's end of one HTTP request. Only the handler's goroutine touches it, but
// for an exchange's heartbeat.
type caller struct {
	g      *Gateway
	config *Config
	w      http.ResponseWriter
	r      *http.Request

	prefix   prefix
	path     string // after the prefix
	api      wire.API
	endpoint wire.Endpoint

	secret string
	key    events.Account
	memory int64 // its part of the bytes in flight

	begun       bool // the status has been sent
	lastHeard   time.Time
	deadlineSet time.Time
}

// authenticate takes a key from any place that an SDK puts one in. Some send a stale value
// in one of them. Until done is called, revoking the key ends the request's context.
func (c *caller) authenticate() (done func(), _ *refusal) {
	offered := []string{c.r.Header.Get(azureKeyHeader)}
	for _, api := range apis.All() {
		route := api.Route()
		offered = append(offered, c.r.Header.Get(route.KeyHeader))
		if route.KeyParameter != "" && c.r.URL.RawQuery != "" {
			offered = append(offered, c.r.URL.Query().Get(route.KeyParameter))
		}
	}
	scheme, token, _ := strings.Cut(c.r.Header.Get("Authorization"), " ")
	if strings.EqualFold(scheme, "Bearer") {
		offered = append([]string{token}, offered...)
	}
	for _, secret := range offered {
		secret = strings.TrimSpace(secret)
		if admission, known := c.g.keys.Admit(c.r.Context(), secret); known {
			c.secret = secret
			c.key = admission.Holder
			c.r = c.r.WithContext(admission.Context)
			return admission.Done, nil
		}
	}
	c.w.Header().Set("WWW-Authenticate", "Bearer")
	return nil, refuse(http.StatusUnauthorized, "invalid_api_key",
		"send a key of this gateway as `Authorization: Bearer KEY` or `x-api-key: KEY`; the provider's own key does not work here")
}

// unattended reports whether the key says that no person ever writes a prompt with it.
func (c *caller) unattended() bool {
	return len(c.config.unattended) > 0 && c.config.unattended[access.Digest(c.secret)]
}

func (c *caller) sender() string { return c.key.Tenant + "\x00" + c.key.KeyID }

func (c *caller) revoked() bool { return errors.Is(context.Cause(c.r.Context()), access.ErrRevoked) }

func revokedKey() *refusal {
	return refuse(http.StatusUnauthorized, "invalid_api_key", "this key has been revoked")
}

func (c *caller) gone() bool { return c.r.Context().Err() != nil }

// begin sends the status and headers of an upstream's response, once.
func (c *caller) begin(response *http.Response) {
	if c.begun {
		return
	}
	c.begun = true
	c.g.metrics.requests.WithLabelValues("forwarded").Inc()
	maps.Copy(c.w.Header(), response.Header)
	c.writeStatus(response.StatusCode)
}

func (c *caller) writeStatus(status int) {
	c.g.traffic.closeIfDraining(c.w) // which may have begun since the request did
	c.w.WriteHeader(status)
}

func (c *caller) sendWhole(response *http.Response, body string) {
	response.Header.Set("Content-Length", strconv.Itoa(len(body)))
	c.begin(response)
	c.write(body)
}

// sendEvents sends a part of a stream at once.
func (c *caller) sendEvents(response *http.Response, events string) {
	c.begin(response)
	c.write(events)
	c.flush()
}

func (c *caller) flush() {
	_ = http.NewResponseController(c.w).Flush() // a caller that has gone is noticed by its context
}

// write takes no copy, and sends a large text in one piece, which io.WriteString would not.
func (c *caller) write(text string) {
	c.lastHeard = time.Now()
	if c.lastHeard.Sub(c.deadlineSet) > time.Second {
		c.deadlineSet = c.lastHeard
		_ = http.NewResponseController(c.w).SetWriteDeadline(c.lastHeard.Add(writeTimeout)) // fails only without a connection
	}
	_, _ = c.w.Write(unsafe.Slice(unsafe.StringData(text), len(text))) // the caller may be gone
}
