package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/ops"
)

// statusStopped is the exit status of check for work that was stopped. 1 and 2 mean what they do
// for any command, so a script can tell a stop from a question that failed.
const statusStopped = 3

var errStopped = errors.New("the work was stopped")

type checkCmd struct {
	Session string `arg:"" optional:"" help:"A session's id. Without --since, whether it is stopped now."`
	Since   string `env:"-" placeholder:"TIME" help:"Whether anything was stopped from this time on, such as 2026-11-12T09:00:00Z or 2h, even if it has gone on since."`
	KeyID   string `name:"key-id" placeholder:"NAME" help:"Only this key's work. A token that is bound to a key needs none."`
	Tenant  string `placeholder:"NAME" help:"The tenant, unless the token fixes it."`
	URL     string `default:"http://127.0.0.1:8787" help:"A processor's HTTP API. The token, which may be the key's own secret, is in DOOMSTOP_TOKEN."`
	formatFlag
}

func (*checkCmd) Help() string {
	return examples("A stopped agent often ends as if it had finished. This exits with 0 if nothing was stopped, with 3 if something was, and with 1 if it cannot tell.",
		"doomstop check run-42", `began=$(date -u +%FT%TZ); ./nightly-job; doomstop check --since "$began"`)
}

func (c *checkCmd) Run(ctx context.Context, env *environment) error {
	if c.Session == "" && c.Since == "" {
		return errors.New("give a session, or --since")
	}
	report, err := c.ask(ctx)
	if err != nil {
		return fmt.Errorf("cannot tell whether the work was stopped: %w", err)
	}
	if err := c.print(env, report); err != nil {
		return err
	}
	if report.Stopped {
		return errStopped
	}
	return nil
}

func (c *checkCmd) print(env *environment, report *ops.StopReport) error {
	if c.json() {
		return printJSON(env.Stdout, report)
	}
	for _, stop := range report.Stops {
		fmt.Fprintln(env.Stdout, events.Printable(stop.Notice))
	}
	if report.More {
		fmt.Fprintln(env.Stdout, "There were more stops than these.")
	}
	if !report.Stopped {
		fmt.Fprintln(env.Stdout, "Nothing was stopped.")
	}
	return nil
}

func (c *checkCmd) request(ctx context.Context) (*http.Request, error) {
	base, err := url.Parse(strings.TrimSpace(c.URL))
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("--url must be an address such as http://127.0.0.1:8787")
	}
	query := url.Values{}
	for name, value := range map[string]string{"session_id": c.Session, "since": c.Since, "key_id": c.KeyID, "tenant": c.Tenant} {
		if value != "" {
			query.Set(name, value)
		}
	}
	address := base.JoinPath("v1", "stops")
	address.RawQuery = query.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if token := strings.TrimSpace(os.Getenv("DOOMSTOP_TOKEN")); token != "" && err == nil {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	return request, err
}

func (c *checkCmd) ask(ctx context.Context) (*ops.StopReport, error) {
	request, err := c.request(ctx)
	if err != nil {
		return nil, err
	}
	client := http.Client{
		Timeout:       time.Minute,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()

	var answer struct {
		Stopped *bool            `json:"stopped"`
		Stops   []events.Command `json:"stops"`
		More    bool             `json:"more"`
		Error   string           `json:"error"`
	}
	err = json.UnmarshalRead(io.LimitReader(response.Body, 8<<20), &answer)
	switch {
	case err == nil && answer.Error != "":
		return nil, errors.New(answer.Error)
	case err != nil || response.StatusCode != http.StatusOK || answer.Stopped == nil:
		return nil, fmt.Errorf("the answer, with status %d, is not a processor's; --url names its API, and not a gateway", response.StatusCode)
	}
	return &ops.StopReport{Stopped: *answer.Stopped, Stops: answer.Stops, More: answer.More}, nil
}
