package e2e_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/test/child"
	"github.com/doomstop/doomstop/test/kafka"
	"github.com/doomstop/doomstop/test/outside"
	"github.com/doomstop/doomstop/test/rig"
)

func TestEmitRunTail(t *testing.T) {
	w := newWorld(t)
	processor, tail := w.start(""), w.Start("tail")
	tail.AwaitLog("following")
	file := rig.File(t, "events.jsonl", strings.Join(append([]string{"{oops"}, loop("s\u202e", 1, 6)...), "\r\n"))
	w.Start("emit", file).Fails("events.jsonl:1: invalid JSON")
	w.expect("s\u202e", ladder)
	rig.Eventually(t, "the alert", func() bool { return strings.Contains(tail.Stdout(), "alert session_stopped firing") })
	tail.Stop()
	processor.Stop()
	rig.Contains(t, tail.Stdout(), `default/s\u202e step 3 fetch: block repeat_failing`)
	if all := w.Run("tail", "--no-follow", "--format", "json") + processor.Stderr(); strings.Contains(all, "private") || strings.Contains(all, "\u202e") {
		t.Errorf("content or a control character got out:\n%s", all)
	}
}

func TestCommandsMayStartInAnyOrder(t *testing.T) {
	if broker.Secure() {
		t.Skip("no role may create topics")
	}
	t.Parallel()
	w := &world{broker.Bare(t), t, t.TempDir()}
	tail := w.Start("tail")
	tail.AwaitLog("following")
	w.Run("emit", rig.File(t, "events.jsonl", strings.Join(loop("s", 1, 6), "\n")))
	w.start("")
	rig.Eventually(t, "the stop", func() bool { return strings.Contains(tail.Stdout(), "step 6 fetch: stop") })
}

func TestTheCorpusGivesTheSameCommandsLiveAsReplayed(t *testing.T) {
	files := outside.Corpus(t)
	w := newWorld(t)
	w.start("")
	w.Run(append([]string{"emit"}, files...)...)
	w.Settle()
	w.expectLiveIDs(w.Run(append([]string{"replay", "--format", "json"}, files...)...))
}

func TestKcatWithItsOwnPartitioner(t *testing.T) {
	rig.Need(t, "kcat")
	w := newWorld(t)
	w.start("")
	var input strings.Builder
	for n := range 10 {
		for _, line := range loop(fmt.Sprint("s", n), 1, 6) {
			fmt.Fprintf(&input, "s%d\t%s\n", n, line)
		}
	}
	args := []string{"-P", "-b", broker.Addrs[0], "-t", w.Topics.Events, "-K", "\t"}
	if broker.Secure() { // Kafka 4 refuses the SCRAM of Debian 12's kcat
		args = append(args, "-X", "security.protocol=SASL_SSL", "-X", "ssl.ca.location="+broker.Apache.CAFile,
			"-X", "sasl.mechanism=PLAIN", "-X", "sasl.username=runtime", "-X", "sasl.password="+rig.Password("runtime"))
	}
	kcat := exec.CommandContext(rig.Context(t), "kcat", args...)
	kcat.Stdin = strings.NewReader(input.String())
	if output, err := kcat.CombinedOutput(); err != nil {
		t.Fatalf("kcat: %v\n%s", err, output)
	}
	for n := range 10 {
		w.expect(fmt.Sprint("s", n), ladder)
	}
	forwarded := 0
	for p := range partitions {
		w.Each(w.Topics.Events, p, func(r *stream.Record) { forwarded += len(r.Headers) })
	}
	if forwarded == 0 {
		t.Error("kcat misplaced nothing, so forwarding was not tried")
	}
}

func TestTransactionsAndCodecs(t *testing.T) {
	w := newWorld(t)
	w.start("")
	producer := w.Producer(w.Topics.Events, stream.Home("s", partitions), w.Prefix)
	for i, codec := range []kafkago.Compression{0, kafkago.Gzip, kafkago.Snappy, kafkago.Lz4, kafkago.Zstd, 0} {
		producer.Codec = codec
		producer.Send(`{"type":"usage","session_id":"s","step":99,"cost_usd":1000}`)
		producer.End(false)
		producer.Send(loop("s", i+1, i+1)...)
		producer.End(true)
	}
	rig.Eventually(t, "the last marker", func() bool { commands, _ := w.Control(); return len(commands) >= 5 })
	w.expect("s", ladder)
}

func TestBadRecordsBecomeDeadLetters(t *testing.T) {
	w := newWorld(t)
	processor := w.start("session_ttl: 1h")
	w.Publish(loop("s", 1, 2)...)
	const call = `{"type":"tool_call","session_id":"s","step":1,"tool":"t","arguments":`
	records := []stream.Record{{Headers: []stream.Header{{Key: "doomstop-admin", Value: []byte("1:0:guess")}}}}
	for _, value := range []string{"\xff\xfe", call + `"` + strings.Repeat("private", 160_000) + `"}`, call + strings.Repeat("[", 100_000),
		`{"type":"usage","session_id":"s","step":1,"cost_usd":-1}`, `{"type":"usage","session_id":"s","step":1,"time":"2099-01-01T00:00:00Z"}`} {
		records = append(records, stream.Record{Value: []byte(value)})
	}
	rig.Must(t, w.Cluster.Publish(rig.Context(t), w.Topics.Events, stream.Home("s", partitions), records))
	w.Publish(loop("s", 3, 6)...)
	w.expect("s", ladder)
	dead := rig.Start(t, w.Env("auditor"), "tail", "--dead", "--no-follow").Succeeds()
	rig.Contains(t, dead, "no such entry", `"value_base64":"//4="`, "the limit is 1 MiB", "nested more than 64", "must not be negative", `"offset":7`)
	if strings.Count(dead, "\n") != 5 || strings.Contains(processor.Stderr(), "private") {
		t.Errorf("%d dead letters, and the log has:\n%s", strings.Count(dead, "\n"), processor.Stderr())
	}
}

func TestAnUnreachableBrokerIsCalledThat(t *testing.T) {
	addr, err := child.FreeAddr()
	rig.Must(t, err)
	for _, args := range [][]string{{"run", "--data-dir", t.TempDir(), "--http", "off"}, {"tail"}, {"emit", "-"}, {"replay"}, {"policy", "show"}} {
		rig.Start(t, []string{"DOOMSTOP_BROKERS=" + addr}, args...).Fails("Kafka is unreachable at " + addr)
	}
}

func TestLogins(t *testing.T) {
	if !broker.Secure() || broker.Apache.TokenURL != "" {
		t.Skip("needs DOOMSTOP_TEST_BROKER=apache-secure")
	}
	w := newWorld(t)
	tail := func(env ...string) *rig.Process {
		return rig.Start(t, append(w.Env("runtime"), env...), "tail", "--no-follow")
	}
	password := "DOOMSTOP_SASL_PASSWORD_FILE=" + rig.File(t, "password", rig.Password("runtime")+"\r\n")
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		tail("DOOMSTOP_SASL_MECHANISM="+mechanism, "DOOMSTOP_SASL_PASSWORD=", password).Succeeds()
		tail("DOOMSTOP_SASL_MECHANISM="+mechanism, "DOOMSTOP_SASL_PASSWORD=guess").Fails("wrong user or password")
	}
	tail("DOOMSTOP_TLS_CA=", "DOOMSTOP_TLS=true").Fails("certificate that is not trusted")
	rig.Start(t, w.Env("runtime"), "policy", "apply", rig.File(t, "policy.yaml", "")).Fails("not authorized")

	cluster := broker.Apache
	w.Allow(kafka.ClientPrincipal, topics.Roles(w.Topics)[0].ACLs)
	mutual := []string{"DOOMSTOP_BROKERS=" + cluster.MutualAddrs[0], "DOOMSTOP_SASL_USER=", "DOOMSTOP_SASL_PASSWORD="}
	tail(append(mutual, "DOOMSTOP_TLS_CERT="+cluster.CertFile, "DOOMSTOP_TLS_KEY="+cluster.KeyFile)...).Succeeds()
	tail(mutual...).Fails()
}
