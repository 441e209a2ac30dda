package wire

import (
	"bytes"
	"compress/zlib"
	"encoding/base64"
	"image"
	_ "image/gif" // the formats whose sizes are read
	_ "image/jpeg"
	_ "image/png"
	"io"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events/provider/profile"
)

// inlineData returns the base64 of an image or a file that the block holds, or "" if it only names one.
func inlineData(block gjson.Result) string {
	var data string
	for _, path := range [...]string{"source.data", "image_url.url", "image_url", "file_data", "file.file_data"} {
		if data == "" {
			data = block.Get(path).Str
		}
	}
	if strings.HasPrefix(data, "data:") {
		_, data, _ = strings.Cut(data, ";base64,")
	}
	return data
}

// maxImageHeader is the most base64 that is decoded to find an image's size.
const maxImageHeader = 64 << 10

func isSmallImage(encoded string) bool {
	if encoded == "" {
		return false
	}
	header := strings.NewReader(encoded[:min(len(encoded), maxImageHeader)])
	size, _, err := image.DecodeConfig(base64.NewDecoder(base64.StdEncoding, header))
	return err == nil && max(size.Width, size.Height) <= profile.SmallImageSide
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
