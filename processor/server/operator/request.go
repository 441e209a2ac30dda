package operator

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/links"
	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/processor/policy/admin"
	"github.com/doomstop/doomstop/processor/server/access"
)

const maxBodyBytes = 64 << 10

// A Request is the parameters of a question or an action, for the API and the console alike. Its
// methods return a zero value for a bad parameter, and leave the first such fault in Err.
type Request struct {
	Grant  access.Grant
	Values url.Values
	Err    error

	// fromForm says that a person typed it and reads its faults, who sees labels and no names of parameters.
	fromForm bool
	once     admin.Once
	// unquoted names the parameters that JSON gave as a number, true or false.
	unquoted []string
}

// refusal is a fault of the request, with its HTTP status.
type refusal struct {
	status int
	text   string
}

func (r refusal) Error() string { return r.text }

func (r refusal) Is(kind error) bool {
	return kind == ops.ErrInvalid && r.status == http.StatusBadRequest
}

// Read takes parameters from the query and, for an action, from a body of JSON or of form fields.
// It returns an error, beside the request, if the caller may not make it. A key that is bound to a
// key id always has that as the parameter key_id.
func Read(guard *access.Guard, who access.Who, r *http.Request) (*Request, error) {
	return read(guard, who, r, false)
}

// ReadForm is Read for the console. It drops the spaces around what a person typed.
func ReadForm(guard *access.Guard, who access.Who, r *http.Request) (*Request, error) {
	return read(guard, who, r, true)
}

func read(guard *access.Guard, who access.Who, r *http.Request, fromForm bool) (*Request, error) {
	q := &Request{Grant: access.From(r.Context()), Values: url.Values{}, fromForm: fromForm}
	err := who.Admits(q.Grant)
	if err == nil && r.Method == http.MethodPost {
		err = guard.MayAct(r)
	}
	if err != nil {
		return q, refusal{status: http.StatusForbidden, text: err.Error()}
	}
	q.addForm(r.URL.RawQuery)
	if r.Method == http.MethodPost {
		q.addBody(r.Body)
		q.readKey(r)
	}
	if fromForm {
		q.trim()
	}
	if bound := q.Grant.KeyID; bound != "" {
		if asked := q.Values.Get("key_id"); asked != "" && asked != bound {
			return q, refusal{status: http.StatusForbidden, text: "the key is bound to another key id"}
		}
		q.Values.Set("key_id", bound)
	}
	return q, nil
}

func (q *Request) trim() {
	if q.Values.Has(links.Exact) {
		q.Values.Del(links.Exact)
		return
	}
	for _, given := range q.Values {
		for i := range given {
			given[i] = strings.TrimSpace(given[i])
		}
	}
}

func (q *Request) fail(status int, format string, args ...any) {
	if q.Err == nil {
		q.Err = refusal{status: status, text: fmt.Sprintf(format, args...)}
	}
}

func (q *Request) addForm(encoded string) {
	values, err := url.ParseQuery(encoded)
	if err != nil {
		q.fail(http.StatusBadRequest, "the parameters cannot be read: %v", err)
	}
	for name, given := range values {
		if !isList(name) && len(slices.Compact(slices.Clone(given))) > 1 {
			q.fail(http.StatusBadRequest, "%.40q is given twice", name)
		}
	}
	maps.Copy(q.Values, values)
}

// addBody goes by the body itself, since curl -d calls JSON a form.
func (q *Request) addBody(body io.Reader) {
	text, err := io.ReadAll(io.LimitReader(body, maxBodyBytes+1))
	if err != nil {
		q.fail(http.StatusBadRequest, "the body did not arrive whole")
		return
	}
	if len(text) > maxBodyBytes {
		q.fail(http.StatusRequestEntityTooLarge, "the body is larger than %d KiB", maxBodyBytes>>10)
		return
	}
	text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff")))
	if !bytes.HasPrefix(text, []byte("{")) {
		q.addForm(string(text))
		return
	}
	var members map[string]jsontext.Value
	if err := json.Unmarshal(text, &members); err != nil {
		q.fail(http.StatusBadRequest, "the body is not a JSON object: %v", err)
		return
	}
	for name, value := range members {
		switch value.Kind() {
		case 'n':
		case '"':
			unquoted, _ := jsontext.AppendUnquote(nil, value) // it has been read once already
			q.Values.Set(name, string(unquoted))
		case '{', '[':
			q.addList(name, value)
		default:
			q.Values.Set(name, string(value))
			q.unquoted = append(q.unquoted, name)
		}
	}
}

// isList reports whether a parameter has several values. A form repeats it, or puts commas between.
func isList(name string) bool { return name == stopsParameter || name == "models" || name == "state" }

func (q *Request) addList(name string, value jsontext.Value) {
	var items []string
	switch {
	case !isList(name):
		q.fail(http.StatusBadRequest, "%.40s must be text, a number, true or false", name)
	case json.Unmarshal(value, &items) != nil || slices.Contains(items, ""):
		q.fail(http.StatusBadRequest, "%s must be a list of names", name)
	}
	q.Values.Set(name, strings.Join(items, ","))
}

// label is what the caller calls a parameter.
func (q *Request) label(name string) string {
	switch {
	case !q.fromForm:
		return name
	case strings.HasSuffix(name, "_usd"):
		return "the amount"
	case name == "q":
		return "the search"
	case name == "why":
		return "the reason"
	case name == "since" || name == "until":
		return "the time"
	}
	return "the " + strings.ReplaceAll(strings.TrimSuffix(name, "_id"), "_", " ")
}

// Only refuses any parameter but those named: a misspelt one would widen an action. A "by" is
// passed over, since the token says who acts.
func (q *Request) Only(names ...string) {
	for _, name := range slices.Sorted(maps.Keys(q.Values)) {
		if !slices.Contains(names, name) && name != "by" {
			q.fail(http.StatusBadRequest, "there is no parameter %.40q here; use %s", name, strings.Join(names, ", "))
		}
	}
}

// Text returns a parameter, or "".
func (q *Request) Text(name string) string {
	text := q.Values.Get(name)
	if !utf8.ValidString(text) || slices.Contains(q.unquoted, name) {
		q.fail(http.StatusBadRequest, "%s is not UTF-8 text", q.label(name))
		return ""
	}
	return text
}

func (q *Request) given(name string) bool { return strings.TrimSpace(q.Values.Get(name)) != "" }

func parse[T any](q *Request, name string, parser func(string) (T, error), expected string) (value T) {
	if !q.given(name) {
		return value
	}
	value, err := parser(strings.TrimSpace(q.Values.Get(name)))
	if err != nil {
		q.fail(http.StatusBadRequest, "%s must be %s", q.label(name), expected)
	}
	return value
}

// Bool returns a parameter that is true or false.
func (q *Request) Bool(name string) bool { return parse(q, name, strconv.ParseBool, "true or false") }

// limit returns how many rows are asked for, or 0 for the default.
func (q *Request) limit() int {
	limit := parse(q, "limit", strconv.Atoi, "a whole number")
	if limit < 1 && q.given("limit") {
		q.fail(http.StatusBadRequest, "%s must be 1 or more", q.label("limit"))
	}
	return limit
}

// Money returns a parameter in dollars.
func (q *Request) Money(name string) events.Money {
	return parse(q, name, func(text string) (events.Money, error) {
		var typed ops.Dollars
		err := typed.UnmarshalText([]byte(text))
		return events.Money(typed), err
	}, "an amount in dollars that is not negative, such as 20, $2.50 or 1,000")
}

// Time returns a parameter that is a time, or a span before now.
func (q *Request) Time(name string, now time.Time) time.Time {
	return parse(q, name, func(text string) (time.Time, error) {
		return ops.ParseTime(text, now)
	}, "a time such as 2026-11-12T09:00:00Z, a date, or a span such as 90m or 7d")
}

// Tenant returns the tenant that the request is limited to, or "" for all.
func (q *Request) Tenant() string {
	tenant, allowed := q.Grant.Narrow(q.Text("tenant"))
	if !allowed {
		q.fail(http.StatusForbidden, "the key is another tenant's")
	}
	return tenant
}

// Sees reports whether the request may see a session of its tenant.
func (q *Request) Sees(s *ops.Session) bool { return q.Grant.KeyID == "" || s.IsOnlyOf(q.Grant.KeyID) }

// Content reports whether arguments and outputs are asked for.
func (q *Request) Content() bool {
	asked := q.Bool("content")
	if asked && !q.Grant.Content {
		q.fail(http.StatusForbidden, "arguments and errors need an operator's or an admin's key, or one that was made with --content")
	}
	return asked
}

// Actor is the token's holder, with the reason given.
func (q *Request) Actor() ops.Actor {
	return ops.Actor{By: q.Grant.Name, Why: q.Text("why"), Once: q.once}
}

// Account returns the tenant and key that the request is limited to.
func (q *Request) Account() events.Account {
	return events.Account{Tenant: q.Tenant(), KeyID: q.Text("key_id")}
}

// SessionList returns the filter and the page of a list of sessions.
func (q *Request) SessionList() (ops.SessionFilter, ops.Paging) {
	filter := ops.SessionFilter{
		Tenant: q.Tenant(),
		KeyID:  q.Text("key_id"),
		Model:  q.Text("model"),
		Tool:   q.Text("tool"),
		Search: strings.TrimSpace(q.Text("q")),
		Shadow: q.Bool("shadow"),

		OnlyKey: q.Grant.KeyID != "",
	}
	for state := range strings.SplitSeq(strings.Join(q.Values["state"], ","), ",") {
		switch state {
		case "":
		case "all":
			filter.States = append(filter.States, ops.States()...)
		default:
			filter.States = append(filter.States, ops.State(state))
		}
	}
	return filter, ops.Paging{
		Order:  ops.Order(q.Text("sort")),
		Limit:  q.limit(),
		Cursor: q.Text("cursor"),
	}
}

const stopsParameter = "stops"

// NamedStops returns the ids of the stops that a resume is limited to. It is nil without the
// parameter, and empty if that names none.
func (q *Request) NamedStops() []string {
	if !q.Values.Has(stopsParameter) {
		return nil
	}
	listed := strings.ReplaceAll(strings.Join(q.Values[stopsParameter], ","), ",", " ")
	return append([]string{}, strings.Fields(listed)...)
}

// Stops is the filter of a list of sessions, narrowed to the stops that one tool caused.
func (q *Request) Stops(tool string, now time.Time) ops.SessionFilter {
	if tool == "" {
		q.fail(http.StatusBadRequest, "the tool's name is empty")
	}
	filter, _ := q.SessionList()
	filter.Tool = tool
	filter.WithStop = true
	filter.Since = q.Time("since", now)
	return filter
}

// explain returns an error's HTTP status, and words that the asker may see. Kafka's own errors
// name brokers, so they are only for the log.
func explain(r *http.Request, err error) (status int, text string) {
	var refused refusal
	switch {
	case errors.As(err, &refused):
		return refused.status, refused.text
	case errors.Is(err, ops.ErrInvalid):
		return http.StatusBadRequest, err.Error()
	case errors.Is(err, ops.ErrNotFound):
		return http.StatusNotFound, err.Error()
	case errors.Is(err, ops.ErrAmbiguous) || errors.Is(err, ops.ErrConflict):
		return http.StatusConflict, err.Error()
	case errors.Is(err, ops.ErrKeyReused):
		return http.StatusUnprocessableEntity, err.Error()
	case errors.Is(err, ops.ErrUnanswered):
		return http.StatusServiceUnavailable, err.Error()
	case r.Method == http.MethodPost:
		return http.StatusServiceUnavailable, "Kafka did not answer in time; the action may have been recorded, so look before you repeat it"
	}
	return http.StatusServiceUnavailable, "Kafka cannot be read; try again"
}
