//go:build chromium

package e2e

import (
	"cmp"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/firehose/firehose/internal/testing/rig"
)

// Set FIREHOSE_TEST_SCREENSHOT to a file's path to keep the screenshot.
func TestStatusPageInChromium(t *testing.T) {
	r := newRigWithBacklog(t, rig.Config{}, 400)
	const markup = `<img src=x onerror="document.title='owned'">`
	r.Endpoint.Answer(func(request *rig.Request) rig.Reply {
		if slices.Contains(request.IDs(), 1801) {
			return rig.Reply{Status: http.StatusBadGateway, Body: []byte("no such tenant: " + markup)}
		}
		return rig.OK
	})
	worker := r.Start(rig.PerRecord)
	keepProducing(t, r, 400)
	awaitCause(r, worker, "endpoint")
	r.AwaitArrived(5000)

	picture := cmp.Or(os.Getenv("FIREHOSE_TEST_SCREENSHOT"), filepath.Join(t.TempDir(), "status.png"))
	page := runTool(t, exec.CommandContext(t.Context(), "chromium", "--headless", "--no-sandbox", "--disable-gpu", "--user-data-dir="+rig.TempDir(t),
		"--disable-background-networking", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--window-size=1100,860", "--screenshot="+picture, "--dump-dom", "http://"+worker.Address("admin server listening")))
	contains(t, page, "<title>stuck", "has been held up by the endpoint", "&lt;img src=x", `http-equiv="refresh"`)
	lacks(t, page, "<img", "<script", "http://", "https://")
	equal(t, "plots with a line", len(regexp.MustCompile(`<polyline points="\S+ \S+ `).FindAllString(page, -1)), 2)
	contains(t, readFile(t, picture)[:8], "PNG")
}
