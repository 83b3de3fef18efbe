package console

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
)

// browser is one Chromium tab, with the URLs that it requested and its console errors.
type browser struct {
	t   *testing.T
	ctx context.Context

	mu                  sync.Mutex
	urls, consoleErrors []string
}

func findChromium(t *testing.T) string {
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	if os.Getenv("CI") == "true" {
		t.Fatal("chromium is not on PATH")
	}
	t.Skip("chromium is not on PATH")
	return ""
}

func openBrowser(t *testing.T, program string) *browser {
	// chromedp adds --no-sandbox itself, and only for root.
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true))
	ctx, closeAllocator := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(closeAllocator)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	b := &browser{t: t, ctx: ctx}
	messages, requests := chromedp.Console(ctx), chromedp.Events(ctx, network.RequestWillBeSent)
	go func() {
		for message, err := range messages {
			// Network errors are ignored, because the tests cause failed calls on purpose.
			if err == nil && message.Source != "network" && message.Type != "debug" {
				b.appendEntry(&b.consoleErrors, message.String())
			}
		}
	}()
	go func() {
		for event, err := range requests {
			if err == nil {
				b.appendEntry(&b.urls, event.Request.URL)
			}
		}
	}()
	b.resizeViewport(1360, 900)
	return b
}

func (b *browser) appendEntry(list *[]string, entry string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	*list = append(*list, entry)
}

func runAction[T any](b *browser, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(b.ctx, clustertest.WaitTimeout)
	defer cancel()
	return chromedp.Run(ctx, action)
}

func (b *browser) runSteps(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if _, err := runAction(b, chromedp.Steps(steps...)); err != nil {
		b.t.Fatal(err)
	}
}

func (b *browser) resizeViewport(width, height int64) {
	b.runSteps(chromedp.EmulateViewport(width, height))
}

func (b *browser) clickElement(selector string) {
	b.t.Helper()
	b.runSteps(chromedp.Click(chromedp.CSS(selector)))
}

// pressKeys focuses the element that selector matches and sends keyboard events to it.
func (b *browser) pressKeys(selector, keys string) {
	b.t.Helper()
	const focusFormat = "(e => (e.focus(), document.activeElement === e))(document.querySelector(%q))"
	b.waitUntilTrue(fmt.Sprintf(focusFormat, selector))
	b.runSteps(chromedp.KeyEvent(keys))
}

func (b *browser) fillInput(selector, value string) {
	b.t.Helper()
	b.waitUntilTrue(fmt.Sprintf("(document.querySelector(%q).value = %q, true)", selector, value))
}

// waitUntilTrue waits until the JavaScript expression is true. It tolerates evaluation errors during a reload.
func (b *browser) waitUntilTrue(expression string) {
	b.t.Helper()
	b.waitUntilGeneratedTrue(func() string { return expression })
}

// waitUntilGeneratedTrue is like waitUntilTrue, and calls generateExpression before each evaluation.
func (b *browser) waitUntilGeneratedTrue(generateExpression func() string) {
	b.t.Helper()
	for deadline := time.Now().Add(clustertest.WaitTimeout); ; time.Sleep(50 * time.Millisecond) {
		expression := generateExpression()
		isTrue, err := runAction(b, chromedp.Evaluate[bool]("Boolean("+expression+")"))
		if isTrue {
			return
		}
		if time.Now().After(deadline) {
			page, _ := runAction(b, chromedp.Evaluate[string]("document.body.innerText"))
			b.mu.Lock()
			defer b.mu.Unlock()
			b.t.Fatalf("timed out on %s (%v)\nconsole errors: %q\npage text:\n%s",
				expression, err, b.consoleErrors, page)
		}
	}
}

// waitForText waits until a visible element that matches selector contains all of texts.
func (b *browser) waitForText(selector string, texts ...string) {
	b.t.Helper()
	checks := []string{"e.checkVisibility()"}
	for _, text := range texts {
		checks = append(checks, fmt.Sprintf("e.textContent.includes(%q)", text))
	}
	condition := strings.Join(checks, " && ")
	b.waitUntilTrue(fmt.Sprintf("[...document.querySelectorAll(%q)].some(e => %s)", selector, condition))
}

func (b *browser) saveScreenshot(name string) {
	b.t.Helper()
	dir := os.Getenv("QUORUMGATE_SCREENSHOTS")
	if dir == "" {
		return
	}
	screenshot, err := runAction(b, chromedp.FullScreenshot(100))
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, name+".png"), screenshot, 0o600)
	}
	if err != nil {
		b.t.Fatal(err)
	}
}
