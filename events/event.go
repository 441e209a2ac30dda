// Package events owns the wire contract: the events that runtimes emit, the control
// records that answer them, and the arithmetic both sides must agree on (money,
// fingerprints and output hashes).
package events

import (
	"cmp"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Limits on one event. Anything past them is refused.
const (
	MaxEventBytes = 1 << 20
	MaxDepth      = 64
	MaxIdentifier = 256
)

// Default is the tenant and the key of an event that names none.
const Default = "default"

// Type says what an event reports.
type Type string

const (
	ToolCall      Type = "tool_call"
	ToolResult    Type = "tool_result"
	Usage         Type = "usage"
	Text          Type = "text"
	Turn          Type = "turn"
	Compaction    Type = "compaction"
	ProviderError Type = "provider_error"
	SessionEnd    Type = "session_end"
	// Ping changes nothing. Awaited, it asks whether its session or sub-agent is stopped.
	Ping Type = "ping"
)

// Types lists every type of event.
func Types() []Type {
	return []Type{ToolCall, ToolResult, Usage, Text, Turn, Compaction, ProviderError, SessionEnd, Ping}
}

// Status is how a tool call ended or, in a provider error, the HTTP status.
type Status string

const (
	OK      Status = "ok"
	Failed  Status = "error"
	Blocked Status = "blocked"
)

// MarshalJSON writes an HTTP status as a number.
func (s Status) MarshalJSON() ([]byte, error) { return Step(s).MarshalJSON() }

// Source says who began a turn.
type Source string

const (
	Human    Source = "human"
	Schedule Source = "schedule"
	Agent    Source = "agent"
	Retry    Source = "retry"
	// Unknown is a user message that may be a person's prompt, or the result of an action that the
	// model wrote as text. Such a turn may carry the message as its output.
	Unknown Source = "unknown"
)

// Fresh reports whether a turn from this source is new work, which clears streaks.
func (s Source) Fresh() bool { return s == Human || s == Schedule }

// Via says which of doomstop's own ways in reported an event, so that a run that two of them see
// counts once. Other producers leave it out.
type Via string

const (
	ViaGateway Via = "gateway"
	ViaHook    Via = "hook"
)

// Step labels one model response. The labels 7 and "7" are the same.
type Step string

// StepNumber is the label of the nth step.
func StepNumber(n int) Step { return Step(strconv.Itoa(n)) }

// MarshalJSON writes a label that spells an integer as a number.
func (s Step) MarshalJSON() ([]byte, error) {
	if n, err := strconv.ParseInt(string(s), 10, 53); err == nil && strconv.FormatInt(n, 10) == string(s) {
		return []byte(s), nil
	}
	return jsontext.AppendQuote(nil, s)
}

// UnmarshalJSON reads a string or a number.
func (s *Step) UnmarshalJSON(raw []byte) error {
	if jsontext.Value(raw).Kind() == 'n' {
		return nil
	}
	return readIdentifier(s, tokenOf(raw))
}

// Event is one thing that happened in a session. Read it with a Decoder, which
// checks it and fills in the defaults.
type Event struct {
	Type      Type      `json:"type,omitzero"`
	SessionID string    `json:"session_id,omitzero"`
	ID        string    `json:"id,omitzero"`
	Time      time.Time `json:"time,omitzero"`
	Tenant    string    `json:"tenant,omitzero"`
	KeyID     string    `json:"key_id,omitzero"`
	AgentID   string    `json:"agent_id,omitzero"`
	TurnID    string    `json:"turn_id,omitzero"`
	Await     bool      `json:"await,omitzero"`
	Via       Via       `json:"via,omitzero"`
	Span      *Span     `json:"span,omitzero"`

	Step      Step           `json:"step,omitzero"`
	Tool      string         `json:"tool,omitzero"`
	CallID    string         `json:"call_id,omitzero"`
	Arguments jsontext.Value `json:"arguments,omitzero"`
	LoopKey   jsontext.Value `json:"loop_key,omitzero"`

	Status       Status         `json:"status,omitzero"`
	Output       jsontext.Value `json:"output,omitzero"`
	OutputHash   string         `json:"output_hash,omitzero"`
	OutputSketch string         `json:"output_sketch,omitzero"`

	Text       jsontext.Value `json:"text,omitzero"` // a JSON string
	TextDigest string         `json:"text_digest,omitzero"`
	// ActionDigest goes with TextDigest, if the text seems to hold an action.
	ActionDigest string `json:"action_digest,omitzero"`

	// What a model call is billed by. See usage.go.
	Provider    string `json:"provider,omitzero"`
	Model       string `json:"model,omitzero"`
	ServiceTier string `json:"service_tier,omitzero"` // as served, not as asked for
	Speed       string `json:"speed,omitzero"`
	Region      string `json:"region,omitzero"`

	InputTokens          int64 `json:"input_tokens,omitzero"`  // cached ones included
	OutputTokens         int64 `json:"output_tokens,omitzero"` // reasoning included
	CacheReadTokens      int64 `json:"cache_read_tokens,omitzero"`
	CacheWriteTokens     int64 `json:"cache_write_tokens,omitzero"`
	CacheWriteLongTokens int64 `json:"cache_write_long_tokens,omitzero"` // the writes kept for an hour or more
	ReasoningTokens      int64 `json:"reasoning_tokens,omitzero"`
	CitationTokens       int64 `json:"citation_tokens,omitzero"`
	InputAudioTokens     int64 `json:"input_audio_tokens,omitzero"`
	CacheReadAudioTokens int64 `json:"cache_read_audio_tokens,omitzero"`
	OutputAudioTokens    int64 `json:"output_audio_tokens,omitzero"`
	OutputImageTokens    int64 `json:"output_image_tokens,omitzero"`
	WebSearches          int64 `json:"web_searches,omitzero"`
	FileSearches         int64 `json:"file_searches,omitzero"`
	Requests             int64 `json:"requests,omitzero"` // how many calls the counts add up; 0 means 1

	Cost         *Money `json:"cost_usd,omitzero"` // nil asks for the tokens to be priced
	BYOK         bool   `json:"byok,omitzero"`
	UpstreamCost *Money `json:"upstream_cost_usd,omitzero"`
	Estimated    bool   `json:"estimated,omitzero"` // the provider did not report these figures
	ResponseID   string `json:"response_id,omitzero"`
	// Parts are further usage, each priced by itself. A part has only the fields above and a time.
	Parts []Event `json:"parts,omitzero"`

	Source Source `json:"source,omitzero"`

	LimitSource string `json:"limit_source,omitzero"`
	Message     string `json:"message,omitzero"`
}

// Encode returns the event as one line of JSON, without the line end.
func (e *Event) Encode() ([]byte, error) {
	return json.Marshal(e, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
}

func (e *Event) fillDefaults() {
	e.Tenant = cmp.Or(e.Tenant, Default)
	e.KeyID = cmp.Or(e.KeyID, Default)
	switch {
	case e.Type == ToolResult:
		e.Status = cmp.Or(e.Status, OK)
	case e.Type == Turn && e.AgentID != "":
		e.Source = cmp.Or(e.Source, Agent)
	case e.Type == Turn:
		e.Source = cmp.Or(e.Source, Human)
	}
}
