package httpd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"
)

// A Certificate is a server's, from files that may be replaced while it runs. Nil means no TLS.
type Certificate struct {
	certFile, keyFile string
	current           atomic.Pointer[tls.Certificate]
}

// LoadCertificate reads a PEM certificate chain and its key. It returns nil if neither is named.
func LoadCertificate(certFile, keyFile string) (*Certificate, error) {
	if certFile == "" && keyFile == "" {
		return nil, nil
	}
	if certFile == "" || keyFile == "" {
		return nil, errors.New("--http-tls-cert and --http-tls-key go together; give both")
	}
	c := &Certificate{certFile: certFile, keyFile: keyFile}
	return c, c.load()
}

func (c *Certificate) load() error {
	pair, err := tls.LoadX509KeyPair(c.certFile, c.keyFile)
	if err != nil {
		return fmt.Errorf("the certificate %s with the key %s: %w", c.certFile, c.keyFile, err)
	}
	c.current.Store(&pair)
	return nil
}

// Secure returns a listener that speaks TLS, or the same one if there is no certificate.
func (c *Certificate) Secure(listener net.Listener) net.Listener {
	if c == nil {
		return listener
	}
	return tls.NewListener(listener, &tls.Config{
		MinVersion:     tls.VersionTLS12,
		NextProtos:     []string{"h2", "http/1.1"},
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.current.Load(), nil },
	})
}

// URL is the address of a server on a listener from Secure.
func (c *Certificate) URL(listener net.Listener) string {
	if c == nil {
		return "http://" + listener.Addr().String()
	}
	return "https://" + listener.Addr().String()
}

// Watch gives new connections the latest certificate, until ctx ends.
func (c *Certificate) Watch(ctx context.Context, log hclog.Logger) {
	if c != nil {
		Watch(ctx, log, "the certificate", c.load, c.certFile, c.keyFile)
	}
}
