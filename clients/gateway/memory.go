package gateway

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"
)

const (
	// maxBody bounds a request, a whole reply, and one event of a stream.
	maxBody     = 32 << 20
	bodyTimeout = 2 * time.Minute
	// overhead stands for the buffers of a request's two connections.
	overhead = 64 << 10
	// patience is how long a request waits for memory, or for the policy, before it is refused.
	patience = 3 * time.Second
)

// count adds a reply's bytes. It has been paid for, so it delays new requests and never waits itself.
func (c *caller) count(n int) {
	c.memory += int64(n)
	c.g.inFlight.add(c.key.Tenant, int64(n))
}

func (c *caller) releaseMemory() { c.g.inFlight.add(c.key.Tenant, -c.memory) }

var errNoRoom = errors.New("no room for the body")

func tooLarge() *refusal {
	return refuse(http.StatusRequestEntityTooLarge, "invalid_request_error", "the body is over the limit of %d MiB", maxBody>>20)
}

// readBody returns the body uncompressed.
func (c *caller) readBody() ([]byte, *refusal) {
	if c.r.ContentLength > maxBody {
		return nil, tooLarge()
	}
	encoding := strings.ToLower(strings.Join(c.r.Header.Values("Content-Encoding"), ","))
	compressed := encoding == "gzip" || encoding == "zstd"
	if !compressed && encoding != "" && encoding != "identity" {
		return nil, refuse(http.StatusUnsupportedMediaType, "invalid_request_error", "send the body uncompressed, or with gzip or zstd")
	}
	c.r.Header.Del("Content-Encoding") // it goes on uncompressed
	deadlines := http.NewResponseController(c.w)
	_ = deadlines.SetReadDeadline(time.Now().Add(bodyTimeout)) // fails only without a connection
	source := http.MaxBytesReader(c.w, c.r.Body, maxBody)
	body, err := c.readWithinBudget(source, c.r.ContentLength)
	if err == nil && compressed {
		body, err = c.inflate(encoding, body)
	}
	switch {
	case errors.Is(err, errNoRoom):
		c.releaseMemory()
		c.memory = 0
		_, _ = io.Copy(io.Discard, source) // a caller that is cut off while sending never reads the answer
		return nil, refuse(http.StatusServiceUnavailable, "overloaded",
			"the requests in flight fill this tenant's share of max_in_flight_mib (%d MiB)", c.config.MaxInFlightMiB).temporary()
	case errors.As(err, new(*http.MaxBytesError)):
		return nil, tooLarge()
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return nil, refuse(http.StatusRequestEntityTooLarge, "invalid_request_error", "zstd's window is over the limit of %d MiB", maxBody>>20)
	case err != nil && compressed:
		return nil, refuse(http.StatusBadRequest, "invalid_request_error", "the body did not arrive whole, or is not valid %s", encoding)
	case err != nil:
		return nil, refuse(http.StatusBadRequest, "invalid_request_error", "the body did not arrive whole")
	}
	_ = deadlines.SetReadDeadline(time.Time{})
	return body, nil
}

// readWithinBudget takes the room for a body of known length at once, and doubles it for any other.
func (c *caller) readWithinBudget(source io.Reader, length int64) ([]byte, error) {
	held := max(c.memory, overhead)
	size := length + 1 // with room to meet the end
	if length < 0 {
		size = overhead
	}
	var body []byte
	for {
		if len(body) == cap(body) {
			if !c.makeRoom(held + size) {
				return nil, errNoRoom
			}
			body = append(make([]byte, 0, size), body...)
			size = min(2*size, maxBody+1)
		}
		n, err := source.Read(body[len(body):cap(body)])
		body = body[:len(body)+n]
		if errors.Is(err, io.EOF) {
			return body, nil
		}
		if err != nil {
			return nil, err
		}
	}
}

func (c *caller) makeRoom(total int64) bool {
	ctx, cancel := context.WithTimeout(c.r.Context(), patience)
	defer cancel()
	if !c.g.inFlight.acquire(ctx, c.key.Tenant, total-c.memory, c.memory) {
		return false
	}
	c.memory = total
	return true
}
