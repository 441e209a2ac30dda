package careless_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/test/rig"
)

type object = map[string]any

const (
	chat      = "/v1/chat/completions"
	responses = "/v1/responses"
	messages  = "/v1/messages"
)

type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// play has careless callers go on until they are mostly refused. Careful ones then spend what is
// left, so that any charge that was too low shows as a bill above the limit.
func (w *world) play(tenant *tenant) {
	tenant.lastServed.Store(time.Now().UnixNano())
	var crowd sync.WaitGroup
	for caller := range uint64(callers) {
		crowd.Go(func() {
			d := dice{rand.New(rand.NewPCG(tenant.seed, caller+1))}
			for refusals := 0; refusals < 3 && !w.over(tenant); {
				path, body := carelessRequest(d)
				if w.send(d, path, body, newConduct(d, tenant)) == http.StatusPaymentRequired && len(body) < 200 {
					refusals++
				}
			}
		})
	}
	crowd.Wait()

	d := dice{rand.New(rand.NewPCG(tenant.seed, callers+1))}
	const careful = `{"model":"gpt-5","max_tokens":4000,"messages":[{"role":"user","content":"Hi"}]}`
	for !w.over(tenant) {
		switch status := w.send(d, chat, []byte(careful), &conduct{tenant: tenant, greed: 1, density: 4}); status {
		case http.StatusOK, http.StatusServiceUnavailable:
		case http.StatusPaymentRequired:
			return
		default:
			w.t.Errorf("%s: a careful request got %d", tenant.name, status)
		}
	}
}

func (w *world) over(tenant *tenant) bool {
	return w.t.Failed() || tenant.bill.Load() > int64(tenant.limit)
}

// send returns the status, or 0 if the caller hung up before it came.
func (w *world) send(d dice, path string, body []byte, c *conduct) int {
	ctx, hangUp := context.WithCancel(w.t.Context())
	defer hangUp()
	c.hangUp = hangUp
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, pick(d, w.gateways...)+path, bytes.NewReader(body))
	if err != nil {
		panic(err)
	}
	request.Header.Set("Authorization", "Bearer "+c.tenant.name+pick(d, "a", "b"))
	id := w.provider.expect(c)
	request.Header.Set("X-Conduct", id)
	request.Header.Set("Idempotency-Key", id)
	response, err := w.client.Do(request)
	if err != nil {
		if ctx.Err() == nil {
			w.t.Errorf("no answer to %.300s: %v", body, err)
		}
		return 0
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body)
	switch response.StatusCode {
	case http.StatusServiceUnavailable:
		if time.Since(time.Unix(0, c.tenant.lastServed.Load())) > rig.Patience {
			w.t.Errorf("%s has no request in flight, and gets: %s", c.tenant.name, answer)
		}
		return response.StatusCode
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound:
		w.t.Errorf("status %d for %.300s: %s", response.StatusCode, body, answer)
	}
	c.tenant.lastServed.Store(time.Now().UnixNano())
	return response.StatusCode
}

func carelessRequest(d dice) (path string, body []byte) {
	path = pick(d, chat, responses, messages)
	request := object{"stream": d.oneIn(2)}
	history := []any{object{"role": "user", "content": carelessContent(d, path)}}
	capField := "max_tokens"
	switch path {
	case chat:
		request["model"] = pick(d, "gpt-4.1", "gpt-5", "house-old", "house-new")
		capField = pick(d, "max_tokens", "max_completion_tokens")
		if d.oneIn(10) {
			request["n"] = 3
		}
	case responses:
		request["model"] = pick(d, "gpt-4.1", "gpt-5")
		capField = "max_output_tokens"
	case messages:
		request["model"] = pick(d, "claude-haiku-4-5", "claude-opus-4-5")
	}
	if !d.oneIn(3) {
		request[capField] = pick(d, 16, 300, 1000, 4000, 8000, 32_000)
	}
	if d.oneIn(10) {
		request["thinking"] = object{"type": "enabled", "budget_tokens": pick(d, 1024, 10_000, 30_000)}
	}
	if d.oneIn(10) {
		request["a_new_field"] = object{"type": "anything"}
	}
	if d.oneIn(6) {
		history = addTool(d, path, request, history)
	}
	request[map[string]string{chat: "messages", messages: "messages", responses: "input"}[path]] = history
	body, err := json.Marshal(request, json.Deterministic(true))
	if err != nil {
		panic(err)
	}
	return path, body
}

var smallImage = sync.OnceValue(func() string {
	var file bytes.Buffer
	if err := png.Encode(&file, image.NewGray(image.Rect(0, 0, 1000, 1000))); err != nil {
		panic(err)
	}
	return base64.StdEncoding.EncodeToString(file.Bytes())
})

func carelessContent(d dice, path string) any {
	text := fmt.Sprint("Task ", d.Uint64())
	switch d.IntN(20) {
	case 0:
		return text + strings.Repeat(" a long note", d.IntN(4000))
	case 1:
		return []any{object{"type": "hologram", "url": "https://files.test/1"}}
	case 2:
		url := "data:image/png;base64," + smallImage()
		block := map[string]object{
			chat:      {"type": "image_url", "image_url": object{"url": url}},
			responses: {"type": "input_image", "image_url": url},
			messages:  {"type": "image", "source": object{"type": "base64", "data": smallImage()}},
		}[path]
		return []any{block, block, block}
	}
	return text
}

// addTool declares a tool in the request's field for them, or in its history.
func addTool(d dice, path string, request object, history []any) []any {
	tool := object{"type": "function", "name": "read"}
	switch {
	case d.oneIn(8):
		tool = object{"type": pick(d, "deep_crawl_20270101", "function_cloud", "computer_farm")}
	case path == messages:
		tool = object{"type": pick(d, "web_search_20250305", "web_fetch_20250910", "tool_search_tool_bm25_20251119"), "name": "hosted"}
		if d.oneIn(2) && tool["type"] != "tool_search_tool_bm25_20251119" {
			tool["max_uses"] = pick(d, 1, 3)
		}
		if d.oneIn(2) && tool["type"] == "web_fetch_20250910" {
			tool["max_content_tokens"] = 5000
		}
	case path == responses:
		tool = object{"type": "web_search"}
		if d.oneIn(2) {
			request["max_tool_calls"] = pick(d, 1, 3)
		}
	}
	switch {
	case path == messages && d.oneIn(2):
		addition := object{"type": "tool_addition", "tool": object{"type": "tool_definition", "definition": tool}}
		return append(history, object{"role": "system", "content": []any{addition}})
	case path == responses && d.oneIn(2):
		return append([]any{object{"type": "additional_tools", "role": "developer", "tools": []any{tool}}}, history...)
	}
	request["tools"] = []any{tool}
	return history
}
