package gateway_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/kafka"
	"github.com/doomstop/doomstop/test/rig"
)

// keepBusy has callers of two keys send requests until stop is called. Each must succeed.
func keepBusy(t *testing.T, g *gateway) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	var answered atomic.Int64
	for _, caller := range [][2]string{{"b", ""}, {"b", `"stream":true,`}, {"z", ""}, {"z", `"stream":true,`}} {
		callers.Go(func() {
			for ctx.Err() == nil {
				if r := g.chat(caller[0], caller[1]); r.status != http.StatusOK && ctx.Err() == nil {
					t.Errorf("key %s got status %d: %s", caller[0], r.status, r.body)
					return
				}
				answered.Add(1)
			}
		})
	}
	t.Cleanup(callers.Wait)
	rig.Eventually(t, "the load to begin", func() bool { return answered.Load() >= 20 })
	return func() {
		cancel()
		callers.Wait()
		t.Logf("%d requests of other keys were answered", answered.Load())
	}
}

// holdStream opens a stream that the upstream keeps waiting.
func holdStream(t *testing.T, g *gateway, key string) io.Reader {
	res, err := g.open(t.Context(), completions, key, ask(`"script":"hold","stream":true,`))
	rig.Must(t, err)
	t.Cleanup(func() { res.Body.Close() })
	rig.Equal(t, res.StatusCode, http.StatusOK)
	return res.Body
}

func TestKeysChangeUnderLoad(t *testing.T) {
	t.Parallel()
	w := newWorld(t, perKey(100_000))
	config := w.configFile(w.upstream.URL+"/base", "  bills_after_hangup: true\n")
	g := w.launchWith(config).ready()
	key := func(args ...string) string {
		return rig.Start(t, nil, slices.Concat([]string{"gateway", "key"}, args, []string{"--config", config})...).Succeeds()
	}

	doomed := holdStream(t, g, "a")
	spared := holdStream(t, g, "c")
	waiting := make(chan reply, 1)
	go func() { waiting <- g.chat("a", `"script":"hold",`) }()
	rig.Eventually(t, "three held requests", func() bool { return w.upstream.holding.Load() == 3 })
	stop := keepBusy(t, g)

	bearer := "Bearer " + strings.TrimSpace(key("--tenant", "acme", "--key-id", "d", "--name", "night shift"))
	rig.Eventually(t, "the new key to work", func() bool { return g.call(completions, "", ask(""), "Authorization", bearer).status == 200 })
	rig.Contains(t, key("list", "--format", "json"), `"name":"night shift","tenant":"acme","key_id":"d"`)

	key("revoke", "a")
	if text, err := io.ReadAll(doomed); err == nil {
		t.Errorf("the revoked key's stream ended as if it were whole: %s", text)
	}
	(<-waiting).expect(t, 401, "revoked")
	g.chat("a", "").expect(t, 401)
	rig.Equal(t, strings.Count(key("list"), "acme"), 3)

	reloads := func() int { return strings.Count(g.Stderr(), "reloaded the config") }
	before := reloads()
	g.Signal(syscall.SIGHUP)
	rig.Eventually(t, "a reload for the signal", func() bool { return reloads() > before })
	rig.Must(t, os.WriteFile(config, []byte("keys: [oops"), 0o600))
	g.AwaitLog("stays in force")
	g.call(completions, "", ask(""), "Authorization", bearer).expect(t, 200)
	g.chat("a", "").expect(t, 401)
	stop()

	rig.Eventually(t, "the upstream to lose the revoked key's requests", func() bool { return w.upstream.holding.Load() == 1 })
	w.upstream.release <- struct{}{}
	text, err := io.ReadAll(spared)
	rig.Must(t, err)
	rig.Contains(t, string(text), "[DONE]")
	g.quiet()
	used := w.events("a", events.Usage)
	if len(used) != 2 || !used[0].Estimated || !used[1].Estimated {
		t.Errorf("the two requests that were cut off were charged as %+v", used)
	}
}

func TestAnUpstreamChangesWithNoRestart(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	config := w.configFile(w.upstream.URL+"/base", "")
	g := w.launchWith(config).ready()
	next := newUpstream(t)
	rig.Must(t, os.Rename(w.configFile(next.URL+"/base", ""), config))
	rig.Eventually(t, "a request to reach the new upstream", func() bool {
		g.chat("a", "").expect(t, 200)
		return next.requests.Load() > 0
	})
}

func TestTLSWithACertificateThatIsReplaced(t *testing.T) {
	t.Parallel()
	w := newWorld(t, perKey(1))
	dir := t.TempDir()
	trustNewCertificate := func() string {
		files, err := kafka.WriteCertificates(dir)
		rig.Must(t, err)
		authority, err := os.ReadFile(files.CAFile)
		rig.Must(t, err)
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(authority)
		w.client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}}
		t.Cleanup(w.client.CloseIdleConnections)
		return files.ServerFile
	}
	pem := trustNewCertificate()
	g := w.launchWith(w.configFile(w.upstream.URL+"/base", ""), "--http-tls-cert", pem, "--http-tls-key", pem).ready()
	rig.Contains(t, g.url, "https://")
	open := holdStream(t, g, "a")

	trustNewCertificate()
	g.ready().chat("a", "").expect(t, 200, "Hello")
	w.upstream.release <- struct{}{}
	text, err := io.ReadAll(open)
	rig.Must(t, err)
	rig.Contains(t, string(text), "[DONE]")
	g.Stop()
	rig.Equal(t, len(w.events("a", events.Usage)), 2)
}
