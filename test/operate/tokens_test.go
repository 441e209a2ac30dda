package operate_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/doomstop/doomstop/test/kafka"
	"github.com/doomstop/doomstop/test/rig"
)

// send returns nil if nobody answers.
func send(ctx context.Context, method, url, token, body string) *http.Response {
	request, _ := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+token)
	response, _ := http.DefaultClient.Do(request)
	return response
}

// postEvent returns the status, or 0.
func postEvent(ctx context.Context, url, token string) int {
	response := send(ctx, http.MethodPost, url+"/v1/events", token, `{"type":"turn","session_id":"s"}`)
	if response == nil {
		return 0
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	return response.StatusCode
}

func TestTokensChangeUnderLoadAndDisturbNoOther(t *testing.T) {
	r := rig.New(t)
	file := filepath.Join(t.TempDir(), "tokens.yaml")
	create := func(name string) string {
		return strings.TrimSpace(r.Run("token", "--tokens", file, "--tenant", "acme", "--name", name))
	}
	steady := create("steady")
	leaving := create("leaving")
	processor := r.Processor(t.TempDir(), "--tokens", file)
	url := processor.URL()
	gets := func(token string, status int) {
		t.Helper()
		rig.Eventually(t, http.StatusText(status), func() bool { return postEvent(t.Context(), url, token) == status })
	}
	gets(steady, http.StatusOK)

	var over atomic.Bool
	var load sync.WaitGroup
	defer load.Wait()
	defer over.Store(true)
	for range 2 {
		load.Go(func() {
			for !over.Load() {
				if status := postEvent(t.Context(), url, steady); status != http.StatusOK {
					t.Errorf("the steady token got %d", status)
					return
				}
			}
		})
	}
	follow := func(token string) (ended chan struct{}) {
		ended = make(chan struct{})
		response := send(t.Context(), http.MethodGet, url+"/v1/commands", token, "")
		rig.Equal(t, response.StatusCode, http.StatusOK)
		go func() {
			defer close(ended)
			defer response.Body.Close()
			_, _ = io.Copy(io.Discard, response.Body)
		}()
		return ended
	}
	steadyStream := follow(steady)
	leavingStream := follow(leaving)

	added := create("added")
	gets(added, http.StatusOK)
	r.Run("token", "revoke", "leaving", "--tokens", file)
	gets(leaving, http.StatusUnauthorized)
	select {
	case <-leavingStream:
	case <-rig.Context(t).Done():
		t.Fatal("the revoked token's stream is still open")
	}
	list := r.Run("token", "list", "--tokens", file)
	rig.Contains(t, list, "steady", "added", "acme")
	rig.Equal(t, strings.Contains(list, "leaving") || strings.Contains(list, "dst_"), false)

	reloads := func() int { return strings.Count(processor.Stderr(), "reloaded the tokens") }
	rig.Eventually(t, "a change in the log", func() bool { return reloads() > 0 })
	before := reloads()
	processor.Signal(syscall.SIGHUP)
	rig.Eventually(t, "SIGHUP to reload", func() bool { return reloads() > before })

	rig.Must(t, os.WriteFile(file, []byte("tokens: [{"), 0o600))
	processor.AwaitLog("cannot reload the tokens; what was loaded before stays in force")
	rig.Equal(t, postEvent(t.Context(), url, added), http.StatusOK)
	rig.Equal(t, postEvent(t.Context(), url, leaving), http.StatusUnauthorized)
	select {
	case <-steadyStream:
		t.Error("the steady token's stream was ended")
	default:
	}
}

func TestACertificateIsReplacedWithoutARestart(t *testing.T) {
	pem := filepath.Join(t.TempDir(), "server.pem")
	// issue writes a certificate of a new authority, and returns a client that trusts only that.
	issue := func() *http.Client {
		files, err := kafka.WriteCertificates(t.TempDir())
		rig.Must(t, err)
		rig.Must(t, os.Rename(files.ServerFile, pem))
		authority, err := os.ReadFile(files.CAFile)
		rig.Must(t, err)
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(authority)
		return &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true, ForceAttemptHTTP2: true}}
	}
	first := issue()
	processor := rig.New(t).Processor(t.TempDir(), "--http-tls-cert", pem, "--http-tls-key", pem)
	processor.AwaitLog("url=https://")
	url := regexp.MustCompile(`https://[\d.:]+`).FindString(processor.Stderr())
	serves := func(client *http.Client) bool {
		response, err := client.Get(url + "/v1/commands")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		return response.StatusCode == http.StatusOK
	}
	rig.Eventually(t, "the first certificate", func() bool { return serves(first) })

	second := issue()
	rig.Eventually(t, "the second certificate", func() bool { return serves(second) })
	rig.Equal(t, serves(first), false)

	rig.Must(t, os.WriteFile(pem, []byte("half a file"), 0o600))
	processor.AwaitLog("cannot reload the certificate")
	rig.Equal(t, serves(second), true)
}
