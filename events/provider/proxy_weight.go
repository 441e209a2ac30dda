package provider

import (
	"bytes"
	"encoding/base64"
	"strings"

	"github.com/tidwall/gjson"
)

// A Weight is the size of a part of a prompt, in the units that its tokens follow from.
type Weight struct {
	// Bytes leaves out the images and the files.
	Bytes  int64
	Images int64
	Pages  int64
	// References counts entries that stand for an earlier output, which the provider keeps.
	References int64
	// Unknown is set for sound, video, and files that the body only names.
	Unknown bool
}

// Weigh returns the weight of the history from an entry on.
func (r *Request) Weigh(from int) Weight {
	var w Weight
	for _, entry := range r.History[from:] {
		w.Bytes += int64(len(entry.Raw))
		w.addBlock(entry, 0)
	}
	return w
}

// Preamble returns the fields, other than the history, that can be a part of the prompt.
func (r *Request) Preamble() []string {
	var values []string
	for _, field := range r.fields {
		if field.name != r.API.Route().HistoryField {
			values = append(values, field.value.Raw)
		}
	}
	return values
}

// maxBlockDepth reaches an image in a document in a tool's result in a message.
const maxBlockDepth = 5

func (w *Weight) addBlock(block gjson.Result, depth int) {
	var kind string
	var nested []gjson.Result
	for name, value := range block.ForEach {
		switch name.Str {
		case "type":
			kind = value.Str
		case "audio": // sound that the provider keeps
			w.Unknown = w.Unknown || value.IsObject()
		case "content", "output", "source":
			if value.IsObject() {
				nested = append(nested, value)
			} else if value.IsArray() {
				nested = append(nested, value.Array()...)
			}
		}
	}
	switch kind {
	case "image", "image_url", "input_image", "computer_screenshot":
		w.Images++
		w.Bytes -= int64(len(block.Raw))
		return
	case "file", "input_file", "document":
		if w.addFile(block) {
			return
		}
	case "input_audio", "audio_url", "video_url", "input_video", "container_upload":
		w.Unknown = true
		w.Bytes -= int64(len(block.Raw))
		return
	case "item_reference":
		w.References++
	case "reasoning":
		if block.Get("encrypted_content").Type == gjson.Null {
			w.References++
		}
	}
	for _, inner := range nested {
		if depth < maxBlockDepth && inner.IsObject() {
			w.addBlock(inner, depth+1)
		}
	}
}

// maxOpenedFile is the most base64 that is decoded to count a file's pages.
const maxOpenedFile = 1 << 20

// addFile reports whether the block was a file, rather than text in a document's wrapping.
func (w *Weight) addFile(block gjson.Result) bool {
	source := block.Get("source.type").Str
	if source == "text" || source == "content" {
		return false
	}
	data := block.Get("source.data").Str + block.Get("file_data").Str + block.Get("file.file_data").Str
	if _, encoded, isURL := strings.Cut(data, ";base64,"); isURL {
		data = encoded
	}
	pages := int64(0)
	if len(data) <= maxOpenedFile {
		pages = pdfPages(data)
	}
	w.Pages += pages
	w.Unknown = w.Unknown || pages == 0
	w.Bytes -= int64(len(block.Raw))
	return true
}

// minPageBytes is less than any writer spends on a page, even in a compressed PDF.
const minPageBytes = 100

// pdfPages returns the most pages that a PDF can have, and 0 for any other file.
func pdfPages(encoded string) int64 {
	file, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || !bytes.HasPrefix(file, []byte("%PDF-")) {
		return 0
	}
	pages := bytes.Count(file, []byte("/Page")) - bytes.Count(file, []byte("/Pages"))
	if pages == 0 || bytes.Contains(file, []byte("/ObjStm")) { // its pages may be listed in compressed form
		pages += len(file)/minPageBytes + 1
	}
	return int64(pages)
}
