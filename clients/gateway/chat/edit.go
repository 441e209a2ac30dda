package chat

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// edit replaces a span of the body. Splicing, unlike decoding and encoding, keeps
// unknown fields, key order and number spellings, and so the provider's prompt cache.
type edit struct {
	span
	with string
}

// Body is the request with its edits.
func (r *Request) Body() []byte {
	if len(r.edits) == 0 {
		return r.body
	}
	slices.SortStableFunc(r.edits, func(a, b edit) int { return cmp.Compare(a.from, b.from) })
	out, done := make([]byte, 0, r.size()), 0
	for _, e := range r.edits {
		out = append(append(out, r.body[done:e.from]...), e.with...)
		done = e.to
	}
	return append(out, r.body[done:]...)
}

func (r *Request) size() int {
	n := len(r.body)
	for _, e := range r.edits {
		n += len(e.with) - (e.to - e.from)
	}
	return n
}

// set gives a metered field a value, at most once.
func (r *Request) set(name, value string) {
	if at, present := r.fields[name]; present {
		r.edits = append(r.edits, edit{at, value})
		return
	}
	r.insert(r.fields["messages"].to, `,"`+name+`":`+value)
}

func (r *Request) insert(at int, text string) { r.edits = append(r.edits, edit{span{at, at}, text}) }

// CapOutput gives a request that has no output cap one of tokens, in the named field.
func (r *Request) CapOutput(field string, tokens int64) {
	if r.MaxTokens == 0 {
		r.MaxTokens = tokens
		r.set(field, strconv.FormatInt(tokens, 10))
	}
}

// AskForUsage makes a stream end with its usage.
func (r *Request) AskForUsage() {
	if !r.Stream || r.WantsUsage {
		return
	}
	options := map[string]jsontext.Value{}
	if given := r.field("stream_options"); given != nil {
		_ = json.Unmarshal(given, &options, lenient()) // ParseRequest has checked it
	}
	options["include_usage"] = jsontext.Value("true")
	encoded, _ := json.Marshal(options, lenient(), json.Deterministic(true))
	r.set("stream_options", string(encoded))
}

// TurnToolsOff forbids tool calls. The tools stay, since removing them empties the prompt cache.
func (r *Request) TurnToolsOff() {
	for _, f := range [...][2]string{{"tools", "tool_choice"}, {"functions", "function_call"}} {
		if bytes.IndexByte(r.field(f[0]), '{') >= 0 { // OpenAI refuses a choice among no tools
			r.set(f[1], `"none"`)
		}
	}
}

// Annotate adds a note to the end of a message's content, at most once per message.
func (r *Request) Annotate(message int, note string) {
	m := r.Messages[message]
	switch m.Content.Kind() {
	case '"':
		quoted := quote("\n\n" + note)
		r.insert(m.content.to-1, quoted[1:len(quoted)-1])
	case '[':
		r.insert(m.content.to-1, commaAfter(m.Content)+`{"type":"text","text":`+quote(note)+`}`)
	case 0:
		r.insert(m.whole.to-1, commaAfter(m.Raw)+`"content":`+quote(note))
	case 'n':
		r.edits = append(r.edits, edit{m.content, quote(note)})
	default:
		r.edits = append(r.edits, edit{m.content, quote(string(m.Content) + "\n\n" + note)})
	}
}

// commaAfter is what must precede a new last member of an object or array.
func commaAfter(container jsontext.Value) string {
	if len(bytes.TrimSpace(container[1:len(container)-1])) == 0 {
		return ""
	}
	return ","
}

func quote(text string) string {
	quoted, _ := jsontext.AppendQuote(nil, text) // invalid UTF-8 becomes U+FFFD
	return string(quoted)
}
