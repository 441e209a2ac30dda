package gateway

import (
	"maps"
	"net/http"
	"strconv"
	"time"
	"unsafe"

	"github.com/doomstop/doomstop/clients/gateway/wire"
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/processor/keys"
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
	holder *keys.Key
	key    events.Account // who pays
	// ownBudget is that of the key id, beside the policy's.
	ownBudget escrow.KeyBudget
	memory    int64 // its part of the bytes in flight

	begun       bool // the status has been sent
	lastHeard   time.Time
	deadlineSet time.Time
}

func (c *caller) sender() string { return c.key.Tenant + "\x00" + c.key.KeyID }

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
