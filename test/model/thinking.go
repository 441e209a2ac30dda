package model

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"strings"

	"github.com/tidwall/gjson"
)

// bindingBeta lets a request ask for stale thinking blocks to be dropped, not refused.
const bindingBeta = "thinking-binding-controls-2026-08-01"

// checkThinking verifies each thinking block: it must be the model's own, and the system prompt,
// the tools and all blocks before it must be as they were when it was written. Anthropic binds
// only its newer models so; this Model binds them all.
func checkThinking(r *Request, body gjson.Result) error {
	behavior := body.Get("thinking.block_binding.prefix_mismatch_behavior")
	betas := strings.Join(r.Header.Values("Anthropic-Beta"), ",")
	if behavior.Exists() && !strings.Contains(betas, bindingBeta) {
		return errors.New("thinking.block_binding: extra inputs are not permitted")
	}

	before := prefix{sha256.New()}
	for _, block := range blocksOf(body.Get("system")) {
		before.add("system", block)
	}
	for _, tool := range body.Get("tools").Array() {
		before.add("tool", tool)
	}
	for i, message := range body.Get("messages").Array() {
		for j, block := range blocksOf(message.Get("content")) {
			path := fmt.Sprintf("messages.%d.content.%d", i, j)
			text := block.Get("thinking").String()
			signature := block.Get("signature").String()
			switch {
			case block.Get("type").String() != "thinking", signature == sign(text, before.digest()):
				before.add(message.Get("role").String(), block)
			case !strings.HasPrefix(signature, sign(text, "")):
				return fmt.Errorf("%s: invalid signature in thinking block", path)
			case behavior.String() == "drop_block":
				r.dropped = append(r.dropped, path)
			default:
				return fmt.Errorf("%s: the thinking block is bound to a different conversation", path)
			}
		}
	}
	r.binding = before.digest()
	return nil
}

func sign(thinking, binding string) string {
	return fmt.Sprintf("%.16x%s", sha256.Sum256([]byte(thinking)), binding)
}

// A prefix is the digest of a conversation so far. Spelling and cache_control are no part of it.
type prefix struct{ hash hash.Hash }

func (p prefix) add(role string, block gjson.Result) {
	fmt.Fprintln(p.hash, role, encode(withoutCacheControl(block.Value())))
}

func (p prefix) digest() string { return fmt.Sprintf("%.16x", p.hash.Sum(nil)) }

func withoutCacheControl(value any) any {
	switch value := value.(type) {
	case map[string]any:
		delete(value, "cache_control")
		for _, field := range value {
			withoutCacheControl(field)
		}
	case []any:
		for _, element := range value {
			withoutCacheControl(element)
		}
	}
	return value
}
