package test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
)

var screenshots = flag.String("screenshots", "", "a folder to save pictures of the dashboard and of a report in")

// browser is a tab of a real Chromium.
type browser struct {
	*world
	ctx context.Context
}

func (w *world) browser() browser {
	options := append(
		chromedp.DefaultExecAllocatorOptions[:], chromedp.DisableGPU, chromedp.Flag("disable-component-update", true),
		chromedp.WSURLReadTimeout(*patience),
	)
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, cancel := chromedp.NewExecAllocator(context.Background(), options...)
	w.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	w.Cleanup(cancel)
	return browser{w, ctx}
}

func evaluate[T any](b browser, script string) T {
	b.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](script))
	b.must(err)
	return value
}

func (b browser) open(url string) {
	b.Helper()
	b.must(chromedp.Do(b.ctx, chromedp.Navigate(url)))
}

// sees waits until the page has all the parts. It may be loading or updating itself meanwhile.
func (b browser) sees(parts ...string) {
	b.Helper()
	var text string
	defer func() {
		if b.Failed() {
			b.Logf("the page says:\n%s", text)
		}
	}()
	b.await("the page has "+strings.Join(parts, ", "), func() bool {
		text, _ = chromedp.Run(
			b.ctx, chromedp.Evaluate[string]("document.readyState == 'complete' ? document.body.innerText : ''"),
		)
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
	})
}

// press clicks the first link or button that has this text, and waits for the page that it leads to.
func (b browser) press(text string) {
	b.Helper()
	b.sees(text)
	control := fmt.Sprintf("[...document.querySelectorAll('main a, main button')].find(e => e.innerText == %q)", text)
	_, err := chromedp.RunResponse(b.ctx, chromedp.Evaluate[chromedp.Void](control+".click()"))
	b.must(err)
}

func (b browser) fill(name, value string) {
	b.Helper()
	evaluate[string](b, fmt.Sprintf("document.querySelector('[name=%s]').value = %q", name, value))
}

// confirm signs the confirmation that is on the screen.
func (b browser) confirm(button string) {
	b.Helper()
	b.sees("Your name")
	b.fill("by", "Ann Lee")
	b.fill("why", "checked")
	b.press(button)
}

// inspect looks at the page wide and light, and narrow and dark.
func (b browser) inspect(name string) {
	b.Helper()
	for look, width := range map[string]int64{"light": 1100, "dark": 390} {
		b.must(chromedp.Do(b.ctx, chromedp.EmulateViewport(width, 700)))
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: look}},
		})
		b.must(err)
		const offScreen = `[...document.querySelectorAll('html, .state, .number, .button, button')]
			.filter(e => e.getBoundingClientRect().right > innerWidth + 1 || e.scrollWidth > innerWidth).length`
		equal(b.world, fmt.Sprint("things off the screen of ", name, " at ", width), evaluate[int](b, offScreen), 0)
		const loaded = "performance.getEntriesByType('resource').filter(r => r.initiatorType != 'fetch').length"
		equal(b.world, "what else "+name+" loads", evaluate[int](b, loaded), 0)
		if *screenshots != "" {
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			b.must(err)
			b.must(os.WriteFile(filepath.Join(*screenshots, name+"-"+look+".png"), picture, 0o644))
		}
	}
}
