// Package profile owns what is true of one vendor, model, tool or program. It is all data, in
// profiles.yaml, so the code that uses it has rules and no cases.
package profile

import (
	_ "embed"
	"regexp"
	"sync"

	"github.com/goccy/go-yaml"
	lru "github.com/hashicorp/golang-lru/v2"
)

// Lists are profiles as a file has them.
type Lists struct {
	Hosts      []Host      `yaml:"hosts,omitempty"`
	Models     []Model     `yaml:"models,omitempty"`
	Tools      []Tool      `yaml:"tools,omitempty"`
	Content    []Content   `yaml:"content,omitempty"`
	Fields     []Field     `yaml:"fields,omitempty"`
	Headers    []Header    `yaml:"headers,omitempty"`
	Complaints []Complaint `yaml:"complaints,omitempty"`
	Programs   []Program   `yaml:"programs,omitempty"`
}

// A Host is an upstream, known by its domain.
type Host struct {
	Domain string `yaml:"domain"`
	// Version is added to a URL of it that ends in none.
	Version string `yaml:"version,omitempty"`
	// CapField is the one of Chat Completions' two fields for the output cap that it takes.
	CapField string `yaml:"cap_field,omitempty"`
	// BillsAfterHangup says whether it finishes a stream that nobody reads. Nil is not known.
	BillsAfterHangup *bool `yaml:"bills_after_hangup,omitempty"`
	// TokensPerSecond is more than any of its models writes. 0 is not known.
	TokensPerSecond int64 `yaml:"tokens_per_second,omitempty"`
	// UnstatedTier and UnstatedRegion are the dearest that may serve a request which names none.
	UnstatedTier   string `yaml:"unstated_tier,omitempty"`
	UnstatedRegion string `yaml:"unstated_region,omitempty"`
	// KeyHeader is the only header in which it takes its key, in an API that has a header for it.
	KeyHeader string `yaml:"key_header,omitempty"`
}

// An Effect is what a model's name, or a field, does to the price of a request.
type Effect struct {
	// Unmeterable names something whose cost no reply would show.
	Unmeterable string `yaml:"unmeterable,omitempty"`
	// Unbounded names something whose cost has no known limit.
	Unbounded string `yaml:"unbounded,omitempty"`
	Tier      string `yaml:"tier,omitempty"`
	// Tool is the type of a tool that is turned on.
	Tool      string `yaml:"tool,omitempty"`
	LongCache bool   `yaml:"long_cache,omitempty"`
	// ExtraReply is set if a second reply, such as a summary, may be billed.
	ExtraReply bool `yaml:"extra_reply,omitempty"`
}

// A Model is a family of models, known by a part of the name.
type Model struct {
	Match  Pattern `yaml:"match"`
	Unless Pattern `yaml:"unless,omitempty"`
	Effect `yaml:",inline"`
	// Router is set if the provider chooses the model that answers.
	Router bool `yaml:"router,omitempty"`
	// IgnoresCap is set if the output cap does not limit its reasoning.
	IgnoresCap bool `yaml:"ignores_cap,omitempty"`
	Sizes      `yaml:",inline"`
}

// Sizes are the most tokens that a model bills for something. 0 is not known.
type Sizes struct {
	ImageTokens int64 `yaml:"image_tokens,omitempty"`
	// SmallImageTokens is for an image with no side over SmallImageSide pixels.
	SmallImageTokens int64 `yaml:"small_image_tokens,omitempty"`
	OutputTokens     int64 `yaml:"output_tokens,omitempty"`
}

// SmallImageSide is the longest side of a small image, in pixels.
const SmallImageSide = 1024

// A Runner is who runs a tool.
type Runner string

const (
	Agent    Runner = "agent"
	Provider Runner = "provider"
	// Nobody runs what only sets something up.
	Nobody Runner = "nobody"
)

// A Tool is a type of tool whose worst case is known.
type Tool struct {
	// Type must match the whole of the tool's type, and When the values at paths within the tool.
	Type  Pattern            `yaml:"type"`
	APIs  []string           `yaml:"apis,omitempty"`
	When  map[string]Pattern `yaml:"when,omitempty"`
	RunBy Runner             `yaml:"run_by,omitempty"`
	// Unmeterable is set if no reply would show its cost.
	Unmeterable bool `yaml:"unmeterable,omitempty"`
	// PromptTokens is the most that the provider adds to the prompt to describe it.
	PromptTokens int64 `yaml:"prompt_tokens,omitempty"`

	// The rest is for tools that the provider runs. Their uses are limited by the tool's own
	// UsesField, or else by the provider to Uses, or else by a field of the request.
	UsesField string `yaml:"uses_field,omitempty"`
	Uses      int64  `yaml:"uses,omitempty"`
	// One result is limited by the tool's own SizeField, or else to ResultTokens, or else only
	// by the context window.
	SizeField    string `yaml:"size_field,omitempty"`
	ResultTokens int64  `yaml:"result_tokens,omitempty"`
	// Fee is set if each use costs as a search does.
	Fee bool `yaml:"fee,omitempty"`
	// FillsPrompt is set if even the first prompt may be of any size.
	FillsPrompt bool `yaml:"fills_prompt,omitempty"`
	// BeforeReply is set if the model is not called again after each use.
	BeforeReply bool `yaml:"before_reply,omitempty"`
}

// A Weighing says what the tokens of some content follow from.
type Weighing string

const (
	// ByBytes is a token at most for each byte.
	ByBytes Weighing = "bytes"
	// ByParts is ByBytes for content that holds other content.
	ByParts Weighing = "parts"
	AsImage Weighing = "image"
	AsFile  Weighing = "file"
	// AsWindow may fill the context window.
	AsWindow Weighing = "window"
	// AsReference stands for an earlier output, which the provider keeps.
	AsReference Weighing = "reference"
)

// Content is some types of block or item whose worst case is known.
type Content struct {
	Types  []string `yaml:"types"`
	Weighs Weighing `yaml:"weighs"`
	// UnlessHas is a field with which a reference holds what it stands for.
	UnlessHas string `yaml:"unless_has,omitempty"`
	// Tokens are billed beyond its bytes.
	Tokens int64 `yaml:"tokens,omitempty"`
	// ToolsAt is the path at which it declares a tool, or a list of them.
	ToolsAt string `yaml:"tools_at,omitempty"`
	// HostedCalls is 1 for a call that the provider runs, and -1 for its result.
	HostedCalls int64 `yaml:"hosted_calls,omitempty"`
}

// A Field is a field of a request that changes its price. Match and Unless are tried on the JSON
// at Path within it.
type Field struct {
	Name   string   `yaml:"name"`
	APIs   []string `yaml:"apis,omitempty"`
	Path   string   `yaml:"path,omitempty"`
	Match  Pattern  `yaml:"match,omitempty"`
	Unless Pattern  `yaml:"unless,omitempty"`
	Effect `yaml:",inline"`
	// ThinkingBudget is set if the value is a count of tokens that the output cap must be above.
	ThinkingBudget bool `yaml:"thinking_budget,omitempty"`
}

// A Header is an HTTP header that needs care. Match must match its whole name, in lower case.
type Header struct {
	Match Pattern `yaml:"match"`
	Value Pattern `yaml:"value,omitempty"`
	// Private is set if it must pass the gateway in neither direction.
	Private bool `yaml:"private,omitempty"`
	// LongContext is set if it asks for a larger context window than the price list has.
	LongContext bool `yaml:"long_context,omitempty"`
}

// A Meaning is what an upstream's error says.
type Meaning string

const (
	OutOfCredit      Meaning = "out_of_credit"
	UnsupportedField Meaning = "unsupported_field"
	CapTooLarge      Meaning = "cap_too_large"
)

// A Complaint is the words in which upstreams say something.
type Complaint struct {
	Means  Meaning `yaml:"means"`
	Match  Pattern `yaml:"match"`
	Unless Pattern `yaml:"unless,omitempty"`
	// LimitSource names the limit in the alert, where the upstream is out of credit.
	LimitSource string `yaml:"limit_source,omitempty"`
}

// A Program is an agent whose habits the gateway allows for.
type Program struct {
	Name string `yaml:"name"`
	// Headers show that a request is the program's, if any one matches.
	Headers map[string]Pattern `yaml:"headers"`
	// RefusalStatus replaces the status of a refusal that it must not retry.
	RefusalStatus int `yaml:"refusal_status,omitempty"`
	// StopStatus replaces 403 in the refusal of a stopped run, for a program that takes that for something else.
	StopStatus int `yaml:"stop_status,omitempty"`
	// ShowsText is set if it shows its replies to a person, who can so be warned in one.
	ShowsText bool `yaml:"shows_text,omitempty"`
	// RetriesText matches text that makes it retry an error, whatever the status.
	RetriesText Pattern `yaml:"retries_text,omitempty"`
	// SessionHeaders and AgentHeaders name a session and a sub-agent, in a request of any program.
	SessionHeaders []string `yaml:"session_headers,omitempty"`
	AgentHeaders   []string `yaml:"agent_headers,omitempty"`
	// HasTools is set if its runs always offer tools. Then a user's message is never a result, and
	// a request with no tools is made beside the run, such as for a title.
	HasTools bool `yaml:"has_tools,omitempty"`
}

// A Pattern is a regular expression.
type Pattern string

//go:embed profiles.yaml
var builtInText []byte

var builtInLists = sync.OnceValue(func() Lists {
	var lists Lists
	if err := yaml.UnmarshalWithOptions(builtInText, &lists, yaml.Strict()); err != nil {
		panic(err) // a test reads the file
	}
	return lists
})

// A Set is checked profiles. It never changes, and is safe for concurrent use.
type Set struct {
	lists   Lists
	content map[string]*Content
	// anywhere and whole hold each Pattern, compiled to match a part of a text or all of it.
	anywhere map[Pattern]*regexp.Regexp
	whole    map[Pattern]*regexp.Regexp
	// modelsByName spares trying every pattern at every request.
	modelsByName *lru.Cache[string, []*Model]
}

// BuiltIn returns the profiles of this release.
var BuiltIn = sync.OnceValue(func() *Set {
	set, err := With(Lists{})
	if err != nil {
		panic(err) // a test reads the file
	}
	return set
})
