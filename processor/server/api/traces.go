package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"slices"

	"github.com/doomstop/doomstop/events/importers/otlp"
	"github.com/doomstop/doomstop/processor/server/access"
)

// A traceReceiver takes OTLP exports. Nothing waits for a verdict: a span is sent after its call.
type traceReceiver struct {
	*Server
	traces *sharedTraces
}

func (s *Server) traceReceiver() http.Handler {
	return &traceReceiver{Server: s, traces: newSharedTraces(s.Cluster)}
}

func (s *traceReceiver) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	contentType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	encoding, known := otlp.EncodingOf(contentType)
	if !known {
		access.Refuse(w, http.StatusUnsupportedMediaType, "send traces as application/x-protobuf or application/json")
		return
	}
	body, ok := s.readBodyOf(exportBody, w, r)
	if !ok {
		return
	}
	export := otlp.Export{MaxCalls: maxEvents}
	switch err := export.Add(encoding, body); {
	case errors.Is(err, otlp.ErrTooMany):
		encoding.Refuse(w, http.StatusRequestEntityTooLarge, exportBody.tooLarge)
		return
	case err != nil:
		encoding.Refuse(w, http.StatusBadRequest, err.Error())
		return
	}
	if !s.ready(w, r) {
		return
	}
	grant := access.From(r.Context())
	foreign := export.RejectTenants(func(tenant string) bool { return !grant.Sees(tenant) }, errForeign)

	texts, err := s.eventsOf(r.Context(), grant, &export)
	if err != nil {
		s.unavailable(w, err)
		encoding.Refuse(w, http.StatusServiceUnavailable, "Kafka cannot be reached; try again")
		return
	}
	if foreign > 0 && len(texts) == 0 {
		encoding.Refuse(w, http.StatusForbidden, errForeign.Error())
		return
	}
	rejected, cause := export.Rejected, export.Cause
	export = otlp.Export{} // the room that is given back must be free
	ticketOf(r).shrink(sizeOf(texts))
	// One span makes several events.
	for chunk := range slices.Chunk(texts, maxEvents) {
		out, ok := s.ingest(w, r, submission{texts: chunk})
		if !ok {
			return
		}
		if out.status == http.StatusServiceUnavailable {
			encoding.Refuse(w, out.status, "Kafka did not acknowledge every span; send them again")
			return
		}
		for _, refused := range out.Rejected {
			rejected++
			cause = cmp.Or(cause, errors.New(refused.Error))
		}
	}
	encoding.Accept(w, rejected, cause)
}

// traceScope keeps each sender from moving the spans of those whom it does not see.
func traceScope(grant access.Grant) string {
	if grant.KeyID == "" {
		return grant.Tenant
	}
	return grant.Tenant + "\x00" + grant.KeyID
}

func sizeOf(texts [][]byte) (bytes int64) {
	for _, text := range texts {
		bytes += int64(len(text))
	}
	return bytes
}

// eventsOf returns the events of an export as JSON, with their content left out.
func (s *traceReceiver) eventsOf(ctx context.Context, grant access.Grant, export *otlp.Export) ([][]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, s.Patience)
	defer cancel()
	placements, err := s.traces.place(ctx, traceScope(grant), export.Placements())
	if err != nil {
		return nil, fmt.Errorf("finding the sessions of traces: %w", err)
	}
	var texts [][]byte
	for e := range export.Events(placements) {
		// Spans name a key in many ways and nobody reads the reply, so refusing them would only lose spend.
		e.KeyID = cmp.Or(grant.KeyID, e.KeyID)
		e.Conceal()
		text, err := e.Encode()
		if err != nil {
			return nil, err
		}
		texts = append(texts, text)
	}
	return texts, nil
}
