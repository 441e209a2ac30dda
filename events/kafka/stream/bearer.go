package stream

import (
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

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"
)

const (
	// unknownLife is assumed for a token that does not say when it expires. Amazon MSK's last 15 minutes.
	unknownLife = 10 * time.Minute
	// renewPause is the least time between two attempts to get a token.
	renewPause   = time.Second
	renewTimeout = 30 * time.Second
)

var errNoToken = errors.New("cannot get an OAuth token")

// bearer is the SASL mechanism OAUTHBEARER, which kafka-go lacks. Nor does kafka-go log in again on
// an open connection, which the broker therefore cuts when its token expires. So a token is renewed
// half-way through its life, and the Cluster then moves to new connections.
type bearer struct {
	fetch      tokenSource
	extensions string

	held     atomic.Pointer[heldToken]
	renewing sync.Mutex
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
	b := &bearer{fetch: fetch}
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
	if !b.held.Load().usable(time.Now()) {
		b.renewing.Lock()
		b.renew(ctx)
		b.renewing.Unlock()
	}
	held := b.held.Load()
	if held.failure != nil && !held.usable(time.Now()) {
		return nil, nil, fmt.Errorf("%w: %v", errNoToken, held.failure) //nolint:errorlint // its cause must not pass for the broker's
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

// keepFresh renews a token that is due, and returns the one to log in with. Only one caller waits
// for that, and the others go on with the old token.
func (b *bearer) keepFresh(ctx context.Context) string {
	if !time.Now().Before(b.held.Load().renewAt) && b.renewing.TryLock() {
		b.renew(ctx)
		b.renewing.Unlock()
	}
	return b.held.Load().text
}

// refused makes the token due, since a broker may refuse one that is near its end.
func (b *bearer) refused() {
	held := b.held.Load()
	if soon := time.Now().Add(renewPause); held.renewAt.After(soon) {
		b.held.CompareAndSwap(held, &heldToken{token: held.token, renewAt: soon})
	}
}

// renew needs the lock. After a failure, the old token serves for as long as it lasts.
func (b *bearer) renew(ctx context.Context) {
	old := b.held.Load()
	if time.Now().Before(old.renewAt) {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), renewTimeout)
	defer cancel()
	fresh, err := b.fetch(ctx)
	now := time.Now()
	if err != nil {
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
	fresh := b.keepFresh(ctx)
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
