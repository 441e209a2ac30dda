// Package provider owns what is particular to each model API. A dialect is one API: the gateway,
// the importers, the reader of traces and the Go client all go through the same ones.
package provider

type (
	// Chat is OpenAI's Chat Completions, which most other providers also speak.
	Chat struct{}
	// Responses is OpenAI's Responses.
	Responses struct{}
	// Messages is Anthropic's Messages.
	Messages struct{}
	// Gemini is Google's generateContent.
	Gemini struct{}
	// Bedrock is Amazon's Converse.
	Bedrock struct{}
	// LangChain is the form in which LangChain keeps the messages of any of these.
	LangChain struct{}
)
