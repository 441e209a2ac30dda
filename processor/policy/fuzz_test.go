package policy

import (
	"os"
	"path/filepath"
	"testing"
)

func FuzzPolicy(f *testing.F) {
	files, _ := filepath.Glob("../../deploy/policies/*.yaml")
	for _, file := range append(files, "version1.yaml") {
		text, err := os.ReadFile(file)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(text))
	}
	f.Add("tools: {a: &x {loop_key: {fields: [q], normalize: [trim]}}, 'b*': *x}\ntenants: {acme: {<<: {max_steps: 3}, prices: {m: {input: 1, output: 2}}}}")
	f.Fuzz(func(t *testing.T, text string) {
		p, err := Parse("policy", text)
		if err != nil {
			return
		}
		// The admin log keeps only the text, and every processor must read it alike.
		again, err := Parse("policy", p.Text)
		if err != nil || again.Digest != p.Digest {
			t.Fatalf("its own text reads differently: %v", err)
		}
		p.For("acme").Tool("b1")
	})
}
