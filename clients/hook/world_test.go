package hook

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/test/rig"
)

var broker *rig.Broker

func TestMain(m *testing.M) { rig.Main(m, &broker) }

// A world is a processor behind a proxy, which records what it is sent and can fail.
type world struct {
	*rig.Rig
	config Config

	mu         sync.Mutex
	status     int // answered in the processor's place, unless 0
	retryAfter string
	sent       []string
	next       func() // runs during the next request
}

func newWorld(t testing.TB, policy string) *world {
	w := &world{Rig: broker.Rig(t, topics.Layout{Partitions: 1})}
	processor := w.Processor(t.TempDir(), "--policy", rig.File(t, "policy.yaml", policy))
	target, err := url.Parse(processor.URL())
	rig.Must(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	proxy := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.next != nil {
			w.next()
			w.next = nil
		}
		if w.status != 0 {
			out.Header().Set("Retry-After", w.retryAfter)
			out.WriteHeader(w.status)
			if w.status == http.StatusTooManyRequests {
				w.status = 0
			}
			return
		}
		w.sent = append(w.sent, strings.Split(strings.TrimSpace(string(body)), "\n")...)
		r.Body = io.NopCloser(bytes.NewReader(body))
		forward.ServeHTTP(out, r)
	}))
	t.Cleanup(proxy.Close)
	w.config = Config{URL: proxy.URL, Dir: t.TempDir(), AwaitTimeout: maxWait, Log: hclog.NewNullLogger()}
	return w
}

func (w *world) fail(status int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.status = status
}

func (w *world) meanwhile(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.next = do
}

// throttle answers the next request with 429.
func (w *world) throttle(retryAfter string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.status = http.StatusTooManyRequests
	w.retryAfter = retryAfter
}

// A chat is one session of a coding agent.
type chat struct {
	*world
	t       testing.TB
	agent   Agent
	id, log string
}

func (w *world) chat(t testing.TB, agent Agent) *chat {
	dir := t.TempDir()
	return &chat{world: w, t: t, agent: agent, id: dir, log: filepath.Join(dir, "log.jsonl")}
}

func (c *chat) input(event, fields string) string {
	return fmt.Sprintf(`{"session_id":%q,"transcript_path":%q,"hook_event_name":%q%s}`, c.id, c.log, event, strings.TrimSuffix(","+fields, ","))
}

// hook runs a hook that must succeed, and returns what it printed.
func (c *chat) hook(event, fields string) string {
	c.t.Helper()
	var out strings.Builder
	rig.Must(c.t, Run(c.t.Context(), c.config, c.agent, strings.NewReader(c.input(event, fields)), &out))
	return out.String()
}

// write adds text to the agent's log. SESSION and NOW stand for themselves.
func (c *chat) write(text string) {
	file, err := os.OpenFile(c.log, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	rig.Must(c.t, err)
	defer file.Close()
	_, err = strings.NewReplacer("SESSION", c.id, "NOW", time.Now().Format(time.RFC3339Nano)).WriteString(file, text)
	rig.Must(c.t, err)
}

// claudeReply is a line of Claude Code's log that costs $0.003, with a call of Bash if it has an id.
func claudeReply(n int, callID string) string {
	content := `{"type":"text","text":"A secret thought."}`
	if callID != "" {
		content = fmt.Sprintf(`{"type":"tool_use","id":%q,"name":"Bash","input":{"command":"make"}}`, callID)
	}
	return fmt.Sprintf(`{"type":"assistant","sessionId":"SESSION","uuid":"a%d%s","timestamp":"NOW","message":{"id":"m%d",`+
		`"model":"claude-sonnet-4-5","content":[%s],"usage":{"input_tokens":500,"output_tokens":100}}}`+"\n", n, callID, n, content)
}

func claudePrompt(n int) string {
	return fmt.Sprintf(`{"type":"user","sessionId":"SESSION","uuid":"p%d","timestamp":"NOW","message":{"content":"Task %d."}}`+"\n", n, n)
}

func claudeFailure(callID string) string {
	return fmt.Sprintf(`{"type":"user","sessionId":"SESSION","uuid":"u%s","timestamp":"NOW","message":{"content":`+
		`[{"type":"tool_result","tool_use_id":%q,"is_error":true,"content":"A secret error."}]}}`+"\n", callID, callID)
}

// story tells what doomstop has been sent of the session.
func (c *chat) story() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var told []string
	for _, line := range c.sent {
		if e := gjson.Parse(line); e.Get("session_id").Str == c.id && e.Get("type").Str != "ping" {
			told = append(told, strings.Trim(strings.NewReplacer(`"`, "", ",", " ").Replace(e.Get("[agent_id,type,step,source,status]").Raw), "[]"))
		}
	}
	return strings.Join(told, "; ")
}

// cost is what the processor has charged the session.
func (c *chat) cost() string {
	c.Settle()
	return gjson.Get(c.Run("replay", "--session", c.id, "--format", "json"), `..#(kind=="session").cost_usd`).Raw
}
