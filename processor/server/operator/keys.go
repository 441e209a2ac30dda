package operator

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/processor/keys"
	"github.com/doomstop/doomstop/processor/ops"
)

// CreateKey makes the key that a request describes. A tenant's admin makes them in that tenant alone.
func (c Config) CreateKey(ctx context.Context, q *Request) (*ops.MadeKey, error) {
	actor := q.Actor()
	key := keys.Key{
		Name:       strings.TrimSpace(q.Text("name")),
		Role:       keys.Role(q.Text("role")),
		Tenant:     strings.TrimSpace(q.Tenant()),
		KeyID:      strings.TrimSpace(q.Text("key_id")),
		Content:    q.Bool("content"),
		Unattended: q.Bool("unattended"),
		Models:     q.models(),
		Expires: parse(q, "expires_at", func(text string) (time.Time, error) {
			return ops.ParseExpiry(text, c.Service.Now())
		}, "a time such as 2027-03-01T09:00:00Z, a date, or a span such as 90m or 30d"),
	}
	if !q.Grant.Operator {
		key.Tenant = q.Grant.Tenant
		if key.Role == keys.Operator {
			q.fail(http.StatusForbidden, "only an operator may make an operator's key")
		}
	}
	budget := q.keyBudget()
	if q.Err != nil {
		return nil, q.Err
	}
	return c.Service.CreateKey(ctx, actor, key, budget)
}

// models takes a list, or names with commas between.
func (q *Request) models() (models []string) {
	listed := strings.Join(q.Values["models"], ",")
	if listed == "" {
		return nil
	}
	for model := range strings.SplitSeq(listed, ",") {
		models = append(models, strings.TrimSpace(model))
	}
	return models
}

func (q *Request) keyBudget() escrow.KeyBudget {
	var limit *events.Money
	if q.given("limit_usd") {
		limit = new(q.Money("limit_usd"))
	}
	budget, err := ops.NewKeyBudget(limit, q.Text("limit_reset"), strings.TrimSpace(q.Text("timezone")))
	if err != nil {
		q.fail(http.StatusBadRequest, "%v", err)
	}
	return budget
}

// LimitKey sets the budget that a key id has of its own, or with none takes it away.
func (c Config) LimitKey(ctx context.Context, q *Request) (*ops.KeyBudget, error) {
	actor := q.Actor()
	account := events.Account{Tenant: q.Tenant(), KeyID: q.Text("key_id")}
	budget := q.keyBudget()
	if budget.Limits() == q.Bool("none") {
		q.fail(http.StatusBadRequest, "give either limit_usd, or none to take the limit away")
	}
	if q.Err != nil {
		return nil, q.Err
	}
	return c.Service.LimitKey(ctx, actor, account, budget)
}

// RevokeKey ends a key.
func (c Config) RevokeKey(ctx context.Context, q *Request, id string) (*ops.Key, error) {
	actor := q.Actor()
	tenant := q.Tenant()
	if q.Err != nil {
		return nil, q.Err
	}
	return c.Service.RevokeKey(ctx, actor, tenant, id)
}

// Keys returns the page of keys that a request names.
func (c Config) Keys(ctx context.Context, q *Request) (ops.KeyPage, error) {
	filter := ops.KeyFilter{Tenant: q.Tenant(), KeyID: q.Text("key_id"), Ended: q.Bool("all")}
	limit := q.limit()
	cursor := q.Text("cursor")
	if q.Err != nil {
		return ops.KeyPage{}, q.Err
	}
	return c.Service.Keys(ctx, filter, limit, cursor)
}

func (c Config) listKeys(ctx context.Context, q *Request, _ *http.Request) (any, error) {
	return c.Keys(ctx, q)
}

func (c Config) createKey(ctx context.Context, q *Request, _ *http.Request) (any, error) {
	q.Only("tenant", "key_id", "why", "role", "name", "limit_usd", "limit_reset", "timezone", "expires_at", "models", "unattended", "content")
	return c.CreateKey(ctx, q)
}

func (c Config) limitKey(ctx context.Context, q *Request, _ *http.Request) (any, error) {
	q.Only("tenant", "key_id", "why", "limit_usd", "limit_reset", "timezone", "none")
	budget, err := c.LimitKey(ctx, q)
	return struct {
		Budget *ops.KeyBudget `json:"budget,omitzero"`
	}{budget}, err
}

func (c Config) revokeKey(ctx context.Context, q *Request, r *http.Request) (any, error) {
	q.Only("tenant", "why")
	return c.RevokeKey(ctx, q, r.PathValue("id"))
}
