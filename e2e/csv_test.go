package e2e

import (
	"testing"

	"github.com/firehose/firehose/internal/testing/rig"
)

func TestASpreadsheetsExportIsSentWithoutMoreSettings(t *testing.T) {
	t.Parallel()
	endpoint := rig.NewEndpoint(t)
	path := writeFile(t, t.TempDir(), "orders.csv", "\uFEFFOrders;\rMarch 2026;\r;\rid ;total\rA-1 ;\"19,5\" \rA-2;7")
	rig.Start(t, rig.Command{Env: fromFile(endpoint, path, exitAtEnd, rig.Env{"SOURCE_HTTP_FORMAT": "csv"})}).WaitClean()
	equal(t, "the bodies", bodies(endpoint.Accepted()), []string{`{"id":"A-1","total":"19,5"}`, `{"id":"A-2","total":"7"}`})
}
