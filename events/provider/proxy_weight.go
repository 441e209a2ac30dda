package provider

import (
	"bytes"
	"compress/zlib"
	"encoding/base64"
	"io"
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
const maxOpenedFile = 4 << 20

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
	if data == "" || len(data) > maxOpenedFile {
		w.Unknown = true
	} else {
		w.Pages += mostPages(data)
	}
	w.Bytes -= int64(len(block.Raw))
	return true
}

const (
	// minPageBytes is less than any format spends on a page, even compressed.
	minPageBytes = 100
	// These bound the work of counting one file's pages.
	maxPackedStreams = 256
	maxInflated      = 4 << 20
)

// mostPages counts the pages of a PDF, and bounds those of any other file by its size.
func mostPages(encoded string) int64 {
	bySize := int64(len(encoded)/minPageBytes + 1)
	file, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || !bytes.HasPrefix(file, []byte("%PDF-")) {
		return bySize
	}
	packed, ok := packedObjects(file)
	pages := countPages(file) + countPages(packed)
	if !ok || pages == 0 {
		return bySize
	}
	return int64(pages)
}

func countPages(objects []byte) int {
	return bytes.Count(objects, []byte("/Page")) - bytes.Count(objects, []byte("/Pages"))
}

// packedObjects inflates the streams in which a PDF may keep its pages, if it can read them all.
func packedObjects(file []byte) (objects []byte, ok bool) {
	for range maxPackedStreams {
		_, after, found := bytes.Cut(file, []byte("/ObjStm"))
		if !found {
			return objects, true
		}
		_, file, _ = bytes.Cut(after, []byte("stream"))
		inflater, err := zlib.NewReader(bytes.NewReader(bytes.TrimLeft(file, "\r\n")))
		if err != nil {
			return nil, false
		}
		inflated, err := io.ReadAll(io.LimitReader(inflater, int64(maxInflated-len(objects))))
		objects = append(objects, inflated...)
		if err != nil || len(objects) == maxInflated {
			return nil, false
		}
	}
	return nil, false
}
