package console

import (
	"context"
	"errors"
	"html/template"
	"net/http"
	"net/url"

	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/processor/server/access"
	"github.com/doomstop/doomstop/processor/server/operator"
)

func (c *Console) handleKeys() {
	c.handle("GET /keys", access.Admins, c.keys)
	c.handle("GET /new-key", access.Admins, c.newKeyForm)
	c.handle("POST /new-key", access.Admins, submitKeyForm(c.newKeyForm, c.createKey))
	c.handle("GET /limit-key", access.Admins, c.limitKeyForm)
	c.handle("POST /limit-key", access.Admins, submitKeyForm(c.limitKeyForm, c.limitKey))
	c.handle("GET /revoke-key", access.Admins, c.revokeKeyForm)
	c.handle("POST /revoke-key", access.Admins, submitKeyForm(c.revokeKeyForm, c.revokeKey))
}

type keysPage struct {
	ops.KeyPage
	Filter              url.Values
	FirstPage, NextPage template.URL
}

func (c *Console) keys(ctx context.Context, q *operator.Request, _ *http.Request) (*page, error) {
	found, err := c.Keys(ctx, q)
	body := keysPage{KeyPage: found, Filter: q.Values}
	if q.Text("cursor") != "" {
		body.FirstPage = relink("keys", q.Values, "cursor", "")
	}
	if found.Next != "" {
		body.NextPage = relink("keys", q.Values, "cursor", found.Next)
	}
	return &page{Template: "keys", Title: "Keys", Section: "keys", Body: body}, err
}

// A keyForm holds what was typed, and what is wrong with it.
type keyForm struct {
	Typed        url.Values
	Why, Problem string
	Key          *ops.Key // that is to be revoked
}

func (keyForm) Resets() []escrow.Reset { return escrow.Resets() }

func keyFormPage(name, title string, q *operator.Request, key *ops.Key) *page {
	return &page{Template: name, Title: title, Section: "keys", Body: &keyForm{Typed: q.Values, Key: key}}
}

// submitKeyForm shows the form again for a fault that the person can mend.
func submitKeyForm(form, act handler) handler {
	return func(ctx context.Context, q *operator.Request, r *http.Request) (*page, error) {
		done, fault := act(ctx, q, r)
		if !errors.Is(fault, ops.ErrInvalid) {
			return done, fault
		}
		q.Err = nil
		again, err := form(ctx, q, r)
		if err != nil {
			return nil, err
		}
		body := again.Body.(*keyForm)
		body.Why = q.Text("why")
		body.Problem = sentence(fault.Error())
		again.Status = http.StatusBadRequest
		return again, nil
	}
}

func (c *Console) newKeyForm(_ context.Context, q *operator.Request, _ *http.Request) (*page, error) {
	q.Tenant() // refuses another's
	return keyFormPage("new-key", "Make a key", q, nil), q.Err
}

// createKey answers with the secret itself, since an address that held it would be logged.
func (c *Console) createKey(ctx context.Context, q *operator.Request, _ *http.Request) (*page, error) {
	made, err := c.CreateKey(ctx, q)
	return &page{Template: "made-key", Title: "Your new key", Section: "keys", Body: made}, err
}

func (c *Console) limitKeyForm(_ context.Context, q *operator.Request, _ *http.Request) (*page, error) {
	q.Tenant() // refuses another's
	return keyFormPage("limit-key", "Limit a key", q, nil), q.Err
}

func (c *Console) limitKey(ctx context.Context, q *operator.Request, _ *http.Request) (*page, error) {
	if q.Bool("none") { // the fields still show the limit that is to go
		q.Values.Del("limit_usd")
		q.Values.Del("limit_reset")
		q.Values.Del("timezone")
	}
	_, err := c.LimitKey(ctx, q)
	return &page{Redirect: link("keys", "tenant", q.Tenant(), "key_id", q.Text("key_id"), "done", "limit-key")}, err
}

func (c *Console) revokeKeyForm(ctx context.Context, q *operator.Request, _ *http.Request) (*page, error) {
	tenant := q.Tenant()
	id := q.Text("id")
	if q.Err != nil {
		return nil, q.Err
	}
	key, err := c.Service.FindKey(ctx, tenant, id)
	return keyFormPage("revoke-key", "Revoke a key", q, key), err
}

func (c *Console) revokeKey(ctx context.Context, q *operator.Request, _ *http.Request) (*page, error) {
	_, err := c.RevokeKey(ctx, q, q.Text("id"))
	return &page{Redirect: link("keys", "done", "revoke-key")}, err
}
