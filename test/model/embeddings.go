package model

import (
	"errors"
	"io"
	"net/http"

	"github.com/tidwall/gjson"
)

func (m *Model) embed(w http.ResponseWriter, in *http.Request) {
	body, err := io.ReadAll(in.Body)
	if err != nil {
		return
	}
	r := &Request{API: Embeddings, Path: in.URL.Path, Header: in.Header, Body: string(body), Status: http.StatusOK}
	r.Model = gjson.Get(r.Body, "model").String()
	r.Usage.Input = tokensIn(gjson.Get(r.Body, "input").Raw)
	price, known := m.price(r.Model)
	if !known || gjson.Get(r.Body, "max_tokens").Exists() {
		r.Status = http.StatusBadRequest
		r.Fault = errors.New("the model does not embed, or takes no cap")
	} else {
		r.Cost = price.of(r.Usage)
	}
	m.mu.Lock()
	m.requests = append(m.requests, r)
	m.mu.Unlock()
	if r.Fault != nil {
		writeJSON(w, r.Status, chat{}.failure(r.Status, r.Fault.Error()))
		return
	}

	var data []object
	for i := range gjson.Get(r.Body, "input").Array() {
		data = append(data, object{"object": "embedding", "index": i, "embedding": []float64{0.6, 0.8}})
	}
	usage := object{"prompt_tokens": r.Usage.Input, "total_tokens": r.Usage.Input}
	writeJSON(w, r.Status, object{"object": "list", "model": r.Model, "data": data, "usage": usage})
}
