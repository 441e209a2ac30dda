// Package manual_test holds the manual to the product: it follows every link, and runs the guides.
package manual_test

import (
	"io/fs"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/doomstop/doomstop/test/rig"
)

var (
	codeBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")
	link      = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading   = regexp.MustCompile(`(?m)^#+ (.*)$`)
	// mention is how code, comments and deployment files name a page.
	mention  = regexp.MustCompile(`\bdocs/[a-z-]+\.md(?:#[a-z0-9-]+)?`)
	notInURL = regexp.MustCompile(`[^\w -]`)
)

// anchors returns the names that GitHub gives to a page's headings.
func anchors(page []byte) (names []string) {
	for _, m := range heading.FindAllSubmatch(codeBlock.ReplaceAll(page, nil), -1) {
		words := notInURL.ReplaceAllString(strings.ToLower(string(m[1])), "")
		names = append(names, strings.ReplaceAll(words, " ", "-"))
	}
	return names
}

// targets returns what a file points to, as paths from the root. Other sites cannot be asked from a test.
func targets(t *testing.T, name string, text []byte) (found []string) {
	if path.Ext(name) != ".md" {
		return mention.FindAllString(string(text), -1)
	}
	for _, m := range link.FindAllSubmatch(codeBlock.ReplaceAll(text, nil), -1) {
		address, err := url.Parse(string(m[1]))
		switch {
		case err != nil || address.IsAbs() && address.Host == "":
			t.Errorf("%s: %s is no URL", name, m[1])
		case address.IsAbs():
		case address.Path == "":
			found = append(found, name+"#"+address.Fragment)
		default:
			found = append(found, path.Join(path.Dir(name), string(m[1])))
		}
	}
	return found
}

func TestEveryLinkLeadsSomewhereAndEveryPageIsInTheReadme(t *testing.T) {
	tree := os.DirFS(rig.Root(t))
	sources := []string{".md", ".go", ".py", ".ts", ".yaml", ".yml", ".json", ".html", ""}
	inReadme := map[string]bool{}
	rig.Must(t, fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && slices.Contains([]string{".git", ".venv", "node_modules", "build", "dist"}, entry.Name()) {
			return fs.SkipDir
		}
		if err != nil || !entry.Type().IsRegular() || !slices.Contains(sources, path.Ext(name)) {
			return err
		}
		text, err := fs.ReadFile(tree, name)
		for _, target := range targets(t, name, text) {
			file, anchor, _ := strings.Cut(target, "#")
			inReadme[file] = inReadme[file] || name == "README.md"
			page, _ := fs.ReadFile(tree, file) // a folder has no text
			if _, err := fs.Stat(tree, file); err != nil || anchor != "" && !slices.Contains(anchors(page), anchor) {
				t.Errorf("%s points to %s, which is not there", name, target)
			}
		}
		return err
	}))
	pages, err := fs.Glob(tree, "docs/*.md")
	if err != nil || len(pages) == 0 {
		t.Fatalf("found no pages: %v", err)
	}
	for _, page := range pages {
		if !inReadme[page] {
			t.Errorf("the README does not link to %s", page)
		}
	}
}
