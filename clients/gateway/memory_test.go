package gateway

import (
	"bytes"
	"compress/gzip"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/klauspost/compress/zstd"
)

func gzipped(plain []byte) []byte {
	var compressed bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&compressed, gzip.BestSpeed)
	_, _ = writer.Write(plain)
	writer.Close()
	return compressed.Bytes()
}

func TestABodyIsReadWithinItsLimitInEveryEncodingAndItsMemoryComesBack(t *testing.T) {
	plain := bytes.Repeat([]byte("word "), 50_000)
	huge := make([]byte, maxBody+1)
	encoder, _ := zstd.NewWriter(nil)
	defer encoder.Close()
	for name, c := range map[string]struct {
		encoding string
		body     []byte
		status   int // of the refusal
	}{
		"plain":            {"", plain, 0},
		"gzip":             {"GZIP", gzipped(plain), 0},
		"zstd":             {"zstd", encoder.EncodeAll(plain, nil), 0},
		"too large":        {"", huge, http.StatusRequestEntityTooLarge},
		"large in gzip":    {"gzip", gzipped(huge), http.StatusRequestEntityTooLarge},
		"large in zstd":    {"zstd", encoder.EncodeAll(huge, nil), http.StatusRequestEntityTooLarge},
		"cut short":        {"gzip", gzipped(plain)[:100], http.StatusBadRequest},
		"mislabelled":      {"zstd", plain, http.StatusBadRequest},
		"another encoding": {"br", plain, http.StatusUnsupportedMediaType},
	} {
		request := httptest.NewRequest(http.MethodPost, "/v1/messages", bytes.NewReader(c.body))
		request.Header.Set("Content-Encoding", c.encoding)
		from := &caller{g: &Gateway{inFlight: newByteBudget(256 << 20)}, config: &Config{}, w: httptest.NewRecorder(), r: request}
		body, refused := from.readBody()
		status := 0
		if refused != nil {
			status = refused.Status
		}
		if status != c.status || status == 0 && !bytes.Equal(body, plain) {
			t.Errorf("%s: got %d bytes and the status %d, want %d", name, len(body), status, c.status)
		}
		if held := from.g.inFlight.inUse(); held < int64(len(body)) {
			t.Errorf("%s: %d bytes count as %d", name, len(body), held)
		}
		from.releaseMemory()
		if held := from.g.inFlight.inUse(); held != 0 {
			t.Errorf("%s: %d bytes were not given back", name, held)
		}
	}
}
