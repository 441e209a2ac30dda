// Package browser drives a headless Chromium for the tests of pages.
package browser

import (
	"context"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/doomstop/doomstop/test/rig"
)

var screenshots = flag.String("screenshots", "", "save pictures of the pages in this folder")

// A Screen is one way to look at a page.
type Screen struct {
	Name          string
	Width, Height int64
	Dark, Print   bool
}

// Screens returns a desktop and a phone, each light and dark.
func Screens() []Screen {
	return []Screen{
		{Name: "desktop", Width: 1180, Height: 1170},
		{Name: "desktop-dark", Width: 1180, Height: 1170, Dark: true},
		{Name: "phone", Width: 375, Height: 1600},
		{Name: "phone-dark", Width: 375, Height: 1600, Dark: true},
	}
}

// Browser is one tab. It closes with the test.
type Browser struct {
	t   *testing.T
	ctx context.Context
}

// Start opens a tab on a light desktop screen. It skips the test where Chromium is not asked for.
func Start(t *testing.T) *Browser {
	rig.Need(t, "chromium")
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath("chromium"), chromedp.WSURLReadTimeout(rig.Patience))
	for _, name := range []string{"disable-gpu", "disable-quic", "no-first-run", "disable-background-networking", "disable-component-update", "disable-sync"} {
		options = append(options, chromedp.Flag(name, true))
	}
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, cancel := chromedp.NewExecAllocator(t.Context(), options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	b := &Browser{t: t, ctx: ctx}
	b.Use(Screens()[0])
	return b
}

// Use changes the screen.
func (b *Browser) Use(s Screen) {
	b.t.Helper()
	rig.Must(b.t, chromedp.Do(b.ctx, chromedp.EmulateViewport(s.Width, s.Height)))
	scheme := &emulation.MediaFeature{Name: "prefers-color-scheme", Value: "light"}
	if s.Dark {
		scheme.Value = "dark"
	}
	media := emulation.SetEmulatedMediaParams{Media: "screen", Features: []*emulation.MediaFeature{scheme}}
	if s.Print {
		media.Media = "print"
	}
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, media)
	rig.Must(b.t, err)
}

// Open loads a page.
func (b *Browser) Open(url string) {
	b.t.Helper()
	rig.Must(b.t, chromedp.Do(b.ctx, chromedp.Navigate(url)))
}

// Eval returns the value of a JavaScript expression as a string.
func (b *Browser) Eval(expression string) string {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	rig.Must(b.t, err)
	return result
}

// Text returns what a reader can see of the page.
func (b *Browser) Text() string {
	b.t.Helper()
	return b.Eval("document.body.innerText")
}

// Type presses keys, of which "\t" is Tab and "\r" is Enter.
func (b *Browser) Type(keys string) {
	b.t.Helper()
	rig.Must(b.t, chromedp.Do(b.ctx, chromedp.KeyEvent(keys)))
}

// Shows waits for phrases, and checks that no text has become an image.
func (b *Browser) Shows(phrases ...string) {
	b.t.Helper()
	for _, phrase := range phrases {
		rig.Eventually(b.t, "the page to show "+phrase, func() bool {
			text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
			return err == nil && strings.Contains(text, phrase)
		})
	}
	if b.Eval("document.images.length") != "0" {
		b.t.Error("an agent's text became markup")
	}
}

// Fits checks that nothing lies beyond the screen's width, or has to be scrolled sideways.
func (b *Browser) Fits() {
	b.t.Helper()
	wide := b.Eval(`[...document.querySelectorAll("html, body *:not(svg *)")].find((e) =>
		e.getBoundingClientRect().right > innerWidth + 1 ||
		getComputedStyle(e).overflowX !== "visible" && e.scrollWidth > e.clientWidth + 1
	)?.outerHTML.slice(0, 200) ?? ""`)
	if wide != "" {
		b.t.Errorf("too wide for %s pixels: %s", b.Eval("innerWidth"), wide)
	}
}

// Screenshot saves a picture of the screen, if -screenshots names a folder.
func (b *Browser) Screenshot(name string) {
	b.t.Helper()
	if *screenshots != "" {
		picture, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
		rig.Must(b.t, err)
		rig.Must(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o644))
	}
}
