package wire

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events/provider/profile"
	"github.com/doomstop/doomstop/events/provider/rawjson"
)

// A Weight is the size of a part of a prompt, in the units that its tokens follow from.
type Weight struct {
	// Bytes leaves out the images and the files.
	Bytes int64
	// Tokens are those that the provider may put back, beyond the bytes.
	Tokens      int64
	Images      int64
	SmallImages int64
	Pages       int64
	// References counts entries that stand for an earlier output, which the provider keeps.
	References int64
	// PendingCalls are those that the provider has yet to run.
	PendingCalls int64
	// OpenEnded is set for sound, video, and files that the body only names.
	OpenEnded bool
}

const (
	// maxBlockDepth reaches an image in a document in a fetched page in a result in a message.
	maxBlockDepth = 6
	// maxOpenedFile is the most base64 that is decoded to count a file's pages.
	maxOpenedFile = 4 << 20
	// maxOpened bounds the images and files of one request that are looked into. The rest are
	// taken to be large.
	maxOpened = 600
)

// A weigher adds up content.
type weigher struct {
	Weight
	request *Request
	// measuring is set while the request is read: tools and unknown content then go to its Demand.
	measuring bool
	entry     int
	opened    int
}

// measureContent weighs the whole history, and checks all that the model will read.
func (r *Request) measureContent() {
	w := weigher{request: r, measuring: true}
	w.addHistory(0)
	w.entry = inToolsField
	for _, name := range [...]string{"system", "instructions"} {
		w.Bytes += int64(len(r.Field(name).Raw)) // adding media takes its bytes off
		w.addParts(r.Field(name), true, 0)
		w.Bytes = max(0, w.Bytes-int64(len(r.Field(name).Raw))) // they are in the Preamble
	}
	r.Demand.Weight = w.Weight
	// A marker can stand on any block, so the whole body is searched.
	r.Demand.LongCache = r.Demand.LongCache || strings.Contains(r.Body, `"1h"`)
}

// Weigh returns the weight of the history from an entry on.
func (r *Request) Weigh(from int) Weight {
	w := weigher{request: r}
	w.addHistory(from)
	return w.Weight
}

// Preamble returns the fields, other than the history, that can be a part of the prompt.
func (r *Request) Preamble() []rawjson.Member {
	var values []rawjson.Member
	for _, field := range r.fields {
		if field.Name != r.API.Route().HistoryField {
			values = append(values, field)
		}
	}
	return values
}

func (w *weigher) addHistory(from int) {
	for i, entry := range w.request.History[from:] {
		w.entry = from + i
		w.Bytes += int64(len(entry.Raw))
		w.addBlock(readBlock(entry), 0)
	}
	w.PendingCalls = max(0, w.PendingCalls)
}

func (w *weigher) unknown(format string, args ...any) {
	w.OpenEnded = true
	if w.measuring {
		w.request.Demand.lacksBound(format, args...)
	}
}

// A contentBlock is an entry of the history, or a part of one, after one pass over its members.
type contentBlock struct {
	gjson.Result
	kind  string
	types int
	// others counts the members that a block of plain text would not have.
	others   int
	hasRole  bool
	hasID    bool
	hasAudio bool
	content  gjson.Result
	output   gjson.Result
	source   gjson.Result
}

func readBlock(object gjson.Result) contentBlock {
	b := contentBlock{Result: object}
	for name, value := range object.ForEach {
		if value.Type == gjson.Null {
			continue
		}
		b.others++
		switch name.Str {
		case "type":
			b.kind = value.String()
			b.types++
		case "text", "cache_control":
			b.others--
		case "role":
			b.hasRole = true
		case "id":
			b.hasID = true
		case "audio":
			b.hasAudio = value.IsObject()
		case "content":
			b.content = value
		case "output":
			b.output = value
		case "source":
			b.source = value
		}
	}
	return b
}

func (w *weigher) addBlock(b contentBlock, depth int) {
	w.OpenEnded = w.OpenEnded || b.hasAudio // sound that the provider keeps
	known := w.request.known.Content(b.kind)
	switch {
	case b.types > 1:
		w.unknown("content with two types")
	case depth > maxBlockDepth:
		w.unknown("content that is nested so deeply")
	case known != nil:
		w.addKnown(b, known, depth)
	case b.kind != "":
		w.unknown("content of type %.60q", b.kind)
	case b.hasID && !b.hasRole && depth == 0:
		w.References++
	default:
		w.addInner(b, depth)
	}
}

func (w *weigher) addKnown(b contentBlock, known *profile.Content, depth int) {
	w.Tokens += known.Tokens
	w.PendingCalls += known.HostedCalls
	if known.ToolsAt != "" && w.measuring {
		w.request.addTools(b.Get(known.ToolsAt), w.entry, 0)
	}
	switch known.Weighs {
	case profile.ByParts:
		w.addInner(b, depth)
	case profile.AsImage:
		w.addImage(b)
	case profile.AsFile:
		w.addFile(b, depth)
	case profile.AsWindow:
		w.OpenEnded = true
		w.Bytes -= int64(len(b.Raw))
	case profile.AsReference:
		if known.UnlessHas == "" || b.Get(known.UnlessHas).Type == gjson.Null {
			w.References++
		}
	}
}

func (w *weigher) addInner(b contentBlock, depth int) {
	w.addParts(b.content, true, depth)
	w.addParts(b.output, false, depth)
}

// addParts takes a list of blocks, one block, or text. Where blocks need a type, one without
// could be anything, unless it has only text.
func (w *weigher) addParts(parts gjson.Result, needType bool, depth int) {
	add := func(part gjson.Result) {
		if !part.IsObject() {
			return
		}
		b := readBlock(part)
		if needType && b.kind == "" && b.others > 0 {
			w.unknown("content with no type")
		}
		w.addBlock(b, depth+1)
	}
	if !parts.IsArray() {
		add(parts)
		return
	}
	for _, part := range parts.ForEach {
		add(part)
	}
}

// open returns the data of an image or a file, or "" if there is none that may be looked into.
func (w *weigher) open(b contentBlock) string {
	w.Bytes -= int64(len(b.Raw))
	w.opened++
	if w.opened > maxOpened {
		return ""
	}
	return inlineData(b.Result)
}

func (w *weigher) addImage(b contentBlock) {
	if isSmallImage(w.open(b)) {
		w.SmallImages++
	} else {
		w.Images++
	}
}

func (w *weigher) addFile(b contentBlock, depth int) {
	if kind := b.source.Get("type").Str; kind == "text" || kind == "content" { // only wrapped as a document
		w.addParts(b.source, true, depth)
		return
	}
	// A title and a context stand beside the file, and are read too.
	w.Bytes += int64(len(b.Get("title").Raw) + len(b.Get("context").Raw))
	if data := w.open(b); data == "" || len(data) > maxOpenedFile {
		w.OpenEnded = true
	} else {
		w.Pages += mostPages(data)
	}
}
