package wire

import (
	"bytes"
	"compress/zlib"
	"encoding/base64"
	"strings"
	"testing"
)

func TestThePagesOfAPDFAreCountedWhereverItKeepsThem(t *testing.T) {
	var packed bytes.Buffer
	deflater := zlib.NewWriter(&packed)
	_, _ = deflater.Write([]byte("<</Type/Pages>>" + strings.Repeat("<</Type /Page>>", 3)))
	deflater.Close()
	fonts := strings.Repeat("x", 30_000)
	for file, want := range map[string]int64{
		"%PDF-1.4 <</Type/Pages>> <</Type/Page>>" + fonts:                     1,
		"%PDF-1.7 <</Type/ObjStm>>\nstream\r\n" + packed.String() + fonts:     3,
		"%PDF-1.7 <</Type/Page>> <</Type/ObjStm>>\nstream\nencrypted" + fonts: 401,
		"a note": 1,
	} {
		if got := mostPages(base64.StdEncoding.EncodeToString([]byte(file))); got != want {
			t.Errorf("%.40q has %d pages, want %d", file, got, want)
		}
	}
}
