package doomstop

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/go-json-experiment/json"
	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/emitter"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/view"
)

const (
	connections   = 4
	maxRetryAfter = 60 // seconds
	// postTimeout is well past the server's patience, so that a batch is not resent while it may still land.
	postTimeout = 15 * time.Second
)

// A link is a client's way to the HTTP API. Answers come by the stream of commands, so that
// one session's wait never delays another's events; only without it does a POST wait for them.
type link struct {
	client    *Client
	base      *url.URL
	token     string
	http      *http.Client
	streaming atomic.Bool
	notBefore atomic.Int64 // in Unix milliseconds, from Retry-After
	cursor    string       // owned by follow
}

func newLink(client *Client, address, token string) (*link, error) {
	base, err := url.Parse(address)
	if err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Host == "" {
		return nil, errors.New("doomstop: the URL must look like http://127.0.0.1:8787")
	}
	return &link{client: client, base: base, token: strings.TrimSpace(token), http: &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: connections},
		// Following a redirect would turn a POST into a GET, and lose its events.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

func (l *link) destination() emitter.Destination {
	return emitter.Destination{Partitions: func(context.Context) (int, error) { return connections, nil }, Append: l.post}
}

func (l *link) request(ctx context.Context, method, path string, query url.Values, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, l.base.JoinPath(path).String()+"?"+query.Encode(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/jsonl")
	}
	if l.token != "" {
		request.Header.Set("Authorization", "Bearer "+l.token)
	}
	return l.http.Do(request)
}

type reply struct {
	Error    string        `json:"error"`
	Accepted int           `json:"accepted"`
	Unknown  []string      `json:"unknown"`
	Commands []*view.Entry `json:"commands"`
}

func readReply(response *http.Response) (r reply, err error) {
	err = json.UnmarshalRead(io.LimitReader(response.Body, 16<<20), &r)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("doomstop answered %s: %s", response.Status, events.Printable(r.Error))
	}
	return r, err
}

func (l *link) post(ctx context.Context, _ int, records []stream.Record) (int64, error) {
	select {
	case <-time.After(time.Until(time.UnixMilli(l.notBefore.Load()))):
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	var body []byte
	for _, record := range records {
		body = append(append(body, record.Value...), '\n')
	}
	var wait time.Duration
	if !l.streaming.Load() {
		wait = min(l.client.config.AwaitTimeout, 30*time.Second)
	}
	ctx, cancel := context.WithTimeout(ctx, postTimeout+wait)
	defer cancel()
	response, err := l.request(ctx, http.MethodPost, "v1/events", url.Values{"wait_ms": {strconv.FormatInt(wait.Milliseconds(), 10)}}, body)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusTooManyRequests {
		seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
		l.notBefore.Store(time.Now().Add(time.Duration(min(seconds, maxRetryAfter)) * time.Second).UnixMilli())
	}
	r, err := readReply(response)
	l.apply(r.Commands...)
	if r.Accepted == len(records) {
		l.vouch(records, r.Unknown)
	}
	// Any other refusal, such as of a token, is the server's to mend, and the events keep.
	if response.StatusCode == http.StatusBadRequest || response.StatusCode == http.StatusRequestEntityTooLarge {
		return 0, backoff.Permanent(err)
	}
	return 0, err
}

// vouch tells the view that a reply has brought all that is in force for the records' agents.
func (l *link) vouch(records []stream.Record, unknown []string) {
	var subjects []view.Subject
	for _, record := range records {
		session := string(record.Key)
		if !slices.Contains(unknown, session) {
			agent := gjson.GetBytes(record.Value, "agent_id").String()
			subjects = append(subjects, view.Subject{Tenant: l.client.tenant(), SessionID: session, AgentID: agent})
		}
	}
	l.client.view.Vouch(subjects...)
}

// apply files commands under the tenant that sessions ask for: with a token, only the server knows its name.
func (l *link) apply(entries ...*view.Entry) {
	for _, e := range entries {
		if e != nil {
			e.Tenant = l.client.tenant()
			l.client.view.Apply(e)
		}
	}
}

// follow reads the stream of commands until ctx ends. One that worked is resumed without the pause of earlier failures.
func (l *link) follow(ctx context.Context) error {
	for ctx.Err() == nil {
		_ = stream.Retry(ctx, l.client.config.Log, "read commands", func() error {
			began := time.Now()
			err := l.listen(ctx)
			if l.streaming.Swap(false) && time.Since(began) > time.Second {
				return nil
			}
			return err
		})
	}
	return nil
}

func (l *link) listen(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(silenceLimit, cancel)
	defer silence.Stop()
	response, err := l.request(ctx, http.MethodGet, "v1/commands",
		url.Values{"tenant": {l.client.config.Tenant}, "answers": {l.client.prefix}, "cursor": {l.cursor}}, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		_, err := readReply(response)
		return err
	}
	lines := bufio.NewScanner(response.Body)
	id := l.cursor
	for lines.Scan() {
		silence.Reset(silenceLimit)
		switch field, value, _ := strings.Cut(lines.Text(), ": "); field {
		case "id":
			id = value
		case "data":
			entry := new(view.Entry)
			if err := json.Unmarshal([]byte(value), entry); err != nil {
				return fmt.Errorf("unreadable command: %w", err)
			}
			switch entry.Kind {
			case events.KindCommand:
				l.apply(entry)
			case "reset":
				l.client.view.Reset()
				id = ""
			case "ready":
				l.streaming.Store(true)
				l.client.view.Heard(time.Now())
			}
			l.cursor = id
		}
	}
	return cmp.Or(lines.Err(), io.ErrUnexpectedEOF)
}
