package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"
	"golang.org/x/time/rate"
)

const (
	// unknownLife is assumed for a token that does not say when it expires. Amazon MSK's last 15 minutes.
	unknownLife = 10 * time.Minute
	// renewPause is the least time between two attempts to get a token.
	renewPause   = time.Second
	renewTimeout = 30 * time.Second
	// slowRenewal is when the log hears of a source that has not answered.
	slowRenewal = 3 * time.Second
)

var errNoToken = errors.New("cannot get an OAuth token")

// bearer is the SASL mechanism OAUTHBEARER, which kafka-go lacks. Nor does kafka-go log in again on
// an open connection, which the broker therefore cuts when its token expires. So a token is renewed
// half-way through its life, and the Cluster then moves to new connections.
type bearer struct {
	fetch      tokenSource
	extensions string

	held atomic.Pointer[heldToken]

	mu       sync.Mutex
	renewing chan struct{} // closed when the renewal that is under way ends; nil if there is none
	warnings rate.Sometimes
}

type heldToken struct {
	token
	renewAt time.Time
	failure error // of the latest attempt to renew it
}

func (h *heldToken) usable(now time.Time) bool { return h.text != "" && now.Before(h.expires) }

func newBearer(o OAuth) (*bearer, error) {
	fetch, err := o.source()
	if err != nil {
		return nil, err
	}
	b := &bearer{fetch: fetch, warnings: rate.Sometimes{Interval: 10 * time.Second}}
	b.held.Store(&heldToken{})
	for _, name := range slices.Sorted(maps.Keys(o.Extensions)) {
		value := o.Extensions[name]
		if name == "auth" || !regexp.MustCompile(`^[A-Za-z]+$`).MatchString(name) || strings.Contains(value, "\x01") {
			return nil, fmt.Errorf("the OAuth extension %q needs a name of letters, other than auth, and a printable value", name)
		}
		b.extensions += name + "=" + value + "\x01"
	}
	return b, nil
}

func (*bearer) Name() string { return "OAUTHBEARER" }

// Start gives the client's one message, as RFC 7628 has it.
func (b *bearer) Start(ctx context.Context) (sasl.StateMachine, []byte, error) {
	held := b.keepFresh(ctx, orSilent(nil))
	if cause := cmp.Or(held.failure, ctx.Err()); cause != nil && !held.usable(time.Now()) {
		return nil, nil, fmt.Errorf("%w: %v", errNoToken, cause) //nolint:errorlint // its cause must not pass for the broker's
	}
	return b, []byte("n,,\x01auth=Bearer " + held.text + "\x01" + b.extensions + "\x01"), nil
}

// Next takes the broker's answer, which is empty unless it refuses.
func (*bearer) Next(_ context.Context, answer []byte) (done bool, response []byte, err error) {
	if len(answer) > 0 {
		return false, nil, kafka.SASLAuthenticationFailed
	}
	return true, nil, nil
}

// keepFresh returns the token to log in with. One that is due is renewed beside the requests, since a
// heartbeat that waited for it could cost a processor its group. Only without a usable one is there a wait.
func (b *bearer) keepFresh(ctx context.Context, log hclog.Logger) *heldToken {
	held := b.held.Load()
	now := time.Now()
	if now.Before(held.renewAt) {
		return held
	}
	renewed := b.beginRenewal(log)
	if held.usable(now) {
		return held
	}
	select {
	case <-renewed:
	case <-ctx.Done():
	}
	return b.held.Load()
}

// beginRenewal joins the renewal that is under way, if there is one. Each ends within renewTimeout.
func (b *bearer) beginRenewal(log hclog.Logger) <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.renewing != nil {
		return b.renewing
	}
	renewed := make(chan struct{})
	b.renewing = renewed
	go func() {
		b.renew(log)
		b.mu.Lock()
		defer b.mu.Unlock()
		b.renewing = nil
		close(renewed)
	}()
	return renewed
}

// refused makes the token due, since a broker may refuse one that is near its end.
func (b *bearer) refused() {
	held := b.held.Load()
	if soon := time.Now().Add(renewPause); held.renewAt.After(soon) {
		b.held.CompareAndSwap(held, &heldToken{token: held.token, renewAt: soon})
	}
}

// renew leaves the old token after a failure, to serve for as long as it lasts.
func (b *bearer) renew(log hclog.Logger) {
	old := b.held.Load()
	if time.Now().Before(old.renewAt) {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), renewTimeout)
	defer cancel()
	slow := time.AfterFunc(slowRenewal, func() {
		log.Warn("the source of OAuth tokens has not answered yet", "waited", slowRenewal, "token_expires", old.expires)
	})
	defer slow.Stop()
	fresh, err := b.fetch(ctx)
	now := time.Now()
	if err != nil {
		if old.usable(now) { // otherwise every request reports it
			b.warnings.Do(func() { log.Warn("cannot renew the OAuth token", "error", err, "token_expires", old.expires) })
		}
		b.held.Store(&heldToken{token: old.token, renewAt: now.Add(renewPause), failure: err})
		return
	}
	if fresh.expires.IsZero() {
		fresh.expires = now.Add(unknownLife)
	}
	b.held.Store(&heldToken{token: fresh, renewAt: now.Add(max(renewPause, fresh.expires.Sub(now)/2))})
}

// relogin moves to new connections once there is a new token.
func (c *Cluster) relogin(ctx context.Context) {
	b, ok := c.config.SASL.(*bearer)
	if !ok {
		return
	}
	fresh := b.keepFresh(ctx, c.log).text
	if used := c.token.Swap(&fresh); used != nil && *used != "" && *used != fresh {
		c.Reconnect()
	}
}

// explainLogin puts a refused login in the user's terms. Once a token has been accepted, a refusal
// is worth another try with a new one.
func (c *Cluster) explainLogin(at string) error {
	b, ok := c.config.SASL.(*bearer)
	if !ok {
		return fmt.Errorf("broker %s refused the login: wrong user or password (%w)", at, brokerError(kafka.SASLAuthenticationFailed))
	}
	b.refused()
	if c.answered.Load() {
		return fmt.Errorf("%w at %s: the broker refused the OAuth token", ErrUnreachable, at)
	}
	return fmt.Errorf("broker %s refused the OAuth token; check its issuer, audience and scopes (%w)", at, brokerError(kafka.SASLAuthenticationFailed))
}
