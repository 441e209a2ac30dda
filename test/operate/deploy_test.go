package operate_test

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/doomstop/doomstop/test/child"
	"github.com/doomstop/doomstop/test/rig"
)

func output(program string, args ...string) (string, error) {
	text, err := exec.Command(program, args...).CombinedOutput()
	return string(text), err
}

func TestComposeTakesItsFile(t *testing.T) {
	rig.Need(t, "docker-compose")
	text, err := output("docker-compose", "--file", "../../deploy/compose.yaml", "--profile", "setup", "config")
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	rig.Contains(t, text, "processor:", "token:", "context: "+rig.Root(t))
	rig.Equal(t, strings.Count(text, "host_ip: 127.0.0.1"), strings.Count(text, "published:"))
}

func serve(t *testing.T, program string, args ...string) *child.Process {
	var log bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stderr = &log
	process, err := child.Start(cmd)
	rig.Must(t, err)
	t.Cleanup(func() {
		process.Kill()
		if t.Failed() {
			t.Logf("%s:\n%s", program, log.Bytes()[max(0, log.Len()-1000):])
		}
	})
	return process
}

func freeAddr(t *testing.T) string {
	addr, err := child.FreeAddr()
	rig.Must(t, err)
	return addr
}

func signingKey(t *testing.T) (path string) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	rig.Must(t, err)
	block := &pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}
	return rig.File(t, "key.pem", string(pem.EncodeToMemory(block)))
}

// startKubernetes starts an API server on loopback, with no nodes, and returns its kubectl.
func startKubernetes(t *testing.T) func(args ...string) (string, error) {
	rig.Need(t, "etcd", "kube-apiserver", "kubectl")
	dir := t.TempDir()
	store, peer, api := "http://"+freeAddr(t), "http://"+freeAddr(t), freeAddr(t)
	serve(t, "etcd", "--data-dir", filepath.Join(dir, "etcd"), "--listen-client-urls", store, "--advertise-client-urls", store,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer)
	key := signingKey(t)
	_, port, _ := net.SplitHostPort(api)
	server := serve(t, "kube-apiserver", "--etcd-servers", store, "--cert-dir", dir,
		"--bind-address", "127.0.0.1", "--secure-port", port, "--advertise-address", "127.0.0.1", "--endpoint-reconciler-type", "none",
		"--token-auth-file", rig.File(t, "tokens.csv", "secret,tester,1,system:masters\n"),
		"--service-account-issuer", "test", "--service-account-key-file", key, "--service-account-signing-key-file", key)
	kubectl := func(args ...string) (string, error) {
		return output("kubectl", append([]string{"--kubeconfig", os.DevNull, "--cache-dir", dir, "--server", "https://" + api,
			"--certificate-authority", filepath.Join(dir, "apiserver.crt"), "--token", "secret"}, args...)...)
	}
	rig.Eventually(t, "the API server", func() bool {
		if !server.Running() {
			t.Fatal("kube-apiserver has exited")
		}
		_, err := kubectl("get", "--raw", "/readyz")
		return err == nil
	})
	return kubectl
}

func TestKubernetesTakesItsFiles(t *testing.T) {
	t.Parallel()
	kubectl := startKubernetes(t)
	apply := func(path string) (string, error) {
		return kubectl("apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "--filename", path)
	}
	// The strictest standard for pods then warns of any that it would refuse.
	text, err := kubectl("label", "namespace", "default", "pod-security.kubernetes.io/warn=restricted")
	if err == nil {
		text, err = apply("../../deploy/kubernetes")
	}
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	rig.Contains(t, text, "statefulset.apps/doomstop created", "statefulset.apps/doomstop-gateway created", "poddisruptionbudget.policy/doomstop-gateway created")

	good, err := os.ReadFile("../../deploy/kubernetes/processor.yaml")
	rig.Must(t, err)
	for right, wrong := range map[string]string{"replicas:": "replikas:", "runAsNonRoot: true": "runAsNonRoot: false"} {
		text, err := apply(rig.File(t, "wrong.yaml", strings.Replace(string(good), right, wrong, 1)))
		rig.Fails(t, err, nil)
		rig.Contains(t, text, strings.Split(wrong, ":")[0])
	}
}
