package stream_test

import (
	"os"
	"strings"
	"testing"

	"github.com/segmentio/kafka-go/sasl/plain"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/test/child"
	"github.com/doomstop/doomstop/test/kafka"
	"github.com/doomstop/doomstop/test/rig"
)

// savedByWindows returns a copy of a file with a byte-order mark, CRLF and a blank line.
func savedByWindows(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	rig.Must(t, err)
	return rig.File(t, "windows", "\ufeff"+strings.ReplaceAll(string(text)+"\n", "\n", "\r\n"))
}

func TestSecretFiles(t *testing.T) {
	files, err := kafka.WriteCertificates(t.TempDir())
	rig.Must(t, err)
	config, mechanism, err := stream.Security{
		CAFile: savedByWindows(t, files.CAFile), CertFile: savedByWindows(t, files.CertFile), KeyFile: savedByWindows(t, files.KeyFile),
		Mechanism: "plain", User: "u", PasswordFile: savedByWindows(t, rig.File(t, "password", " two words\n")),
	}.Load()
	rig.Must(t, err)
	rig.Equal(t, len(config.Certificates), 1)
	rig.Equal[any](t, mechanism, plain.Mechanism{Username: "u", Password: " two words"})

	for want, security := range map[string]stream.Security{
		"no PEM certificate":     {CAFile: files.KeyFile},
		"read the TLS CA file":   {CAFile: files.CAFile + ".missing"},
		"both a certificate":     {CertFile: files.CertFile},
		"unencrypted PEM key":    {CertFile: files.CertFile, KeyFile: files.ServerFile},
		"both a user":            {User: "u"},
		"one line":               {User: "u", PasswordFile: rig.File(t, "password", "hunter2\nmore")},
		"unknown SASL mechanism": {Mechanism: "GSSAPI", User: "u", Password: "hunter2"},
		"does not allow":         {User: "u", Password: "hunter2\x07"},
	} {
		_, _, err := security.Load()
		rig.Fails(t, err, nil, want)
		rig.Equal(t, strings.Contains(err.Error(), "hunter2"), false)
	}
}

func TestUnreachableIsNotAMissingTopic(t *testing.T) {
	addr, err := child.FreeAddr()
	rig.Must(t, err)
	config := stream.Config{Brokers: []string{addr}}
	_, err = stream.Connect(rig.Context(t), config)
	rig.Fails(t, err, stream.ErrUnreachable, addr)

	c := stream.Open(config)
	defer c.Close()
	_, err = c.Append(rig.Context(t), c.Topics.Events, 0, []stream.Record{{}})
	rig.Fails(t, err, stream.ErrUnreachable, addr)
	rig.Equal(t, stream.Permanent(err), false)
}
