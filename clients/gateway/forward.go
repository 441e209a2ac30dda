package gateway

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// linger is how long the gateway waits for the real usage of a reply whose caller has gone.
const linger = 10 * time.Second

// minSecret is the shortest upstream key that is removed from replies. A shorter one is a
// placeholder, such as vLLM's EMPTY, and removing it would damage ordinary text.
const minSecret = 8

var (
	errSilent      = errors.New("the upstream was silent for upstream.timeout")
	errUpstreamKey = errors.New("the upstream refused the gateway's own key; check the variable that upstream.api_key_env names")
	errTooLarge    = errors.New("the upstream's reply is over 32 MiB")
)

// proxy returns a proxy to one path of the upstream. read sees each response first.
func (g *Gateway) proxy(path, callerSecret string, read func(*http.Response) error) *httputil.ReverseProxy {
	return &httputil.ReverseProxy{
		Transport:  g.transport,
		BufferPool: &g.buffers,
		ErrorLog:   g.log.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug}),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Path, r.Out.URL.RawPath = path, ""
			r.SetURL(g.config.base)
			// Without these the transport handles compression, and no reply can leave HTTP unmetered.
			for _, name := range [...]string{"Accept-Encoding", "Upgrade", "Connection", "Expect", "Range"} {
				r.Out.Header.Del(name)
			}
			for _, name := range [...]string{"Authorization", "Api-Key", "X-Api-Key"} {
				if name == "Authorization" || r.Out.Header.Get(name) == callerSecret {
					r.Out.Header.Del(name)
				}
			}
			if g.secret != "" {
				r.Out.Header.Set("Authorization", "Bearer "+g.secret)
			}
		},
		ModifyResponse: func(res *http.Response) error {
			for _, values := range res.Header {
				for i := range values {
					values[i] = string(g.scrub([]byte(values[i])))
				}
			}
			res.Header.Del("Set-Cookie") // the provider's cookies belong to the gateway's account
			if err := read(res); err != nil {
				return err
			}
			if res.StatusCode == http.StatusUnauthorized { // its text quotes part of the key
				return errUpstreamKey
			}
			g.metrics.requests.WithLabelValues("forwarded").Inc()
			return nil
		},
		ErrorHandler: g.upstreamFailed,
	}
}

func (g *Gateway) upstreamFailed(w http.ResponseWriter, r *http.Request, err error) {
	refusal := refuse(http.StatusBadGateway, "upstream_error", "the upstream could not be reached, or broke off").temporary()
	switch cause := context.Cause(r.Context()); {
	case errors.Is(cause, errSilent):
		err = cause
		refusal = refuse(http.StatusGatewayTimeout, "upstream_error", "%v", err).temporary()
	case cause != nil:
		g.answer(w, refuse(http.StatusBadGateway, "abandoned", "the request was abandoned").temporary())
		return
	case errors.Is(err, errUpstreamKey), errors.Is(err, errTooLarge):
		refusal = refuse(http.StatusBadGateway, "upstream_error", "%v", err)
	}
	g.log.Warn("a request failed upstream", "error", string(g.scrub([]byte(err.Error()))))
	g.answer(w, refusal)
}

func (g *Gateway) scrub(text []byte) []byte {
	if len(g.secret) < minSecret || !bytes.Contains(text, []byte(g.secret)) {
		return text
	}
	return bytes.ReplaceAll(text, []byte(g.secret), []byte("[redacted]"))
}

// readWhole replaces a response's body with a scrubbed copy, which it returns.
func (g *Gateway) readWhole(res *http.Response) ([]byte, error) {
	body, err := io.ReadAll(io.LimitReader(res.Body, maxBody+1))
	if res.Body.Close(); err == nil && len(body) > maxBody {
		err = errTooLarge
	}
	body = g.scrub(body)
	res.Body, res.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	res.Header.Set("Content-Length", strconv.Itoa(len(body)))
	return body, err
}

// listModels forwards the one other request that SDKs make unasked. It costs nothing.
func (g *Gateway) listModels(w http.ResponseWriter, r *http.Request, callerSecret string) {
	ctx, cancel := context.WithTimeoutCause(r.Context(), g.config.Upstream.Timeout, errSilent)
	defer cancel()
	r = r.WithContext(ctx)
	r.Body, r.ContentLength, r.TransferEncoding = http.NoBody, 0, nil
	g.proxy("/models", callerSecret, func(res *http.Response) error {
		_, err := g.readWhole(res)
		return err
	}).ServeHTTP(w, r)
}

// forward relays an admitted request, and settles its charge however that ends.
func (x *exchange) forward(w http.ResponseWriter, r *http.Request, callerSecret string) {
	defer x.settle() // also when the proxy aborts a broken stream with a panic
	x.began = time.Now()

	// The upstream call outlives the caller's, which ends it only through hangUp.
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(r.Context()))
	defer cancel(nil)
	abandon := func(cause error) {
		x.abandoned.Store(true)
		cancel(cause)
	}
	timeout := x.g.config.Upstream.Timeout
	silence := time.AfterFunc(timeout, func() { abandon(errSilent) })
	defer silence.Stop()
	hangUp := sync.OnceFunc(func() {
		if x.billsToTheEnd() || x.ending.Load() {
			lingering := time.AfterFunc(linger, func() { abandon(nil) })
			context.AfterFunc(ctx, func() { lingering.Stop() })
		} else {
			abandon(nil)
		}
	})
	defer context.AfterFunc(r.Context(), hangUp)()
	defer context.AfterFunc(x.g.cutOff, func() { abandon(nil) })()

	body := x.request.Body()
	out := r.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { x.sent.Store(true) }}))
	// GetBody lets the transport resend a request that a closing connection never took.
	out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	out.Body, _ = out.GetBody()
	out.ContentLength, out.TransferEncoding = int64(len(body)), nil

	proxy := x.g.proxy("/chat/completions", callerSecret, func(res *http.Response) error {
		x.sent.Store(true)
		x.status = res.StatusCode
		res.Body = &watched{res.Body, func() {
			silence.Reset(timeout)
			// A caller that stops reading must not hold its reservation for ever.
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(2 * timeout))
		}}
		kind := res.Header.Get("Content-Type")
		if x.status < 300 && (strings.HasPrefix(kind, "text/event-stream") || x.request.Stream && !strings.Contains(kind, "json")) {
			res.Body, res.ContentLength = newMeter(x, res.Body, hangUp), -1
			res.Header.Del("Content-Length")
			return nil
		}
		whole, err := x.g.readWhole(res)
		x.reply.ReadBody(whole)
		x.complete = err == nil
		x.settle() // before the caller can send its next request
		return err
	})
	proxy.ErrorHandler = func(w http.ResponseWriter, r *http.Request, err error) {
		x.settle()
		x.g.upstreamFailed(w, r, err)
	}
	proxy.ServeHTTP(w, out)
}

// billsToTheEnd reports whether the provider finishes, and bills, a reply that nobody waits for.
func (x *exchange) billsToTheEnd() bool {
	return !x.request.Stream || *x.g.config.Upstream.BillsAfterHangup
}

// settle ends the charge and reports the step. Only its first call does anything.
func (x *exchange) settle() {
	if x.settled {
		return
	}
	x.settled = true
	failure := x.reply.Failure
	if x.status == http.StatusPaymentRequired && failure == nil {
		x.reportLimit(x.status, "", "")
	} else if failure != nil && (x.status == http.StatusPaymentRequired || failure.Status == http.StatusPaymentRequired || failure.LimitSource != "") {
		status := x.status
		if status < 300 && failure.Status != 0 {
			status = failure.Status
		}
		x.reportLimit(status, failure.LimitSource, failure.Message)
	}
	used := x.usage()
	if used == nil {
		x.g.ledger.Release(x.charge)
		x.returnFinalTurn()
		return
	}
	x.reportStep(used)
}

// watched is a body that reports each read.
type watched struct {
	io.ReadCloser
	heard func()
}

func (w *watched) Read(p []byte) (int, error) {
	n, err := w.ReadCloser.Read(p)
	w.heard()
	return n, err
}

// A meter passes a stream on line by line, as it arrives, and reads each line on the way.
type meter struct {
	x        *exchange
	upstream io.Closer
	lines    *bufio.Scanner
	hangUp   func()
	line     []byte // what is left of the current one
	hiding   bool   // the blank line that ends a hidden event is still to come
}

func newMeter(x *exchange, body io.ReadCloser, hangUp func()) *meter {
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, maxBody)
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) { // ScanLines, keeping the line ends
		n, _, err := bufio.ScanLines(data, atEOF)
		if n == 0 {
			return 0, nil, err
		}
		return n, slices.Clip(data[:n]), err
	})
	return &meter{x: x, upstream: body, lines: lines, hangUp: hangUp}
}

func (m *meter) Read(p []byte) (int, error) {
	x := m.x
	for len(m.line) == 0 {
		if !m.lines.Scan() {
			err := m.lines.Err()
			x.complete = err == nil
			if x.settle(); x.complete {
				err = io.EOF
			}
			return 0, err
		}
		line := x.g.scrub(m.lines.Bytes())
		// A caller that did not ask for usage may well index the choices of every chunk.
		hide := x.reply.ReadLine(line) && !x.request.WantsUsage
		x.ending.Store(x.reply.Finished)
		if x.reply.Done {
			x.settle() // before the caller can send its next request
		}
		if !hide && (!m.hiding || len(bytes.TrimSpace(line)) > 0) {
			m.line = line
		}
		m.hiding = hide
	}
	n := copy(p, m.line)
	m.line = m.line[n:]
	return n, nil
}

// Close reads on after a caller has gone, for as long as hangUp allows.
func (m *meter) Close() error {
	if !m.x.settled {
		m.hangUp()
	}
	for scrap := make([]byte, 512); !m.x.settled; {
		_, _ = m.Read(scrap) // an error settles
	}
	return m.upstream.Close()
}

// bufferPool lends the proxy its copy buffers.
type bufferPool struct{ pool sync.Pool }

func (b *bufferPool) Get() []byte {
	if buffer, ok := b.pool.Get().(*[]byte); ok {
		return *buffer
	}
	return make([]byte, 16<<10)
}

func (b *bufferPool) Put(buffer []byte) { b.pool.Put(&buffer) }
