package prices_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	doomstop "github.com/doomstop/doomstop/clients/go"
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/test/programs"
	"github.com/doomstop/doomstop/test/rig"
)

const repliesFile = "../../events/provider/testdata/replies.json"

// A billed reply has the cost that its provider's price page gives.
type billed struct {
	Name  string         `json:"name"`
	API   string         `json:"api"`
	Cost  events.Money   `json:"cost_usd"`
	Reply jsontext.Value `json:"reply"`
}

func readReplies(t *testing.T) []billed {
	data, err := os.ReadFile(repliesFile)
	rig.Must(t, err)
	var replies []billed
	rig.Must(t, json.Unmarshal(data, &replies))
	return replies
}

// request returns one that the reply could answer, and where the gateway takes it if it does.
func (b billed) request() (path, body string) {
	model := gjson.GetBytes(b.Reply, "model").Raw
	switch b.API {
	case "chat":
		return "/v1/chat/completions", `{"model":` + model + `,"messages":[{"role":"user","content":"Hi"}]}`
	case "responses":
		return "/v1/responses", `{"model":` + model + `,"input":[{"role":"user","content":"Hi"}]}`
	case "messages":
		return "/v1/messages", `{"model":` + model + `,"max_tokens":4000,"messages":[{"role":"user","content":"Hi"}]}`
	case "gemini":
		return "", `{"contents":[{"role":"user","parts":[{"text":"Hi"}]}]}`
	case "bedrock":
		return "", `{"messages":[{"role":"user","content":[{"text":"Hi"}]}]}`
	}
	return "", ""
}

// costs returns the cost of each session in the output of replay.
func costs(output string) map[string]string {
	bySession := map[string]string{}
	for line := range strings.Lines(output) {
		if gjson.Get(line, "kind").Str == "session" {
			bySession[gjson.Get(line, "session_id").Str] = gjson.Get(line, "cost_usd").Raw
		}
	}
	return bySession
}

func TestAReplyCostsTheSameEveryWay(t *testing.T) {
	replies := readReplies(t)
	r := broker.Rig(t, topics.Layout{Partitions: 2})
	url := r.Processor(t.TempDir()).URL()

	// check waits for the sessions of a way, which are named WAY-INDEX.
	check := func(t *testing.T, way string, sent func(billed) bool, replay func() string) {
		var got map[string]string
		rig.Eventually(t, "a cost for each reply", func() bool {
			got = costs(replay())
			for i, b := range replies {
				if cost := got[fmt.Sprint(way, "-", i)]; sent(b) && (cost == "" || cost == "0") {
					return false
				}
			}
			return true
		})
		for i, b := range replies {
			if cost := got[fmt.Sprint(way, "-", i)]; sent(b) && cost != b.Cost.String() {
				t.Errorf("%s: $%s, want $%s", b.Name, cost, b.Cost)
			}
		}
	}
	all := func(billed) bool { return true }
	fromKafka := func() string { return r.Run("replay", "--format", "json") }

	t.Run("Go", func(t *testing.T) {
		client, err := doomstop.New(doomstop.Config{URL: url})
		rig.Must(t, err)
		for i, b := range replies {
			client.Session(doomstop.SessionOptions{ID: fmt.Sprint("go-", i)}).Usage(string(b.Reply))
		}
		rig.Must(t, client.Close(rig.Context(t)))
		check(t, "go", all, fromKafka)
	})
	file, err := filepath.Abs(repliesFile)
	rig.Must(t, err)
	t.Run("Python", func(t *testing.T) {
		programs.Python(t, "testdata/client.py", programs.Endpoint{}).Set("DOOMSTOP_URL=" + url).Run(file).Succeeds()
		check(t, "python", all, fromKafka)
	})
	t.Run("TypeScript", func(t *testing.T) {
		programs.TypeScript(t, "testdata/client.mjs", programs.Endpoint{}).Set("DOOMSTOP_URL=" + url).Run(file).Succeeds()
		check(t, "typescript", all, fromKafka)
	})
	t.Run("gateway", func(t *testing.T) {
		sendThroughGateway(t, r, replies)
		check(t, "gateway", func(b billed) bool { path, _ := b.request(); return path != "" }, fromKafka)
	})
	t.Run("replay", func(t *testing.T) {
		var lines strings.Builder
		for i, b := range replies {
			if _, request := b.request(); request != "" {
				fmt.Fprintf(&lines, `{"session_id":"file-%d","request":%s,"response":%s}`+"\n", i, request, b.Reply)
			}
		}
		log := rig.File(t, "exchanges.jsonl", lines.String())
		check(t, "file", func(b billed) bool { return b.API != "chunk" }, func() string {
			return rig.Start(t, nil, "replay", "--format", "json", log).Succeeds()
		})
	})
}

func sendThroughGateway(t *testing.T, r *rig.Rig, replies []billed) {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		index, _ := strconv.Atoi(request.Header.Get("Reply-Index"))
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(replies[index].Reply)
	}))
	t.Cleanup(upstream.Close)
	config := fmt.Sprintf("upstream: {url: %q, api_key_env: UPSTREAM_KEY}\nkeys: [{key_id: k, tenant: acme, sha256: \"%x\"}]\n", upstream.URL, sha256.Sum256([]byte("secret")))
	gateway := rig.Start(t, append(r.Env("gateway"), "UPSTREAM_KEY=dummy"),
		"gateway", "--listen", "127.0.0.1:0", "--config", rig.File(t, "gateway.yaml", config), "--data-dir", t.TempDir())
	url := gateway.URL()
	for i, b := range replies {
		path, body := b.request()
		if path == "" {
			continue
		}
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url+path, strings.NewReader(body))
		rig.Must(t, err)
		request.Header.Set("Authorization", "Bearer secret")
		request.Header.Set("X-Session-Id", fmt.Sprint("gateway-", i))
		request.Header.Set("Reply-Index", strconv.Itoa(i))
		response, err := http.DefaultClient.Do(request)
		rig.Must(t, err)
		answer, _ := io.ReadAll(response.Body)
		rig.Must(t, response.Body.Close())
		if response.StatusCode != http.StatusOK {
			t.Fatalf("%s: %d %s", b.Name, response.StatusCode, answer)
		}
	}
}
