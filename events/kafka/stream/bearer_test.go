package stream

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/hashicorp/go-hclog"
)

func login(b *bearer) (string, error) {
	_, message, err := b.Start(context.Background())
	return string(message), err
}

func TestATokenIsRenewedHalfWayAndOutlastsItsSource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, err := newBearer(OAuth{Command: "unused", Extensions: map[string]string{"logicalCluster": "lkc-1"}})
		if err != nil {
			t.Fatal(err)
		}
		issued, down := 0, false
		b.fetch = func(context.Context) (token, error) {
			if down {
				return token{}, errors.New("it is down")
			}
			issued++
			return token{text: fmt.Sprint("t", issued), expires: time.Now().Add(time.Minute)}, nil
		}
		expect := func(after time.Duration, want string) {
			t.Helper()
			time.Sleep(after)
			b.keepFresh(t.Context(), orSilent(nil))
			synctest.Wait()
			message, err := login(b)
			if got := fmt.Sprint(message, err); !strings.Contains(got, want) {
				t.Fatalf("got %q, want %q", got, want)
			}
		}
		expect(0, "n,,\x01auth=Bearer t1\x01logicalCluster=lkc-1\x01\x01")
		expect(29*time.Second, "t1")
		expect(2*time.Second, "t2")
		b.refused()
		expect(renewPause, "t3")
		down = true
		expect(59*time.Second, "t3")
		expect(2*time.Second, "cannot get an OAuth token: it is down")
		down = false
		expect(renewPause, "t4")
	})
}

func TestATokenSourceThatHangsDelaysNoRequestAndIsLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, err := newBearer(OAuth{Command: "unused"})
		if err != nil {
			t.Fatal(err)
		}
		b.held.Store(&heldToken{token: token{text: "old", expires: time.Now().Add(time.Hour)}})
		attempts := 0
		b.fetch = func(ctx context.Context) (token, error) {
			attempts++
			<-ctx.Done()
			return token{}, ctx.Err()
		}
		var logged strings.Builder
		log := hclog.New(&hclog.LoggerOptions{Output: &logged})
		began := time.Now()
		for range 3 {
			if held := b.keepFresh(t.Context(), log); held.text != "old" || time.Since(began) > 0 {
				t.Fatalf("got %q after %s", held.text, time.Since(began))
			}
		}
		time.Sleep(renewTimeout)
		synctest.Wait()
		if text := logged.String(); attempts != 1 || !strings.Contains(text, "not answered yet") || !strings.Contains(text, "cannot renew") {
			t.Fatalf("%d attempts, and the log has %q", attempts, text)
		}
	})
}

func TestTokensComeFromAnEndpointOrACommand(t *testing.T) {
	expires := time.Now().Add(time.Hour).Truncate(time.Second)
	signed, err := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.RegisteredClaims{ExpiresAt: jwt.NewNumericDate(expires)}).SignedString([]byte("key"))
	if err != nil {
		t.Fatal(err)
	}
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if id, secret, _ := r.BasicAuth(); id != "app" || secret != "right" || r.FormValue("scope") != "kafka" {
			http.Error(w, `{"error":"invalid_client","error_description":"hunter2 is wrong"}`, http.StatusUnauthorized)
			return
		}
		fmt.Fprintf(w, `{"access_token":%q}`, signed)
	}))
	defer endpoint.Close()
	for _, c := range []struct {
		oauth OAuth
		want  string
	}{
		{OAuth{TokenURL: endpoint.URL, ClientID: "app", ClientSecret: "right", Scopes: []string{"kafka"}}, signed},
		{OAuth{Command: "echo '" + signed + "'"}, signed},
		{OAuth{TokenURL: endpoint.URL, ClientID: "app", ClientSecret: "hunter2"}, "answered 401"},
		{OAuth{TokenURL: "http://login.example/token", ClientID: "app", ClientSecret: "hunter2"}, "https://"},
		{OAuth{Command: "echo your token is hunter2"}, "the token and nothing else"},
		{OAuth{Command: "sh -c 'echo not logged in >&2; exit 3'"}, "exit status 3: not logged in"},
		{OAuth{Command: "true", TokenURL: endpoint.URL}, "either"},
	} {
		var message string
		b, err := newBearer(c.oauth)
		if err == nil {
			message, err = login(b)
		}
		if got := fmt.Sprint(message, err); !strings.Contains(got, c.want) || strings.Contains(got, "hunter2") {
			t.Errorf("%+v: got %q, want %q", c.oauth, got, c.want)
		}
		if err == nil && !b.held.Load().expires.Equal(expires) {
			t.Errorf("%+v: the token expires at %s", c.oauth, b.held.Load().expires)
		}
	}
}
