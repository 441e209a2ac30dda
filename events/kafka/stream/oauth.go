package stream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"os/exec"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/kballard/go-shellquote"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/doomstop/doomstop/events"
)

// OAuth says where the tokens for OAUTHBEARER come from: a token endpoint, or a command.
type OAuth struct {
	TokenURL         string
	ClientID         string
	ClientSecret     string
	ClientSecretFile string // holds the secret on one line, and wins over ClientSecret
	Scopes           []string

	// Command prints a token. It is split into words as a shell would, and run without one.
	Command string

	// Extensions go to the broker with the token.
	Extensions map[string]string
}

func (o OAuth) given() bool { return o.TokenURL+o.ClientID+o.Command != "" }

// token is an access token. Its expiry is zero if it does not say.
type token struct {
	text    string
	expires time.Time
}

type tokenSource func(context.Context) (token, error)

func (o OAuth) source() (tokenSource, error) {
	if (o.Command == "") == (o.TokenURL == "") {
		return nil, errors.New("OAUTHBEARER needs either a token URL with a client id and secret, or a command that prints a token")
	}
	if o.Command != "" {
		return commandSource(o.Command)
	}
	return o.endpointSource()
}

func (o OAuth) endpointSource() (tokenSource, error) {
	endpoint, err := url.Parse(o.TokenURL)
	if err != nil || endpoint.Scheme != "https" && (endpoint.Scheme != "http" || !isLoopback(endpoint.Hostname())) {
		return nil, errors.New("the OAuth token URL must begin with https://, since it is sent the client's secret")
	}
	secret, err := secretFrom("OAuth client secret", o.ClientSecretFile, o.ClientSecret)
	if err != nil {
		return nil, err
	}
	if o.ClientID == "" || secret == "" {
		return nil, errors.New("an OAuth token URL needs both a client id and a client secret")
	}
	config := &clientcredentials.Config{TokenURL: o.TokenURL, ClientID: o.ClientID, ClientSecret: secret, Scopes: o.Scopes}
	return func(ctx context.Context) (token, error) {
		got, err := config.Token(ctx)
		// The library's error may quote the whole answer.
		if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
			return token{}, fmt.Errorf("%s answered %d %.60q; check the client id, secret and scopes", endpoint.Host, refusal.Response.StatusCode, refusal.ErrorCode)
		}
		if err != nil {
			return token{}, err
		}
		if got.Expiry.IsZero() {
			got.Expiry = claimedExpiry(got.AccessToken)
		}
		return token{text: got.AccessToken, expires: got.Expiry}, nil
	}, nil
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}

func commandSource(command string) (tokenSource, error) {
	words, err := shellquote.Split(command)
	if err != nil || len(words) == 0 {
		return nil, errors.New("the OAuth command is empty, or has an open quote")
	}
	return func(ctx context.Context) (token, error) {
		var complaint bytes.Buffer
		cmd := exec.CommandContext(ctx, words[0], words[1:]...)
		cmd.Stderr = &complaint
		cmd.WaitDelay = time.Second
		output, err := cmd.Output()
		if err != nil {
			return token{}, fmt.Errorf("%s: %w: %.200s", words[0], err, events.Printable(strings.TrimSpace(complaint.String())))
		}
		printed := strings.Fields(string(output))
		if len(printed) != 1 {
			return token{}, fmt.Errorf("%s must print the token and nothing else", words[0])
		}
		return token{text: printed[0], expires: claimedExpiry(printed[0])}, nil
	}, nil
}

// claimedExpiry returns when a token says that it expires, if it is a JWT. The broker verifies it.
func claimedExpiry(text string) time.Time {
	var claims jwt.RegisteredClaims
	if _, _, err := jwt.NewParser().ParseUnverified(text, &claims); err != nil || claims.ExpiresAt == nil {
		return time.Time{}
	}
	return claims.ExpiresAt.Time
}
