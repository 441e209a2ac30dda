package wire

import (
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

// A Weigher adds up content.
type Weigher struct {
	Weight
	request *Request
	// measuring is set while the request is read: tools and unknown content then go to its Demand.
	measuring     bool
	entry         int
	opened        int
	declaredTools bool
}

// measureContent weighs the whole history, and checks all that the model will read.
func (r *Request) measureContent() {
	w := Weigher{request: r, measuring: true, entry: inToolsField}
	var whole Weight
	for _, name := range [...]string{"system", "instructions"} {
		r.eachElement(name, func(block gjson.Result) bool {
			weight, plain := w.weigh(block, func() { w.addParts(block, true, 0) })
			weight.Bytes = 0 // they are in the Preamble
			whole.add(weight)
			return plain
		}, func() {})
	}
	if len(r.History) > 0 {
		w.entry = 0
		r.eachElement(r.API.Route().HistoryField, func(entry gjson.Result) bool {
			weight, plain := w.weigh(entry, func() { r.API.Weigh(&w, entry) })
			whole.add(weight)
			w.entry++
			return plain
		}, func() {
			whole.Bytes += int64(len(r.History[w.entry].Raw))
			w.entry++
		})
	}
	whole.PendingCalls = max(0, whole.PendingCalls)
	r.Demand.Weight.add(whole)
}

// Weigh returns the weight of the history from an entry on.
func (r *Request) Weigh(from int) Weight {
	w := Weigher{request: r}
	for i := from; i < len(r.History); i++ {
		w.Bytes += int64(len(r.History[i].Raw))
		if !r.history().elements[i].plain {
			r.API.Weigh(&w, r.History[i])
		}
	}
	w.PendingCalls = max(0, w.PendingCalls)
	return w.Weight
}

// weigh returns the weight of one value alone, and whether that is only its bytes.
func (w *Weigher) weigh(value gjson.Result, addContent func()) (weight Weight, plain bool) {
	ofBytes := Weight{Bytes: int64(len(value.Raw))}
	w.Weight = ofBytes
	w.declaredTools = false
	addContent()
	return w.Weight, w.Weight == ofBytes && !w.declaredTools
}

func (w *Weight) add(other Weight) {
	w.Bytes += other.Bytes
	w.Tokens += other.Tokens
	w.Images += other.Images
	w.SmallImages += other.SmallImages
	w.Pages += other.Pages
	w.References += other.References
	w.PendingCalls += other.PendingCalls
	w.OpenEnded = w.OpenEnded || other.OpenEnded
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

// Profile returns what is known of a type of content. If nothing is, the request has no worst case.
func (w *Weigher) Profile(kind string) *profile.Content {
	known := w.request.known.Content(kind)
	if known == nil {
		w.Unknown("content of type %.60q", kind)
	}
	return known
}

// Unknown notes content that has no known worst case.
func (w *Weigher) Unknown(format string, args ...any) {
	w.OpenEnded = true
	if w.measuring {
		w.request.LacksBound(format, args...)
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
	for name, value := range rawjson.Skim(object) {
		if value.Type == gjson.Null {
			continue
		}
		b.others++
		switch name {
		case "type":
			b.kind = gjson.Parse(value.Raw).String()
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

func (w *Weigher) addBlock(b contentBlock, depth int) {
	w.OpenEnded = w.OpenEnded || b.hasAudio // sound that the provider keeps
	known := w.request.known.Content(b.kind)
	switch {
	case b.types > 1:
		w.Unknown("content with two types")
	case depth > maxBlockDepth:
		w.Unknown("content that is nested so deeply")
	case known != nil:
		w.addKnown(b, known, depth)
	case b.kind != "":
		w.Unknown("content of type %.60q", b.kind)
	case b.hasID && !b.hasRole && depth == 0:
		w.References++
	default:
		w.addInner(b, depth)
	}
}

func (w *Weigher) addKnown(b contentBlock, known *profile.Content, depth int) {
	w.Tokens += known.Tokens
	w.PendingCalls += known.HostedCalls
	if known.ToolsAt != "" && w.measuring {
		w.declaredTools = true
		w.request.addTools(b.Get(known.ToolsAt), w.entry, 0)
	}
	switch known.Weighs {
	case profile.ByParts:
		w.addInner(b, depth)
	case profile.AsImage:
		w.AddImage(b.Raw, inlineData(b.Result))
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

func (w *Weigher) addInner(b contentBlock, depth int) {
	w.addParts(b.content, true, depth)
	w.addParts(b.output, false, depth)
}

// addParts takes a list of blocks, one block, or text. Where blocks need a type, one without
// could be anything, unless it has only text.
func (w *Weigher) addParts(parts gjson.Result, needType bool, depth int) {
	add := func(part gjson.Result) {
		if !part.IsObject() {
			return
		}
		b := readBlock(part)
		if needType && b.kind == "" && b.others > 0 {
			w.Unknown("content with no type")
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

func (w *Weigher) addFile(b contentBlock, depth int) {
	if kind := b.source.Get("type").Str; kind == "text" || kind == "content" { // only wrapped as a document
		w.addParts(b.source, true, depth)
		return
	}
	// A title and a context stand beside the file, and are read too.
	w.Bytes += int64(len(b.Get("title").Raw) + len(b.Get("context").Raw))
	w.AddFile(b.Raw, inlineData(b.Result))
}

// open takes the bytes of an image or a file off, and returns its data if that may be looked into.
func (w *Weigher) open(block, data string) string {
	w.Bytes -= int64(len(block))
	w.opened++
	if w.opened > maxOpened {
		return ""
	}
	return data
}

// AddImage weighs a block as an image. Its data is base64, or "" if the block only names it.
func (w *Weigher) AddImage(block, data string) {
	if isSmallImage(w.open(block, data)) {
		w.SmallImages++
	} else {
		w.Images++
	}
}

// AddFile is AddImage for a document.
func (w *Weigher) AddFile(block, data string) {
	if data = w.open(block, data); data == "" || len(data) > maxOpenedFile {
		w.OpenEnded = true
	} else {
		w.Pages += mostPages(data)
	}
}
