package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/doomstop/doomstop/clients/gateway/ledger"
	"github.com/doomstop/doomstop/clients/gateway/wire"
	"github.com/doomstop/doomstop/events"
)

// alertEvery is the least time between two reports that one key met one limit.
const alertEvery = 10 * time.Second

// A refusal is an answer of the gateway's own.
type refusal struct {
	wire.Refusal
	retry bool
}

func refuse(status int, kind, format string, args ...any) *refusal {
	return &refusal{Refusal: wire.Refusal{Status: status, Kind: kind, Message: "doomstop: " + fmt.Sprintf(format, args...)}}
}

// temporary marks a refusal that is worth retrying.
func (r *refusal) temporary() *refusal {
	r.retry = true
	return r
}

func abandoned() *refusal {
	return refuse(http.StatusBadGateway, "abandoned", "the request was abandoned").temporary()
}

func (c *caller) refuse(r *refusal) {
	c.g.metrics.requests.WithLabelValues(r.Kind).Inc()
	header := c.w.Header()
	header.Set("Content-Type", "application/json")
	header.Set("X-Content-Type-Options", "nosniff")
	status := r.Status
	if r.retry {
		header.Set("Retry-After", "1")
	} else {
		header.Set("X-Should-Retry", "false")
		if program := c.config.known.Program(c.r.Header); program != nil && c.r.Method == http.MethodPost {
			status = cmp.Or(program.RefusalStatus, status)
			if program.RetriesText != "" {
				r.hide(c.config.known.Regexp(program.RetriesText))
			}
		}
	}
	c.writeStatus(status)
	c.write(c.api.ErrorBody(r.Refusal))
}

// hide is for a program that retries any error whose text holds something, such as the digits 500
// in $0.325008. An invisible word joiner breaks that up in the message, and the fields that hold it
// are left out.
func (r *refusal) hide(retried *regexp.Regexp) {
	breakUp := func(text string) string {
		return retried.ReplaceAllStringFunc(text, func(found string) string {
			return strings.Join(strings.Split(found, ""), "\u2060")
		})
	}
	r.Message = breakUp(r.Message)
	maps.DeleteFunc(r.Metadata, func(_ string, value any) bool {
		text := fmt.Sprint(value)
		return breakUp(text) != text
	})
}

// limitSource names the kind of account whose budget refused a request.
func limitSource(account events.Account) string {
	switch {
	case account.Model != "":
		return "doomstop_model_limit"
	case account.Shared:
		return "doomstop_team_limit"
	case account.KeyID == "":
		return "doomstop_tenant_limit"
	}
	return "doomstop_key_limit"
}

// unreserved explains why the ledger would not reserve a worst case.
func (x *exchange) unreserved(err error, worst events.Money) *refusal {
	var short *ledger.Shortfall
	switch {
	case errors.Is(err, ledger.ErrJournal):
		x.g.log.Error("a request was refused", "error", err)
		return refuse(http.StatusServiceUnavailable, "unavailable", "%v", ledger.ErrJournal).temporary()
	case errors.Is(err, ledger.ErrBusy):
		return refuse(http.StatusServiceUnavailable, "budget_busy", "this request could cost %s; %v", worst.USD(), err).temporary()
	case !errors.As(err, &short):
		return refuse(http.StatusServiceUnavailable, "unavailable", "%v", err).temporary()
	}
	source := limitSource(short.Account)
	var resets any
	remedy := "Ask an operator for more credit."
	if short.Remaining > 0 {
		remedy = "Lower the output cap, or ask an operator for more credit."
	}
	if short.Account.Model != "" {
		remedy += " This limit does not apply to other models."
	}
	if !short.Resets.IsZero() {
		resets = short.Resets.UTC().Format(time.RFC3339)
		remedy += fmt.Sprintf(" The limit resets at %s.", resets)
	}
	if short.Held > 0 {
		remedy += fmt.Sprintf(" Another %s is held for replies whose cost is not known, as after a crash or a cut stream. "+
			"An operator can free it with `doomstop budget release %s`.", short.Held.USD(), strings.Join(short.HeldBy, "` and `doomstop budget release "))
	}
	cost, left := worst.USD(), short.Remaining.USD()
	if cost == left { // rounding has hidden why it does not fit
		cost, left = "$"+worst.String(), "$"+short.Remaining.String()
	}
	r := refuse(http.StatusPaymentRequired, "budget_exhausted", "this request could cost %s, and %s has %s left of %s. %s",
		cost, short.Account.Who(), left, short.Limit.USD(), remedy)
	r.Metadata = map[string]any{
		"limit_source":  source,
		"limit_usd":     short.Limit,
		"remaining_usd": short.Remaining,
		"reserved_usd":  short.Reserved,
		"held_usd":      short.Held,
		"required_usd":  worst,
		"limit_reset":   short.Reset.Every(),
		"resets_at":     resets,
	}
	if x.g.alertDue(alertKey{x.key, source}) {
		x.reportLimit(wire.Failure{Status: http.StatusPaymentRequired, Message: r.Message, LimitSource: source})
	}
	return r
}

type alertKey struct {
	key    events.Account
	source string
}

func (g *Gateway) alertDue(key alertKey) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if time.Since(g.alerted[key]) < alertEvery {
		return false
	}
	g.alerted[key] = time.Now()
	return true
}

// reportLimit has the fleet fold raise provider_limit.
func (x *exchange) reportLimit(failure wire.Failure) {
	e := x.event(events.ProviderError, newID())
	e.Status = events.Status(fmt.Sprint(failure.Status))
	e.LimitSource = identifier(failure.LimitSource)
	e.Message = fmt.Sprintf("%.500s", failure.Message)
	x.g.emit(e)
}
