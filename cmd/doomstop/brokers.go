package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"strings"

	"github.com/hashicorp/go-hclog"

	"github.com/doomstop/doomstop/events/kafka/stream"
)

// secretVariable reads a secret that has no flag, since a command line is visible to every user of
// the machine. A variable that was filled from a file often keeps its line end.
func secretVariable(name string) string { return strings.TrimRight(os.Getenv(name), "\r\n") }

// prefixFlag names one installation on a cluster.
type prefixFlag struct {
	TopicPrefix string `group:"Kafka" default:"doomstop" placeholder:"NAME" help:"Start of every topic and group name (default: ${default})."`
}

func (f prefixFlag) topics() (stream.Topics, error) {
	if !regexp.MustCompile(`^[A-Za-z0-9._-]{0,200}$`).MatchString(f.TopicPrefix) {
		return stream.Topics{}, fmt.Errorf("--topic-prefix %q: Kafka allows up to 200 letters, digits, dots, dashes and underscores", f.TopicPrefix)
	}
	return stream.Names(f.TopicPrefix), nil
}

// brokerFlags is embedded by every command that talks to Kafka.
type brokerFlags struct {
	Brokers []string `group:"Kafka" placeholder:"HOST:PORT" help:"Brokers, separated by commas (default: 127.0.0.1:9092)."`
	prefixFlag

	TLS           bool   `group:"Kafka" name:"tls" help:"Use TLS. Each other --tls flag implies it."`
	TLSCA         string `group:"Kafka" name:"tls-ca" placeholder:"FILE" help:"PEM authorities to trust, in place of the system's."`
	TLSCert       string `group:"Kafka" name:"tls-cert" placeholder:"FILE" help:"PEM client certificate, for mutual TLS."`
	TLSKey        string `group:"Kafka" name:"tls-key" placeholder:"FILE" help:"PEM key of the client certificate."`
	TLSServerName string `group:"Kafka" name:"tls-server-name" placeholder:"HOST" help:"Name in the brokers' certificates, if not their address."`

	SASLMechanism    string `group:"Kafka" name:"sasl-mechanism" placeholder:"NAME" help:"SCRAM-SHA-512 (the default with a user), SCRAM-SHA-256, PLAIN or OAUTHBEARER (the default with an --oauth flag)."`
	SASLUser         string `group:"Kafka" name:"sasl-user" placeholder:"NAME" help:"User to log in as."`
	SASLPasswordFile string `group:"Kafka" name:"sasl-password-file" placeholder:"FILE" help:"File that holds the password. Or put the password in DOOMSTOP_SASL_PASSWORD."`

	OAuthTokenURL         string            `group:"Kafka" name:"oauth-token-url" placeholder:"URL" help:"Get tokens from this endpoint, with client credentials."`
	OAuthClientID         string            `group:"Kafka" name:"oauth-client-id" placeholder:"ID" help:"The client's id."`
	OAuthClientSecretFile string            `group:"Kafka" name:"oauth-client-secret-file" placeholder:"FILE" help:"File that holds the client's secret. Or put the secret in DOOMSTOP_OAUTH_CLIENT_SECRET."`
	OAuthScope            []string          `group:"Kafka" name:"oauth-scope" placeholder:"SCOPE" help:"Scopes to ask for, separated by commas."`
	OAuthCommand          string            `group:"Kafka" name:"oauth-command" placeholder:"COMMAND" help:"Get tokens from a command that prints one, in place of an endpoint."`
	OAuthExtension        map[string]string `group:"Kafka" name:"oauth-extension" placeholder:"NAME=VALUE" help:"Send this to the broker with the token. It may be repeated."`
}

// config checks the flags and reads the files they name.
func (f brokerFlags) config(log hclog.Logger) (stream.Config, error) {
	config := stream.Config{Prefix: f.TopicPrefix, Log: log}
	if _, err := f.topics(); err != nil {
		return config, err
	}
	if f.Brokers == nil {
		f.Brokers = []string{"127.0.0.1:9092"}
	}
	for _, broker := range f.Brokers {
		if broker = strings.TrimSpace(broker); broker == "" {
			continue
		}
		if _, port, err := net.SplitHostPort(broker); err != nil || port == "" || strings.Contains(broker, "/") {
			return config, fmt.Errorf("--brokers: %q is not HOST:PORT, such as kafka:9092", broker)
		}
		config.Brokers = append(config.Brokers, broker)
	}
	if len(config.Brokers) == 0 {
		return config, errors.New("--brokers is empty; give at least one HOST:PORT")
	}
	var err error
	config.TLS, config.SASL, err = f.security().Load()
	if err == nil && config.TLS == nil && config.SASL != nil && !strings.HasPrefix(config.SASL.Name(), "SCRAM") {
		log.Warn("without --tls, SASL " + config.SASL.Name() + " sends its secret in the clear")
	}
	return config, err
}

func (f brokerFlags) security() stream.Security {
	return stream.Security{
		TLS:          f.TLS,
		CAFile:       f.TLSCA,
		CertFile:     f.TLSCert,
		KeyFile:      f.TLSKey,
		ServerName:   f.TLSServerName,
		Mechanism:    f.SASLMechanism,
		User:         f.SASLUser,
		Password:     secretVariable("DOOMSTOP_SASL_PASSWORD"),
		PasswordFile: f.SASLPasswordFile,
		OAuth: stream.OAuth{
			TokenURL:         f.OAuthTokenURL,
			ClientID:         f.OAuthClientID,
			ClientSecret:     secretVariable("DOOMSTOP_OAUTH_CLIENT_SECRET"),
			ClientSecretFile: f.OAuthClientSecretFile,
			Scopes:           f.OAuthScope,
			Command:          f.OAuthCommand,
			Extensions:       f.OAuthExtension,
		},
	}
}

func (f brokerFlags) connect(ctx context.Context, log hclog.Logger) (*stream.Cluster, error) {
	config, err := f.config(log)
	if err != nil {
		return nil, err
	}
	return stream.Connect(ctx, config)
}
