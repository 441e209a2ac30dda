package events_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events"
)

// A leak is a text with a credential between « and ». In it, each of §, ¶ and ¤ stands for eight
// random characters, so that no scanner takes this file for a leak.
var leaks = []string{
	"export OPENAI_API_KEY=«sk-proj-§§-§_§»", "${KEY:-«sk-ant-api03-§§§»}", "«sk-or-v1-¤¤¤¤».",
	"gh auth login --with-token «ghp_§§§§abcd»", "«github_pat_§§_§§§»", "«glpat-§§abcd»", "id «AKIA¶¶»,", "?key=«AIza§§§§abc»&q=1",
	"«xoxb-1234-5678-§§»", "https://«hooks.slack.com/services/T¶/B¶/§§»", "«sk_live_§§§»:", "«hf_§§§§ab»", "«npm_§§§§abcd»",
	"jwt «eyJ§§.eyJ§§.§-§».", "q=Bearer%20«ghp_§§§§»", "\x1b[31m«ghp_§§§§»\x1b[0m", "send Bearer «§§§» along",
	"-----BEGIN RSA PRIVATE KEY-----\n«§§§§§§§§\n§§§§+/§§§\nab==»\n-----END RSA PRIVATE KEY-----\n",
	"1\t-----BEGIN OPENSSH PRIVATE KEY-----\r\n2\t«§§§§§§\r\n3\t§§§§§§»\r\n[cut short]",
	"-----BEGIN PGP PRIVATE KEY BLOCK-----\nVersion: 2\n\n«§§§§§§\n=abcd»\n-----END PGP PRIVATE KEY BLOCK-----",
	`curl -H "Authorization: Bearer «§»" x`, "curl -H 'authorization:Basic «§==»'", "X-Api-Key: «§»\r\n", "x-goog-api-key: «¤»",
	`{"headers": {"Proxy-Authorization": "«§§»"}}`, `{"X-Auth-Token": ["«§»"]}`, `headers['PRIVATE-TOKEN'] = '«§»'`,
	`-H "X-Api-Key: «swordfish»" -H "Api-Key: «§»"`, "Authorization: Bearer «swordfish» or Bearer «§§»", "DEPLOY_TOKEN=«¤¤¤» make",
	"Cookie: «id=§; theme=dark»\nHost: x", "AWS_SECRET_ACCESS_KEY=«§§/§+§» aws s3 ls", `{"client_secret":"«§§§»"}`,
	"psql postgres://app:«§»@db:5432/x", "redis://:«p@§»@cache", "s3://id:«x§/§»@bucket/key", "https://«¤¤¤¤»@example.com/repo",
	"https://«ghp_§§§§»:«x-oauth-basic»@example.com", "jdbc:mysql://db/x?user=a&password=«§é»&ssl=1",
}

var harmless = []string{
	"pip install sk-learn-compatible-estimators", "task-0123456789abcdef0123", "npm_config_registry=x", "ASIA PACIFIC", "hf_hub_download(repo)",
	`curl -H "Authorization: Bearer $TOKEN"`, `{"Authorization": f"Bearer {token}"}`, "Authorization: Bearer <token>", "Authorization: required.",
	`{"Authorization": auth_header, "x-api-key": null}`, `api_key = os.environ["OPENAI_API_KEY"]`, "access_token=self.oauth2_client.token",
	"cookie = jar.get(name)", "http://localhost:3000/@vite/client", "ssh://git@example.com:22/x", "http://[::1]:80/a@b",
	"postgres://app:${PASSWORD}@db", "docker://alpine:edge@sha256:0123", "cursor eyJvZmZzZXQiOjEwMCwibGltaXQiOjUwLCJxIjoiYWJjIn0",
	`if pem.startswith("-----BEGIN PRIVATE KEY-----") and pem.endswith("-----END PRIVATE KEY-----"):`,
	"-----BEGIN PUBLIC KEY-----\nMIIBIjANBgkqhkiG9w0BAQEFAAOCAQ8AMIIBCgKCAQEA\n-----END PUBLIC KEY-----",
	"Authorization: failed for the user", "next_page_token=CiAKGjBpNDd2Nmp2Zml2cXRwYjBpOXA",
	"commit 3f786850e387550fdab836ed7e6dc881de23001b", `C:\new\table`, "é 😀 \u2028 <&>",
}

var (
	marked    = regexp.MustCompile(`(?s)«.*?»`)
	redaction = regexp.MustCompile(`\[redacted-[0-9a-f]{12}\]`)
	wildcard  = regexp.MustCompile(`[§¶¤]`)
)

// fill returns a text, and the same with "#" for each credential.
func fill(random *rand.Rand, template string) (text, rest string) {
	template = wildcard.ReplaceAllStringFunc(template, func(kind string) string {
		return fmt.Sprintf(map[string]string{"§": "Z7%06x", "¶": "Z7%06X", "¤": "a7%06x"}[kind], random.IntN(1<<24))
	})
	return strings.NewReplacer("«", "", "»", "").Replace(template), marked.ReplaceAllString(template, "#")
}

func quoteText(text string) string {
	quoted, _ := jsontext.AppendQuote(nil, text)
	return string(quoted)
}

// respell quotes text with escapes that it does not need.
func respell(random *rand.Rand, text string) string {
	out := `"`
	for _, r := range text {
		switch {
		case r == '/' && random.IntN(2) == 0:
			out += `\/`
		case r == '😀' && random.IntN(2) == 0:
			out += `\ud83d\ude00`
		case r < 0x10000 && random.IntN(6) == 0:
			out += fmt.Sprintf(`\u%04X`, r)
		default:
			quoted := quoteText(string(r))
			out += quoted[1 : len(quoted)-1]
		}
	}
	return out + `"`
}

func redactedCall(session, arguments string) string {
	e := events.Event{SessionID: session, Arguments: []byte(arguments)}
	e.Redact()
	return string(e.Arguments)
}

func TestRedactReplacesCredentialsAndNoOtherByte(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	wrappers := []func(string) string{
		quoteText,
		func(s string) string {
			return `{ "a\u00e9": "\ud83d \/ ` + "\xff" + `", "command" : [1.0, ` + quoteText(s) + `]}`
		},
		func(s string) string { return `"\ud83d\ud83d\ude00 \udc00\u00e9 ` + "\xff\xe2\x82 " + quoteText(s)[1:] },
		func(s string) string { return quoteText(`{"command":` + quoteText(s) + `}`) },
		func(s string) string { return `{"run":` + quoteText("echo "+quoteText(quoteText(s))) + `}` },
		func(s string) string { return `{` + quoteText(s) + `:"as a name"}` },
	}
	for _, template := range append(leaks, harmless...) {
		for _, wrap := range wrappers {
			text, rest := fill(random, template)
			got := redactedCall("s", wrap(text))
			if redaction.ReplaceAllString(got, "#") != wrap(rest) {
				t.Errorf("got  %s\nwant %s", got, wrap(rest))
			}
		}
	}
}

func TestRedactKeepsEqualCallsEqualAndOthersApart(t *testing.T) {
	identity := func(session, arguments string) string {
		return string(events.Canonical(nil, []byte(redactedCall(session, arguments))))
	}
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 2))
		template := harmless[random.IntN(len(harmless))] + " " + leaks[random.IntN(len(leaks))]
		text, _ := fill(random, template)
		other, _ := fill(random, template)
		key, _ := fill(random, "§")
		plain := fmt.Sprintf(`{"X-Api-Key":%q,"run":%s}`, key, quoteText(text))
		odd := fmt.Sprintf("{ %s : %s,\n%s:\t%s }", respell(random, "run"), respell(random, text), respell(random, "X-Api-Key"), respell(random, key))
		want := identity("s", plain)
		for _, same := range []string{odd, quoteText(plain), respell(random, odd)} {
			if got := identity("s", same); got != want || strings.Contains(got, key) {
				t.Fatalf("seed %d: %s\ngot  %s\nwant %s", seed, same, got, want)
			}
		}
		if identity("s", quoteText(text)) == identity("s", quoteText(other)) {
			t.Fatalf("seed %d: %q and %q became equal", seed, text, other)
		}
		if identity("another", plain) == want {
			t.Fatalf("seed %d: the session does not salt %s", seed, want)
		}
	}
}

func checkRedaction(t *testing.T, text string) {
	t.Helper()
	values := []string{quoteText(text), `{"Cookie":` + quoteText(text) + `}`, text}
	for _, value := range values {
		once := redactedCall("s", value)
		if !jsontext.Value(value).IsValid() {
			continue
		}
		if !jsontext.Value(once).IsValid() {
			t.Fatalf("%s became invalid: %s", value, once)
		}
		if twice := redactedCall("s", once); twice != once {
			t.Fatalf("%s\nonce  %s\ntwice %s", value, once, twice)
		}
	}
}

func TestRedactTwiceIsRedactOnceOnScrambledText(t *testing.T) {
	all := append(leaks, harmless...)
	for seed := range uint64(5000) {
		random := rand.New(rand.NewPCG(seed, 3))
		var text string
		for range 1 + random.IntN(4) {
			piece, _ := fill(random, all[random.IntN(len(all))])
			if random.IntN(2) == 0 {
				piece = piece[:random.IntN(len(piece))]
			}
			if random.IntN(3) == 0 {
				piece = piece[random.IntN(len(piece)+1):]
			}
			text += piece
		}
		checkRedaction(t, text)
	}
}

func FuzzRedact(f *testing.F) {
	for _, template := range leaks {
		text, _ := fill(rand.New(rand.NewPCG(1, 4)), template)
		f.Add(text)
	}
	f.Fuzz(checkRedaction)
}

func TestRulesReadARedactedOutputAsTheyWouldItsDigests(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 5))
	for _, template := range leaks {
		text, rest := fill(random, template)
		original := events.Event{SessionID: "s", Output: []byte(quoteText(text)), Text: []byte(quoteText(text)), Message: text}
		concealed, redacted := original, original
		concealed.Conceal()
		redacted.Redact()
		redacted.Redact()
		for _, got := range []string{string(redacted.Output), string(redacted.Text), quoteText(redacted.Message)} {
			if redaction.ReplaceAllString(got, "#") != quoteText(rest) {
				t.Errorf("got %s, want %q", got, rest)
			}
		}
		redacted.Conceal()
		if redacted.OutputHash != concealed.OutputHash || redacted.OutputSketch != concealed.OutputSketch || redacted.TextDigest != concealed.TextDigest {
			t.Errorf("%q has other digests once redacted", text)
		}
		if string(original.Output) != quoteText(text) {
			t.Errorf("the original changed to %s", original.Output)
		}
	}
}

func TestRedactRecord(t *testing.T) {
	token, _ := fill(rand.New(rand.NewPCG(1, 6)), "ghp_§§§§")
	const call = `{"type": "tool_call", "session_id": "s", "step": 1, "tool": "sh", `
	if clean := call + `"arguments": "ls", "own": 1}`; string(events.RedactRecord([]byte(clean))) != clean {
		t.Error("a record without a credential changed")
	}
	large, _ := json.Marshal(strings.Repeat("a://b:c@d ", 100_000) + token)
	for name, record := range map[string]string{
		"arguments":       call + `"arguments": "echo ` + token + `"}`,
		"loop key":        call + `"loop_key": ["` + token + `"]}`,
		"a foreign field": call + `"env": {"T": "` + token + `"}}`,
		"cut off":         call + `"arguments": "echo\n` + token,
		"grows too large": `{"type":"tool_result","session_id":"s","call_id":"c","output":` + string(large) + `}`,
	} {
		got := events.RedactRecord([]byte(record))
		_, before := events.Decode([]byte(record))
		_, after := events.Decode(got)
		if strings.Contains(string(got), token[4:]) || (before == nil) != (after == nil) {
			t.Errorf("%s: got %.200s, %v", name, got, after)
		}
	}
}

// The texts after the first are those on which a careless search would be quadratic.
func BenchmarkRedact(b *testing.B) {
	const ordinary = "    def handle(self, request):\n        return self.session.get(\"/items\", timeout=30)  # retry later\n"
	for _, piece := range []string{ordinary, "sk-", "eyJ-", "://a:b", "://a:b/", "cookie:", "cookie:a=", "api_key=", "api-key:$", `\`, "BEGIN PRIVATE KEY-----"} {
		value := []byte(quoteText(strings.Repeat(piece, 256<<10/len(piece))))
		b.Run(fmt.Sprintf("%.12q", piece), func(b *testing.B) {
			b.SetBytes(int64(len(value)))
			for b.Loop() {
				events.RedactJSON("s", value)
			}
		})
	}
}
