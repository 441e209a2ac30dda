package events

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/test/seeded"
)

func TestOnlyAFootersNumbersAreMasked(t *testing.T) {
	for message, masked := range map[string]bool{
		"Result:\nhelo\n<environment_details>\n# Cost\n$0.N\n</environment_details>\n": true,
		"Error: timeout\n\nContext used: N,000 tokens\nSteps remaining: N":             true,
		"Error: timeout\r\n[turn N of 50]\r\n":                                         true,
		"Error: timeout\n(memory: N MB)":                                               true,
		"Invoice N is paid.\n<details>\nContext used: 5 tokens\n</details>":            false,
		"<returncode>0</returncode>\n<output>\nN%\n</output>":                          false,
		"Execution logs:\nN rows\nLast output from code snippet:\nnull":                false,
		"Observation:\nThe cost is N":                                                  false,
		"Draining.\nN jobs remaining":                                                  false,
		"Building.\n[N/50]":                                                            false,
		"N tokens":                                                                     false,
	} {
		with := func(n string) string { return string(MaskFooter([]byte(strings.ReplaceAll(message, "N", n)))) }
		if same := with("7") == with("12"); same != masked {
			t.Errorf("%q gives %q and %q", message, with("7"), with("12"))
		}
	}
}

func TestMessagesThatDifferInAWordStayDifferent(t *testing.T) {
	pieces := []string{"\n", " ", "<a>", "</a>", "[", "]", "cost", "word", ":", "7"}
	seeded.Check(t, func(t *rapid.T) {
		message := rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 20).Draw(t, "message")
		at := rapid.IntRange(0, len(message)).Draw(t, "at")
		with := func(word string) string {
			return string(MaskFooter([]byte(strings.Join(message[:at], "") + word + strings.Join(message[at:], ""))))
		}
		if with("one") == with("two") {
			t.Fatalf("both give %q", with("one"))
		}
	})
}
