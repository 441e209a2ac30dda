package rig

import (
	"context"
	"io"
	"net/http"
	"strings"
)

// Get fetches a page, with a bearer token unless it is empty. The status is 0 if nobody answers.
func Get(url, token string) (status int, body string) {
	return send(context.Background(), &http.Client{Timeout: Patience}, http.MethodGet, url, token, "")
}

// Post is Get for a request with a body.
func Post(ctx context.Context, client *http.Client, url, token, text string) (status int, body string) {
	return send(ctx, client, http.MethodPost, url, token, text)
}

func send(ctx context.Context, client *http.Client, method, url, token, text string) (status int, body string) {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(text))
	if err != nil {
		return 0, err.Error()
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := client.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(answer)
}
