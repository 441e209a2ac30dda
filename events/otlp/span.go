package otlp

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	tracepb "go.opentelemetry.io/proto/slim/otlp/trace/v1"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

type kind uint8

const (
	// otherSpan only links the spans below it to those above.
	otherSpan kind = iota
	// agentSpan repeats the usage of the model spans below it, so its own is never read.
	agentSpan
	modelSpan
	embeddingSpan
	toolSpan
)

// A span is what doomstop needs of one.
type span struct {
	events.Span
	kind kind
	// named is whom the span itself names, and resource whom its process does.
	named    owner
	resource owner

	// usage is nil for a model call that failed before it was billed.
	usage   *events.Event
	failure *events.Event
	// A model span may quote what it was sent and what it answered. A tool span has one call and its result.
	prompt  prompt
	text    string
	calls   []provider.ToolCall
	results []provider.ToolResult
	// standsAlone is set for a model call that has no history, such as a grader's or a router's.
	standsAlone bool
}

// prompt is what a model was sent last.
type prompt uint8

const (
	unknownPrompt prompt = iota
	userPrompt
	resultsPrompt
)

func (s *span) isCall() bool { return s.kind >= modelSpan }

// An owner is whom a span's events belong to. Any field may be empty.
type owner struct {
	Tenant  string `json:"tenant,omitzero"`
	KeyID   string `json:"key_id,omitzero"`
	Session string `json:"session_id,omitzero"`
	Agent   string `json:"-"`
}

func ownerIn(a attributes) owner {
	return owner{
		Tenant: a.label("doomstop.tenant"),
		KeyID:  a.label("doomstop.key_id"),
		Agent:  a.label("doomstop.agent_id"),
		Session: a.label("doomstop.session_id", "gen_ai.conversation.id", "session.id",
			"traceloop.association.properties.session_id", "traceloop.association.properties.thread_id",
			"ai.telemetry.metadata.sessionId"),
	}
}

// or fills the fields that are empty.
func (o owner) or(other owner) owner {
	return owner{
		Tenant:  cmp.Or(o.Tenant, other.Tenant),
		KeyID:   cmp.Or(o.KeyID, other.KeyID),
		Session: cmp.Or(o.Session, other.Session),
		Agent:   cmp.Or(o.Agent, other.Agent),
	}
}

const (
	traceIDBytes = 16
	spanIDBytes  = 8
)

func readSpan(from origin, raw *tracepb.Span) (*span, error) {
	a := attributesOf(raw.Attributes)
	s := &span{named: ownerIn(a), resource: from.owner}
	s.Trace = readID(raw.TraceId, traceIDBytes)
	s.ID = readID(raw.SpanId, spanIDBytes)
	s.Parent = readID(raw.ParentSpanId, spanIDBytes)
	if s.Trace == "" || s.ID == "" {
		return nil, errors.New("a span needs a traceId of 32 hex digits and a spanId of 16")
	}
	s.Start = readTime(cmp.Or(raw.StartTimeUnixNano, raw.EndTimeUnixNano))
	s.End = readTime(max(raw.StartTimeUnixNano, raw.EndTimeUnixNano))

	var convention string
	s.kind, convention = kindOf(raw.Name, a)
	s.Source = fit(from.scope + " " + convention)
	var err error
	switch s.kind {
	case modelSpan, embeddingSpan:
		err = s.readModelCall(raw, a)
	case toolSpan:
		s.readToolCall(raw, a)
	}
	if err != nil {
		return nil, fmt.Errorf("span %s: %w", s.ID, err)
	}
	return s, nil
}

// readID returns an id in hex, or "" if it is not valid.
func readID(id []byte, size int) string {
	// OTLP's JSON has ids in hex, and the library has read those digits as base64.
	if len(id) == size*3/2 {
		id, _ = hex.DecodeString(base64.StdEncoding.EncodeToString(id))
	}
	text := hex.EncodeToString(id)
	if len(id) != size || strings.Trim(text, "0") == "" {
		return ""
	}
	return text
}

func readTime(nanoseconds uint64) time.Time {
	return time.Unix(0, int64(min(nanoseconds, math.MaxInt64))).UTC()
}

// kindOf also names the convention by which it could tell.
func kindOf(name string, a attributes) (kind, string) {
	switch strings.ToUpper(a.text("openinference.span.kind")) {
	case "":
	case "LLM":
		return modelSpan, "openinference"
	case "EMBEDDING":
		return embeddingSpan, "openinference"
	case "TOOL":
		return toolSpan, "openinference"
	case "AGENT":
		return agentSpan, "openinference"
	default:
		return otherSpan, "openinference"
	}

	// Version 6 and earlier of the Vercel AI SDK.
	switch operation := a.text("ai.operationId"); {
	case strings.HasSuffix(operation, ".doGenerate"), strings.HasSuffix(operation, ".doStream"):
		return modelSpan, "ai"
	case operation == "ai.toolCall":
		return toolSpan, "ai"
	case operation != "":
		return agentSpan, "ai"
	}

	switch name {
	case "claude_code.llm_request":
		return modelSpan, "claude_code"
	case "claude_code.tool":
		return toolSpan, "claude_code"
	}
	return genAIKind(a), "gen_ai"
}

func genAIKind(a attributes) kind {
	switch a.text("gen_ai.operation.name", "llm.request.type", "traceloop.span.kind") {
	case "chat", "generate_content", "text_completion", "completion":
		return modelSpan
	case "embeddings", "embedding":
		return embeddingSpan
	case "execute_tool", "tool":
		return toolSpan
	case "invoke_agent", "invoke_workflow", "agent", "workflow":
		return agentSpan
	case "": // the conventions had no operation at first
		if a.text("gen_ai.tool.name") != "" {
			return toolSpan
		}
		if a.text("gen_ai.request.model", "gen_ai.response.model") != "" && a.text("gen_ai.agent.name") == "" {
			return modelSpan
		}
	}
	return otherSpan
}

func failed(raw *tracepb.Span, a attributes) bool {
	return raw.GetStatus().GetCode() == tracepb.Status_STATUS_CODE_ERROR || a.text("error.type") != ""
}
