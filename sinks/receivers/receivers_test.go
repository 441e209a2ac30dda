package receivers

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/sinks/notify"
	"github.com/doomstop/doomstop/test/seeded"
)

const sample = `version: 1
receivers:
  - name: pager
    type: alertmanager
    all_tenants: true
    min_severity: critical
    url: http://alertmanager.example:9093
    resend: 30s

  # A tenant's own.
  - {name: acme, type: slack, tenant: acme, url_env: ACME_URL}
  - name: 42
    type: webhook
    tenant: 007
    url: https://hooks.example/hunter2
    secret_env: HOOK_SECRET
`

// read describes the routes of a file.
func read(t *testing.T, text string) (described []string, err error) {
	t.Setenv("ACME_URL", "https://hooks.example/hunter2\n")
	t.Setenv("HOOK_SECRET", "whsec_aHVudGVyMiBodW50ZXIyIGh1bnRlcjIh")
	path := filepath.Join(t.TempDir(), "receivers.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	specs, err := Load(path)
	if err != nil {
		return nil, err
	}
	routes, err := Routes(specs)
	for _, r := range routes {
		described = append(described, fmt.Sprintf("%s %q %q %T", r.Name, r.Tenant, r.MinSeverity, r.Receiver))
	}
	return described, err
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	want := []string{`pager "" "critical" *alertmanager.Receiver`, `acme "acme" "" *slack.Receiver`, `42 "007" "" *webhook.Receiver`}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	for name, text := range map[string]string{
		"clean": sample, "windows": "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n"), "utf-16": utf16, "markers": "---\n" + sample + "---\n",
	} {
		if got, err := read(t, text); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: %q, %v", name, got, err)
		}
	}
}

func TestMistakesAreNamedAndSecretsAreNot(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{"tenant: acme,", "", "receiver acme: give either tenant"},
		{"tenant: 007", "tenant:", "receiver 42: give either tenant"},
		{"tenant: acme", `tenant: "*"`, "all_tenants: true"},
		{"tenant: 007", "tenant: [a, b]", "receivers.yaml:14:"},
		{"tenant: 007", "tennant: 007", `receivers.yaml:14: unknown field "tennant"`},
		{"name: 42", "name: acme", "another receiver has this name"},
		{"name: 42", "name: https://hooks.example/hunter2", "receiver 3 needs a name"},
		{"critical", "high", "min_severity must be"},
		{"type: slack", "type: teams", "type must be"},
		{"ACME_URL", "OTHER_URL", "OTHER_URL is not set"},
		{"ACME_URL", "https://hooks.example/hunter2", "url_env must be the name"},
		{"HOOK_SECRET", "whsec_hunter2", "secret_env must be the name"},
		{"HOOK_SECRET", "ACME_URL", "must be whsec_"},
		{"url: https://", "url: ", "the URL must look like"},
		{"url: https://", "url: \"https://", "receivers.yaml:15:"},
		{"30s", "10ms", "at least 1s"},
		{"version: 1", "version: 2", "upgrade doomstop"},
		{"HOOK_SECRET\n", "HOOK_SECRET\n---\n" + sample, "second YAML document"},
		{sample, "# nothing yet\n", "lists no receivers"},
	} {
		_, err := read(t, strings.Replace(sample, c.old, c.new, 1))
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", c.new, err, c.want)
		}
	}
}

func TestPagerDutyNeedsOnlyItsKeyAndLinksNeedAPlainURL(t *testing.T) {
	routes, err := Open(Flags{PagerDutyKey: "hunter2", ConsoleURL: "https://doomstop.example/"})
	if err != nil || len(routes) != 1 || routes[0].Name != "pagerduty" || routes[0].Console == (notify.Console{}) {
		t.Errorf("got %+v, %v", routes, err)
	}
	described, err := read(t, "receivers: [{name: p, type: pagerduty, tenant: acme, secret_env: HOOK_SECRET}]")
	if err != nil || !slices.Equal(described, []string{`p "acme" "" *pagerduty.Receiver`}) {
		t.Errorf("got %q, %v", described, err)
	}
	for want, flags := range map[string]Flags{
		"routing key":    {PagerDutyURL: "https://events.example"},
		"must look like": {ConsoleURL: "doomstop.example"},
		"no password":    {ConsoleURL: "https://me:hunter2@doomstop.example"},
	} {
		if _, err := Open(flags); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestADamagedFileNeverWidensATenantsRoute(t *testing.T) {
	seeded.Check(t, func(r *rapid.T) {
		from := rapid.IntRange(0, len(sample)).Draw(r, "from")
		to := rapid.IntRange(from, min(from+20, len(sample))).Draw(r, "to")
		text := sample[:from] + rapid.SampledFrom([]string{"", "\n", "#", " ", "~", ":"}).Draw(r, "insert") + sample[to:]
		routes, _ := read(t, text)
		for _, route := range routes {
			if fields := strings.Fields(route); fields[1] == `""` && !strings.Contains(route, "alertmanager") {
				r.Fatalf("%s gets every alert in:\n%s", route, text)
			}
		}
	})
}
