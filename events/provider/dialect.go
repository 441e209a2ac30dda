// Package provider owns what is particular to each model API. A dialect is one API: the gateway,
// the importers, the reader of traces and the Go client all go through the same ones.
package provider

// The dialects that the gateway serves. Gemini's, Bedrock's and LangChain's are only read, and
// their shape tells them apart.
type (
	// Chat is OpenAI's Chat Completions, which most other providers also speak.
	Chat struct{ Defaults }
	// Responses is OpenAI's Responses.
	Responses struct{ Defaults }
	// Messages is Anthropic's Messages.
	Messages struct{ Defaults }
)
