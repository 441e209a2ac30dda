package kafka

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"
)

// ClientPrincipal is who the holder of the client certificate is to a broker.
const ClientPrincipal = "User:CN=client"

// Certificates names the PEM files of a throwaway authority.
type Certificates struct {
	CAFile            string
	ServerFile        string // key and certificate, for 127.0.0.1
	CertFile, KeyFile string // a client's
}

// WriteCertificates makes a new authority in dir.
func WriteCertificates(dir string) (Certificates, error) {
	var (
		authority    *x509.Certificate
		authorityKey *ecdsa.PrivateKey
	)
	// The first certificate signs itself and the others.
	issue := func(name string) (certificate, key []byte, err error) {
		private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		if err != nil {
			return nil, nil, err
		}
		template := &x509.Certificate{
			Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
			NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
			KeyUsage: x509.KeyUsageDigitalSignature, BasicConstraintsValid: true,
		}
		if authority == nil {
			template.IsCA, template.KeyUsage = true, x509.KeyUsageCertSign
			authority, authorityKey = template, private
		}
		if certificate, err = x509.CreateCertificate(rand.Reader, template, authority, private.Public(), authorityKey); err != nil {
			return nil, nil, err
		}
		key, err = x509.MarshalPKCS8PrivateKey(private)
		return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), err
	}
	ca, _, caErr := issue("authority")
	server, serverKey, serverErr := issue("broker")
	client, clientKey, clientErr := issue("client")
	c := Certificates{
		CAFile: filepath.Join(dir, "ca.pem"), ServerFile: filepath.Join(dir, "server.pem"),
		CertFile: filepath.Join(dir, "client.pem"), KeyFile: filepath.Join(dir, "client-key.pem"),
	}
	return c, errors.Join(caErr, serverErr, clientErr,
		os.WriteFile(c.CAFile, ca, 0o600), os.WriteFile(c.ServerFile, append(serverKey, server...), 0o600),
		os.WriteFile(c.CertFile, client, 0o600), os.WriteFile(c.KeyFile, clientKey, 0o600))
}
