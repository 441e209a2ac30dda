package stream

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"
)

const byteOrderMark = "\ufeff"

// Security describes TLS and SASL in the terms of a configuration file.
type Security struct {
	TLS               bool   // implied by each of the next four
	CAFile            string // PEM; empty means the system's roots
	CertFile, KeyFile string // PEM, for mutual TLS
	ServerName        string // expected in the brokers' certificates; empty means the host dialled

	Mechanism    string // PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 (implied by a User) or OAUTHBEARER (implied by OAuth)
	User         string
	Password     string
	PasswordFile string // holds the password on one line, and wins over Password
	OAuth        OAuth
}

// Load reads the files and returns the values for Config.TLS and Config.SASL. Either may be nil.
func (s Security) Load() (*tls.Config, sasl.Mechanism, error) {
	config, err := s.loadTLS()
	if err != nil {
		return nil, nil, err
	}
	mechanism, err := s.loadSASL()
	return config, mechanism, err
}

func (s Security) loadTLS() (*tls.Config, error) {
	if !s.TLS && s.CAFile+s.CertFile+s.KeyFile+s.ServerName == "" {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: s.ServerName}
	if s.CAFile != "" {
		roots, err := readText("TLS CA", s.CAFile)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(roots)) {
			return nil, fmt.Errorf("the TLS CA file %s holds no PEM certificate", s.CAFile)
		}
	}
	if s.CertFile == "" && s.KeyFile == "" {
		return config, nil
	}
	if s.CertFile == "" || s.KeyFile == "" {
		return nil, errors.New("mutual TLS needs both a certificate file and a key file")
	}
	certificate, err := readText("TLS certificate", s.CertFile)
	if err != nil {
		return nil, err
	}
	key, err := readText("TLS key", s.KeyFile)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))
	if err != nil {
		return nil, fmt.Errorf("%s and %s must be a PEM certificate and its unencrypted PEM key: %w", s.CertFile, s.KeyFile, err)
	}
	config.Certificates = []tls.Certificate{pair}
	return config, nil
}

func (s Security) loadSASL() (sasl.Mechanism, error) {
	if s.OAuth.given() || strings.EqualFold(s.Mechanism, "OAUTHBEARER") {
		return s.loadBearer()
	}
	if s.Mechanism+s.User+s.Password+s.PasswordFile == "" {
		return nil, nil
	}
	password, err := secretFrom("SASL password", s.PasswordFile, s.Password)
	if err != nil {
		return nil, err
	}
	if s.User == "" || password == "" {
		return nil, errors.New("SASL needs both a user and a password")
	}
	algorithm := scram.SHA512
	switch strings.ToUpper(s.Mechanism) {
	case "PLAIN":
		return plain.Mechanism{Username: s.User, Password: password}, nil
	case "SCRAM-SHA-256":
		algorithm = scram.SHA256
	case "SCRAM-SHA-512", "":
	default:
		return nil, fmt.Errorf("unknown SASL mechanism %q; use PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER", s.Mechanism)
	}
	mechanism, err := scram.Mechanism(algorithm, s.User, password)
	if err != nil {
		// The library's error quotes the password.
		return nil, errors.New("the SASL user or password has a character that SCRAM does not allow")
	}
	return mechanism, nil
}

func (s Security) loadBearer() (sasl.Mechanism, error) {
	if s.User != "" || s.Mechanism != "" && !strings.EqualFold(s.Mechanism, "OAUTHBEARER") {
		return nil, errors.New("give either a SASL user or the source of OAuth tokens, not both")
	}
	b, err := newBearer(s.OAuth)
	if err != nil {
		return nil, err
	}
	return b, nil
}

// secretFrom returns the one line of a file or, if there is no path, the secret that was given.
func secretFrom(what, path, given string) (string, error) {
	if path == "" {
		return given, nil
	}
	text, err := readText(what, path)
	if err != nil {
		return "", err
	}
	secret := strings.Trim(text, "\r\n")
	if secret == "" || strings.ContainsAny(secret, "\r\n\x00") {
		return "", fmt.Errorf("the %s file %s must hold it alone, as one line of UTF-8", what, path)
	}
	return secret, nil
}

func readText(what, path string) (string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("read the %s file: %w", what, err)
	}
	return strings.TrimPrefix(string(data), byteOrderMark), nil
}
