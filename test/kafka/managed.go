package kafka

import (
	"context"
	_ "embed"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

//go:embed ManagedPolicy.java
var managedPolicy []byte

// TokenLife is how long a managed cluster's tokens last. It cuts a connection once its token has expired.
const TokenLife = 10 * time.Second

// manage builds the topic policy, and starts the token endpoint.
func (c *Cluster) manage(ctx context.Context) error {
	source := filepath.Join(c.dir, "ManagedPolicy.java")
	if err := os.WriteFile(source, managedPolicy, 0o600); err != nil {
		return err
	}
	if output, err := exec.CommandContext(ctx, "javac", "-proc:none", "-cp", c.classPath(), source).CombinedOutput(); err != nil {
		return fmt.Errorf("compile the topic policy: %w\n%s", err, output)
	}
	c.issuer = httptest.NewServer(http.HandlerFunc(c.issue))
	c.TokenURL = c.issuer.URL
	return nil
}

// issue answers a request for a token with a user's name and password as the client's credentials.
func (c *Cluster) issue(w http.ResponseWriter, r *http.Request) {
	user, password, _ := r.BasicAuth()
	if password == "" || c.options.Users[user] != password {
		http.Error(w, "unknown client", http.StatusUnauthorized)
		return
	}
	now := time.Now()
	claims := jwt.RegisteredClaims{Subject: user, IssuedAt: jwt.NewNumericDate(now), ExpiresAt: jwt.NewNumericDate(now.Add(TokenLife))}
	// Kafka's default validator takes unsigned tokens, and checks their times.
	token, err := jwt.NewWithClaims(jwt.SigningMethodNone, claims).SignedString(jwt.UnsafeAllowNoneSignatureType)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"access_token":%q,"token_type":"Bearer","expires_in":%d}`, token, int(TokenLife.Seconds()))
}

func managedSettings() map[string]string {
	const oauth = "listener.name.client.oauthbearer."
	return map[string]string{
		"create.topic.policy.class.name":               "ManagedPolicy",
		"listener.name.client.sasl.enabled.mechanisms": "OAUTHBEARER,PLAIN",
		oauth + "connections.max.reauth.ms":            "3600000",
		oauth + "sasl.jaas.config":                     `org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";`,
	}
}
