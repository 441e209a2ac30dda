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

	Mechanism    string // PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512; with a User, empty means the last
	User         string
	Password     string
	PasswordFile string // holds the password on one line, and wins over Password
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
	if s.Mechanism+s.User+s.Password+s.PasswordFile == "" {
		return nil, nil
	}
	if s.PasswordFile != "" {
		text, err := readText("SASL password", s.PasswordFile)
		if err != nil {
			return nil, err
		}
		s.Password = strings.Trim(text, "\r\n")
		if s.Password == "" || strings.ContainsAny(s.Password, "\r\n\x00") {
			return nil, fmt.Errorf("the SASL password file %s must hold the password alone, as one line of UTF-8", s.PasswordFile)
		}
	}
	if s.User == "" || s.Password == "" {
		return nil, errors.New("SASL needs both a user and a password")
	}
	algorithm := scram.SHA512
	switch strings.ToUpper(s.Mechanism) {
	case "PLAIN":
		return plain.Mechanism{Username: s.User, Password: s.Password}, nil
	case "SCRAM-SHA-256":
		algorithm = scram.SHA256
	case "SCRAM-SHA-512", "":
	default:
		return nil, fmt.Errorf("unknown SASL mechanism %q; use PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512", s.Mechanism)
	}
	mechanism, err := scram.Mechanism(algorithm, s.User, s.Password)
	if err != nil {
		// The library's error quotes the password.
		return nil, errors.New("the SASL user or password has a character that SCRAM does not allow")
	}
	return mechanism, nil
}

func readText(what, path string) (string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("read the %s file: %w", what, err)
	}
	return strings.TrimPrefix(string(data), byteOrderMark), nil
}
