package api

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/processor/server/access"
)

const (
	defaultWaitMS = 250
	maxWaitMS     = 30_000
)

func (s *Server) postEvents(w http.ResponseWriter, r *http.Request) {
	wait, err := strconv.Atoi(cmp.Or(r.URL.Query().Get("wait_ms"), strconv.Itoa(defaultWaitMS)))
	if err != nil || wait < 0 || wait > maxWaitMS {
		access.Refuse(w, http.StatusBadRequest, fmt.Sprintf("wait_ms must be a whole number from 0 to %d", maxWaitMS))
		return
	}
	body, ok := s.readBody(w, r)
	if !ok {
		return
	}
	if len(body) == 0 {
		access.Refuse(w, http.StatusBadRequest, "the body is empty; send one event, an array of them, or one on each line")
		return
	}
	out, ok := s.ingest(w, r, submission{texts: split(body), obeys: true, wait: time.Duration(wait) * time.Millisecond})
	if !ok {
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(out.status)
	_ = json.MarshalWrite(w, out, jsontext.AllowInvalidUTF8(true)) // fails only if the caller has gone
}
