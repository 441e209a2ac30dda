package api

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/processor/server/access"
	"github.com/doomstop/doomstop/test/rig"
	"github.com/doomstop/doomstop/test/seeded"
)

func zip(text string) string {
	var zipped bytes.Buffer
	writer := gzip.NewWriter(&zipped)
	_, _ = io.WriteString(writer, text)
	_ = writer.Close()
	return zipped.String()
}

// read sends a body of unknown length, and returns the status and what the server made of it.
func read(s *Server, encoding, body string) (status int, text string) {
	request := httptest.NewRequest(http.MethodPost, "/", io.MultiReader(strings.NewReader(body)))
	request.Header.Set("Content-Encoding", encoding)
	response := httptest.NewRecorder()
	s.limited(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if got, ok := s.readBody(w, r); ok {
			text = string(got)
		}
	})).ServeHTTP(response, request)
	return response.Code, text
}

func TestEncodingsAndSizes(t *testing.T) {
	largest := strings.Repeat(" ", maxBodyBytes)
	for name, test := range map[string]struct {
		encoding, body string
		status         int
		text           string
	}{
		"zipped":           {"gzip", zip(turn), 200, turn},
		"largest":          {"", largest, 200, largest},
		"largest, zipped":  {"GZIP", zip(largest), 200, largest},
		"not zipped":       {"gzip", turn, 400, ""},
		"cut short":        {"gzip", zip(turn)[:20], 400, ""},
		"too large":        {"", largest + " ", 413, ""},
		"unzips too large": {"gzip", zip(largest + " "), 413, ""},
		"another encoding": {"br", turn, 415, ""},
	} {
		status, text := read(New(Config{}), test.encoding, test.body)
		if status != test.status || text != test.text {
			t.Errorf("%s: got %d and %d bytes", name, status, len(text))
		}
	}
}

func TestLargeBodiesTakeTurnsAndSmallOnesPass(t *testing.T) {
	server := New(Config{})
	status := func(size int) int {
		status, _ := read(server, "gzip", zip(strings.Repeat(" ", size)))
		return status
	}
	held := reservation{room: server.room}
	rig.Must(t, held.take(t.Context(), access.Grant{}, largeBodies, maxBodyBytes))
	other := reservation{room: server.room}
	rig.Must(t, other.take(t.Context(), access.Grant{}, largeBodies, maxBodyBytes))
	server.room.patience = time.Millisecond
	rig.Equal(t, status(smallBodyBytes+1), http.StatusTooManyRequests)
	rig.Equal(t, status(smallBodyBytes), http.StatusOK)
	held.shrink(0)
	other.shrink(0)
	server.room.patience = rig.Patience
	rig.Equal(t, status(smallBodyBytes+1), http.StatusOK)
	rig.Equal(t, isFree(server.room, largeBodies), true)
}

func TestSplitNeverPassesOverText(t *testing.T) {
	piece := rapid.SampledFrom([]string{turn, turn, "[", "]", ",", "\n", "\r\n", "{", `"`, " "})
	seeded.Check(t, func(t *rapid.T) {
		body := strings.Join(rapid.SliceOfN(piece, 0, 12).Draw(t, "pieces"), "")
		kept := 0
		for _, text := range split([]byte(body)) {
			kept += strings.Count(string(text), "session_id")
		}
		if kept != strings.Count(body, turn) {
			t.Fatalf("%d events of %q are accounted for", kept, body)
		}
	})
}

func FuzzSplit(f *testing.F) {
	for _, seed := range []string{turn, "[" + turn + "," + turn + "]", "\ufeff" + turn + "\r\n{", "[[]]]", "[1,"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		size := 0
		for _, text := range split(body) {
			size += len(text)
		}
		if size > len(body)+1 {
			t.Errorf("%d bytes became %d", len(body), size)
		}
	})
}
